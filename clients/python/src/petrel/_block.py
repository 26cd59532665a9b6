"""What `hold` returns. It reports the slips that would leave a program working without its grant."""

from __future__ import annotations

import warnings
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, TypeVar

T = TypeVar("T")


class _Block:
    _is_used = False

    def __del__(self) -> None:
        if not self._is_used:
            warnings.warn("hold() takes nothing outside a with statement; see acquire()", RuntimeWarning, stacklevel=2)

    def _refuse(self, remedy: str) -> None:
        self._is_used = True
        raise TypeError(remedy)


class Block(_Block, Generic[T]):
    def __init__(self, manager: AbstractContextManager[T]) -> None:
        self._manager = manager

    def __enter__(self) -> T:
        self._is_used = True
        return self._manager.__enter__()

    def __exit__(self, *outcome: Any) -> None:
        self._manager.__exit__(*outcome)

    if not TYPE_CHECKING:

        def __aenter__(self, *_):
            self._refuse("this client blocks: use `with`, or connect with petrel.aio")

        __aexit__ = __aenter__


class AsyncBlock(_Block, Generic[T]):
    def __init__(self, manager: AbstractAsyncContextManager[T]) -> None:
        self._manager = manager

    async def __aenter__(self) -> T:
        self._is_used = True
        return await self._manager.__aenter__()

    async def __aexit__(self, *outcome: Any) -> None:
        await self._manager.__aexit__(*outcome)

    if not TYPE_CHECKING:

        def __enter__(self, *_):
            self._refuse("this client is for asyncio: use `async with`")

        __exit__ = __enter__
