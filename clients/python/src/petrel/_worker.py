"""A worker. It registers under each lease of its client, takes jobs, and starts an attempt for each."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import TypedDict

from ._attempt import Attempt, Handler
from ._consumer import Consumer, OnError, instance_name
from ._context import Context
from ._errors import PetrelError, invalid
from ._lease import Lease, Recall
from ._lifetime import Lifetime, bounded
from ._runners import Runner
from ._task import TaskBase, Transaction
from ._values import Json, check_name, check_options, given, plain_json
from ._worker_link import WorkerLink

_DEFAULT_CONCURRENCY = 16
_MAX_CONCURRENCY = 4096


class WorkOptions(TypedDict, total=False):
    #: How many tasks the worker runs at once. The default is 16.
    concurrency: int
    #: Restricts the worker to one workflow.
    workflow: str | None
    #: Restricts the worker to some versions of that workflow.
    versions: Sequence[int] | None
    #: The worker's name in the histories of runs. The default is PETREL_INSTANCE, or else the host and process id.
    name: str | None
    #: Is called with what handlers raise, and when the cluster refuses a result. The default logs to "petrel".
    on_error: OnError | None


class TaskWorker(Consumer):
    def __init__(
        self,
        context: Context,
        runner: Runner,
        task_type: type[TaskBase],
        handlers: Mapping[str, Handler],
        options: WorkOptions,
    ) -> None:
        check_options(options, WorkOptions)
        if not isinstance(handlers, Mapping) or not handlers:
            raise invalid("work takes a mapping from the names of tasks to their handlers")
        for name, handler in handlers.items():
            for function in vars(handler).values() if isinstance(handler, Transaction) else [handler]:
                runner.check(function, f"the handler of {check_name(name, 'task')!r}")
        super().__init__(context, runner, instance_name(options.get("name")), options.get("on_error"))
        fields = given(
            name=self.name,
            tasks=list(handlers),
            concurrency=options.get("concurrency", _DEFAULT_CONCURRENCY),
            workflow=options.get("workflow"),
            versions=options.get("versions"),
        )
        self._fields: Json = plain_json(fields, "work")
        self._handlers = dict(handlers)
        self._task_type = task_type
        self._link = WorkerLink(self)
        #: The attempts by the positions of their jobs. Some may have begun under an earlier lease.
        self._attempts: dict[int, Attempt] = {}
        self._running: set[asyncio.Task[None]] = set()

    async def _serve(self, lease: Lease) -> None:
        secret = await self._register(lease)
        self._started.set()
        # The watch lasts until the worker has ended, since a job can be recalled while the worker is stopping.
        lease.watch_recalls(secret, self._on_recall)
        registration = Lifetime()
        registration.depend_on(self.lifetime)
        registration.depend_on(lease.lifetime)
        registration.watch(lambda _: lease.unwatch_recalls(secret))
        cursor = 0
        try:
            while not self.stopping.reason:
                receiving = self.receive(lease, "/v1/workers/current/receive", secret, cursor)
                answer = await bounded(receiving, self.stopping)
                cursor = answer["cursor"]
                for job in answer["jobs"]:
                    self._begin(job, lease, secret)
        finally:
            await self.sign_off(lease, f"/v1/workers/current?seen={cursor}", secret)

    async def _register(self, lease: Lease) -> str:
        # Finished attempts are reported first, or the cluster would take them for attempts that never began.
        if reports := [attempt.reporting for attempt in self._attempts.values() if attempt.reporting]:
            await asyncio.wait(reports)
        at_work = [{"id": one.job["id"], "position": at} for at, one in self._attempts.items() if one.is_at_work]
        body = {"lease": lease.id, "identity": self._link.identity, "has": at_work[-_MAX_CONCURRENCY:], **self._fields}
        answer = await self.context.send_under(lease, lease.call("POST", "/v1/workers", body))
        for position in answer["unwanted"]:
            if attempt := self._attempts.get(position):
                attempt.tenure.lose(PetrelError("REVOKED", "the task has gone on without this attempt"))
        secret: str = answer["id"]
        return secret

    def _on_recall(self, recall: Recall) -> None:
        if attempt := self._attempts.get(recall.fence):
            attempt.tenure.lose(recall.error)

    def _begin(self, job: Json, lease: Lease, secret: str) -> None:
        position = job["position"]
        attempt = Attempt(self._link, self._task_type, self._handlers[job["task"]], job, lease)
        self._attempts[position] = attempt
        # A recall can arrive before its job. The attempt then reports a failure without calling the handler.
        if recall := lease.recall_of(secret, position):
            self._on_recall(recall)
        task = self.context.thread.spawn(attempt.run())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        task.add_done_callback(lambda _: self._attempts.pop(position, None))

    async def _drain(self) -> None:
        if self._running:
            await asyncio.wait(self._running)
