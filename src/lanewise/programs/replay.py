"""Calls the operators of a saved graph, which adds them to the graph being traced."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from lanewise.errors import FormatError, LanewiseError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.graph import current_graph
from lanewise.ir.sizes import Size
from lanewise.ops.table import values_in
from lanewise.ops.value import Value
from lanewise.programs import limits
from lanewise.programs.expressions import evaluate
from lanewise.programs.fields import checked, field, named, tagged
from lanewise.programs.interface import DTYPES, SavedType
from lanewise.programs.vocabulary import OPERATORS, check_call


class Replay:
    """One pass over the nodes of a graph or of a body, for dims that may be symbolic."""

    def __init__(
        self,
        dims: Mapping[str, Size],
        inputs: dict[str, Value],
        weights: dict[str, Value],
        state: dict[str, Value],
    ) -> None:
        self.dims = dict(dims)  # and those that come from data, once they have been measured
        self._inputs, self._weights, self._state = inputs, weights, state
        self._results: list[Value] = []
        self._depth = 0

    def run(self, nodes: list[Any]) -> None:
        for number, node in enumerate(nodes):
            name = field(node, "operator", str)
            if name not in OPERATORS:
                raise FormatError(f"this Lanewise has no operator {name!r}; a newer one may")
            origin = field(node, "origin", str)
            current_graph().origin = origin and f"{origin}\t"  # or `explain` would open that file
            try:
                arguments = field(node, "arguments", dict)
                returned = self.call(name, {key: self.decode(x) for key, x in arguments.items()})
                self._keep(list(values_in(returned)), field(node, "results", list))
                if name == "measure":
                    self._define(field(node, "dim", str), returned)
            except LanewiseError as error:
                error.args = (f"node {number}, {name}{origin and f' at {origin}'}: {error}",)
                raise

    def call(self, name: str, arguments: dict[str, Any]) -> Any:
        check_call(name, arguments)  # in every trace, since only some kinds may be symbolic
        return OPERATORS[name](**arguments)

    def _define(self, name: str, size: Size) -> None:
        if name in self.dims:
            raise FormatError(f"there is a dim {name!r} already")
        self.dims[name] = size

    def _body(self, body: Any, /, *parameters: Value) -> list[Value]:
        """It sees no tensor but its parameters, which are its first results."""
        inner = type(self)(self.dims, {}, {}, {})
        inner._results, inner._depth = list(parameters), self._depth + 1
        if inner._depth > limits.BODIES:
            raise FormatError(f"it nests loops and branches more than {limits.BODIES} deep")
        inner.run(field(body, "nodes", list))
        return [checked(inner.decode(x), Value, "a result") for x in field(body, "results", list)]

    def _keep(self, results: list[Value], entries: list[Any]) -> None:
        """Later nodes were written for the stated shapes, so no other may pass."""
        stated = [(t.dtype, t.shape_for(self.dims)) for t in map(SavedType.of, entries)]
        found = [(value.dtype, value.shape) for value in results]
        if found != stated:
            ours, theirs = (
                ", ".join(f"{dtype}{sizes.show(shape)}" for dtype, shape in types)
                for types in (found, stated)
            )
            raise ShapeError(f"gives {ours}, where the saved graph has {theirs}")
        self._results += results

    def decode(self, item: Any, depth: int = 0) -> Any:
        if item is None or type(item) is str:
            return item
        if type(item) is list:
            limits.check_depth(depth)
            return tuple([self.decode(part, depth + 1) for part in item])
        tag, contents = tagged(item) if type(item) is dict else ("", item)
        match tag:
            case "result":
                if not 0 <= checked(contents, int, tag) < len(self._results):
                    raise FormatError(f"no earlier node gives result {contents}")
                return self._results[contents]
            case "weight":
                return named(self._weights, contents, tag)
            case "input":
                return named(self._inputs, contents, tag)
            case "state":
                return named(self._state, contents, tag)
            case "dtype":
                return named(DTYPES, contents, tag)
            case "body":
                return partial(self._body, contents)
            case "ellipsis":
                return ...
            case "slice":
                if len(checked(contents, list, tag)) != 3:
                    raise FormatError("a slice must have a start, a stop and a step")
                return slice(*self.decode(contents, depth + 1))
        return evaluate(item, self.dims)
