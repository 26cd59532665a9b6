"""Lets the result of an asyncio method be awaited, or be used with `async with`."""

from __future__ import annotations

from collections.abc import Coroutine, Generator
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from ._lifetime import Work

T = TypeVar("T", bound=AbstractAsyncContextManager[Any])


class Opening(Coroutine[Any, Any, T]):
    """It is a coroutine, so that `asyncio.create_task` and `asyncio.run` accept it too."""

    def __init__(self, work: Work[T]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, None, T]:
        return self._work.__await__()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise AttributeError(f"there is no {name!r} yet: await this object first, or use it with `async with`")

    def send(self, value: Any) -> Any:
        return self._work.send(value)

    def throw(self, *error: Any) -> Any:
        return self._work.throw(*error)

    def close(self) -> None:
        self._work.close()

    async def __aenter__(self) -> T:
        self._opened = await self._work
        return self._opened

    async def __aexit__(self, *outcome: Any) -> None:
        await self._opened.__aexit__(*outcome)
