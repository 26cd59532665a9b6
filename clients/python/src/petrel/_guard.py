"""What a program asks of anything that it can lose: a grant, a task's attempt, or a group's message."""

from __future__ import annotations

from collections.abc import Callable

from ._errors import PetrelError
from ._runners import LoopRunner, Runner, ThreadRunner
from ._tenure import Tenure
from ._values import Duration, to_timeout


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
        self._tenure.check()

    def _on_lost(self, runner: Runner, callback: Callable[[PetrelError], object]) -> Callable[[], object]:
        runner.check(callback, "on_lost")
        return self._tenure.watch_loss(lambda reason: runner.notify(callback, reason))


class BlockingGuard(Guard):
    def wait_lost(self, timeout: Duration | None = None) -> bool:
        """Waits until it is no longer held, or for the timeout. Returns whether it has been lost."""
        seconds = to_timeout(timeout)
        if self.held:
            self._tenure.lifetime.block(seconds)
        return self.error is not None

    def on_lost(self, callback: Callable[[PetrelError], object]) -> Callable[[], object]:
        """Calls the callback on a thread of its own after a loss. Returns a function that removes the callback."""
        return self._on_lost(ThreadRunner(), callback)


class AsyncGuard(Guard):
    async def wait_lost(self, timeout: Duration | None = None) -> bool:
        """Waits until it is no longer held, or for the timeout. Returns whether it has been lost."""
        seconds = to_timeout(timeout)
        if self.held:
            await self._tenure.lifetime.wait(seconds)
        return self.error is not None

    def on_lost(self, callback: Callable[[PetrelError], object]) -> Callable[[], object]:
        """Calls the callback in the running event loop after a loss. Returns a function that removes the callback."""
        return self._on_lost(LoopRunner(), callback)
