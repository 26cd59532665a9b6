"""The entry point of a Python client process, which behaves as client-main.ts does. Its plan is a JSON argument."""

from __future__ import annotations

import asyncio
import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Any

import petrel

from caller import Caller, HistorySink, in_form
from holding import Step
from workloads import WORKLOADS

_MAX_REST = 0.08


async def connect_at_last(plan: dict[str, Any], stop: asyncio.Event) -> petrel.Client | petrel.aio.Client | None:
    def connect() -> object:
        ttl, retry_for = plan["ttlMs"] / 1000, plan["retryForMs"] / 1000
        form = petrel.aio if plan["isAsyncio"] else petrel
        return form.connect(plan["endpoints"], discover=plan["discover"], ttl=ttl, retry_for=retry_for)

    while not stop.is_set():
        try:
            client: petrel.Client | petrel.aio.Client = await in_form(plan["isAsyncio"], connect)
            return client
        except petrel.PetrelError as error:
            if error.code != "UNAVAILABLE":
                raise
    return None


async def main(plan: dict[str, Any]) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    # Each workload needs a thread for its blocking calls, and one more is needed to close the client after an error.
    loop.set_default_executor(ThreadPoolExecutor(len(WORKLOADS) + 1))
    sink = HistorySink(plan["process"], plan["origin"])
    print("ready", flush=True)
    client = await connect_at_last(plan, stop)
    if not client:
        return

    async def repeat(workload: str) -> None:
        caller, random = Caller(client, workload, sink), Random(f"{plan['seed']} {workload}")
        while not stop.is_set():
            await WORKLOADS[workload](Step(caller, random, int(sink.now() // plan["epochMs"])))
            await asyncio.sleep(random.random() * _MAX_REST)

    try:
        await asyncio.gather(*map(repeat, plan["workloads"]))
    finally:
        await in_form(plan["isAsyncio"], client.close)


asyncio.run(main(json.loads(sys.argv[1])))
