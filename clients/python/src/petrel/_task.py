"""What a worker's handler is given."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

from ._errors import PetrelError
from ._grant import Charges
from ._guard import Guard
from ._jobs import Job
from ._tenure import Tenure
from ._values import VALUE_BYTES, Json, plain_json


class Draft(Protocol):
    """An attempt, as far as its handler can read and change it."""

    #: The job, as the HTTP API gives it.
    job: Json
    charges: Charges
    #: The new values of data objects, by name.
    writes: Json
    has_result: bool

    def save_progress(self, progress: object) -> Job[None]: ...


def _check_open(draft: Draft) -> None:
    if draft.has_result:
        raise PetrelError("CLOSED", "the attempt has given its result")


class DataObject:
    """A data object of the run. A new value is stored together with the task's result."""

    def __init__(self, draft: Draft, name: str) -> None:
        self._draft = draft
        self._name = name

    @property
    def version(self) -> int:
        return int(self._draft.job["data"][self._name]["version"]) + (self._name in self._draft.writes)

    def get(self) -> Any:
        return deepcopy(self._draft.writes.get(self._name, self._draft.job["data"][self._name].get("value")))

    def set(self, value: object) -> None:
        job = self._draft.job
        if self._name not in job["writes"]:
            raise PetrelError("FORBIDDEN", f"{job['task']!r} only reads {self._name!r}; name it under writes")
        _check_open(self._draft)
        self._draft.writes[self._name] = plain_json(value, f"the data object {self._name!r}", VALUE_BYTES)


class TaskBase(Guard):
    def __init__(self, tenure: Tenure, draft: Draft) -> None:
        super().__init__(tenure)
        self._draft = draft
        job = draft.job
        self.run_id: str = job["runId"]
        self.workflow: str = job["workflow"]
        self.version: int = job["version"]
        self.task: str = job["task"]
        #: The same for every attempt at this task in this run. Pass it to other services as an idempotency key.
        self.key: str = job["key"]
        self.attempt: int = job["attempt"]
        self.iteration: int = job.get("iteration", 1)
        #: A number that is higher than that of every earlier attempt and grant.
        self.fence: int = job["fence"]
        self.run_fence: int | None = job.get("runFence")
        #: For a task with `forEach`, the element and its place in the list.
        self.item: Any = deepcopy(job.get("item"))
        self.index: int | None = job.get("index")
        #: The value that an earlier attempt saved last.
        self.progress: Any = job.get("progress")
        #: For the commit of a transaction, what `prepare` returned.
        self.prepared: Any = job.get("prepared")
        self.schedule: Json | None = job.get("schedule")
        self.parent: Json | None = job.get("parent")
        self.undoes: Json | None = job.get("undoes")
        self.data = {name: DataObject(draft, name) for name in job["data"]}

    def __repr__(self) -> str:
        return f"<Task {self.task!r} of {self.run_id!r}, attempt {self.attempt}>"

    # The items of a task share these two values, so each attempt gets a copy, which is made only if it is read.
    @cached_property
    def input(self) -> Any:
        """The run's input."""
        return deepcopy(self._draft.job["input"])

    @cached_property
    def output(self) -> dict[str, Any]:
        """The outputs of the tasks that this task depends on, by task name."""
        outputs: Json = deepcopy(self._draft.job["output"])
        return outputs

    def charge(self, rate: str, cost: int) -> None:
        """Gives the attempt's true cost for a rate that the task uses. It is sent with the result or the failure."""
        _check_open(self._draft)
        self._draft.charges.set(rate, cost)

    def _save_progress(self, progress: object) -> Job[None]:
        """Saves a value for later attempts. During an outage, the value is kept, and sent if the attempt fails."""
        _check_open(self._draft)
        return self._draft.save_progress(plain_json(progress, "the progress", VALUE_BYTES))


T = TypeVar("T", bound=TaskBase)


@dataclass(frozen=True)
class Transaction(Generic[T]):
    """The handler of a transactional task. `commit` and `rollback` may each run twice, and on any worker."""

    prepare: Callable[[T], object]
    commit: Callable[[T], object]
    rollback: Callable[[T], object]
