"""The asyncio form of the library. It has the same names as the blocking form, and never blocks the event loop."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from ._block import AsyncBlock
from ._consumer import AsyncHandle, Consumer, ConsumerHandle
from ._context import Context
from ._errors import PetrelError
from ._grant import GrantBase
from ._guard import AsyncGuard
from ._holdable import ElectionBase, Fired, HoldableBase, RateBase, Recipes, granted
from ._instance import DeliveryBase, Instance, InstanceBase, JoinOptions
from ._jobs import awaitable
from ._opening import Opening
from ._operations import Operations, RunBase
from ._runners import LoopRunner
from ._settings import ConnectOptions, Settings
from ._targets import RequestOptions, WaitOptions
from ._task import TaskBase, Transaction
from ._worker import TaskWorker, WorkOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "Barrier",
    "Client",
    "Delivery",
    "Election",
    "Grant",
    "GroupInstance",
    "Holdable",
    "Rate",
    "Run",
    "Task",
    "Worker",
    "connect",
]

_Handle = TypeVar("_Handle")


class _CancelOnLoss:
    """Cancels the current task if a grant is lost, as `asyncio.timeout` does when its time is up."""

    def __init__(self, grant: AsyncGuard) -> None:
        task = asyncio.current_task()
        assert task, "a grant's block runs in a task"
        self._task = task
        if sys.version_info >= (3, 11):
            self._earlier_cancellations = task.cancelling()
        self._is_armed = True
        self._has_cancelled = False
        self._unwatch = grant.on_lost(self._cancel)

    def _cancel(self, reason: PetrelError) -> None:
        if self._is_armed:
            self._has_cancelled = self._task.cancel(str(reason))

    def disarm(self) -> bool:
        """Returns whether the loss was the only reason for a cancellation. Python 3.10 does not count the others."""
        self._is_armed = False
        self._unwatch()
        if sys.version_info >= (3, 11) and self._has_cancelled:
            return self._task.uncancel() <= self._earlier_cancellations
        return self._has_cancelled


class Grant(GrantBase, AsyncGuard):
    """The cluster's permission to hold something. End it with `release` or `abort`, or use it with `async with`."""

    release = finish = awaitable(GrantBase._release)
    abort = awaitable(GrantBase._abort)

    async def __aenter__(self) -> Grant:
        self._held.begin_block()
        self._canceller = _CancelOnLoss(self)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        was_cancelled_by_loss = self._canceller.disarm()
        ending = self._held.end("finish" if error is None else "abort")
        if error is None or (was_cancelled_by_loss and isinstance(error, asyncio.CancelledError)):
            if not await ending.wait_async():
                self._raise_loss()
        # The caller needs the block's own error, and a cancellation must not wait for an outage to end.
        elif isinstance(error, Exception):
            with suppress(PetrelError):
                await ending.wait_async()


class Holdable(HoldableBase):
    """A lock, permits of a semaphore, a rate, an action, or several of these at once."""

    def hold(self, **options: Unpack[WaitOptions]) -> AsyncBlock[Grant]:
        """Holds a grant for an `async with` block. If the grant is lost, the block is cancelled and raises the loss."""
        return AsyncBlock(self._holding(options))

    @asynccontextmanager
    async def _holding(self, options: WaitOptions) -> AsyncIterator[Grant]:
        async with await self.acquire(**options) as grant:
            yield grant

    async def acquire(self, **options: Unpack[WaitOptions]) -> Grant:
        """Waits for its turn and returns a grant, which you must end. Cancelling the call withdraws the request."""
        return Grant(granted(await self._request(options).start().wait_async()))

    async def try_acquire(self, **options: Unpack[RequestOptions]) -> Grant | None:
        """Returns a grant, or None if the request would have to wait."""
        held = (await self._request(options, trying=True).start().wait_async()).grant
        return Grant(held) if held else None

    async def fire(self, **options: Unpack[WaitOptions]) -> Fired:
        """Waits for its turn, and then starts and finishes the action in one step."""
        return Fired(granted(await self._request(options, fire=True).start().wait_async()).fence)


class Rate(Holdable, RateBase):
    """A limit on how much is spent in any window of time."""

    pause = awaitable(RateBase._pause)
    resume = awaitable(RateBase._resume)


class Election(Holdable, ElectionBase):
    """An election of one leader."""

    leader = awaitable(ElectionBase._leader)

    async def campaign(self, **options: Unpack[WaitOptions]) -> Grant:
        """Waits to become the leader, through outages and lost leases, and returns the grant for one term."""
        return Grant(granted(await self._candidacy(options).start().wait_async()))


class Barrier(Holdable):
    """A barrier. `wait` returns once enough calls are waiting."""

    wait = Holdable.fire


class Run(RunBase):
    """A handle on one run of a workflow."""

    result = awaitable(RunBase._result)
    describe = awaitable(RunBase._describe)
    cancel = awaitable(RunBase._cancel)


class Delivery(DeliveryBase, AsyncGuard):
    """What a group's handler is given: a message, with the state of its slot."""


class GroupInstance(InstanceBase, AsyncHandle[Instance]):
    """One member of a group. After a lost lease it joins again by itself, as a standby."""

    leave = awaitable(InstanceBase._stop)


class Task(TaskBase, AsyncGuard):
    """What a worker's handler is given: one attempt at a task."""

    save_progress = awaitable(TaskBase._save_progress)


class Worker(AsyncHandle[TaskWorker]):
    """A worker. After a lost lease it registers again by itself, and keeps the attempts that hold nothing."""

    stop = awaitable(ConsumerHandle[TaskWorker]._stop)


class Client(Recipes[Holdable, Rate, Election, Barrier], Operations):
    """A connection to a cluster, which `petrel.aio.connect` gives."""

    _holdable, _rate, _election, _barrier = Holdable, Rate, Election, Barrier

    create_session = awaitable(Operations._create_session)
    create_group = awaitable(Operations._create_group)
    publish = awaitable(Operations._publish)
    deploy_workflow = awaitable(Operations._deploy_workflow)
    signal_run = awaitable(Operations._signal_run)
    close = awaitable(Operations._close)

    def __init__(self, context: Context) -> None:
        self._context = context

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start_run(self, workflow: str, *, id: str | None = None, input: object = None) -> Run:
        """Starts a run of the workflow's latest version. The same `id` and `input` start it only once."""
        return await self._start(Run, workflow, id, input).wait_async()

    async def get_run(self, id: str) -> Run:
        """Returns a handle on a run, or raises NOT_FOUND."""
        return await self._find(Run, id).wait_async()

    def join_group(
        self, group: str, *, handle: Callable[[Delivery], object], **options: Unpack[JoinOptions]
    ) -> Opening[GroupInstance]:
        """Joins a group. The handler runs in this event loop, for one message at a time, and returns the new state."""
        instance = Instance(self._context, LoopRunner(), Delivery, group, handle, options)
        return Opening(_once_started(instance, GroupInstance(instance)))

    def work(
        self, handlers: Mapping[str, Callable[[Task], object] | Transaction[Task]], **options: Unpack[WorkOptions]
    ) -> Opening[Worker]:
        """Starts a worker. Each handler runs as a task of this event loop, and returns its task's output."""
        worker = TaskWorker(self._context, LoopRunner(), Task, handlers, options)
        return Opening(_once_started(worker, Worker(worker)))


async def _once_started(consumer: Consumer, handle: _Handle) -> _Handle:
    await consumer.start().wait_async()
    return handle


def connect(endpoints: str | Sequence[str] | None = None, **options: Unpack[ConnectOptions]) -> Opening[Client]:
    """Connects to a cluster. Await the result, or use it with `async with`."""

    async def open_client() -> Client:
        context = Context(Settings(endpoints, **options))
        return Client(await context.job(context.connect).wait_async())

    return Opening(open_client())
