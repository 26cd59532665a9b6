"""Checks the definition of a protocol, a group or a workflow that is given as a mapping.

A number is seconds everywhere in this library, but milliseconds in a definition's file. A mapping may have been written
in Python or loaded from such a file, so a duration in it must have a unit.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from ._errors import invalid
from ._values import plain_json, to_ms, to_seconds

#: A protocol, a group or a workflow: a mapping, or YAML or JSON text.
Definition = Mapping[str, Any] | str

_TASK_DURATIONS = ("timeout", "attemptTimeout", "recoverWithin", "claimFor", "sleep", "every", "retry.backoff")
#: The paths of the durations in each kind of definition. A `*` stands for any name, and a list for each of its items.
_DURATIONS = {
    "group": ["timeout", "backoff"],
    "protocol": ["patience", "actions.*.per", "actions.*.cooldown", "actions.*.maxHold", "channels.*.jitter"],
    "workflow": ["retention", "uses.per", "tasks.*.uses.per", *(f"tasks.*.{key}" for key in _TASK_DURATIONS)],
}


def plain_definition(definition: Definition, kind: str) -> Any:
    """Returns text as it is, and a mapping as plain JSON."""
    if not isinstance(definition, Mapping | str):
        raise invalid(f"the {kind}: expected a mapping, or YAML or JSON text")
    converted: object = definition
    for path in _DURATIONS[kind]:
        converted = _with_units(converted, path.split("."), f"the {kind}: ")
    return plain_json(converted, f"the {kind}")


def _with_units(value: object, path: list[str], subject: str) -> object:
    if not path:
        return _as_text(value, subject.removesuffix("."))
    if isinstance(value, list | tuple):
        return [_with_units(item, path, subject) if isinstance(item, Mapping) else item for item in value]
    if not isinstance(value, Mapping):
        return value
    return {
        key: _with_units(child, path[1:], f"{subject}{key}.") if path[0] in (key, "*") else child
        for key, child in value.items()
    }


def _as_text(duration: object, subject: str) -> object:
    if isinstance(duration, timedelta):
        return f"{to_ms(to_seconds(duration, subject))}ms"
    if isinstance(duration, int | float) and duration:
        raise invalid(f'{subject}: {duration} needs a unit; write "{duration}s", "{duration}ms" or a timedelta')
    return duration
