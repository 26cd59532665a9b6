"""Acquires, holds and releases a grant, with the same choices and records as workloads/holding.ts."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import petrel
from petrel import _clock

from caller import Caller, Fields

Grant = petrel.Grant | petrel.aio.Grant
Holdable = petrel.Holdable | petrel.aio.Holdable

_USUAL_HOLD = 0.04
#: A long hold outlasts the TTL, so it depends on renewals.
_LONG_HOLD = 3.0
_LONG_HOLD_SHARE = 0.002
_NOTE_EVERY = 0.1
_TIMEOUTS_MS = (10, 60, 400, 4000, None)


@dataclass(frozen=True)
class Step:
    """Everything that one step of a workload needs."""

    caller: Caller
    random: Random
    epoch: int


async def hold_once(step: Step, key: str, holdable: Holdable, **what: object) -> None:
    """Acquires in a randomly chosen way, holds for a while, and releases. `what` tells the model what was requested."""
    tries, timeout = step.random.random() < 0.3, step.random.choice(_TIMEOUTS_MS)
    if tries:
        await hold(step, key, "try", what, holdable.try_acquire)
    elif timeout:
        await hold(step, key, "acquire", {**what, "timeout": timeout}, lambda: holdable.acquire(timeout=timeout / 1000))
    else:
        await hold(step, key, "acquire", what, holdable.acquire)


async def hold(step: Step, key: str, f: str, input: Fields, request: Callable[[], object]) -> None:
    caller, random = step.caller, step.random
    # All random values are drawn first, so that the cluster's responses do not change the later choices.
    seconds = random.random() * (_LONG_HOLD if random.random() < _LONG_HOLD_SHARE else _USUAL_HOLD)
    aborts = random.random() < 0.2

    def describe(grant: Grant | None) -> Fields:
        return {"fence": grant.fence, "until": _certain_until(caller, grant)} if grant else {"refused": True}

    id, grant = await caller.call(key, f, input, request, describe)
    if not grant:
        return
    while seconds > 0 and grant.held:
        await asyncio.sleep(min(seconds, _NOTE_EVERY))
        seconds -= _NOTE_EVERY
        caller.sink.write(type="note", id=id, output={"until": _certain_until(caller, grant)})
    await end_grant(caller, key, grant, aborts=aborts)


async def end_grant(caller: Caller, key: str, grant: Grant, *, aborts: bool = False) -> None:
    input = {"fence": grant.fence, "how": "abort" if aborts else "release"}
    await caller.call(key, "release", input, grant.abort if aborts else grant.release, lambda ok: {"released": ok})


def _certain_until(caller: Caller, grant: Grant) -> int:
    """Returns the time until which the library vouches for the grant. The cluster must not take it back before then."""
    # The history's clock is read first, so that a pause after it makes the result too early, which is safe.
    now = caller.sink.now()
    deadline = now + 1000 * (grant._held._lease.deadline - _clock.now())
    # A program relies on `held`, so a grant that claims to be held past its deadline is taken at its word.
    return math.floor(max(now, deadline) if grant.held else deadline)
