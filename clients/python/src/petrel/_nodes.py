"""The nodes that a client knows, and the one that it uses."""

from __future__ import annotations

from contextlib import suppress

from ._errors import PetrelError
from ._settings import Endpoint, Settings, parse_endpoint
from ._values import Json


class Nodes:
    """Both of the client's threads use this without a lock, since a lost update costs at most one attempt."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cluster: str | None = None
        self._problems: dict[Endpoint, str] = {}
        self.endpoints = settings.endpoints
        self.current = self.endpoints[0]
        #: The addresses of each host. Renewals share them, so that a lookup which fails later does not cost the lease.
        self.addresses: dict[str, list[str]] = {}
        #: Whether the latest attempt of any call has failed.
        self.is_failing = False

    @property
    def problem(self) -> str:
        details = "; ".join(f"{node.address}: {problem}" for node, problem in self._problems.copy().items())
        return "no majority of the cluster answered in time" + (f" ({details})" if details else "")

    def on_answer(self, node: Endpoint) -> None:
        self._problems.pop(node, None)
        if self.is_failing:
            self.current = node
            self.is_failing = False

    def on_failure(self, node: Endpoint, problem: str) -> None:
        self._problems[node] = problem
        self.is_failing = True
        self.move_on_from(node)

    def move_on_from(self, node: Endpoint) -> None:
        endpoints = self.endpoints
        if node == self.current:
            self.current = endpoints[(endpoints.index(node) + 1) % len(endpoints) if node in endpoints else 0]

    def learn(self, view: Json) -> None:
        """Takes in the answer of /v1/members. Another cluster is refused, because its fences would start again."""
        self._cluster = self._cluster or view["cluster"]
        if view["cluster"] != self._cluster:
            raise PetrelError(
                "UNAVAILABLE", "the node belongs to another cluster than the one this client first reached"
            )
        if not self._settings.discover:
            return
        endpoints = list(self._settings.endpoints)
        for member in view["members"]:
            with suppress(PetrelError):
                endpoints.append(parse_endpoint(member["endpoint"]))
        self.endpoints = list(dict.fromkeys(endpoints))
