"""What a request asks for, and the options with which it asks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypedDict

from ._clock import now
from ._errors import invalid
from ._values import Duration, Json, check_options, encode, given, plain_json, to_timeout

#: The period that is assumed for a rate whose own is set by a quota or a protocol, and is therefore unknown here.
_ASSUMED_PERIOD = 1.0


class Targets:
    """The things that one request names, in the form of the HTTP API."""

    def __init__(self, items: list[Json]) -> None:
        self.items = items
        self.key = encode(items)
        self.rates: list[str] = [item["rate"] for item in items if "rate" in item]

    @property
    def shortest_period(self) -> float:
        periods = [item["per"] / 1000 if "per" in item else _ASSUMED_PERIOD for item in self.items if "rate" in item]
        return min(periods, default=_ASSUMED_PERIOD)


class RequestOptions(TypedDict, total=False):
    """The options of `try_acquire`. An option that is None is left out."""

    #: A name for the request, which is shown to anyone who looks at the session or is blocked by the request.
    label: str | None
    #: A key, or {"key": ..., "weight": ...}. Keys that wait for the same thing take turns.
    fair: str | Mapping[str, str | int] | None
    #: Waiters with a higher priority are served first.
    priority: int | None
    #: An earlier request that has the same key and still waits for the same things fails with SUPERSEDED.
    supersede: str | None
    #: How many of a semaphore's permits to take at once.
    count: int | None
    #: The grant stays held when this client closes or dies, and goes to the next request under this name.
    owner: str | None
    #: The fence of a parked grant to take over.
    adopt: int | None
    #: What an election reports while this request leads it.
    value: object


class WaitOptions(RequestOptions, total=False):
    """The options of `hold`, `acquire` and `fire`."""

    #: How long to wait before failing with TIMEOUT. By default, the wait lasts as long as the lease.
    timeout: Duration | None


class RequestPlan:
    """A request's checked arguments."""

    def __init__(self, targets: Targets, options: Mapping[str, object], *, trying: bool, fire: bool) -> None:
        check_options(options, RequestOptions if trying else WaitOptions)
        fields = given(**options)
        self.timeout = to_timeout(fields.pop("timeout", None))
        self.timeout_at = now() + self.timeout
        self.fields: Json = {name: plain_json(value, name) for name, value in fields.items()}
        if "count" in self.fields:
            if len(targets.items) != 1 or "semaphore" not in targets.items[0]:
                raise invalid("count: only a semaphore takes one; within all, write semaphore(name, count=...)")
            targets = Targets([{**targets.items[0], "count": self.fields.pop("count")}])
        self.targets = targets
        self.trying = trying
        self.fire = fire

    def key_with(self, *names: str) -> bytes:
        return self.targets.key + encode([self.fields.get(name) for name in names])
