"""Runs the client's logic on background threads, and lets a blocking or an asyncio caller wait for a result.

The logic is written once, as coroutines. Each public method makes a `Job` of one, and the two forms of the library
differ only in how they wait for that job.
"""

from __future__ import annotations

import asyncio
import functools
import os
import selectors
import threading
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ._errors import PetrelError, client_closed, copy_of, logger
from ._latch import Outcome, call_in
from ._lifetime import Lifetime, Work

T = TypeVar("T")
S = TypeVar("S")
P = ParamSpec("P")


def inherited() -> PetrelError:
    return PetrelError("CLOSED", "the client belongs to the parent process; connect again after a fork")


class LoopThread:
    """An event loop on a daemon thread."""

    def __init__(self, name: str) -> None:
        # A forked child would share an epoll instance with its parent, and could remove the parent's sockets from it.
        self.loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        self._pid = os.getpid()
        self.is_stopping = False
        #: This ends when the loop has run its last callback.
        self.lifetime = Lifetime()
        self._tasks: set[asyncio.Task[Any]] = set()
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)
        self.thread.start()

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child, where the thread does not exist and any lock may be held for ever."""
        return os.getpid() != self._pid

    def call(self, callback: Callable[..., object], *arguments: object) -> None:
        """Schedules a callback from any thread. It may never run if the loop is stopping."""
        if not self.is_inherited:
            call_in(self.loop, callback, *arguments)

    def spawn(self, work: Work[T]) -> asyncio.Task[T]:
        """Starts a task that nobody has to await. Only the loop's own thread may call this."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def stop(self) -> None:
        self.is_stopping = True
        self.call(self.loop.stop)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, PetrelError):
            logger.error("a background task of the client has failed", exc_info=error)

    def _run(self) -> None:
        self.loop.run_forever()
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(tasks))
        # One more turn runs the callbacks that close sockets and report the last results.
        self.loop.run_until_complete(asyncio.sleep(0))
        self.loop.close()
        self.lifetime.end(client_closed())


class Resource:
    """A job's result that holds something in the cluster, and so must not be dropped on its way to the caller."""

    def _discard(self) -> None:
        """Gives the thing back, because the caller has given up. This runs on the client's thread."""
        raise NotImplementedError

    def _replacement(self) -> Job[Any] | None:
        """Runs in the caller's thread just before it gets the result. Returns a job if the result is out of date."""
        return None


class Job(Generic[T]):
    """A coroutine for a `LoopThread`. It begins when a caller waits for it, and is cancelled if the caller quits."""

    def __init__(self, thread: LoopThread, work: Callable[[], Work[T]]) -> None:
        self._thread = thread
        self._work = work
        self._outcome: Outcome[T] = Outcome()
        self._task: asyncio.Task[T] | None = None
        self._is_detached = False

    def detach(self) -> Job[T]:
        """Begins the job unless it has begun, and lets it go on whether or not anybody waits. Many may then wait."""
        self._is_detached = True
        self._start()
        return self

    @staticmethod
    def known(thread: LoopThread, result: S) -> Job[S]:
        """Makes a job that has its result already, and so needs no running thread."""
        job = Job(thread, lambda: asyncio.sleep(0, result))
        job._outcome.succeed(result)
        job._is_detached = True
        return job

    def wait(self) -> T:
        job = self
        try:
            while True:
                job._start()
                result = job._outcome.wait()
                if not (replacement := _replacement_of(result)):
                    return result
                job = replacement
        except BaseException:
            job._abandon()
            raise

    async def wait_async(self) -> T:
        job = self
        try:
            while True:
                job._start()
                result = await job._outcome.wait_async()
                if not (replacement := _replacement_of(result)):
                    return result
                job = replacement
        except BaseException:
            job._abandon()
            raise

    def _start(self) -> None:
        if self._outcome.value is not None:
            return
        if self._thread.is_inherited:
            raise inherited()
        unwatch = self._thread.lifetime.watch(lambda reason: self._outcome.set(copy_of(reason)))
        self._outcome.watch(lambda _: unwatch())
        self._thread.call(self._begin)

    def _begin(self) -> None:
        if not self._task and not self._thread.is_stopping:
            self._task = self._thread.loop.create_task(self._work())
            self._task.add_done_callback(self._finish)

    def _finish(self, task: asyncio.Task[T]) -> None:
        error = client_closed() if task.cancelled() else task.exception()
        self._outcome.set((task.result(),) if error is None else error)

    def _abandon(self) -> None:
        if not self._is_detached:
            # A replacement must run even if it was never started, since it answers for the result that it replaces.
            self._thread.call(self._begin)
            # The cancellation waits one turn of the loop. A task that has not begun would skip its own clean-up.
            self._thread.call(self._thread.loop.call_soon, self._cancel)

    def _cancel(self) -> None:
        task = self._task
        if not task or task.cancel() or task.cancelled() or task.exception() or self._thread.is_stopping:
            return
        if isinstance(result := task.result(), Resource):
            result._discard()


def _replacement_of(result: object) -> Job[Any] | None:
    return result._replacement() if isinstance(result, Resource) else None


def _named_after(method: Callable[..., object], wrapper: Callable[..., object]) -> None:
    functools.update_wrapper(wrapper, method)
    wrapper.__name__ = wrapper.__qualname__ = method.__name__.lstrip("_")


def blocking(method: Callable[Concatenate[S, P], Job[T]]) -> Callable[Concatenate[S, P], T]:
    """Makes the blocking form of a method that returns a job."""

    def wrapper(self: S, /, *arguments: P.args, **options: P.kwargs) -> T:
        return method(self, *arguments, **options).wait()

    _named_after(method, wrapper)
    return wrapper


def awaitable(method: Callable[Concatenate[S, P], Job[T]]) -> Callable[Concatenate[S, P], Work[T]]:
    """Makes the asyncio form of a method that returns a job."""

    async def wrapper(self: S, /, *arguments: P.args, **options: P.kwargs) -> T:
        return await method(self, *arguments, **options).wait_async()

    _named_after(method, wrapper)
    return wrapper


async def in_thread(function: Callable[[], T], name: str) -> T:
    """Calls a blocking function on a daemon thread of its own.

    An executor would refuse work once the main thread has returned, and a hung call in it would keep the process alive.
    """
    outcome: Outcome[T] = Outcome()

    def run() -> None:
        try:
            outcome.succeed(function())
        except BaseException as error:
            outcome.set(as_exception(error))

    threading.Thread(target=run, name=name, daemon=True).start()
    return await outcome.wait_async()


def as_exception(error: BaseException) -> Exception:
    """Wraps what would stop an event loop or a coroutine if it were raised there, such as a handler's SystemExit."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError(f"the function raised {error!r}")
    wrapped.__cause__ = error
    return wrapped
