"""The library's errors."""

from __future__ import annotations

import logging

logger = logging.getLogger("petrel")

#: After one of these errors, the same work may succeed later or under a new lease.
TRANSIENT_CODES = frozenset({"UNAVAILABLE", "OUTCOME_UNKNOWN", "LEASE_LOST", "LIMIT"})

_CAUSE_BYTES = 1000


class PetrelError(Exception):
    """A refusal or a loss. Its `code`, such as TIMEOUT or LEASE_LOST, is stable, and its `message` is for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class NonRetryableError(Exception):
    """A task's handler raises this to fail without a further attempt."""


def copy_of(error: PetrelError) -> PetrelError:
    """Copies a stored error before it is raised, because callers that shared it would share one traceback."""
    return PetrelError(error.code, error.message)


def invalid(message: str) -> PetrelError:
    return PetrelError("INVALID", message)


def client_closed() -> PetrelError:
    return PetrelError("CLOSED", "the client is closed")


def outcome_unknown(problem: str) -> PetrelError:
    return PetrelError("OUTCOME_UNKNOWN", f"the call may or may not take effect: {problem}")


def cause_of(error: BaseException) -> str:
    """Describes a handler's failure within the length that the cluster stores."""
    try:
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        text = type(error).__name__
    return text.encode(errors="replace")[:_CAUSE_BYTES].decode(errors="ignore")
