"""The blocking form of the library. Any number of threads may share a client."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ._block import Block
from ._consumer import BlockingHandle, ConsumerHandle
from ._context import Context
from ._errors import PetrelError
from ._grant import GrantBase
from ._guard import BlockingGuard
from ._holdable import ElectionBase, Fired, HoldableBase, RateBase, Recipes, granted
from ._instance import DeliveryBase, Instance, InstanceBase, JoinOptions
from ._jobs import blocking
from ._operations import Operations, RunBase
from ._runners import ThreadRunner
from ._settings import ConnectOptions, Settings
from ._targets import RequestOptions, WaitOptions
from ._task import TaskBase, Transaction
from ._worker import TaskWorker, WorkOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Grant(GrantBase, BlockingGuard):
    """The cluster's permission to hold something. End it with `release` or `abort`, or use it in a `with` block."""

    release = finish = blocking(GrantBase._release)
    abort = blocking(GrantBase._abort)

    def __enter__(self) -> Grant:
        self._held.begin_block()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        ending = self._held.end("finish" if error is None else "abort")
        if error is None:
            if not ending.wait():
                self._raise_loss()
        # The caller needs the block's own error, and an interrupt must not wait for an outage to end.
        elif isinstance(error, Exception):
            with suppress(PetrelError):
                ending.wait()


class Holdable(HoldableBase):
    """A lock, permits of a semaphore, a rate, an action, or several of these at once."""

    def hold(self, **options: Unpack[WaitOptions]) -> Block[Grant]:
        """Holds a grant for a `with` block. An exception aborts the action, and a lost grant raises at the end."""
        return Block(self._holding(options))

    @contextmanager
    def _holding(self, options: WaitOptions) -> Iterator[Grant]:
        request = self._request(options)
        try:
            with Grant(granted(request.start().wait())) as grant:
                yield grant
        except BaseException:
            request.abort_if_delivered()
            raise

    def acquire(self, **options: Unpack[WaitOptions]) -> Grant:
        """Waits for its turn and returns a grant, which you must end."""
        return Grant(granted(self._request(options).start().wait()))

    def try_acquire(self, **options: Unpack[RequestOptions]) -> Grant | None:
        """Returns a grant, or None if the request would have to wait."""
        held = self._request(options, trying=True).start().wait().grant
        return Grant(held) if held else None

    def fire(self, **options: Unpack[WaitOptions]) -> Fired:
        """Waits for its turn, and then starts and finishes the action in one step."""
        return Fired(granted(self._request(options, fire=True).start().wait()).fence)


class Rate(Holdable, RateBase):
    """A limit on how much is spent in any window of time."""

    pause = blocking(RateBase._pause)
    resume = blocking(RateBase._resume)


class Election(Holdable, ElectionBase):
    """An election of one leader."""

    leader = blocking(ElectionBase._leader)

    def campaign(self, **options: Unpack[WaitOptions]) -> Grant:
        """Waits to become the leader, through outages and lost leases, and returns the grant for one term."""
        return Grant(granted(self._candidacy(options).start().wait()))


class Barrier(Holdable):
    """A barrier. `wait` returns once enough calls are waiting."""

    wait = Holdable.fire


class Run(RunBase):
    """A handle on one run of a workflow."""

    result = blocking(RunBase._result)
    describe = blocking(RunBase._describe)
    cancel = blocking(RunBase._cancel)


class Delivery(DeliveryBase, BlockingGuard):
    """What a group's handler is given: a message, with the state of its slot."""


class GroupInstance(InstanceBase, BlockingHandle[Instance]):
    """One member of a group. After a lost lease it joins again by itself, as a standby."""

    leave = blocking(InstanceBase._stop)


class Task(TaskBase, BlockingGuard):
    """What a worker's handler is given: one attempt at a task."""

    save_progress = blocking(TaskBase._save_progress)


class Worker(BlockingHandle[TaskWorker]):
    """A worker. After a lost lease it registers again by itself, and keeps the attempts that hold nothing."""

    stop = blocking(ConsumerHandle[TaskWorker]._stop)


class Client(Recipes[Holdable, Rate, Election, Barrier], Operations):
    """A connection to a cluster, which `petrel.connect` returns."""

    _holdable, _rate, _election, _barrier = Holdable, Rate, Election, Barrier

    create_session = blocking(Operations._create_session)
    create_group = blocking(Operations._create_group)
    publish = blocking(Operations._publish)
    deploy_workflow = blocking(Operations._deploy_workflow)
    signal_run = blocking(Operations._signal_run)
    close = blocking(Operations._close)

    def __init__(self, context: Context) -> None:
        self._context = context

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start_run(self, workflow: str, *, id: str | None = None, input: object = None) -> Run:
        """Starts a run of the workflow's latest version. The same `id` and `input` start it only once."""
        return self._start(Run, workflow, id, input).wait()

    def get_run(self, id: str) -> Run:
        """Returns a handle on a run, or raises NOT_FOUND."""
        return self._find(Run, id).wait()

    def join_group(
        self, group: str, *, handle: Callable[[Delivery], object], **options: Unpack[JoinOptions]
    ) -> GroupInstance:
        """Joins a group. The handler runs on its own thread, for one message at a time, and returns the new state."""
        instance = Instance(self._context, ThreadRunner(), Delivery, group, handle, options)
        instance.start().wait()
        return GroupInstance(instance)

    def work(
        self, handlers: Mapping[str, Callable[[Task], object] | Transaction[Task]], **options: Unpack[WorkOptions]
    ) -> Worker:
        """Starts a worker. Each handler runs on a thread of its own, and returns its task's output."""
        worker = TaskWorker(self._context, ThreadRunner(), Task, handlers, options)
        worker.start().wait()
        return Worker(worker)


def connect(endpoints: str | Sequence[str] | None = None, **options: Unpack[ConnectOptions]) -> Client:
    """Connects to a cluster. The default for `endpoints` is PETREL_ENDPOINTS, or else the ports of `petrel up`."""
    context = Context(Settings(endpoints, **options))
    return Client(context.job(context.connect).wait())
