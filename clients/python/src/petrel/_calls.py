"""Sends a call to one node after another until it is answered, under one idempotency key."""

from __future__ import annotations

import asyncio
import json
import math
import random
import secrets
from collections import deque
from contextlib import suppress
from typing import Any

from ._clock import now
from ._errors import PetrelError, outcome_unknown
from ._http import ConnectionPool, NoAnswer, Response
from ._nodes import Nodes
from ._settings import Endpoint, Settings
from ._values import Json, encode

#: After its timeout, a call waits this long to learn its outcome from the cluster.
GRACE = 2.0

#: The cluster keeps a receipt for 10 minutes. After that, a repeat could take effect a second time.
_REPEAT_FOR = 9 * 60
_MAX_PATIENCE = 8.0
_MAX_PAUSE = 0.5
_SLOWEST_BYTES_PER_SECOND = 1_000_000
_KEYS_PER_HEADER = 64
_CROWDED_WAIT = 0.2
#: A node asks for this pause after a 429.
_RETRY_AFTER = 1.0


class AnsweredKeys:
    """The keys and request ids of one lease or token whose receipts are no longer needed. Later calls name them."""

    def __init__(self) -> None:
        self._keys: deque[str] = deque(maxlen=4096)

    def add(self, key: str) -> None:
        self._keys.append(key)

    def take(self) -> str:
        return ",".join(self._keys.popleft() for _ in range(min(len(self._keys), _KEYS_PER_HEADER)))


class Call:
    """One call, with what is known of its outcome. It can be sent again after an error or a cancellation.

    A call that changes something has an `owner`. `wait` is how long the node may hold the answer back on purpose. If a
    call `waits_for_room`, its caller sends it again after a 429, and so is told of one even while the call is in doubt.
    """

    def __init__(
        self,
        method: str,
        path: str,
        body: Json | bytes = b"",
        *,
        owner: AnsweredKeys | None = None,
        secret: str | None = None,
        wait: float = 0,
        waits_for_room: bool = False,
        content_type: str = "application/json",
    ) -> None:
        self.method = method
        self.path = path
        self.body = body if isinstance(body, bytes) else encode(body)
        self.owner = owner
        self.wait = wait
        self.waits_for_room = waits_for_room
        self.headers = {"Content-Type": content_type}
        if secret:
            self.headers["Petrel-Secret"] = secret
        if owner:
            self.headers["Idempotency-Key"] = secrets.token_hex(16)
        self.transmissions = 0
        self.first_sent_at = self.last_sent_at = math.inf
        #: Whether a transmission may have taken effect, or may still, without the client knowing its answer.
        self.in_doubt = False
        #: Until when a call in doubt may be repeated.
        self.repeatable_until = math.inf
        #: The latest response, whose status tells apart the errors that share a code.
        self.response = Response(0, {}, b"")

    def found_no_room(self, error: PetrelError) -> bool:
        """Whether this error of the call is a limit that may pass, and not an input that is too large."""
        return error.code == "LIMIT" and self.response.status == 429


class Lane:
    """Limits how many calls of one kind are under way, so that a burst takes few sockets and delays no others."""

    def __init__(self, width: int) -> None:
        self.slots = asyncio.Semaphore(width)
        self.answered_at = -math.inf

    def wait_for_turn(self, usual: float) -> float:
        """Returns how long a poll may wait. That is short while the lane is full, so that the polls take turns."""
        return _CROWDED_WAIT if self.slots.locked() else usual


class Sender:
    """Sends the calls of one event loop."""

    def __init__(self, settings: Settings, nodes: Nodes) -> None:
        self.pool = ConnectionPool(settings, nodes.addresses)
        self._settings = settings
        self._nodes = nodes
        self._authorization = {"Authorization": f"Bearer {settings.token}"} if settings.token else {}

    async def send(self, call: Call, lane: Lane | None = None, *, persistent: bool = False) -> Any:
        """Returns the call's answer, or raises its refusal. Unless the call is `persistent`, `retry_for` bounds it."""
        if not persistent:
            return await self._send_in_turn(call, lane, self._settings.retry_for + call.wait)
        while True:
            try:
                return await self._send_in_turn(call, lane, math.inf)
            except PetrelError as error:
                if not call.found_no_room(error):
                    raise
            # The call waits outside its lane, since the calls behind it may be the ones that would make room.
            await asyncio.sleep(_RETRY_AFTER * random.uniform(0.5, 1))

    async def _send_in_turn(self, call: Call, lane: Lane | None, retry_for: float) -> Any:
        began_at = now()
        if not lane:
            return await self._repeat(call, began_at + retry_for)
        async with lane.slots:
            # The time behind other calls counts against `retry_for` only while those calls went unanswered.
            try:
                return await self._repeat(call, max(began_at, lane.answered_at) + retry_for)
            finally:
                if 0 < call.response.status < 500:
                    lane.answered_at = now()

    def unanswered(self, call: Call) -> PetrelError:
        problem = self._nodes.problem
        return outcome_unknown(problem) if call.in_doubt else PetrelError("UNAVAILABLE", problem)

    async def learn_members(self, node: Endpoint, until: float) -> None:
        """Confirms that the node has a majority and belongs to the client's cluster."""
        view = await self.attempt(Call("GET", "/v1/members"), node, until)
        try:
            self._nodes.learn(view)
        except (KeyError, TypeError):
            raise NoAnswer("the answer is not from a Petrel node") from None
        except PetrelError as error:
            raise NoAnswer(error.message) from None

    async def _repeat(self, call: Call, until: float) -> Any:
        nodes = self._nodes
        patience = min(1.0, self._settings.ttl / 2) + len(call.body) / _SLOWEST_BYTES_PER_SECOND
        failures = refusals = 0
        while now() < (min(until, call.repeatable_until) if call.in_doubt else until):
            node = nodes.current
            limit = min(until, now() + patience)
            try:
                # A change waits for a sign of a majority, so that an outage leaves it unapplied and not in doubt.
                if nodes.is_failing and call.owner and not call.in_doubt:
                    await self.learn_members(node, limit)
                limit = min(until, now() + patience + call.wait)
                return await self.attempt(call, node, limit)
            except NoAnswer as problem:
                self.pool.drop(node)
                nodes.on_failure(node, str(problem))
                if now() >= limit:
                    patience = max(patience, min(2 * patience, _MAX_PATIENCE))
            except PetrelError as error:
                if not call.found_no_room(error):
                    raise
                # The limit may be this node's own, so each of the others is asked first, unless this one has waited.
                refusals += 1
                is_final = refusals >= len(nodes.endpoints) or (call.waits_for_room and call.wait)
                if is_final and (not call.in_doubt or call.waits_for_room or until == math.inf):
                    raise
                nodes.move_on_from(node)
            failures += 1
            if failures % len(nodes.endpoints) == 0:
                pause = min(_MAX_PAUSE, 0.025 * failures) * random.uniform(0.5, 1)
                await asyncio.sleep(min(pause, until - now()))
        raise self.unanswered(call)

    async def attempt(self, call: Call, node: Endpoint, until: float) -> Any:
        """Sends the call once. It raises NoAnswer if another attempt, on another node, may do better."""
        connection = await self.pool.take(node, until)
        was_in_doubt = call.in_doubt
        headers = {**call.headers, **self._authorization}
        if call.owner and (keys := call.owner.take()):
            headers["Idempotency-Done"] = keys
        call.in_doubt = call.owner is not None
        call.transmissions += 1
        call.last_sent_at = now()
        call.first_sent_at = min(call.first_sent_at, call.last_sent_at)
        if not was_in_doubt:
            call.repeatable_until = call.last_sent_at + _REPEAT_FOR
        response = call.response = await connection.exchange(call.method, call.path, headers, call.body, until)
        self.pool.put_back(connection)
        answer, error = _parse(response)
        if error and error.code == "OUTCOME_UNKNOWN":
            raise NoAnswer(error.message)
        # These refusals come before the cluster looks for a receipt, or leave none, so they settle no earlier attempt.
        is_settled = response.status not in (401, 429, 503)
        call.in_doubt = was_in_doubt and not is_settled
        if error and error.code == "UNAVAILABLE":
            raise NoAnswer(error.message)
        self._nodes.on_answer(node)
        if call.owner and is_settled and call.transmissions == 1:
            call.owner.add(call.headers["Idempotency-Key"])
        if error:
            raise outcome_unknown(error.message) if call.in_doubt and response.status == 401 else error
        return answer


def _parse(response: Response) -> tuple[Any, PetrelError | None]:
    with suppress(ValueError, KeyError, TypeError):
        answer = json.loads(response.body)
        if 200 <= response.status < 300:
            return answer, None
        # A gateway's errors may have the same shape, but do not say whether the call has reached a node.
        code, message = answer["error"]["code"], answer["error"]["message"]
        if isinstance(code, str) and (400 <= response.status < 500 or code in ("UNAVAILABLE", "OUTCOME_UNKNOWN")):
            return None, PetrelError(code, message)
    raise NoAnswer(f"an answer with status {response.status} that is not from a Petrel node")
