"""The client's calls that need no lease: definitions, messages, runs and signals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ._calls import GRACE, Call
from ._clock import now
from ._context import Context
from ._definitions import Definition, plain_definition
from ._errors import PetrelError, outcome_unknown
from ._jobs import Job
from ._lifetime import Overdue, bounded
from ._values import (
    VALUE_BYTES,
    Bytes,
    Duration,
    check_name,
    encode,
    given,
    path_segment,
    plain_json,
    to_ms,
    to_timeout,
)

#: A node checks a definition before it answers, which may take this long.
_CHECK_TIME = 5.0


@dataclass(frozen=True)
class Deployment:
    name: str
    version: int


@dataclass(frozen=True)
class RunResult:
    #: "done", "failed" or "cancelled".
    status: str
    #: The output of each task that is done, by the task's name.
    output: dict[str, Any]
    #: Why the run failed or was cancelled.
    cause: str | None
    #: The tasks whose undoing was given up.
    not_undone: list[str]


class RunBase:
    def __init__(self, context: Context, id: str, created: bool | None) -> None:
        self.id = id
        #: Whether `start_run` started this run, and did not find it started already. It is None from `get_run`.
        self.created = created
        self._context = context
        self._path = f"/v1/runs/{path_segment(id, 'id')}"

    def __repr__(self) -> str:
        return f"<Run {self.id!r}>"

    def _result(self, *, timeout: Duration | None = None) -> Job[RunResult]:
        """Waits until the run has ended, through any outage. A failed run has a result too, so check its `status`."""
        context, seconds = self._context, to_timeout(timeout)
        incidents = 0

        async def poll() -> RunResult:
            nonlocal incidents
            # The first poll is short, so that even a short timeout can say what the run is waiting for.
            wait = min(seconds / 2, context.results.wait_for_turn(context.polls.long_wait))
            while True:
                call = Call("GET", f"{self._path}?lists=false&wait={to_ms(wait)}", wait=wait)
                view = await context.sender.send(call, context.results, persistent=True)
                if view["status"] != "running":
                    return RunResult(view["status"], view["output"], view["cause"], view.get("notUndone", []))
                incidents = view["incidents"]
                wait = context.results.wait_for_turn(context.polls.long_wait)

        async def wait() -> RunResult:
            try:
                return await bounded(poll(), context.lifetime, until=now() + seconds)
            except Overdue:
                problem = f"the run {self.id!r} has not ended within {seconds:g} s"
                hint = '; it has an open incident, which "petrel incident list" shows' if incidents else ""
                raise PetrelError("TIMEOUT", problem + hint) from None

        return context.job(wait)

    def _describe(self) -> Job[dict[str, Any]]:
        """Returns the run's status, tasks, data and history, as the HTTP API gives them."""
        return self._context.job(lambda: self._context.send(Call("GET", self._path)))

    def _cancel(self, *, by: str | None = None, cause: str | None = None) -> Job[None]:
        """Cancels the run, and tells its running tasks to stop."""
        body = plain_json(given(by=by, cause=cause), "cancel")
        return self._context.change(f"{self._path}/cancel", body, lambda _: None)


RunType = TypeVar("RunType", bound=RunBase)


class Operations:
    _context: Context

    def _create_session(
        self, name: str, protocol: Definition, *, params: Mapping[str, int] | None = None, force: bool = False
    ) -> Job[None]:
        """Creates a session. Creating it again with the same protocol and params changes nothing."""
        fields = given(
            name=check_name(name, "session"),
            protocol=plain_definition(protocol, "protocol"),
            params=plain_json(params, "params"),
            force=bool(force) or None,
        )
        return self._context.change("/v1/sessions", fields, lambda _: None, _CHECK_TIME)

    def _create_group(self, definition: Definition, *, update: bool = False) -> Job[None]:
        """Creates a group. Creating it again with the same settings changes nothing."""
        path = "/v1/groups?update=true" if update else "/v1/groups"
        return self._context.change(path, _text_of(definition, "group"), lambda _: None)

    def _deploy_workflow(self, definition: Definition) -> Job[Deployment]:
        """Deploys a workflow. A changed definition makes a new version."""
        text = _text_of(definition, "workflow")
        return self._context.change(
            "/v1/workflows", text, lambda got: Deployment(got["name"], got["version"]), _CHECK_TIME
        )

    def _signal_run(self, run_id: str, name: str, body: object = None, *, id: str | None = None) -> Job[bool]:
        """Sends a signal to a run. Returns False if the run has had a signal with this name and `id` before."""
        path = f"/v1/runs/{path_segment(run_id, 'run')}/signals/{path_segment(name, 'signal')}"
        fields = given(body=plain_json(body, "the signal's body", VALUE_BYTES), id=plain_json(id, "id"))
        return self._context.change(path, fields, lambda answer: not answer["duplicate"])

    def _publish(
        self, topic: str, body: object, *, timeout: Duration | None = None, optional: bool = False
    ) -> Job[int]:
        """Publishes JSON or bytes to every matching group, and returns the message's id. It waits while one is full."""
        context = self._context
        timeout_at = now() + to_timeout(timeout)
        path = f"/v1/topics/{path_segment(topic, 'topic')}?optional={'true' if optional else 'false'}"
        content = bytes(body) if isinstance(body, Bytes) else encode(plain_json(body, "the body"))
        content_type = "application/octet-stream" if isinstance(body, Bytes) else "application/json"
        call = Call("POST", path, content, owner=context.answered_keys, waits_for_room=True, content_type=content_type)

        async def send() -> int:
            # The first round does not wait for room, so that a frozen node is noticed early.
            while True:
                call.path = f"{path}&wait={to_ms(call.wait)}"
                try:
                    message_id: int = (await context.send(call, context.messages))["id"]
                    return message_id
                except PetrelError as error:
                    if not call.found_no_room(error):
                        raise
                    if now() >= timeout_at:
                        problem = f"the message found no room in time: {error.message}"
                        raise (outcome_unknown(problem) if call.in_doubt else PetrelError("TIMEOUT", problem)) from None
                await context.lifetime.wait(0.05)
                longest = context.messages.wait_for_turn(context.polls.long_wait)
                call.wait = max(0.001, min(longest, timeout_at - now()))

        async def send_in_time() -> int:
            try:
                return await bounded(send(), until=timeout_at + GRACE)
            except Overdue:
                raise context.sender.unanswered(call) from None

        return context.job(send_in_time)

    def _start(self, run_type: type[RunType], workflow: str, id: str | None, input: object) -> Job[RunType]:
        body = given(
            workflow=check_name(workflow, "workflow"),
            id=plain_json(id, "id"),
            input=plain_json(input, "the input", VALUE_BYTES),
        )
        return self._context.change(
            "/v1/runs", body, lambda got: run_type(self._context, got["id"], got.get("created"))
        )

    def _find(self, run_type: type[RunType], id: str) -> Job[RunType]:
        run = run_type(self._context, id, None)

        async def find() -> RunType:
            await self._context.send(Call("GET", f"{run._path}?lists=false"))
            return run

        return self._context.job(find)

    def _close(self) -> Job[None]:
        """Stops the client's workers and instances, withdraws its waits, and ends its lease with all that it holds."""
        return self._context.close()


def _text_of(definition: Definition, kind: str) -> bytes:
    plain = plain_definition(definition, kind)
    return plain.encode(errors="backslashreplace") if isinstance(plain, str) else encode(plain)
