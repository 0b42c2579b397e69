"""Writes down the table operators that a door calls, as the nodes of a saved graph.

The trace is symbolic in the dynamic dims. What an operator's definition asks about sizes is asked
again when the program is compiled. What the door itself asks becomes a condition of the program.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lanewise.errors import UnsupportedError
from lanewise.ir import control, graph, layout
from lanewise.ir import primitives as ir
from lanewise.ir.dtypes import DType, bool_
from lanewise.ir.graph import Composite, Graph, Node, Transcript, current_graph
from lanewise.ir.scope import Number, Real, Scope, example, late_symbols
from lanewise.ir.sizes import Atom, Shape, Sym
from lanewise.kernels.math import casts
from lanewise.ops import TABLE, primitives
from lanewise.ops.promotion import as_value
from lanewise.ops.value import Value
from lanewise.programs import expressions, limits
from lanewise.programs.interface import Dim
from lanewise.programs.vocabulary import OPERATORS
from lanewise.tracing.trace import Results, Trace, trace


class _OpenScope(Scope):
    """Answers for the example sizes, but never takes an answer to hold for other sizes."""

    def __init__(self) -> None:
        super().__init__()
        self.assumed: list[Real] = []

    def observe(self, function: Callable[..., Any], *args: Number) -> Any:
        result = function(*map(example, args))
        if not isinstance(current_graph().nodes, Transcript):
            return result
        question = Real(self, function, args, result)
        if not late_symbols(*args):
            self.assumed.append(question)
        elif type(result) is not bool or (function is bool and not result and _is_lone(args[0])):
            raise UnsupportedError("it needs the value of a size that depends on data")
        else:
            message = "a size that depends on data is not as the import of the model assumed"
            TABLE["require"](as_value(question, bool_).eq(result), message)
        return result

    def _eliminate(self, zero: Sym) -> None:
        if isinstance(current_graph().nodes, Transcript) and _is_lone(zero):
            raise UnsupportedError("it needs the value of a dynamic dim, which would fix that dim")


def _is_lone(size: Number) -> bool:
    """Whether it is made of one symbol, which it would fix if it were taken to be zero."""
    atom, *others = set(size.atoms()) if isinstance(size, Sym) else [None]
    return atom is not None and atom.kind in ("symbol", "late") and not others


class _Call(NamedTuple):
    node: Node
    name: str
    arguments: dict[str, Any]


class _Body(NamedTuple):
    graph: Graph
    calls: list[_Call]


class Transcriber:
    """A door gives `record` a function that calls `take` after each step, and then `finish`."""

    def __init__(self) -> None:
        self._scope = _OpenScope()
        self.graph = Graph(self._scope, nodes=Transcript())
        self._names: dict[Atom, str] = {}
        self.dims: dict[str, Sym] = {}
        self._dims: dict[str, Any] = {}
        self._inputs: dict[str, Any] = {}
        self._initial: dict[str, str | None] = {}  # the weight that each variable starts as
        self._conditions: list[Any] = []
        self._sources: dict[Value, dict[str, Any]] = {}
        self._calls: list[_Call] = []

    def record(self, name: str, function: Callable[[], Results]) -> Results:
        return trace(Trace(name, self.graph), function).results

    def dim(self, name: str, dim: Dim) -> Sym:
        sym = self.dims[name] = self._scope.symbol(dim.example, low=dim.min)
        atom = self._scope.atoms[-1]
        atom.high = limits.ELEMENTS if dim.max is None else dim.max
        self._names[atom], self._dims[name] = name, dim._asdict()
        return sym

    def input(self, name: str, dtype: DType, shape: Shape) -> Value:
        value = primitives.add_input(dtype, shape, layout.dense_strides(shape))
        self._sources[value], self._inputs[name] = {"input": name}, self._type(value)
        return value

    def weight(self, name: str, dtype: DType, shape: Shape) -> Value:
        value = primitives.add_input(dtype, shape, layout.dense_strides(shape), frozen=True)
        self._sources[value] = {"weight": name}
        return value

    def variable(self, name: str, dtype: DType, shape: Shape, initial: str | None) -> Value:
        """A tensor of the state, which starts as the weight `initial`, or else as zeros."""
        value = primitives.add_input(dtype, shape, layout.dense_strides(shape))
        self._sources[value], self._initial[name] = {"state": name}, initial
        return value

    def require(self, condition: Any) -> None:
        """Refuse calls in which this expression is false."""
        self._conditions += [condition] * (condition not in self._conditions)

    def take(self, origin: str = "") -> None:
        """Note what has been recorded since the last time, or raise if a file cannot hold it."""
        nodes, assumed = self.graph.nodes[:], self._scope.assumed[:]
        self.graph.nodes.clear()
        self._scope.assumed.clear()
        for node in nodes:
            node.origin = origin
            self._calls.append(_Call(node, *_as_call(node)))
        for question in assumed:
            condition = self.encode(question)
            self.require(condition if question.hint else {"not": [condition]})

    def finish(
        self, outputs: Mapping[str, Value], state: Mapping[str, Value]
    ) -> tuple[dict[str, Any], set[str]]:
        """Most fields of the saved graph, and the names of the weights that it reads.

        `state` has what each variable holds after a call.
        """
        self.take()
        needed: set[Value] = {*outputs.values(), *state.values()}
        nodes = self._nodes(self._calls, needed, [])
        weights = {x["weight"] for v, x in self._sources.items() if v in needed and "weight" in x}
        ends = {name: {"value": self.encode(x), **self._type(x)} for name, x in outputs.items()}
        fields = {"dims": self._dims, "inputs": self._inputs, "conditions": self._conditions}
        if state:
            fields["state"] = {
                name: {**self._type(x), "initial": self._initial[name], "value": self.encode(x)}
                for name, x in state.items()
            }
            weights.update(filter(None, self._initial.values()))
        return fields | {"nodes": nodes, "outputs": ends}, weights

    def _nodes(
        self, calls: list[_Call], needed: set[Value], parameters: Sequence[Value]
    ) -> list[dict[str, Any]]:
        """Those that matter. `needed` gains what they read."""
        live: list[_Call] = []
        for call in reversed(calls):
            has_effects = any(map(control.has_effects, control.primitives_of([call.node])))
            if has_effects or not needed.isdisjoint(call.node.outputs):
                needed.update(call.node.inputs)
                live.append(call)
        results = (*parameters, *(value for call in reversed(live) for value in call.node.outputs))
        self._sources.update((value, {"result": k}) for k, value in enumerate(results))
        return [*map(self._node, reversed(live))]

    def _node(self, call: _Call) -> dict[str, Any]:
        node, name, arguments = call
        entry = {
            "operator": name,
            "arguments": {key: self.encode(item) for key, item in arguments.items()},
            "results": [*map(self._type, node.outputs)],
            "origin": node.origin.partition("\t")[0],
        }
        if isinstance(node.op, control.Measure):
            entry |= self.encode(node.op.size)
        return entry

    def _name_late_sizes(self) -> None:
        for atom in self._scope.atoms:
            if atom.kind == "late" and atom not in self._names:
                name = f"u{len(self._names) - len(self._dims)}"
                while name in self._dims:
                    name += "_"
                self._names[atom] = name

    def _type(self, value: Value) -> dict[str, Any]:
        return {"dtype": value.dtype.name, "shape": self.encode(value.shape)}

    def encode(self, item: Any) -> Any:
        if isinstance(item, Value):
            return self._sources[item]
        if isinstance(item, _Body):
            inner = item.graph
            nodes = self._nodes(item.calls, set(inner.outputs), inner.inputs)
            return {"body": {"nodes": nodes, "results": self.encode(inner.outputs)}}
        if isinstance(item, tuple | list):
            return [*map(self.encode, item)]
        if isinstance(item, slice):
            return {"slice": self.encode((item.start, item.stop, item.step))}
        if isinstance(item, DType):
            return {"dtype": item.name}
        if item is None or isinstance(item, str):
            return item
        if late_symbols(item) and any(x.atom not in self._names for x in item.late):
            self._name_late_sizes()
        return {"ellipsis": None} if item is ... else expressions.encode(item, self._names)


def _body(body: Graph) -> _Body:
    return _Body(body, [_Call(node, *_as_call(node)) for node in body.nodes])


def _as_call(node: Node) -> tuple[str, dict[str, Any]]:
    """Every argument is written out, so that a file does not depend on the defaults."""
    match node.op:
        case Composite(name, arguments) if name in OPERATORS:
            parameters = TABLE[name].signature.parameters
            return name, {key: arguments.get(key, p.default) for key, p in parameters.items()}
        case ir.Pointwise(casts.cast):
            return "cast", {"input": node.inputs[0], "dtype": node.outputs[0].dtype}
        case ir.Copy():
            return "clone", {"input": node.inputs[0]}
        case ir.Scalar(number):
            return "scalar", {"number": number, "dtype": node.outputs[0].dtype}
        case ir.Iota():
            (count,), dtype = node.outputs[0].shape, node.outputs[0].dtype
            return "arange", {"start": 0, "end": count, "step": 1, "dtype": dtype}
        case control.Measure(size):
            (atom,) = size.atoms()
            facts = {"is_count": atom.low == 0, "example": atom.hint}
            return "measure", {"input": node.inputs[0], **facts}
        case control.Branch(then, otherwise, 0):
            operands = {"predicate": node.inputs[-1], "operands": node.inputs[:-1]}
            return "cond", operands | {"then": _body(then), "otherwise": _body(otherwise)}
        case control.Loop(body, count, _, None):
            operands = {"carried": node.inputs[:count], "operands": node.inputs[count:]}
            return "while_loop", operands | {"body": _body(body)}
        case control.Scan(body, count, sliced, _, reverse):
            carried, rest = node.inputs[:count], node.inputs[count:]
            operands = {"carried": carried, "sequences": rest[:sliced], "operands": rest[sliced:]}
            return "scan", operands | {"reverse": reverse, "body": _body(body)}
    raise UnsupportedError(f"a saved program cannot hold the operation {graph.describe(node)}")
