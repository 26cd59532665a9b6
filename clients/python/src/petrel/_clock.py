"""The clock of every deadline."""

import sys
import time

# `time.monotonic` stands still while the machine is suspended. A holder would wake with time left on a lease that has
# ended, and a call would be repeated after its receipt has expired.
if sys.platform == "linux":
    _CLOCK = time.CLOCK_BOOTTIME
else:
    _CLOCK = time.CLOCK_MONOTONIC


def now() -> float:
    return time.clock_gettime(_CLOCK)
