"""A request, from its first call until the program has its grant or the cluster has heard that it is unwanted."""

from __future__ import annotations

import math
from contextlib import suppress

from ._calls import GRACE, Call
from ._clock import now
from ._context import Context
from ._errors import PetrelError, copy_of, outcome_unknown
from ._grant import HeldGrant
from ._jobs import Job, Resource
from ._lease import Lease
from ._lifetime import Overdue, Work, bounded
from ._targets import RequestPlan, Targets
from ._values import Json, given, to_ms

#: The cluster's own timeout ends a moment after the client's. It is worth that wait, since its error names the blocker.
_TIMEOUT_LAG = 0.25
_CAMPAIGN_AGAIN_AFTER = ("LEASE_LOST", "REVOKED", "UNAVAILABLE", "OUTCOME_UNKNOWN")
_NOT_SPENT_AGAIN = "the action has run, but its rates were granted too late and could not be spent again"


class Request(Resource):
    """The cluster's log decides any race between giving up and a grant:

    1. The caller gives up, and the client sends a withdrawal.
    2. The cluster grants the request before it applies the withdrawal.
    3. The withdrawal rolls the grant back.

    A withdrawal needs the request's id. If the first call is in doubt, it is repeated under its key to learn that id.
    """

    def __init__(self, context: Context, plan: RequestPlan) -> None:
        #: The outcome. It stays None only if a `try` was blocked.
        self.grant: HeldGrant | None = None
        self._context = context
        self._plan = plan
        self._lease: Lease | None = None
        self._opening: Call | None = None
        #: The latest call that could bring a grant: the opening call, or a refresh.
        self._asking: Call | None = None
        #: The latest answer, while the cluster may have the request.
        self._answer: Json | None = None
        self._has_queued = False
        self._is_delivered = False
        self._polled_at = -math.inf
        self._waited = 0.0
        #: An action that has finished, and whose rates this request spends again because its grant came late.
        self._finished: Request | None = None

    def start(self) -> Job[Request]:
        return self._context.job(self.obtain)

    async def obtain(self) -> Request:
        return await self._run(self._ask())

    async def _run(self, steps: Work[None]) -> Request:
        context = self._context
        try:
            await bounded(steps, context.lifetime, until=self._plan.timeout_at + GRACE)
        except BaseException as error:
            failure = self._explain(error)
            self._discard()
            if failure is error:
                raise
            raise failure from None
        if self._answer and self._lease and not self.grant:
            self.grant = HeldGrant(context, self._lease, self._plan.targets, self._answer, self._waited)
        return self

    def _explain(self, error: BaseException) -> BaseException:
        """Returns the error for the caller, which must not say that nothing happened if something may have."""
        problem = self._context.nodes.problem
        in_doubt = bool(self._opening and self._opening.in_doubt)
        if self._finished and self._finished._has_effect and isinstance(error, Exception):
            return outcome_unknown(_NOT_SPENT_AGAIN)
        if isinstance(error, Overdue):
            if in_doubt or self._answer:
                return outcome_unknown(problem)
            is_queued_here = self._lease is not None and not self._context.nodes.is_failing
            return self._timed_out() if is_queued_here else PetrelError("UNAVAILABLE", problem)
        if not isinstance(error, PetrelError) or error.code == "OUTCOME_UNKNOWN":
            return error
        may_have_fired = self._plan.fire and (in_doubt or self._answer)
        return outcome_unknown(error.message) if may_have_fired or (in_doubt and error.code != "CLOSED") else error

    @property
    def _has_effect(self) -> bool:
        return any("session" in item for item in self._plan.targets.items)

    def _timed_out(self) -> PetrelError:
        return PetrelError("TIMEOUT", f"not granted within {to_ms(self._plan.timeout)} ms")

    def _wait_fields(self) -> Json:
        timeout = None if self._plan.timeout_at == math.inf else to_ms(self._plan.timeout_at - now())
        return {"try": True} if self._plan.trying else given(timeout=timeout)

    async def _ask(self) -> None:
        context, plan = self._context, self._plan
        give_up_at = now() + context.settings.retry_for
        await context.settle(plan.targets.key)
        if "owner" in plan.fields and (kept := context.unclaimed.pop(plan.key_with("owner"), None)):
            if not kept.tenure.reason:
                self.grant = kept
                return
            kept.end("abort")
        while True:
            try:
                lease = self._lease = await bounded(context.lease(), until=give_up_at)
            except Overdue:
                raise PetrelError("UNAVAILABLE", context.nodes.problem) from None
            body = {"lease": lease.id, "all": plan.targets.items, **plan.fields, **self._wait_fields()}
            call = self._opening = lease.call("POST", "/v1/requests", {**body, **given(fire=plan.fire or None)})
            try:
                return await self._follow_under(lease, call)
            except PetrelError as error:
                if error.code != "LEASE_LOST":
                    raise
                lease.lifetime.end(error)
                # A request that the old lease never had can be made under a new one.
                if call.transmissions > 1 or call.in_doubt or self._has_queued or self._answer:
                    raise

    async def _follow_under(self, lease: Lease, call: Call) -> None:
        await bounded(self._follow(lease, call), lease.lifetime)

    async def _follow(self, lease: Lease, call: Call) -> None:
        """Sends a call that asks for a grant, and polls until the request has an outcome."""
        self._asking, self._has_queued = call, False
        try:
            answer = self._answer = await self._context.sender.send(call, self._context.calls)
        except PetrelError as error:
            # The repeat of a blocked refresh finds that the request has ended.
            was_blocked = error.code == "CLOSED" and self._plan.trying and call.transmissions > 1
            if error.code != "TIMEOUT" and not (was_blocked and call is not self._opening):
                raise
            self._answer = None
            if self._plan.trying:
                return
            raise
        if answer["status"] != "waiting":
            return
        self._has_queued = True
        request_id: str = answer["id"]
        number = int(request_id.rpartition("-")[2]) if call is self._opening else None
        polls, withdraw_at = self._context.polls, self._plan.timeout_at + _TIMEOUT_LAG
        with polls.place(self._plan.key_with("fair", "priority"), number) as place:
            while answer["status"] == "waiting":
                if now() >= withdraw_at:
                    return await self._time_out(lease, request_id)
                wait = await polls.turn(place, withdraw_at)
                with suppress(Overdue):
                    answer = self._answer = await bounded(self._poll(request_id, wait), until=withdraw_at)
        self._waited = now() - (self._opening or call).first_sent_at
        # A long poll does not tell when its answer left the node, so a second look bounds the age of a rate's grant.
        if answer.get("late") is False:
            answer = self._answer = await self._poll(request_id)
        if answer["status"] == "done":
            lease.answered_keys.add(request_id)

    async def _poll(self, request_id: str, wait: float = 0) -> Json:
        context = self._context
        call = Call("GET", f"/v1/requests/current?wait={to_ms(wait)}", secret=request_id, wait=wait)
        lane = context.polls.lane if wait else context.polls.checks
        try:
            answer: Json = await context.sender.send(call, lane, persistent=True)
        except PetrelError as error:
            # These errors say that the wait has ended. After any other, such as the recall of a grant that the client
            # never saw, the cluster still needs a withdrawal.
            if error.code in ("TIMEOUT", "SUPERSEDED", "LEASE_LOST") or (error.code == "REVOKED" and self._plan.fire):
                self._answer = None
                if self._lease:
                    self._lease.answered_keys.add(request_id)
            raise
        self._polled_at = call.last_sent_at
        return answer

    async def _time_out(self, lease: Lease, request_id: str) -> None:
        answer = await self._cancel(lease, request_id)
        # An action that finished as it started cannot be rolled back, so its request succeeds after all.
        self._answer = await self._poll(request_id) if answer["status"] == "done" else None
        if not self._answer:
            raise self._timed_out()

    async def _cancel(self, lease: Lease, request_id: str) -> Json:
        call = lease.call("DELETE", "/v1/requests/current", secret=request_id)
        answer: Json = await self._context.send_under(lease, call, self._context.releases)
        return answer

    async def _withdraw(self, lease: Lease, opening: Call) -> None:
        context, plan = self._context, self._plan
        with suppress(PetrelError):
            answer = self._answer or await context.send_under(lease, opening, context.releases)
            if answer["status"] == "done":
                return
            may_be_takeover = answer["status"] == "granted" and not self._has_queued and not answer.get("waitedMs")
            if not (may_be_takeover and ("owner" in plan.fields or "adopt" in plan.fields)):
                await self._cancel(lease, answer["id"])
                return
            # A rollback would free what an earlier holder relied on. An owned grant is kept for the owner's next
            # request, and an adopted one is aborted, which parks it again.
            grant = HeldGrant(context, lease, plan.targets, answer)
            if "owner" in plan.fields:
                context.unclaimed[plan.key_with("owner")] = grant
            else:
                grant.end("abort")

    def _discard(self) -> None:
        if self._is_delivered:
            return self.abort_if_delivered()
        grant, self.grant = self.grant, None
        if grant and not self._opening:
            self._context.unclaimed[self._plan.key_with("owner")] = grant
            return
        if grant:
            grant.forget()
        if self._lease and self._opening and (self._answer or self._opening.in_doubt):
            self._context.finish_later(self._withdraw(self._lease, self._opening), self._plan.targets.key)

    def _replacement(self) -> Job[Request] | None:
        """Checks the grant in the caller's own thread, since a blocked event loop can delay it without limit."""
        grant, answer, lease = self.grant, self._answer, self._lease
        if grant and (loss := grant.tenure.loss):
            raise copy_of(loss)
        if grant and answer and lease and self._is_late(answer):
            if not grant.is_done:
                return self._context.job(lambda: self._refresh(lease, grant, answer["id"]))
            if self._plan.targets.rates:
                return self._spend_again().start()
        if self._finished:
            if not grant and self._finished._has_effect:
                raise outcome_unknown(_NOT_SPENT_AGAIN)
            if grant:
                grant.end("finish")
                self.grant = self._finished.grant
        self._is_delivered = True
        return None

    def abort_if_delivered(self) -> None:
        """Ends a grant that an interrupt has kept from reaching its `with` block, or from being ended by it."""
        if self._is_delivered and (grant := self.grant):
            grant.end("abort")

    def _is_late(self, answer: Json) -> bool:
        if answer.get("late") is None or not self._opening or not self._asking:
            return False
        ages, period = self._context.grant_ages, self._plan.targets.shortest_period
        if self._has_queued:
            return bool(answer["late"]) or ages.is_late_since_poll(self._polled_at, period)
        ages.on_round_trip(self._asking.first_sent_at)
        return bool(answer["late"]) or ages.is_late(self._asking.first_sent_at, period)

    def _refresh(self, lease: Lease, late: HeldGrant, request_id: str) -> Work[Request]:
        late.forget()
        self.grant = None
        body = {"fence": late.fence, **self._wait_fields()}
        # A refresh is safe to repeat, and under a key it would leave a receipt that cannot be given up.
        call = Call("POST", "/v1/requests/current/refresh", body, secret=request_id)
        return self._run(self._follow_under(lease, call))

    def _spend_again(self) -> Request:
        """A finished action cannot be rolled back, so its rates are spent a second time, by a grant that is held."""
        plan = self._plan
        rates = Targets([item for item in plan.targets.items if "rate" in item])
        options = {name: plan.fields.get(name) for name in ("label", "fair", "priority")}
        again = Request(self._context, RequestPlan(rates, options, trying=plan.trying, fire=False))
        again._plan.timeout, again._plan.timeout_at, again._finished = plan.timeout, plan.timeout_at, self
        return again


class Candidacy(Request):
    """A request for an election, which is made again after an outage or a loss."""

    async def obtain(self) -> Request:
        request = self
        while True:
            try:
                return await request._run(request._ask())
            except PetrelError as error:
                if not self._goes_on_after(error):
                    raise
            request = Candidacy(self._context, self._plan)

    def _replacement(self) -> Job[Request] | None:
        loss = self.grant and self.grant.tenure.loss
        if not loss:
            return None
        if not self._goes_on_after(loss):
            raise copy_of(loss)
        return self._context.job(self._stand_again)

    async def _stand_again(self) -> Request:
        self._discard()
        return await Candidacy(self._context, self._plan).obtain()

    def _goes_on_after(self, error: PetrelError) -> bool:
        return error.code in _CAMPAIGN_AGAIN_AFTER and now() < self._plan.timeout_at
