"""What workers and group instances share: they serve under one lease after another, until they are stopped."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

from ._calls import Call
from ._clock import now
from ._context import Context
from ._errors import TRANSIENT_CODES, PetrelError, copy_of, logger
from ._jobs import Job, Resource, inherited
from ._lease import Lease
from ._lifetime import Lifetime, Overdue, bounded
from ._runners import Runner
from ._tenure import Tenure
from ._values import Duration, Json, check_name, to_ms, to_timeout

OnError = Callable[[Exception], object]

#: The pause before work that has failed for a passing reason is tried again.
RETRY_PAUSE = 0.1


def instance_name(name: str | None) -> str:
    default = os.environ.get("PETREL_INSTANCE") or f"{socket.gethostname()}-{os.getpid()}"
    return default if name is None else check_name(name, "name")


class Consumer(Resource):
    def __init__(self, context: Context, runner: Runner, name: str, on_error: OnError | None) -> None:
        if on_error is not None:
            runner.check(on_error, "on_error")
        self.context = context
        self.name = name
        #: This ends when the consumer must take no more work.
        self.stopping = Lifetime()
        #: This ends when the consumer has ended for good. Handlers that still run then lose their tenures.
        self.lifetime = Lifetime()
        self.failure: PetrelError | None = None
        self._runner = runner
        self._on_error = on_error
        self._started = asyncio.Event()
        self._running_handlers = 0
        self._idle_since = 0.0

    async def _serve(self, lease: Lease) -> None:
        """Takes work until the lease ends, which raises, or until the consumer is stopping."""
        raise NotImplementedError

    async def _drain(self) -> None:
        """Waits for the work that was taken."""

    def start(self) -> Job[Consumer]:
        return self.context.job(self._start)

    async def _start(self) -> Consumer:
        context = self.context
        context.lifetime.check()
        context.consumers.add(self)
        context.thread.spawn(self._run())
        try:
            await bounded(self._started.wait(), self.lifetime, until=now() + context.settings.retry_for)
        except BaseException as error:
            self._discard()
            if isinstance(error, Overdue):
                raise PetrelError("UNAVAILABLE", context.nodes.problem) from None
            raise
        return self

    async def _run(self) -> None:
        try:
            while not self.stopping.reason:
                try:
                    await self._serve(await bounded(self.context.lease(), self.stopping))
                except PetrelError as error:
                    if error.code not in TRANSIENT_CODES and not self.stopping.reason:
                        self._fail(error)
                    await self.stopping.wait(RETRY_PAUSE)
            await self._drain()
        finally:
            self.end(self._stopped())

    def _fail(self, error: PetrelError) -> None:
        self.failure = error
        if self._started.is_set():
            self.report(error)
        self.end(error)

    def _stopped(self) -> PetrelError:
        return PetrelError("CLOSED", f"{self.name!r} has stopped")

    def stop(self) -> Job[None]:
        if self.lifetime.reason or self.context.thread.is_inherited:
            return self.context.known(None)
        return self.context.job(self.wind_down).detach()

    @contextmanager
    def ending_if_interrupted(self) -> Iterator[None]:
        """Gives up on the handlers, as after a second Ctrl-C, so that `close` does not wait for them again."""
        try:
            yield
        except BaseException:
            self.context.thread.call(self.end, self._stopped())
            raise

    def _discard(self) -> None:
        self.stop()

    async def wind_down(self) -> None:
        """Waits for handlers without a limit, but for the cluster no longer than `retry_for`."""
        self.stopping.end(self._stopped())
        began_at, retry_for = now(), self.context.settings.retry_for
        while not self.lifetime.reason:
            left = retry_for if self._running_handlers else max(began_at, self._idle_since) + retry_for - now()
            if left <= 0:
                self.end(self._stopped())
            await self.lifetime.wait(left)

    def end(self, reason: PetrelError) -> None:
        self.context.consumers.discard(self)
        self.stopping.end(reason)
        self.lifetime.end(reason)

    def new_tenure(self, lease: Lease | None) -> Tenure:
        tenure = Tenure(self.context, lease)
        tenure.lifetime.depend_on(self.lifetime)
        return tenure

    async def call_handler(self, handler: Callable[[Any], object], argument: object, tenure: Tenure) -> object:
        if self._runner.is_gone:
            self._fail(PetrelError("CLOSED", "the event loop of the handlers is closed"))
        self._running_handlers += 1
        try:
            return await self._runner.call(handler, argument, tenure)
        finally:
            self._running_handlers -= 1
            self._idle_since = now()

    def report(self, error: Exception, subject: str = "serving") -> None:
        if self._on_error:
            self._runner.notify(self._on_error, error)
        else:
            logger.error("%s, in %r: %s", subject, self.name, error, exc_info=error)

    async def sign_off(self, lease: Lease, path: str, secret: str) -> None:
        """Ends a registration, for whatever reason. The lease may last, and work would still be sent to nobody."""
        with suppress(PetrelError):
            await self.context.send_under(lease, lease.call("DELETE", path, secret=secret))

    async def receive(self, lease: Lease, path: str, secret: str, cursor: int) -> Json:
        """Polls an inbox until it has something above the cursor."""
        wait = self.context.polls.long_wait
        while True:
            call = Call("POST", path, {"ack": cursor, "wait": to_ms(wait)}, secret=secret, wait=wait)
            answer: Json = await self.context.send_under(lease, call)
            if answer["cursor"] != cursor:
                return answer


C = TypeVar("C", bound=Consumer)


class ConsumerHandle(Generic[C]):
    def __init__(self, consumer: C) -> None:
        self._consumer = consumer

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    @property
    def name(self) -> str:
        return self._consumer.name

    def _stop(self) -> Job[None]:
        """Takes no more work, and waits for the handlers that are running. A handler must therefore not call this."""
        return self._consumer.stop()

    def _has_ended(self) -> bool:
        if self._consumer.context.thread.is_inherited:
            raise inherited()
        if self._consumer.failure:
            raise copy_of(self._consumer.failure)
        return self._consumer.lifetime.reason is not None


B = TypeVar("B", bound="BlockingHandle[Any]")
A = TypeVar("A", bound="AsyncHandle[Any]")


class BlockingHandle(ConsumerHandle[C]):
    def __enter__(self: B) -> B:
        return self

    def __exit__(self, *_: object) -> None:
        with self._consumer.ending_if_interrupted():
            self._stop().wait()

    def wait(self, timeout: Duration | None = None) -> bool:
        """Waits until it has ended for good, and returns whether it has. If an error ended it, that is raised."""
        if not self._has_ended():
            self._consumer.lifetime.block(to_timeout(timeout))
        return self._has_ended()


class AsyncHandle(ConsumerHandle[C]):
    async def __aenter__(self: A) -> A:
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._consumer.ending_if_interrupted():
            await self._stop().wait_async()

    async def wait(self, timeout: Duration | None = None) -> bool:
        """Waits until it has ended for good, and returns whether it has. If an error ended it, that is raised."""
        if not self._has_ended():
            await self._consumer.lifetime.wait(to_timeout(timeout))
        return self._has_ended()
