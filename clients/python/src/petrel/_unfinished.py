"""Tracks the calls that go on in the background, so that a later call can wait for those that began before it."""

from __future__ import annotations

import asyncio
from collections import deque
from typing import Any


class Unfinished:
    """A waiter watches one event, so thousands of requests behind thousands of releases take linear time."""

    def __init__(self) -> None:
        #: Each task has an event, which is set when that task and all the earlier ones with its key are done.
        self._queues: dict[bytes, deque[tuple[asyncio.Task[Any], asyncio.Event]]] = {}

    def add(self, key: bytes, task: asyncio.Task[Any]) -> None:
        self._queues.setdefault(key, deque()).append((task, asyncio.Event()))
        task.add_done_callback(lambda _: self._advance(key))

    def latest(self, key: bytes) -> asyncio.Event | None:
        """Returns an event that is set when the present tasks with this key are done, or None if there are none."""
        return self._queues[key][-1][1] if key in self._queues else None

    async def wait_for_all(self) -> None:
        while self._queues:
            await next(iter(self._queues.values()))[-1][1].wait()

    def _advance(self, key: bytes) -> None:
        while (queue := self._queues.get(key)) and queue[0][0].done():
            queue.popleft()[1].set()
            if not queue:
                del self._queues[key]
