"""Checks and encodes what users give: JSON values, durations and names."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from ._errors import PetrelError, invalid

#: A number of seconds, a `timedelta`, or text such as "500ms", "5s" or "1h30m".
Duration = float | timedelta | str
Bytes = bytes | bytearray | memoryview
Json = dict[str, Any]

#: The most that an input, an output, a progress value, a data object or a group's state may take.
VALUE_BYTES = 256 * 1024

_MAX_SAFE_INTEGER = 2**53 - 1
#: A node parses 64 levels, and the body of a call puts up to three around a value.
_MAX_DEPTH = 61
_MAX_SECONDS = 3653 * 86_400
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_DURATION_PART = r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d) ?"


def to_seconds(duration: Duration, subject: str) -> float:
    seconds: object = duration
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, str) and re.fullmatch(f"(?:{_DURATION_PART})+", duration.strip()):
        seconds = sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in re.findall(_DURATION_PART, duration))
    if isinstance(seconds, int | float) and not isinstance(seconds, bool) and 0 <= seconds <= _MAX_SECONDS:
        return float(seconds)
    raise invalid(f"{subject}: expected seconds, a timedelta, or text like 500ms, 5s or 2m, not {duration!r}")


def to_timeout(timeout: Duration | None) -> float:
    return math.inf if timeout is None else to_seconds(timeout, "timeout")


def to_ms(seconds: float) -> int:
    return max(0, math.ceil(round(seconds * 1000, 3)))


def check_name(name: str, subject: str) -> str:
    if not isinstance(name, str) or not name:
        raise invalid(f"{subject}: expected a name, not {name!r}")
    return name


def check_options(options: Mapping[str, object], allowed: type) -> None:
    """Refuses an option that the TypedDict does not list, as Python does for a function with named parameters."""
    names = allowed.__annotations__
    if unknown := [name for name in options if name not in names]:
        raise TypeError(f"there is no option {unknown[0]}; the options are {', '.join(names)}")


def path_segment(name: str, subject: str) -> str:
    """Percent-encodes a name for a URL."""
    try:
        return quote(check_name(name, subject), safe="")
    except UnicodeEncodeError:
        raise invalid(f"{subject}: {name!r} has half of a surrogate pair") from None


def given(**fields: object) -> Json:
    """Returns the fields that are not None, since the API wants an unused field left out."""
    return {name: value for name, value in fields.items() if value is not None}


def encode(value: object) -> bytes:
    # UTF-8 cannot hold half of a surrogate pair, and `backslashreplace` writes it as JSON's own escape.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def plain_json(value: object, subject: str, max_bytes: int | None = None) -> Any:
    """Returns a copy of the value. It refuses any value that a client in another language would read differently."""
    path: list[str | int] = []

    def refuse(what: str) -> PetrelError:
        where = "".join(f"[{step!r}]" for step in path[:8])
        return invalid(f"{subject} is not plain JSON: it holds {what}{f' at {where}' if where else ''}")

    def copy_child(step: str | int, child: object) -> object:
        path.append(step)
        copied = copy(child)
        path.pop()
        return copied

    def copy(item: object) -> object:
        if isinstance(item, int) and abs(item) > _MAX_SAFE_INTEGER:
            raise refuse("an integer beyond 2^53, which must be sent as a string,")
        if isinstance(item, float) and not math.isfinite(item):
            raise refuse(repr(item))
        if item is None or isinstance(item, str | int | float):
            return item
        if len(path) >= _MAX_DEPTH:
            raise refuse(f"a circular reference, or more than {_MAX_DEPTH} levels,")
        if isinstance(item, list | tuple):
            return [copy_child(index, child) for index, child in enumerate(item)]
        if not isinstance(item, Mapping):
            raise refuse(f"a value of type {type(item).__name__}")
        for key in item:
            if not isinstance(key, str):
                raise refuse(f"a key of type {type(key).__name__}")
        return {key: copy_child(key, child) for key, child in item.items()}

    copied = copy(value)
    if max_bytes is not None and len(encode(copied)) > max_bytes:
        raise PetrelError("LIMIT", f"{subject} is larger than {max_bytes} bytes")
    return copied
