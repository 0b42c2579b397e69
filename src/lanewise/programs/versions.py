"""The versions of the file format. A program is written in the earliest that can hold it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.errors import FormatError

LATEST = 2


def _calls(*operators: str) -> Callable[[dict[str, Any]], bool]:
    def is_in(graph: dict[str, Any]) -> bool:
        nodes = graph.get("nodes")
        return type(nodes) is list and any(
            type(node) is dict and node.get("operator") in operators for node in nodes
        )

    return is_in


# What version 1 lacks: the version that added it, and whether a graph has it. The graph may be
# any JSON object, since it is asked before it is validated.
_ADDITIONS: dict[str, tuple[int, Callable[[dict[str, Any]], bool]]] = {
    "state": (2, lambda graph: "state" in graph),
    "a loop or a branch": (2, _calls("cond", "scan", "while_loop")),
    "a size that comes from data": (2, _calls("measure")),
}


def earliest_for(graph: dict[str, Any]) -> int:
    return max((version for version, is_in in _ADDITIONS.values() if is_in(graph)), default=1)


def check(graph: dict[str, Any], stated: int) -> None:
    """An older release would open such a file, and overlook what it does not know."""
    for name, (version, is_in) in _ADDITIONS.items():
        if version > stated and is_in(graph):
            raise FormatError(f"it has {name}, which format version {stated} cannot hold")
