"""Shares a bounded number of connections among any number of waiting requests.

Each poll needs a connection of its own. Requests for the same things are granted in order, so only the first few of
each queue are polled all the time. The others are checked now and then, since they too can end, or overtake.
"""

from __future__ import annotations

import asyncio
import bisect
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from ._calls import Lane
from ._clock import now
from ._lifetime import Overdue, bounded

_MAX_POLLS = 128
_MAX_CHECKS = 16
_CHECKS_PER_SECOND = 100


@dataclass(order=True)
class Place:
    """A request's place among this client's requests for the same things."""

    number: int
    queue: list[Place] = field(compare=False)
    moved_up: asyncio.Event = field(compare=False, default_factory=asyncio.Event)


class Polls:
    def __init__(self, long_wait: float) -> None:
        #: A poll lasts only this long, because a frozen node looks like a quiet one until the answer is overdue.
        self.long_wait = long_wait
        self.lane = Lane(_MAX_POLLS)
        self.checks = Lane(_MAX_CHECKS)
        self._queues: dict[bytes, list[Place]] = {}
        self._waiters = 0
        self._highest_number = 0

    @contextmanager
    def place(self, key: bytes, number: int | None) -> Iterator[Place]:
        """Takes a place by the number that the cluster gave the request or, without one, at the back."""
        self._highest_number = max(self._highest_number, number or 0)
        queue = self._queues.setdefault(key, [])
        place = Place(number or self._highest_number, queue)
        bisect.insort(queue, place)
        self._waiters += 1
        try:
            yield place
        finally:
            self._waiters -= 1
            del queue[next(at for at in range(bisect.bisect_left(queue, place), len(queue)) if queue[at] is place)]
            for ahead in queue[: self._window]:
                ahead.moved_up.set()
            if not queue:
                del self._queues[key]

    async def turn(self, place: Place, until: float) -> float:
        """Waits until the request should be polled, but not past `until`. Returns how long that poll may wait."""
        if not self._is_in_front(place):
            place.moved_up.clear()
            check_in = max(1.0, self._waiters / _CHECKS_PER_SECOND) * random.uniform(0.5, 1.5)
            with suppress(Overdue):
                await bounded(place.moved_up.wait(), until=min(until, now() + check_in))
            if not self._is_in_front(place):
                return 0
        return max(0, min(self.lane.wait_for_turn(self.long_wait), until - now()))

    @property
    def _window(self) -> int:
        return max(1, _MAX_POLLS // 4 // len(self._queues))

    def _is_in_front(self, place: Place) -> bool:
        return self._waiters <= _MAX_POLLS // 2 or bisect.bisect_left(place.queue, place) < self._window
