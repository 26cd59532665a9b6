"""The Python side of the workloads. Each uses the keys and the settings of its namesake in ../workloads."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable

from caller import Fields
from holding import Grant, Step, end_grant, hold, hold_once

_PERMITS = 4
_WRITER_COUNT = 1000
_RATE_LIMIT = 10
_RATE_PER_MS = 500
_TIMEOUT_MS = 4000
_POOL = {"protocol": "pool", "places": {"slots": 3}, "actions": {"use": {"hold": "slots"}}}
_COUNTER = {"protocol": "counter", "places": {"count": 0}, "actions": {"add": {"give": "count"}}}


async def locks(step: Step) -> None:
    key = f"lock-{step.epoch}{step.random.choice('ab')}"
    await hold_once(step, key, step.caller.client.lock(key))


async def pool(step: Step) -> None:
    key = f"pool-{step.epoch}"
    if await step.caller.ensure_session(key, _POOL):
        await hold_once(step, key, step.caller.client.action(key, "use"))


async def counters(step: Step) -> None:
    """Adds to the counter. The reads of the JavaScript clients show whether each addition has counted once."""
    caller, key = step.caller, f"counter-{step.epoch}"
    if await caller.ensure_session(key, _COUNTER):
        await caller.call(key, "add", {}, caller.client.action(key, "add").fire, lambda fired: {"fence": fired.fence})


async def semaphore(step: Step) -> None:
    key, count = f"semaphore-{step.epoch}", step.random.choice((1, 1, 1, 2, _PERMITS))
    await hold_once(step, key, step.caller.client.semaphore(key, permits=_PERMITS, count=count), count=count)


async def pairs(step: Step) -> None:
    client, key, names = step.caller.client, f"pair-{step.epoch}", step.random.choice(("a", "b", "ab", "ba"))
    await hold_once(step, key, client.all([client.lock(key + name) for name in names]), locks=names)


async def rw_lock(step: Step) -> None:
    key = f"rw-lock-{step.epoch}"
    lock = step.caller.client.rw_lock(key)
    if step.random.random() < 0.25:
        await hold_once(step, key, lock.write, count=_WRITER_COUNT)
    else:
        await hold_once(step, key, lock.read)


async def election(step: Step) -> None:
    key = f"election-{step.epoch}"
    office = step.caller.client.election(key)
    await hold(step, key, "acquire", {"timeout": _TIMEOUT_MS}, lambda: office.campaign(timeout=_TIMEOUT_MS / 1000))


async def rate(step: Step) -> None:
    caller, random, key = step.caller, step.random, f"rate-{step.epoch}"
    cost = random.choice((1, 1, 2, 3))
    charge = cost + (random.choice((-1, 1)) if random.random() < 0.2 else 0)
    share, weight = random.choice((("paid", 4), ("free", 1)))
    limit = caller.client.rate(key, limit=_RATE_LIMIT, per=_RATE_PER_MS / 1000, cost=cost)
    asked_at = caller.sink.now()

    def spend() -> object:
        return limit.acquire(fair={"key": share, "weight": weight}, timeout=_TIMEOUT_MS / 1000)

    def describe(grant: Grant) -> Fields:
        # The library cannot tell when a queued request was granted, so only the time of asking is a certain bound.
        return {"fence": grant.fence, "countsUntil": math.floor(asked_at + _RATE_PER_MS)}

    _, grant = await caller.call(key, "spend", {"cost": cost, "charge": charge}, spend, describe)
    if grant:
        grant.charge(key, charge)
        await end_grant(caller, key, grant)


WORKLOADS: dict[str, Callable[[Step], Awaitable[None]]] = {
    "locks": locks,
    "pool": pool,
    "counters": counters,
    "semaphore": semaphore,
    "pairs": pairs,
    "rwLock": rw_lock,
    "election": election,
    "rate": rate,
}
