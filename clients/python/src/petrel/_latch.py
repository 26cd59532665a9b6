"""Passes one value from any thread to any number of others.

Nothing that runs in a user's thread takes a lock that the client's threads need. Otherwise:

1. The main thread is inside the library, and has the lock.
2. A signal handler interrupts it, calls `client.close()`, and waits for the client's thread.
3. That thread waits for the lock for ever.

The code relies instead on single operations of lists and dictionaries, which are atomic.
"""

from __future__ import annotations

import asyncio
import math
import queue
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")


class Latch(Generic[T]):
    """Keeps the first value that it is given. A watcher runs in the thread that sets it, so it must not block."""

    def __init__(self) -> None:
        self._values: list[T] = []
        self._watchers: dict[object, Callable[[T], object]] = {}

    @property
    def value(self) -> T | None:
        return self._values[0] if self._values else None

    def set(self, value: T) -> T:
        """Returns the first value. A later call also tells the watchers that an interrupted one has left out."""
        if not self._values:
            self._values.append(value)
        for key in self._watchers.copy():
            self._tell(key)
        return self._values[0]

    def watch(self, watcher: Callable[[T], object]) -> Callable[[], object]:
        """Calls the watcher once there is a value, which may be now. Returns a function that removes the watcher."""
        key = object()
        self._watchers[key] = watcher
        if self._values:
            self._tell(key)
        return lambda: self._watchers.pop(key, None)

    def block(self, timeout: float = math.inf) -> None:
        """Blocks the thread until there is a value, or for the timeout."""
        woken: queue.SimpleQueue[T] = queue.SimpleQueue()
        unwatch = self.watch(woken.put)
        try:
            with suppress(queue.Empty):
                woken.get(timeout=None if timeout == math.inf else timeout)
        finally:
            unwatch()

    def _tell(self, key: object) -> None:
        if (watcher := self._watchers.pop(key, None)) is not None:
            watcher(self._values[0])


class Outcome(Latch[tuple[T] | BaseException]):
    """A result or an error from another thread. A caller that stops waiting leaves it unchanged."""

    def succeed(self, result: T) -> None:
        self.set((result,))

    def wait(self) -> T:
        self.block()
        return self._unwrap()

    async def wait_async(self) -> T:
        loop = asyncio.get_running_loop()
        woken: asyncio.Future[None] = loop.create_future()
        unwatch = self.watch(lambda _: call_in(loop, wake, woken))
        try:
            await woken
        finally:
            unwatch()
        return self._unwrap()

    def _unwrap(self) -> T:
        if isinstance(value := self._values[0], BaseException):
            raise value
        return value[0]


def call_in(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *arguments: object) -> bool:
    """Schedules a callback from any thread. Returns False if the loop has been closed."""
    try:
        loop.call_soon_threadsafe(callback, *arguments)
    except RuntimeError:
        return False
    return True


def wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
