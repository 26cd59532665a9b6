"""The calls that a worker's attempts make. They go on through any outage, under whatever lease the client then has."""

from __future__ import annotations

import asyncio
import secrets

from ._calls import Call
from ._consumer import RETRY_PAUSE, Consumer
from ._errors import PetrelError, copy_of
from ._lifetime import bounded
from ._values import Json, encode, path_segment

#: The values of this many fan-outs are kept. Those that were used longest ago are dropped first.
_KEPT_FAN_OUTS = 32


class WorkerLink:
    def __init__(self, worker: Consumer) -> None:
        self.worker = worker
        #: The secret by which the cluster recognises the worker under a later lease.
        self.identity = secrets.token_hex(32)
        self._context = worker.context
        self._shared: dict[bytes, asyncio.Task[Json]] = {}

    async def send(self, job: Json, verb: str, fields: Json) -> Json:
        """Reports on a job. The cluster accepts each such report twice, so a new lease may use a new key."""
        context = self._context
        while True:
            lease = None
            try:
                lease = await context.lease()
                body = {"lease": lease.id, "identity": self.identity, **fields}
                call = lease.call("POST", f"/v1/attempts/{job['id']}/{verb}", body)
                answer: Json = await context.send_under(lease, call, context.reports)
                return answer
            except PetrelError as error:
                cannot_open_yet = lease is None and error.code == "LIMIT"
                if error.code not in ("LEASE_LOST", "OUTCOME_UNKNOWN") and not cannot_open_yet:
                    raise
            await asyncio.sleep(RETRY_PAUSE)

    async def with_shared_values(self, job: Json) -> Json:
        """Fills in the values that a job leaves out because they are long, and all the items of its task share them."""
        if not job.get("shared"):
            return job
        number = int(job["id"].partition("-")[0])
        key = encode([number, job["shared"]])
        reading = self._shared.pop(key, None) or self._context.thread.spawn(self._read_shared(job, number))
        self._shared[key] = reading
        if len(self._shared) > _KEPT_FAN_OUTS:
            del self._shared[next(iter(self._shared))]
        try:
            return {**job, **await asyncio.shield(reading), "shared": None}
        except PetrelError as error:
            self._shared.pop(key, None)
            raise copy_of(error) from None

    async def _read_shared(self, job: Json, number: int) -> Json:
        call = Call("GET", f"/v1/runs/{path_segment(job['runId'], 'run')}?lists=false")
        run = await bounded(self._context.sender.send(call, persistent=True), self.worker.lifetime)
        if run["number"] != number:
            raise PetrelError("NOT_FOUND", f"the run {job['runId']!r} has been removed")
        picked = {kind: {k: v for k, v in run[kind].items() if k in job["shared"][kind]} for kind in ("output", "data")}
        return {"input": run["input"], **picked}
