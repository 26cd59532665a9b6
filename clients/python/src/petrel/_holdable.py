"""The things that can be held, apart from how a caller waits for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._calls import Call
from ._context import Context
from ._errors import invalid
from ._grant import HeldGrant
from ._jobs import Job
from ._request import Candidacy, Request
from ._targets import RequestPlan, Targets
from ._values import Duration, Json, check_name, given, path_segment, plain_json, to_ms, to_seconds


@dataclass(frozen=True)
class Fired:
    """An action that started and finished in one step."""

    fence: int


@dataclass(frozen=True)
class Leader:
    """The leader of an election."""

    value: Any
    fence: int
    client: str | None
    since: str | None


class HoldableBase:
    def __init__(self, context: Context, items: list[Json]) -> None:
        self._context = context
        self._targets = Targets(items)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._targets.key.decode()}>"

    # A type checker must still refuse what these methods exist only to explain.
    if not TYPE_CHECKING:

        def __enter__(self, *_):
            raise TypeError("a block needs hold(), as in `with client.lock(name).hold():`")

        __exit__ = __aenter__ = __aexit__ = __enter__

    def _request(self, options: Mapping[str, object], *, trying: bool = False, fire: bool = False) -> Request:
        return Request(self._context, RequestPlan(self._targets, options, trying=trying, fire=fire))


def granted(request: Request) -> HeldGrant:
    assert request.grant, "only a try ends without a grant or an error"
    return request.grant


class RateBase(HoldableBase):
    def _pause(self, duration: Duration) -> Job[None]:
        """Makes every client's requests for this rate wait for the given time, as after an API has answered 429."""
        return self._change("pause", {"duration": to_ms(to_seconds(duration, "pause"))})

    def _resume(self) -> Job[None]:
        """Ends the rate's pause, whoever began it."""
        return self._change("resume", {})

    def _change(self, verb: str, body: Json) -> Job[None]:
        path = f"/v1/rates/{path_segment(self._targets.rates[0], 'rate')}/{verb}"
        return self._context.change(path, body, lambda _: None)


class ElectionBase(HoldableBase):
    def _candidacy(self, options: Mapping[str, object]) -> Request:
        return Candidacy(self._context, RequestPlan(self._targets, options, trying=False, fire=False))

    def _leader(self) -> Job[Leader | None]:
        """Returns the leader, as a majority of the nodes confirms it, or None while nobody leads."""
        call = Call("GET", f"/v1/elections/{path_segment(self._targets.items[0]['election'], 'election')}")

        async def read() -> Leader | None:
            found = (await self._context.send(call))["leader"]
            return Leader(found.get("value"), found["fence"], found["client"], found["since"]) if found else None

        return self._context.job(read)


H = TypeVar("H", bound=HoldableBase)
R = TypeVar("R", bound=HoldableBase)
E = TypeVar("E", bound=HoldableBase)
B = TypeVar("B", bound=HoldableBase)


@dataclass(frozen=True)
class RwLock(Generic[H]):
    """A readers-writer lock, which any number of readers or else one writer can hold."""

    read: H
    write: H


class Recipes(Generic[H, R, E, B]):
    """The client's methods that name something to hold. None of them calls the cluster."""

    _context: Context
    _holdable: type[H]
    _rate: type[R]
    _election: type[E]
    _barrier: type[B]

    def lock(self, name: str) -> H:
        """A lock. It is not re-entrant, so two threads or tasks that share a client exclude each other."""
        return self._holdable(self._context, _target("lock", name))

    def semaphore(self, name: str, *, permits: int | None = None, count: int | None = None) -> H:
        """A semaphore, of whose `permits` a request takes `count`. Leave `permits` out if a quota gives it."""
        return self._holdable(self._context, _target("semaphore", name, permits=permits, count=count))

    def rate(self, name: str, *, limit: int | None = None, per: Duration | None = None, cost: int | None = None) -> R:
        """A limit on how much is spent in any window of `per`. Leave `limit` and `per` out if a quota gives them."""
        per_ms = None if per is None else to_ms(to_seconds(per, "per"))
        return self._rate(self._context, _target("rate", name, limit=limit, per=per_ms, cost=cost))

    def rw_lock(self, name: str) -> RwLock[H]:
        """A readers-writer lock, with the sides `read` and `write`."""
        return RwLock(*(self._holdable(self._context, _target("rwLock", name, action=a)) for a in ("read", "write")))

    def barrier(self, name: str, *, parties: int | None = None) -> B:
        """A barrier, which opens when `parties` calls are waiting at it."""
        return self._barrier(self._context, _target("barrier", name, parties=parties))

    def election(self, name: str) -> E:
        """An election of one leader."""
        return self._election(self._context, _target("election", name))

    def action(self, session: str, action: str) -> H:
        """An action of a session whose protocol has no roles."""
        return self._holdable(self._context, _target("session", session, action=check_name(action, "action")))

    def all(self, holdables: Iterable[HoldableBase]) -> H:
        """Several things that are granted in one step, or not at all."""
        listed = list(holdables) if isinstance(holdables, Iterable) else []
        if not listed or any(not isinstance(one, HoldableBase) or one._context is not self._context for one in listed):
            raise invalid("all takes a list of one or more locks, semaphores, rates or actions of this client")
        return self._holdable(self._context, [item for one in listed for item in one._targets.items])


def _target(kind: str, name: str, **arguments: object) -> list[Json]:
    return [{kind: check_name(name, kind), **plain_json(given(**arguments), kind)}]
