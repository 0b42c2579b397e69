"""A saved program's graph in a form that can be rewritten. docs/models.md has the format."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

Fields: TypeAlias = dict[str, Any]  # a JSON object

_ENDS = ("outputs", "state")  # the fields whose entries have a "value"


@dataclass(eq=False)
class SavedNode:
    """A node. Where the file has the number of a result, its arguments have a `SavedResult`."""

    operator: str
    arguments: Fields
    results: list[Fields]  # their types
    origin: str
    dim: str | None = None  # what a `measure` calls its size

    def before(self, operator: str, result: Fields, **arguments: Any) -> SavedResult:
        """A new call for the same line of the model. It joins the graph once it is read."""
        return SavedResult(SavedNode(operator, arguments, [result], self.origin), 0)

    def become(self, operator: str, **arguments: Any) -> None:
        self.operator, self.arguments = operator, arguments


class SavedResult(NamedTuple):
    call: SavedNode
    position: int


def parts_of(argument: Any) -> Iterator[Any]:
    """An argument, and all that is nested in it."""
    yield argument
    if isinstance(argument, list | dict):
        for part in argument.values() if isinstance(argument, dict) else argument:
            yield from parts_of(part)


def made_by(argument: Any, *operators: str) -> SavedNode | None:
    is_match = isinstance(argument, SavedResult) and argument.call.operator in operators
    return argument.call if is_match else None


class SavedGraph:
    """The graph must be valid. It is left as it is."""

    def __init__(self, fields: Fields) -> None:
        self._fields, self.calls = fields, list[SavedNode]()
        results: list[SavedResult] = []

        def linked(item: Any) -> Any:
            if isinstance(item, list):
                return [*map(linked, item)]
            return results[item["result"]] if isinstance(item, dict) and "result" in item else item

        for node in fields["nodes"]:
            arguments = {key: linked(item) for key, item in node["arguments"].items()}
            rest = node["results"], node["origin"], node.get("dim")
            self.calls.append(SavedNode(node["operator"], arguments, *rest))
            results += (SavedResult(self.calls[-1], k) for k in range(len(node["results"])))
        self.ends = {
            kind: {name: x | {"value": linked(x["value"])} for name, x in fields[kind].items()}
            for kind in _ENDS
            if kind in fields
        }
        read = {part.call for _, part in self.reads() if isinstance(part, SavedResult)}
        self._checks = set(self.calls) - read  # they are there though nothing reads them

    def reads(self) -> Iterator[tuple[SavedNode | None, Any]]:
        """Each part of an argument, with its call. None stands for the outputs and the state."""
        for call in self.calls:
            yield from ((call, part) for part in parts_of(call.arguments))
        yield from ((None, part) for part in parts_of(self.ends))

    def fields(self) -> Fields:
        """As JSON again, without the calls that are no longer read."""
        live = self._checks | {x.call for x in parts_of(self.ends) if isinstance(x, SavedResult)}
        pending = list(live)
        while pending:
            for part in parts_of(pending.pop().arguments):
                if isinstance(part, SavedResult) and part.call not in live:
                    live.add(part.call)
                    pending.append(part.call)
        nodes: list[Fields] = []
        numbers: dict[SavedResult, int] = {}

        def numbered(item: Any) -> Any:
            if isinstance(item, SavedResult):
                if item not in numbers:
                    add(item.call)
                return {"result": numbers[item]}
            if isinstance(item, dict):
                return {key: numbered(part) for key, part in item.items()}
            return [*map(numbered, item)] if isinstance(item, list) else item

        def add(call: SavedNode) -> None:
            entry = vars(call) | {"arguments": numbered(call.arguments)}
            nodes.append({key: item for key, item in entry.items() if item is not None})
            for position in range(len(call.results)):
                numbers[SavedResult(call, position)] = len(numbers)

        for call in self.calls:
            if call in live:
                add(call)
        ends: Fields = numbered(self.ends)
        return self._fields | ends | {"nodes": nodes}
