"""The versions of the file format. A program is written in the earliest that can hold it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.errors import FormatError

LATEST = 2

# What version 1 lacks: the version that added it, and whether a graph has it. The graph may be
# any JSON object, since it is asked before it is validated.
_ADDITIONS: dict[str, tuple[int, Callable[[dict[str, Any]], bool]]] = {
    "state": (2, lambda graph: "state" in graph),
}


def earliest_for(graph: dict[str, Any]) -> int:
    return max((version for version, is_in in _ADDITIONS.values() if is_in(graph)), default=1)


def check(graph: dict[str, Any], stated: int) -> None:
    """An older release would open such a file, and overlook what it does not know."""
    for name, (version, is_in) in _ADDITIONS.items():
        if version > stated and is_in(graph):
            raise FormatError(f"it has {name}, which format version {stated} cannot hold")
