"""Tells any thread that something has ended, and bounds a coroutine by such an end or by a time."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from ._clock import now
from ._errors import PetrelError, copy_of
from ._latch import Latch, call_in, wake

T = TypeVar("T")
Work = Coroutine[Any, Any, T]


class Overdue(Exception):
    """The time given to `bounded` has passed. Users never see this error."""


class Lifetime(Latch[PetrelError]):
    """Ends once, with a reason."""

    @property
    def reason(self) -> PetrelError | None:
        return self.value

    def end(self, reason: PetrelError) -> None:
        self.set(reason)

    def depend_on(self, owner: Lifetime) -> None:
        """Makes this lifetime end with its owner, if it has not ended before."""
        unwatch = owner.watch(self.end)
        self.watch(lambda _: unwatch())

    def check(self) -> None:
        if self.reason:
            raise copy_of(self.reason)

    async def wait(self, timeout: float = math.inf) -> None:
        """Returns at the end of the lifetime, or after the timeout."""
        with suppress(PetrelError, Overdue):
            await bounded(asyncio.Event().wait(), self, until=now() + timeout)


def ignore_outcome(task: asyncio.Future[Any]) -> None:
    """Marks a task's error as seen, so that asyncio does not log it."""
    if not task.cancelled():
        task.exception()


class _Waiter(asyncio.Future[None]):
    """Passes a cancellation on to a task in the same step, however deeply calls of `bounded` are nested. Otherwise:

    1. A caller gives up, finds that its request has not been sent, and so withdraws nothing.
    2. The innermost task, which the cancellation has not reached yet, sends the request.
    3. The grant is held by nobody.
    """

    def __init__(self, task: asyncio.Task[Any]) -> None:
        super().__init__()
        self._task = task

    def cancel(self, msg: Any | None = None) -> bool:
        self._task.cancel()
        return super().cancel(msg)


async def bounded(work: Work[T], *lifetimes: Lifetime, until: float = math.inf) -> T:
    """Runs the work, but cancels it and raises when a lifetime ends or the clock reaches `until`.

    `asyncio.wait_for` is not used, because before Python 3.12 it can swallow its caller's cancellation.
    """
    loop = asyncio.get_running_loop()
    task = loop.create_task(work)
    woken = _Waiter(task)
    task.add_done_callback(ignore_outcome)
    task.add_done_callback(lambda _: wake(woken))
    timer = loop.call_later(until - now(), wake, woken) if until < math.inf else None
    unwatchers = [lifetime.watch(lambda _: call_in(loop, wake, woken)) for lifetime in lifetimes]
    try:
        if not any(lifetime.reason for lifetime in lifetimes):
            await woken
        if task.done():
            return task.result()
        for lifetime in lifetimes:
            lifetime.check()
        raise Overdue
    finally:
        task.cancel()
        if timer:
            timer.cancel()
        for unwatch in unwatchers:
            unwatch()
