"""An instance of a group. It handles one message at a time, and joins again by itself after a lost lease."""

from __future__ import annotations

import asyncio
import base64
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

from ._clock import now
from ._consumer import Consumer, ConsumerHandle, OnError, instance_name
from ._context import Context
from ._errors import PetrelError, cause_of
from ._guard import Guard
from ._lease import Lease
from ._lifetime import bounded
from ._runners import Runner
from ._tenure import Tenure
from ._values import VALUE_BYTES, Bytes, Json, check_name, check_options, given, path_segment, plain_json

_MAX_EMITTED = 256
#: A hot standby that is promoted goes on handling its copies for this long, and then skips the rest.
_CATCH_UP = 0.05


class JoinOptions(TypedDict, total=False):
    #: The state of a slot that has committed none.
    initial: object
    #: The name under which people see the instance. The default is PETREL_INSTANCE, or else the host and process id.
    name: str | None
    #: "main" or "dr". The default is PETREL_SITE, or else "main".
    site: str | None
    #: Is called with what the handler raises. The default logs it to the logger "petrel".
    on_error: OnError | None


@dataclass(frozen=True)
class Message:
    id: int
    topic: str
    #: JSON, or bytes.
    body: Any


class DeliveryBase(Guard):
    def __init__(self, tenure: Tenure, shown: Json, role: str) -> None:
        super().__init__(tenure)
        body = base64.b64decode(shown["bytes"]) if "bytes" in shown else _value_of(shown, "body", "json")
        self.message = Message(shown["id"], shown["topic"], body)
        #: A copy of the slot's state. It is committed if the handler returns None.
        self.state: Any = _value_of(shown, "state", "stateJson")
        self.slot: int = shown["slot"]
        #: "primary", or for a hot standby "secondary" or "dr".
        self.role = role
        #: A number that is higher than that of every earlier attempt. It is 0 for a standby.
        self.fence: int = shown["fence"] or 0
        self.attempt: int = shown["attempt"]
        self._emitted: list[Json] = []

    def emit(self, topic: str, body: object, *, optional: bool = False) -> None:
        """Publishes a message as part of the commit."""
        self.check()
        if len(self._emitted) >= _MAX_EMITTED:
            raise PetrelError("LIMIT", f"a handler may emit at most {_MAX_EMITTED} messages")
        is_bytes = isinstance(body, Bytes)
        content = base64.b64encode(body).decode() if isinstance(body, Bytes) else plain_json(body, "the body")
        fields = {"topic": check_name(topic, "topic"), "bytes" if is_bytes else "body": content}
        self._emitted.append({**fields, "optional": bool(optional)})


def _subject_of(shown: Json) -> str:
    return f"message {shown['id']} of the topic {shown['topic']!r}"


def _value_of(shown: Json, field: str, text_field: str) -> Any:
    return json.loads(shown[text_field]) if text_field in shown else shown.get(field)


class Instance(Consumer):
    def __init__(
        self,
        context: Context,
        runner: Runner,
        delivery_type: type[DeliveryBase],
        group: str,
        handle: Callable[[Any], object],
        options: JoinOptions,
    ) -> None:
        check_options(options, JoinOptions)
        runner.check(handle, "handle")
        super().__init__(context, runner, instance_name(options.get("name")), options.get("on_error"))
        site = check_name(options.get("site") or os.environ.get("PETREL_SITE") or "main", "site")
        initial = plain_json(options.get("initial"), "initial", VALUE_BYTES)
        self.standby_role = "dr" if site == "dr" else "secondary"
        self._path = f"/v1/groups/{path_segment(group, 'group')}/instances"
        self._fields = given(name=self.name, site=site, initial=initial)
        self._delivery_type = delivery_type
        self._handle = handle
        #: The slot of which the instance is the primary, with the lease under which it is.
        self._post: tuple[int, Lease] | None = None

    @property
    def slot(self) -> int | None:
        post = self._post
        is_serving = post and not self.lifetime.reason and not self.context.thread.is_inherited
        return post[0] if post and is_serving and post[1].is_alive() else None

    async def _serve(self, lease: Lease) -> None:
        joining = lease.call("POST", self._path, {"lease": lease.id, **self._fields})
        secret: str = (await self.context.send_under(lease, joining))["id"]
        poll = self._poll(lease, secret, 0)
        try:
            while not self.stopping.reason:
                answer = await bounded(_result(poll), self.stopping)
                self._started.set()
                catch_up_until = now() + _CATCH_UP
                for copy in (shown for shown in answer["messages"] if shown["fence"] is None):
                    if not self.stopping.reason and (answer["slot"] is None or now() < catch_up_until):
                        await self._call(copy, self.new_tenure(lease))
                # The next poll acknowledges the role and the copies. It runs beside the handler of a claimed message,
                # because anything that it brings means that the claim has ended.
                poll = self._poll(lease, secret, answer["cursor"])
                for claimed in (shown for shown in answer["messages"] if shown["fence"] is not None):
                    await self._handle_claimed(lease, secret, claimed, poll)
        finally:
            poll.cancel()
            self._post = None
            await self.sign_off(lease, "/v1/instances/current", secret)

    def _poll(self, lease: Lease, secret: str, cursor: int) -> asyncio.Task[Json]:
        async def poll() -> Json:
            answer = await self.receive(lease, "/v1/instances/current/receive", secret, cursor)
            self._post = None if answer["slot"] is None else (answer["slot"], lease)
            return answer

        return self.context.thread.spawn(poll())

    async def _call(self, shown: Json, tenure: Tenure) -> Json | Exception | None:
        """Calls the handler. Returns what to commit, or the failure, or None if the tenure was lost."""
        outcome: Json | Exception
        try:
            delivery = self._delivery_type(tenure, shown, "primary" if shown["fence"] else self.standby_role)
            state = await self.call_handler(self._handle, delivery, tenure)
            state = plain_json(delivery.state if state is None else state, "the state", VALUE_BYTES)
            outcome = {"state": state, "emit": delivery._emitted}
        except Exception as error:
            outcome = error
        if tenure.complete("the handler has returned"):
            return None
        if isinstance(outcome, Exception):
            self.report(outcome, _subject_of(shown))
        return outcome

    async def _handle_claimed(self, lease: Lease, secret: str, shown: Json, poll: asyncio.Task[Json]) -> None:
        tenure = self.new_tenure(lease)
        poll.add_done_callback(lambda _: tenure.lose(PetrelError("REVOKED", "the message can no longer be committed")))
        outcome = await self._call(shown, tenure)

        async def send(verb: str, fields: Json) -> None:
            call = lease.call(
                "POST", f"/v1/instances/current/{verb}", {"fence": shown["fence"], **fields}, secret=secret
            )
            await self.context.send_under(lease, call)

        if isinstance(outcome, dict):
            try:
                await send("commit", outcome)
            except PetrelError as error:
                if error.code in ("REVOKED", "CLOSED") or not lease.is_alive():
                    return
                self.report(error, _subject_of(shown))
                outcome = error
        if isinstance(outcome, Exception):
            with suppress(PetrelError):
                await send("fail", {"cause": cause_of(outcome)})


async def _result(task: asyncio.Task[Json]) -> Json:
    return await task


class InstanceBase(ConsumerHandle[Instance]):
    @property
    def slot(self) -> int | None:
        """The slot of which the instance is the primary, as the client last heard, or None for a standby."""
        return self._consumer.slot

    @property
    def role(self) -> str:
        """The instance's role: "primary", "secondary" or "dr"."""
        return self._consumer.standby_role if self.slot is None else "primary"
