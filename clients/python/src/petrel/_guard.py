"""What a program asks of anything that it can lose: a grant, a task's attempt, or a group's message."""

from __future__ import annotations

import asyncio
import inspect
import math
import threading
from collections.abc import Callable

from ._context import Context
from ._errors import PetrelError, copy_of, logger
from ._jobs import inherited
from ._lease import Lease
from ._lifetime import Lifetime, call_in
from ._values import Duration, to_timeout


class Tenure:
    """The time for which work may go on. It ends with a loss, or when the work is over. Any thread may use it."""

    def __init__(self, context: Context, lease: Lease | None) -> None:
        self.context = context
        self.lifetime = Lifetime()
        self._lease = lease
        self._completion: PetrelError | None = None
        self._late_loss: PetrelError | None = None
        if lease:
            unwatch = lease.lifetime.watch(self.lose)
            self.lifetime.watch(lambda _: unwatch())

    @property
    def reason(self) -> PetrelError | None:
        """Why the work may not go on, as of this instant."""
        if self.context.thread.is_inherited:
            return inherited()
        # The lease may have ended in another thread that has not yet told its watchers.
        if self._lease and not self._lease.is_alive() and (reason := self._lease.lifetime.reason):
            self.lose(reason)
        return self.lifetime.reason

    @property
    def loss(self) -> PetrelError | None:
        reason = self.reason
        return self._late_loss if reason is self._completion else reason

    def lose(self, reason: PetrelError) -> None:
        self.lifetime.end(reason)

    def complete(self, message: str) -> PetrelError | None:
        """Ends the tenure because the work is over. Returns the loss, if that came first."""
        if not self.reason:
            self._completion = PetrelError("CLOSED", message)
            self.lifetime.end(self._completion)
        return self.loss

    def learn_of_loss(self, reason: PetrelError) -> None:
        """Records a loss of which the client heard only after the work was over."""
        self._late_loss = reason

    def watch_loss(self, watcher: Callable[[PetrelError], object]) -> Callable[[], object]:
        if self.context.thread.is_inherited:
            raise inherited()
        return self.lifetime.watch(lambda reason: reason is self._completion or watcher(reason))


class Guard:
    def __init__(self, tenure: Tenure) -> None:
        self._tenure = tenure

    @property
    def held(self) -> bool:
        """Whether the work may go on. Each read compares the clock with the lease's deadline."""
        return self._tenure.reason is None

    @property
    def error(self) -> PetrelError | None:
        """Why it was lost, or None if it is held or has ended in good order."""
        return self._tenure.loss

    def check(self) -> None:
        """Raises a PetrelError unless the work may go on."""
        if reason := self._tenure.reason:
            raise copy_of(reason)


class BlockingGuard(Guard):
    def wait_lost(self, timeout: Duration | None = None) -> bool:
        """Waits until it is no longer held, or for the timeout. Returns whether it has been lost."""
        seconds = to_timeout(timeout)
        if self.held:
            wait_for_end(self._tenure.lifetime, seconds)
        return self.error is not None

    def on_lost(self, callback: Callable[[PetrelError], object]) -> Callable[[], object]:
        """Calls the callback on a thread of its own after a loss. Returns a function that removes the callback."""
        return self._tenure.watch_loss(lambda reason: notify_in_thread(callback, reason))


class AsyncGuard(Guard):
    async def wait_lost(self, timeout: Duration | None = None) -> bool:
        """Waits until it is no longer held, or for the timeout. Returns whether it has been lost."""
        seconds = to_timeout(timeout)
        if self.held:
            await self._tenure.lifetime.wait(seconds)
        return self.error is not None

    def on_lost(self, callback: Callable[[PetrelError], object]) -> Callable[[], object]:
        """Calls the callback in the running event loop after a loss. Returns a function that removes the callback."""
        loop = asyncio.get_running_loop()
        return self._tenure.watch_loss(lambda reason: notify_in_loop(loop, callback, reason))


def wait_for_end(lifetime: Lifetime, timeout: float = math.inf) -> None:
    ended = threading.Event()
    unwatch = lifetime.watch(lambda _: ended.set())
    try:
        ended.wait(None if timeout == math.inf else timeout)
    finally:
        unwatch()


def notify_in_thread(callback: Callable[..., object], argument: object) -> None:
    # A thread that cannot start, as while the interpreter exits, must not keep other watchers from being told.
    try:
        threading.Thread(target=callback, args=(argument,), name="petrel-callback", daemon=True).start()
    except RuntimeError:
        logger.exception("a callback could not be started")


#: An event loop keeps only weak references to its tasks.
_callback_tasks: set[asyncio.Future[object]] = set()


def notify_in_loop(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], argument: object) -> None:
    def run() -> None:
        if inspect.isawaitable(result := callback(argument)):
            task = asyncio.ensure_future(result)
            _callback_tasks.add(task)
            task.add_done_callback(_callback_tasks.discard)

    call_in(loop, run)
