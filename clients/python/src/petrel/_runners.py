"""Calls a user's functions where they belong: on threads of their own, or in the user's event loop."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Callable
from typing import Any, Protocol

from ._errors import PetrelError, invalid, logger
from ._jobs import as_exception, in_thread
from ._latch import Outcome, call_in
from ._tenure import Tenure


class Runner(Protocol):
    @property
    def is_gone(self) -> bool:
        """Whether no function can be called any more."""

    def check(self, function: object, subject: str) -> None:
        """Refuses a function that this form of the library cannot call."""

    async def call(self, function: Callable[[Any], object], argument: object, tenure: Tenure) -> object:
        """Calls a handler, unless its tenure has ended by then, and returns when the handler has."""

    def notify(self, callback: Callable[[Any], object], argument: object) -> None:
        """Starts a callback from any thread, without waiting for it."""


class ThreadRunner:
    is_gone = False

    def check(self, function: object, subject: str) -> None:
        if not callable(function):
            raise invalid(f"{subject}: expected a function")
        if inspect.iscoroutinefunction(function):
            raise invalid(f"{subject}: expected a plain function; for an async one, use petrel.aio")

    async def call(self, function: Callable[[Any], object], argument: object, tenure: Tenure) -> object:
        def run() -> object:
            tenure.check()
            result = function(argument)
            # The work has not been done, and a transaction would otherwise be confirmed without its commit.
            if inspect.iscoroutine(result):
                result.close()
                raise invalid("the handler returned a coroutine; for an async function, use petrel.aio")
            return result

        return await in_thread(run, "petrel-handler")

    def notify(self, callback: Callable[[Any], object], argument: object) -> None:
        # A thread that cannot start, as while the interpreter exits, must not keep other watchers from being told.
        try:
            threading.Thread(target=callback, args=(argument,), name="petrel-callback", daemon=True).start()
        except RuntimeError:
            logger.exception("a callback could not be started")


#: An event loop keeps only weak references to its tasks.
_tasks: set[asyncio.Task[object]] = set()


class LoopRunner:
    """Uses the event loop that is running when it is made. A handler is cancelled if its tenure is lost."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    @property
    def is_gone(self) -> bool:
        return self._loop.is_closed()

    def check(self, function: object, subject: str) -> None:
        if not callable(function):
            raise invalid(f"{subject}: expected a function")

    async def call(self, function: Callable[[Any], object], argument: object, tenure: Tenure) -> object:
        outcome: Outcome[object] = Outcome()

        def call_if_held(argument: object) -> object:
            tenure.check()
            return function(argument)

        def finish(task: asyncio.Task[object]) -> None:
            try:
                outcome.succeed(task.result())
            except BaseException as error:
                outcome.set(as_exception(error))

        def start() -> None:
            task = self._start(call_if_held, argument)
            task.add_done_callback(finish)
            tenure.watch_loss(lambda reason: call_in(self._loop, task.cancel, str(reason)))

        if not call_in(self._loop, start):
            raise PetrelError("CLOSED", "the event loop of the handlers is closed")
        return await outcome.wait_async()

    def notify(self, callback: Callable[[Any], object], argument: object) -> None:
        call_in(self._loop, self._start, callback, argument)

    def _start(self, function: Callable[[Any], object], argument: object) -> asyncio.Task[object]:
        async def run() -> object:
            result = function(argument)
            return await result if inspect.isawaitable(result) else result

        task = self._loop.create_task(run())
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
        return task
