"""What the parts of one client share: its threads, its connections and its lease."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from ._calls import AnsweredKeys, Call, Lane, Sender
from ._clock import now
from ._errors import PetrelError, client_closed
from ._grant_age import GrantAges
from ._http import CLOSED_BY_NODE, NoAnswer
from ._jobs import Job, LoopThread, Resource
from ._latch import Latch
from ._lease import Lease, LeaseKeeper
from ._lifetime import Lifetime, Overdue, Work, bounded
from ._nodes import Nodes
from ._polls import Polls
from ._settings import Settings
from ._unfinished import Unfinished
from ._values import Json, to_ms

T = TypeVar("T")

_LANE_WIDTH = 32
_LEARN_MEMBERS_EVERY = 30.0
_MEMBERS_PATIENCE = 2.0
_REOPEN_PAUSE = 0.1
#: How long `close` waits for running handlers, and then for each of its two steps with the cluster.
_HANDLER_GRACE = 5.0
_CLOSE_GRACE = 1.5


class Consumer(Protocol):
    """A worker or a group instance."""

    async def wind_down(self) -> None: ...

    def end(self, reason: PetrelError) -> None: ...


class Context(Resource):
    """Its coroutines run on `thread`. Only renewals run on the client's second thread."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.nodes = Nodes(settings)
        self.sender = Sender(settings, self.nodes)
        self.calls, self.releases, self.reports, self.messages = (Lane(_LANE_WIDTH) for _ in range(4))
        self.results = Lane(2 * _LANE_WIDTH)
        self.polls = Polls(min(2.0, settings.ttl / 2))
        self.grant_ages = GrantAges()
        #: The answered keys of the calls that name no lease.
        self.answered_keys = AnsweredKeys()
        #: This ends when the client begins to close.
        self.lifetime = Lifetime()
        self.consumers: set[Consumer] = set()
        #: The grants with an owner that their callers never got, by what was asked for.
        self.unclaimed: dict[bytes, Any] = {}
        #: The lifetimes of the tenures under which a `with` block or a handler is running.
        self._in_use: set[Lifetime] = set()
        self._use_ended = asyncio.Event()
        self._ends_lease = True
        self._unfinished = Unfinished()
        self._lease: Lease | None = None
        self._opening = asyncio.Lock()
        self._closing: Latch[Job[None]] = Latch()
        self._renewal_sender = Sender(settings, self.nodes)
        self._renewal_thread = LoopThread("petrel-renewals")
        self.thread = LoopThread("petrel-calls")
        _open_contexts.add(self)

    def job(self, work: Callable[[], Work[T]]) -> Job[T]:
        return Job(self.thread, work)

    def known(self, result: T) -> Job[T]:
        return Job.known(self.thread, result)

    def change(self, path: str, body: Json | bytes, convert: Callable[[Any], T], wait: float = 0) -> Job[T]:
        """Makes the job of a change that names no lease."""
        call = Call("POST", path, body, owner=self.answered_keys, wait=wait)

        async def send() -> T:
            return convert(await self.send(call))

        return self.job(send)

    async def connect(self) -> Context:
        try:
            self.nodes.learn(await self.sender.send(Call("GET", "/v1/members")))
        except BaseException as error:
            self.close()
            if isinstance(error, PetrelError) and not self.settings.tls and CLOSED_BY_NODE in error.message:
                raise PetrelError(error.code, f"{error.message}; if it serves TLS, set PETREL_CA or tls") from None
            if isinstance(error, KeyError | TypeError):
                raise PetrelError("UNAVAILABLE", f"{self.nodes.current.address} is not a Petrel node") from None
            raise
        self.thread.spawn(self._follow_members())
        return self

    async def send(self, call: Call, lane: Lane | None = None) -> Any:
        """Sends a call that names no lease. `close` gives a change that is under way some time to complete."""
        if self.lifetime.reason and call.in_doubt:
            raise self.sender.unanswered(call)
        self.lifetime.check()
        task = self.finish_later(self.sender.send(call, lane or self.calls))
        try:
            return await task
        except asyncio.CancelledError:
            if self.lifetime.reason and call.in_doubt:
                raise self.sender.unanswered(call) from None
            raise

    async def send_under(self, lease: Lease, call: Call, lane: Lane | None = None) -> Any:
        """Sends a call until it is answered or its lease ends."""
        lease.is_alive()
        try:
            return await bounded(self.sender.send(call, lane, persistent=True), lease.lifetime)
        except PetrelError as error:
            # A call that stays in doubt for as long as its receipt lasts may hold something that only the end of the
            # lease can free.
            if error.code in ("LEASE_LOST", "OUTCOME_UNKNOWN"):
                lease.lifetime.end(PetrelError("LEASE_LOST", error.message))
            raise

    def finish_later(self, work: Work[T], key: bytes = b"") -> asyncio.Task[T]:
        """Starts work that `close` waits for. So do new requests with the same key, which names the things it frees."""
        task = self.thread.spawn(work)
        self._unfinished.add(key, task)
        return task

    async def settle(self, key: bytes) -> None:
        """Waits for this client's releases and withdrawals of some things, which a new request must not overtake."""
        if settled := self._unfinished.latest(key):
            with suppress(Overdue):
                await bounded(settled.wait(), until=now() + self.settings.retry_for)

    async def lease(self) -> Lease:
        """Returns the client's lease, and opens one if there is none. The caller bounds the wait."""
        async with self._opening:
            while not (self._lease and self._lease.is_alive()):
                self.lifetime.check()
                await self._open_lease()
            return self._lease

    async def _open_lease(self) -> None:
        body = {"ttl": to_ms(self.settings.ttl), "name": self.settings.name}
        call = Call("POST", "/v1/leases", body, owner=self.answered_keys)
        try:
            if self._lease:
                await self._confirm_cluster()
            answer = await self.sender.send(call)
        except PetrelError as error:
            if error.code in ("UNAVAILABLE", "OUTCOME_UNKNOWN", "LEASE_LOST"):
                return await asyncio.sleep(_REOPEN_PAUSE)
            raise
        # A repeat of the call renews the lease, so the deadline counts from the transmission that was answered.
        lease = self._lease = Lease(answer, call.last_sent_at)
        keeper = LeaseKeeper(lease, self._renewal_sender, self.nodes)
        self._renewal_thread.call(lambda: self._renewal_thread.spawn(keeper.run()))

    async def _confirm_cluster(self) -> None:
        node = self.nodes.current
        try:
            await self.sender.learn_members(node, now() + _MEMBERS_PATIENCE)
        except NoAnswer as problem:
            self.nodes.on_failure(node, str(problem))
            raise PetrelError("UNAVAILABLE", str(problem)) from None

    async def _follow_members(self) -> None:
        while self.settings.discover:
            await asyncio.sleep(_LEARN_MEMBERS_EVERY)
            with suppress(PetrelError):
                await self._confirm_cluster()

    def _discard(self) -> None:
        self.close()

    def begin_use(self, tenure: Lifetime) -> None:
        """Notes that code runs under something held. Closing tells that code, but keeps the lease until it is over."""
        self._in_use.add(tenure)
        tenure.depend_on(self.lifetime)

    def end_use(self, tenure: Lifetime) -> None:
        self._in_use.discard(tenure)
        if self.lifetime.reason:
            self.thread.call(self._use_ended.set)

    def close(self) -> Job[None]:
        if self.thread.is_inherited:
            return self.known(None)
        return self._closing.set(self.job(self._close)).detach()

    def close_at_exit(self, *, ends_lease: bool) -> Job[None]:
        self._ends_lease = ends_lease
        for tenure in self._in_use.copy():
            self.end_use(tenure)
        return self.close()

    async def _close(self) -> None:
        if stopping := [self.thread.spawn(consumer.wind_down()) for consumer in self.consumers]:
            await asyncio.wait(stopping, timeout=_HANDLER_GRACE)
        self.lifetime.end(client_closed())
        for consumer in list(self.consumers):
            consumer.end(client_closed())
        with suppress(Overdue):
            await bounded(self._flush(), until=now() + _CLOSE_GRACE)
        # The caller cannot wait for running code, since it may be that code itself, or a signal handler above it.
        if self._in_use:
            self.thread.spawn(self._shut_down())
        else:
            await self._shut_down()

    async def _shut_down(self) -> None:
        try:
            if lease := self._lease:
                with suppress(Overdue, PetrelError):
                    await self._end_lease(lease)
        finally:
            _open_contexts.discard(self)
            for thread, sender in ((self._renewal_thread, self._renewal_sender), (self.thread, self.sender)):
                thread.call(sender.pool.close)
                thread.stop()

    async def _end_lease(self, lease: Lease) -> None:
        while self._in_use and lease.is_alive():
            await bounded(self._use_ended.wait(), lease.lifetime)
            self._use_ended.clear()
        if not lease.is_alive():
            return
        # Holders are told before the cluster can give their grants to anybody else.
        lease.lifetime.end(client_closed())
        if self._ends_lease:
            call = lease.call("DELETE", "/v1/leases/current", secret=lease.id)
            await bounded(self.sender.send(call), until=now() + _CLOSE_GRACE)

    async def _flush(self) -> None:
        # The requests that were waiting need two turns of the loop to notice the close and begin their withdrawals.
        for _ in range(2):
            await asyncio.sleep(0)
        await self._unfinished.wait_for_all()


_open_contexts: set[Context] = set()
os.register_at_fork(after_in_child=_open_contexts.clear)


@atexit.register
def _close_at_exit() -> None:
    # A daemon thread may still be working under a grant. The lease is then left to run out, as if the process had died.
    others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    loop_threads = [thread for thread in others if thread.name in ("petrel-calls", "petrel-renewals")]
    is_alone = all(thread in loop_threads or thread.name == "petrel-dns" for thread in others)
    for closing in [context.close_at_exit(ends_lease=is_alone) for context in list(_open_contexts)]:
        closing.wait()
    # The threads close their sockets last, and the interpreter would otherwise warn of those that are still open.
    for thread in loop_threads:
        thread.join(_CLOSE_GRACE)
