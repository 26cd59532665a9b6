"""A grant, from its delivery until the cluster has heard of its end."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from typing import Literal

from ._context import Context
from ._errors import PetrelError, copy_of, invalid, outcome_unknown
from ._guard import Guard
from ._jobs import Job
from ._latch import Latch
from ._lease import Lease, Recall
from ._lifetime import Work
from ._targets import Targets
from ._tenure import Tenure
from ._values import Json, given

Ending = Literal["finish", "abort"]

_MAX_COST = 1_000_000_000


class Charges:
    """What the work has really cost its rates."""

    def __init__(self, rates: Collection[str]) -> None:
        self._rates = rates
        self._costs: dict[str, int] = {}

    def set(self, rate: str, cost: int) -> None:
        if rate not in self._rates:
            raise invalid(f"charge: nothing was spent from the rate {rate!r}; the rates are {list(self._rates)}")
        if not isinstance(cost, int) or isinstance(cost, bool) or not 0 <= cost <= _MAX_COST:
            raise invalid(f"charge: expected a whole number from 0 to {_MAX_COST}, not {cost!r}")
        self._costs[rate] = cost

    def to_json(self) -> Json:
        return given(charges=[{"rate": rate, "cost": cost} for rate, cost in self._costs.copy().items()] or None)


class HeldGrant:
    """The state behind a `Grant` of either form. Any thread may use it."""

    def __init__(self, context: Context, lease: Lease, targets: Targets, answer: Json, waited: float = 0) -> None:
        self.fence: int = answer["fence"]
        self.waited = waited
        #: An action that is done has finished as it started, so there is nothing to lose or to give back.
        self.is_done: bool = answer["status"] == "done"
        self.tenure = Tenure(context, None if self.is_done else lease)
        self.charges = Charges(targets.rates)
        self._ending: Latch[Job[bool]] = Latch()
        self._context = context
        self._lease = lease
        self._request: str = answer["id"]
        self._key = targets.key
        lease.watch_recalls(self._request, self._on_recall)

    def end(self, how: Ending) -> Job[bool]:
        """Begins to end the grant. That goes on, for as long as the lease lasts, even if the caller stops waiting."""
        is_lost = self.tenure.complete("the grant has been released") is not None
        if self._context.thread.is_inherited:
            return self._context.known(False)
        self._lease.unwatch_recalls(self._request)
        # The end of a closed client's lease ends its lost grants, and keeps those that have an owner.
        if self.is_done or (is_lost and self._context.lifetime.reason):
            ending = self._context.known(not is_lost)
        else:
            ending = self._ending.set(self._context.job(lambda: self._send_end("abort" if is_lost else how))).detach()
        self._context.end_use(self.tenure.lifetime)
        return self._context.known(False) if is_lost else ending

    def begin_block(self) -> None:
        """Raises unless the grant is held, so that a `with` block does not begin without it."""
        self._context.begin_use(self.tenure.lifetime)
        if reason := self.tenure.reason:
            self.end("abort")
            raise copy_of(reason)

    def forget(self) -> None:
        """Drops a grant that the program has never seen, and whose request the caller withdraws or refreshes."""
        self.tenure.complete("the grant was never used")
        self._lease.unwatch_recalls(self._request)

    def _on_recall(self, recall: Recall) -> None:
        # The tokens go back only when the holder ends the grant, which shows that the work has stopped.
        self.tenure.lose(recall.error)
        # If they are gone already, the recall is confirmed at once, or every renewal would repeat it.
        if recall.gone:
            self.end("abort")

    def _send_end(self, how: Ending) -> Work[bool]:
        # The call is registered before the job's first step, so that the caller's next request finds it.
        return self._await_end(self._context.finish_later(self._end_in_cluster(how), self._key))

    async def _await_end(self, ending: asyncio.Task[bool]) -> bool:
        await asyncio.wait([ending], timeout=self._context.settings.retry_for)
        if not ending.done():
            raise outcome_unknown(self._context.nodes.problem)
        return ending.result()

    async def _end_in_cluster(self, how: Ending) -> bool:
        lease = self._lease
        call = lease.call("POST", f"/v1/grants/{self.fence}/{how}", {"lease": lease.id, **self.charges.to_json()})
        try:
            await self._context.send_under(lease, call, self._context.releases)
        except PetrelError as error:
            if call.in_doubt:
                raise outcome_unknown(error.message) from None
            if error.code == "INVALID" and self.charges.to_json():
                # The cluster keeps a grant whose charges it refuses, and the caller cannot end it a second time.
                self.charges = Charges(())
                await self._end_in_cluster(how)
                raise
            self.tenure.learn_of_loss(error)
            return False
        return True


class GrantBase(Guard):
    def __init__(self, held: HeldGrant) -> None:
        super().__init__(held.tenure)
        self._held = held

    def __repr__(self) -> str:
        return f"<Grant fence={self.fence} held={self.held}>"

    @property
    def fence(self) -> int:
        """A number above every earlier fence. Pass it to the resource that you guard, which must refuse lower ones."""
        return self._held.fence

    @property
    def waited(self) -> float:
        """How many seconds the request waited in the queue, by this client's clock. It is 0 if it never queued."""
        return self._held.waited

    def charge(self, rate: str, cost: int) -> None:
        """Sets what the work has really cost one of the grant's rates. The figure is sent when the grant ends."""
        if not self.held and not self.error:
            raise invalid("charge: the grant has ended, so charge before you release it")
        self._held.charges.set(rate, cost)

    def _release(self) -> Job[bool]:
        """Finishes the action, which says that the work was done. Returns False if the grant had been lost."""
        return self._held.end("finish")

    def _abort(self) -> Job[bool]:
        """Aborts the action, whose `onAbort` decides what happens to its tokens. Returns False if it had been lost."""
        return self._held.end("abort")

    def _raise_loss(self) -> None:
        if error := self.error:
            raise copy_of(error)
