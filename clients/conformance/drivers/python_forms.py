"""What differs between the blocking and the asyncio form of the Python client, as its driver sees them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import petrel

#: Takes what a handler was given, and returns the future that the runner's `return` or `throw` completes.
Announce = Callable[[Any], Future[object]]


class ThrownError(Exception):
    """The program's own error, which a block raises on request."""


class BlockingForm:
    """Makes each call on a thread of its own, as a threaded program would."""

    # Python cannot interrupt a thread that waits, so this form lacks "cancel".
    features = ("busy",)

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(max_workers=256)

    async def connect(self, **options: Any) -> Any:
        return await self.call(petrel.connect, **options)

    async def call(self, method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        return await asyncio.wrap_future(self._threads.submit(partial(method, *arguments, **options)))

    async def hold(self, holdable: Any, body: str) -> int:
        def run_block(held: petrel.Holdable) -> int:
            with held.hold() as grant:
                if body == "throw":
                    raise ThrownError
                if body == "awaitLoss":
                    grant.wait_lost()
                return grant.fence

        return int(await self.call(run_block, holdable))

    def handler(self, announce: Announce) -> Callable[[Any], object]:
        return lambda given: announce(given).result()


class AsyncioForm:
    """Makes each call in a task of the driver's own event loop."""

    features = ("busy", "cancel")

    async def connect(self, **options: Any) -> Any:
        return await petrel.aio.connect(**options)

    async def call(self, method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        return await method(*arguments, **options)

    async def hold(self, holdable: petrel.aio.Holdable, body: str) -> int:
        async with holdable.hold() as grant:
            if body == "throw":
                raise ThrownError
            if body == "awaitLoss":
                await grant.wait_lost()
            return grant.fence

    def handler(self, announce: Announce) -> Callable[[Any], object]:
        async def handle(given: Any) -> object:
            # The client cancels a handler whose work is lost, and the runner may still complete the future afterwards.
            return await asyncio.shield(asyncio.wrap_future(announce(given)))

        return handle
