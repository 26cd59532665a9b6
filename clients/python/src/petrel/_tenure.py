"""The time for which work may go on under a grant, a task's attempt, or the claim on a group's message."""

from __future__ import annotations

from collections.abc import Callable

from ._context import Context
from ._errors import PetrelError, copy_of
from ._jobs import inherited
from ._lease import Lease
from ._lifetime import Lifetime


class _Completion(PetrelError):
    """The reason with which a tenure ends in good order."""


class Tenure:
    """A tenure ends with a loss, or when the work is over. Any thread may use it."""

    def __init__(self, context: Context, lease: Lease | None) -> None:
        self.context = context
        self.lifetime = Lifetime()
        self._lease = lease
        self._late_loss: PetrelError | None = None
        if lease:
            self.lifetime.depend_on(lease.lifetime)

    @property
    def reason(self) -> PetrelError | None:
        """Why the work may not go on, as of this instant."""
        if self.context.thread.is_inherited:
            return inherited()
        # The lease may have ended in another thread that has not yet told its watchers.
        if self._lease and not self._lease.is_alive() and (reason := self._lease.lifetime.reason):
            self.lose(reason)
        return self.lifetime.reason

    @property
    def loss(self) -> PetrelError | None:
        reason = self.reason
        return self._late_loss if isinstance(reason, _Completion) else reason

    def check(self) -> None:
        if reason := self.reason:
            raise copy_of(reason)

    def lose(self, reason: PetrelError) -> None:
        self.lifetime.end(reason)

    def complete(self, message: str) -> PetrelError | None:
        """Ends the tenure because the work is over. Returns the loss, if that came first."""
        if not self.reason:
            self.lifetime.end(_Completion("CLOSED", message))
        return self.loss

    def learn_of_loss(self, reason: PetrelError) -> None:
        """Records a loss of which the client heard only after the work was over."""
        self._late_loss = reason

    def watch_loss(self, watcher: Callable[[PetrelError], object]) -> Callable[[], object]:
        if self.context.thread.is_inherited:
            raise inherited()
        return self.lifetime.watch(lambda reason: isinstance(reason, _Completion) or watcher(reason))
