"""Decides whether a grant that spends from a rate has become too old on its way from the node to the program.

The node's `late` covers the time until it answered. The figures are those of the JavaScript library.
"""

from __future__ import annotations

import math
from collections import deque

from ._clock import now

_USUAL_SHARE = 0.05
_LARGEST_SHARE = 0.08
_MIN_LATE = 0.005
_SLOW_ROUNDS = 10
_SLOW_FACTOR = 1.5
_LONG_ROUND = 1.0


class _Rounds:
    """Keeps the quickest round trip of each of the latest rounds. Calls that were under way together share a round."""

    def __init__(self, min_length: float) -> None:
        self.quickest: deque[float] = deque(maxlen=_SLOW_ROUNDS)
        self._min_length = min_length
        self._began_at = -math.inf

    def add(self, sent_at: float, arrived_at: float) -> None:
        if self.quickest and (sent_at < self._began_at or arrived_at < self._began_at + self._min_length):
            self.quickest[-1] = min(self.quickest[-1], arrived_at - sent_at)
        else:
            self._began_at = arrived_at
            self.quickest.append(arrived_at - sent_at)


class GrantAges:
    def __init__(self) -> None:
        self._short = _Rounds(0)
        self._long = _Rounds(_LONG_ROUND)

    def on_round_trip(self, sent_at: float) -> None:
        """Notes that a call which was sent at this time has brought a grant to the program now."""
        for rounds in (self._short, self._long):
            rounds.add(sent_at, now())

    def is_late_since_poll(self, polled_at: float, period: float) -> bool:
        """The node has allowed the usual share until it answered the poll, so only the rest of the largest is left."""
        return now() - polled_at > max((_LARGEST_SHARE - _USUAL_SHARE) * period, _MIN_LATE)

    def is_late(self, granted_after: float, period: float) -> bool:
        trips = (self._short if period < _LONG_ROUND else self._long).quickest.copy()
        # The cap is lifted once the network has stayed slow, or the client would refresh its grant for ever.
        cap = math.inf if len(trips) == _SLOW_ROUNDS else _LARGEST_SHARE * period
        network = min(_SLOW_FACTOR * min(trips, default=0), cap)
        return now() - granted_after > max(_USUAL_SHARE * period, _MIN_LATE, network)
