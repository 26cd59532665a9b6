"""One lease: its local deadline, its recalls, and the renewals that keep it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from ._calls import AnsweredKeys, Call, Sender
from ._clock import now
from ._errors import PetrelError
from ._http import NoAnswer
from ._lifetime import Lifetime, Overdue, bounded
from ._nodes import Nodes
from ._settings import Endpoint
from ._values import Json

_RENEWALS_PER_TTL = 4
#: A renewal that has had no answer for this long is also sent to the next node.
_RETRY_AFTER = 0.4
_PAUSE_AFTER_FAILURE = 0.05
_MAX_RENEWAL_TIME = 10.0
#: Timers stand still while the machine is suspended, so the deadline is looked at this often.
_LONGEST_SLEEP = 1.0
#: A recall is remembered for this long after it was last listed, which is longer than any answer can be on its way.
_KEEP_RECALLS_FOR = 60.0


@dataclass
class Recall:
    #: The fence of a grant, or the position of a worker's job.
    fence: int
    error: PetrelError
    #: Whether the cluster has already taken the tokens back.
    gone: bool
    listed_at: float


class Lease:
    """Any thread may use a lease. One that has ended is never revived: the client opens a new one."""

    def __init__(self, answer: Json, sent_at: float) -> None:
        self.id: str = answer["id"]
        self.ttl: float = answer["ttlMs"] / 1000
        self.lifetime = Lifetime()
        self.answered_keys = AnsweredKeys()
        self.renewed_at = sent_at
        self.deadline: float = sent_at + answer["validForMs"] / 1000
        #: Only the client's own threads take this lock, which guards the recalls.
        self._lock = threading.Lock()
        self._recalls: dict[str, dict[int, Recall]] = {}
        self._recall_watchers: dict[str, Callable[[Recall], object]] = {}

    def is_alive(self) -> bool:
        """Reads the clock, because a process that wakes from a pause may run other code before its timers."""
        if now() >= self.deadline:
            self.lifetime.end(PetrelError("LEASE_LOST", f"the lease was not renewed within its TTL of {self.ttl:g} s"))
        return self.lifetime.reason is None

    def call(self, method: str, path: str, body: Json | bytes = b"", *, secret: str | None = None) -> Call:
        """Makes a call that changes something under this lease."""
        return Call(method, path, body, owner=self.answered_keys, secret=secret)

    def watch_recalls(self, request: str, watcher: Callable[[Recall], object]) -> None:
        """Reports the recalls of a request or a worker, including those that arrived before its own answer did."""
        with self._lock:
            self._recall_watchers[request] = watcher
            for recall in self._recalls.get(request, {}).values():
                watcher(recall)

    def unwatch_recalls(self, request: str) -> None:
        self._recall_watchers.pop(request, None)

    def recall_of(self, request: str, fence: int) -> Recall | None:
        with self._lock:
            return self._recalls.get(request, {}).get(fence)

    def on_recalls(self, listed: list[Json]) -> None:
        with self._lock:
            for one in listed:
                error = PetrelError(one["error"]["code"], one["error"]["message"])
                recall = Recall(one["fence"], error, one["gone"], now())
                self._recalls.setdefault(one["request"], {})[recall.fence] = recall
                if watcher := self._recall_watchers.get(one["request"]):
                    watcher(recall)

    def extend(self, sent_at: float, valid_for: float) -> None:
        if self.is_alive():
            self.renewed_at = max(self.renewed_at, sent_at)
            self.deadline = max(self.deadline, sent_at + valid_for)
        with self._lock:
            oldest = sent_at - _KEEP_RECALLS_FOR
            self._recalls = {
                request: kept
                for request, recalls in self._recalls.items()
                if (kept := {fence: recall for fence, recall in recalls.items() if recall.listed_at > oldest})
            }


class LeaseKeeper:
    """Renews a lease, and ends it at its deadline. It has a thread and connections that no other call can hold up."""

    def __init__(self, lease: Lease, sender: Sender, nodes: Nodes) -> None:
        self._lease = lease
        self._sender = sender
        self._nodes = nodes
        self._attempts: set[asyncio.Task[None]] = set()
        self._attempt_ended = asyncio.Event()

    async def run(self) -> None:
        lease = self._lease
        interval = lease.ttl / _RENEWALS_PER_TTL
        try:
            while lease.is_alive():
                if (due_in := lease.renewed_at + interval - now()) > 0:
                    await lease.lifetime.wait(min(due_in, _LONGEST_SLEEP))
                else:
                    await self._try_next_node(min(_RETRY_AFTER, interval / 2))
        finally:
            for attempt in self._attempts:
                attempt.cancel()

    async def _try_next_node(self, patience: float) -> None:
        """Starts an attempt and leaves the earlier ones running, since a node that is merely slow may answer first."""
        lease, node = self._lease, self._nodes.current
        renewed_at = lease.renewed_at
        attempt = asyncio.create_task(self._attempt(node))
        self._attempts.add(attempt)
        attempt.add_done_callback(self._attempts.discard)
        self._attempt_ended.clear()
        with suppress(Overdue, PetrelError):
            await bounded(self._attempt_ended.wait(), lease.lifetime, until=min(lease.deadline, now() + patience))
        if lease.renewed_at > renewed_at:
            return
        if attempt.done():
            await lease.lifetime.wait(min(_PAUSE_AFTER_FAILURE, lease.deadline - now()))
        else:
            self._nodes.on_failure(node, "no answer in time")

    async def _attempt(self, node: Endpoint) -> None:
        try:
            await self._renew(node)
        except NoAnswer as problem:
            self._sender.pool.drop(node)
            self._nodes.on_failure(node, str(problem))
        except PetrelError as error:
            if error.code in ("LEASE_LOST", "FORBIDDEN"):
                self._lease.lifetime.end(error)
            else:
                self._nodes.on_failure(node, error.message)
        self._attempt_ended.set()

    async def _renew(self, node: Endpoint) -> None:
        lease = self._lease
        until = now() + min(lease.ttl, _MAX_RENEWAL_TIME)
        renewal = Call("POST", "/v1/leases/current/renew?lists=false", secret=lease.id)
        answer = await self._sender.attempt(renewal, node, until)
        # The renewal does not extend a recalled grant, so every recall is handled before the deadline moves.
        cursor = "start" if answer["hasRecalls"] else None
        while cursor:
            page = Call("GET", f"/v1/leases/current/recalls?cursor={quote(cursor, safe='')}", secret=lease.id)
            lease.on_recalls(await self._sender.attempt(page, node, until))
            cursor = page.response.headers.get("next-cursor")
        lease.extend(renewal.last_sent_at, answer["validForMs"] / 1000)
