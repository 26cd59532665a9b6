"""One job on a worker: it calls the handler, reports the outcome, and carries out a transaction's decision."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ._calls import GRACE
from ._clock import now
from ._errors import NonRetryableError, PetrelError, cause_of
from ._grant import Charges
from ._jobs import Job
from ._lease import Lease
from ._lifetime import Overdue, bounded
from ._task import TaskBase, Transaction
from ._tenure import Tenure
from ._values import VALUE_BYTES, Json, given, plain_json
from ._worker_link import WorkerLink

Handler = Callable[[Any], object] | Transaction[Any]

_FIRST_UNDO_PAUSE = 0.2
_MAX_UNDO_PAUSE = 30.0


class Attempt:
    def __init__(self, link: WorkerLink, task_type: type[TaskBase], handler: Handler, job: Json, lease: Lease) -> None:
        self.job = job
        self.charges = Charges(job.get("rates", []))
        self.writes: Json = {}
        self.has_result = job["duty"] != "run"
        #: This is set while the outcome is being sent to the cluster.
        self.reporting: asyncio.Task[Json] | None = None
        self._link = link
        self._worker = link.worker
        self._task_type = task_type
        self._handler = handler
        # A task that holds tokens must stop with its lease. Any other goes on, since its result can be adopted later.
        self._lease = lease if job["holds"] else None
        #: This is lost when the job is recalled, and lasts through a transaction's commit.
        self.tenure = self._worker.new_tenure(self._lease)
        self._unsaved_progress: Json | None = None
        self._has_ended_in_cluster = False

    @property
    def is_at_work(self) -> bool:
        return not self._has_ended_in_cluster and not self.tenure.reason

    async def run(self) -> None:
        try:
            if self.job["duty"] == "run":
                await self._conclude(await self._report(await self._execute()))
            else:
                await self._carry_out(self.job["duty"])
        except PetrelError as error:
            if not self._worker.lifetime.reason:
                self._report_error(error)
        finally:
            self.tenure.complete("the attempt has ended")

    async def _execute(self) -> Json:
        """Calls the handler, and returns the fields of the report."""
        tenure, timeout_ms = self.tenure, self.job["timeoutMs"]
        timer = None
        if timeout_ms is not None:
            timeout = PetrelError("TIMEOUT", f"it took longer than {timeout_ms} ms")
            timer = asyncio.get_running_loop().call_later(timeout_ms / 1000, tenure.lose, timeout)
        try:
            # The failure confirms a recall, so it waits for any handler whose work another could overlap or undo.
            must_wait = self.job["holds"] or self.job["transactional"] or self.job.get("undoable")
            performing = self._perform()
            output = await (performing if must_wait else bounded(performing, tenure.lifetime))
            # A handler may return early because of the loss, with its work half done, so its output does not count.
            tenure.check()
        except Exception as error:
            if loss := tenure.loss:
                return self._failure(loss, is_unsure=True)
            self._report_error(error)
            return self._failure(error, is_final=isinstance(error, NonRetryableError))
        finally:
            self.has_result = True
            if timer:
                timer.cancel()
        try:
            return {"output": plain_json(output, "the output", VALUE_BYTES), "data": self.writes}
        except PetrelError as error:
            return self._refusal(error)

    async def _perform(self) -> object:
        handler, name = self._handler, self.job["task"]
        if isinstance(handler, Transaction) != self.job["transactional"]:
            kind = "a petrel.Transaction" if self.job["transactional"] else "a function, since it is not transactional"
            raise NonRetryableError(f"the handler of {name!r} must be {kind}")
        self.job = await bounded(self._link.with_shared_values(self.job), self.tenure.lifetime)
        return await self._call(handler.prepare if isinstance(handler, Transaction) else handler, self.tenure)

    async def _call(self, function: Callable[[Any], object], tenure: Tenure) -> object:
        context = self._worker.context
        if self._lease:
            context.begin_use(tenure.lifetime)
        try:
            return await self._worker.call_handler(function, self._task_type(tenure, self), tenure)
        finally:
            context.end_use(tenure.lifetime)

    def _report_error(self, error: Exception) -> None:
        job = self.job
        self._worker.report(error, f"attempt {job['attempt']} at the task {job['task']!r} of the run {job['runId']!r}")

    def _failure(self, error: Exception, *, is_final: bool = False, is_unsure: bool = False) -> Json:
        """`is_unsure` says that the handler may have had its effect, because it was interrupted or has returned."""
        unsure = (is_unsure and self.job.get("undoable")) or None
        return given(cause=cause_of(error), final=is_final or None, unsure=unsure)

    def _refusal(self, error: PetrelError) -> Json:
        """A result that cannot be stored fails the task for good, since another attempt would return the same."""
        self._report_error(error)
        return self._failure(error, is_final=True, is_unsure=True)

    async def _report(self, outcome: Json) -> str:
        self.reporting = self._worker.context.thread.spawn(self._send_outcome(outcome))
        judgement = await self.reporting
        verdict: str = judgement["verdict"]
        self._has_ended_in_cluster = verdict not in ("commit", "rollback")
        if "output" in outcome:
            self.job = {**self.job, "prepared": outcome["output"]}
            if verdict not in ("accepted", "commit"):
                refused = f"the result of {self.job['task']!r} in {self.job['runId']!r} was refused"
                self._report_error(PetrelError("REVOKED", f"{refused}: {judgement.get('reason')}"))
        return verdict

    async def _send_outcome(self, outcome: Json) -> Json:
        if "output" in outcome:
            try:
                return await self._link.send(self.job, "done", {**outcome, **self.charges.to_json()})
            except PetrelError as error:
                if error.code not in ("INVALID", "LIMIT"):
                    raise
                outcome = self._refusal(error)
        if self._unsaved_progress:
            with suppress(PetrelError):
                await self._link.send(self.job, "progress", self._unsaved_progress)
        return await self._link.send(self.job, "failed", {**outcome, **self.charges.to_json()})

    def save_progress(self, progress: object) -> Job[None]:
        async def save() -> None:
            self._unsaved_progress = fields = {"progress": progress}
            with suppress(Overdue):
                await bounded(self._link.send(self.job, "progress", fields), until=now() + GRACE)
                if self._unsaved_progress is fields:
                    self._unsaved_progress = None

        return self._worker.context.job(save)

    async def _conclude(self, verdict: str) -> None:
        if not self.job["transactional"] or verdict == "accepted":
            return
        if verdict == "forgotten":
            attempt = f"attempt {self.job['attempt']} of {self.job['key']!r}"
            problem = f"the cluster does not know whether {attempt} was to commit"
            raise PetrelError("NOT_FOUND", f"{problem}; if it is still prepared, settle it in its store")
        await (self._undo() if verdict == "refused" else self._carry_out(verdict))

    async def _carry_out(self, duty: str) -> None:
        await self._link.send(self.job, "confirm", given(cause=await self._decide(duty)))

    async def _undo(self) -> None:
        """Rolls back an attempt whose result was refused, and retries until that succeeds:

        1. This worker loses its lease while `prepare` is running.
        2. The cluster has another worker roll the attempt back, which finds nothing prepared yet.
        3. `prepare` completes here. The cluster is done with the attempt, so only this worker knows of that work.
        """
        pause = _FIRST_UNDO_PAUSE
        while await self._decide("rollback") is not None and not self._worker.stopping.reason:
            await self._worker.stopping.wait(pause)
            pause = min(2 * pause, _MAX_UNDO_PAUSE)

    async def _decide(self, duty: str) -> str | None:
        """Calls `commit` or `rollback`. Returns the cause if that fails, and the cluster then delivers it again."""
        handler = self._handler
        is_own_rollback = duty == "rollback" and self.job["duty"] == "run"
        if not isinstance(handler, Transaction):
            # A plain function was never called for this worker's own attempt, so nothing was prepared.
            return None if is_own_rollback else f"the handler of {self.job['task']!r} must be a petrel.Transaction"
        # The attempt's own tenure may be lost, which may be just why it is rolled back.
        tenure = self._worker.new_tenure(None) if is_own_rollback else self.tenure
        if duty == "rollback":
            self.writes = {}
        try:
            # A rollback may come after the run has been removed, and must then do without the shared values.
            with suppress(PetrelError):
                self.job = await self._link.with_shared_values(self.job)
            await self._call(handler.commit if duty == "commit" else handler.rollback, tenure)
        except Exception as error:
            self._report_error(tenure.loss or error)
            return cause_of(tenure.loss or error)
        finally:
            if is_own_rollback:
                tenure.complete("the rollback has ended")
        return None
