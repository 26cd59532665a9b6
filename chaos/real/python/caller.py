"""Makes calls in either form of the Python library, and records them as the JavaScript clients do in caller.ts."""

from __future__ import annotations

import asyncio
import itertools
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import petrel

Fields = dict[str, Any]


class HistorySink:
    """Prints one process's part of the history. Only the event loop's thread uses it."""

    def __init__(self, process: str, origin_ms: float) -> None:
        self.process = process
        self._origin_ms = origin_ms
        self._calls = itertools.count(1)

    def now(self) -> float:
        """Returns the milliseconds since the run began."""
        return round(time.monotonic() * 1000 - self._origin_ms, 3)

    def next_id(self) -> str:
        return f"{self.process}/{next(self._calls)}"

    def write(self, **event: object) -> None:
        # The process may be killed at any moment, so no event may stay in a buffer.
        print(json.dumps(event), flush=True)


async def in_form(is_asyncio: bool, call: Callable[[], Any]) -> Any:
    """Awaits a call of the asyncio form, or makes a blocking call on a thread, so that one workload serves both."""
    return await (call() if is_asyncio else asyncio.to_thread(call))


class Caller:
    """Makes the calls of one workload."""

    def __init__(self, client: petrel.Client | petrel.aio.Client, workload: str, sink: HistorySink) -> None:
        self.client = client
        self.sink = sink
        self._workload = workload
        self._created: set[str] = set()

    def wait_for(self, call: Callable[[], object]) -> Awaitable[Any]:
        return in_form(isinstance(self.client, petrel.aio.Client), call)

    async def call(
        self, key: str, f: str, input: Fields, make: Callable[[], object], describe: Callable[[Any], Fields]
    ) -> tuple[str, Any]:
        """Records a call, with `describe(result)` as its output. Returns its id, and its result or else None."""
        sink, id = self.sink, self.sink.next_id()
        sink.write(
            type="invoke",
            id=id,
            at=sink.now(),
            process=sink.process,
            workload=self._workload,
            key=key,
            f=f,
            input=input,
        )
        try:
            result = await self.wait_for(make)
        except petrel.PetrelError as error:
            sink.write(type="error", id=id, at=sink.now(), code=error.code, message=error.message)
            return id, None
        sink.write(type="ok", id=id, at=sink.now(), output=describe(result))
        return id, result

    async def ensure_session(self, key: str, protocol: Mapping[str, Any]) -> bool:
        """Creates the session unless an earlier call has. Returns whether the session is known to exist."""

        def on_created(_: None) -> Fields:
            self._created.add(key)
            return {}

        if key not in self._created:
            await self.call(
                key, "create", {}, lambda: self.client.create_session(key, protocol, force=True), on_created
            )
        return key in self._created
