"""`torch.cond`, `torch.while_loop` and `scan`, and the numbers that come from data.

An integer from data is a late size. A float or a bool from data stays a 0-d value.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx

from lanewise.ir import sizes
from lanewise.ir.dtypes import bool_, float64, int64
from lanewise.ir.sizes import Size
from lanewise.ops import TABLE
from lanewise.ops.promotion import as_value, dtype_of
from lanewise.ops.value import Value
from lanewise.programs import control, limits
from lanewise.torch import private

Run = Callable[[fx.Graph, Sequence[Any]], Sequence[Any]]  # records a graph, on these arguments


def item(x: Value, fake: Any, found: int | None = None) -> Any:
    """The number in a tensor of one element. `fake` is what PyTorch knows of it."""
    x = x.reshape(()) if x.ndim else x
    if not x.dtype.is_integer:
        return x if x.dtype is bool_ else x.cast(float64)
    x, is_count = as_value(x, int64), private.is_known(fake >= 0)
    example = private.typical(fake) if found is None else found
    return control.measure(x, is_count, min(example, limits.ELEMENTS))


def as_tensor(number: Any) -> Value:
    dtype = dtype_of(number)
    is_float = dtype.is_floating_point and not isinstance(number, Value)
    return as_value(number, float64 if is_float else dtype)


def _truth(x: Any) -> Value:
    truth: Value = as_tensor(x).reshape(()).cast(bool_)
    return truth


def _like(values: Sequence[Value], fakes: Sequence[Any]) -> list[Any]:
    """Numbers where PyTorch has numbers."""
    return [x if torch.is_tensor(fake) else item(x, fake) for x, fake in zip(values, fakes)]


def _parameters(graph: fx.Graph) -> list[Any]:
    return [node.meta["val"] for node in graph.find_nodes(op="placeholder")]


def _cond(
    run: Run, fakes: Any, predicate: Any, then: fx.Graph, otherwise: fx.Graph, operands: Any
) -> list[Any]:
    """Where the branches' sizes differ, a first branch finds the sizes, and a second the data."""
    kept = [k for k, fake in enumerate(fakes) if fake is not None]

    def branch(finish: Callable[[list[Value]], Sequence[Value]]) -> Sequence[Value]:
        def body(graph: fx.Graph) -> Sequence[Value]:
            results = run(graph, operands)
            return finish([as_tensor(results[k]) for k in kept])

        return control.cond(truth, (), partial(body, then), partial(body, otherwise))

    def shortened(results: list[Value]) -> list[Value]:
        for (k, dim), size in found.items():
            results[k] = results[k].narrow(dim, 0, size)
        return results

    truth = _truth(predicate)
    given = {private.expression_of(n) for x in _parameters(then) for n in getattr(x, "shape", [x])}
    open_sizes = {
        (k, dim): size
        for k, place in enumerate(kept)
        for dim, size in enumerate(getattr(fakes[place], "shape", ()))
        if not private.follows_from_inputs(size) and private.expression_of(size) not in given
    }
    found: dict[tuple[int, int], Size] = {}
    if open_sizes:
        counts = branch(lambda results: [as_tensor(results[k].shape[d]) for k, d in open_sizes])
        found = dict(zip(open_sizes, map(item, counts, open_sizes.values())))
    results = dict(zip(kept, _like(branch(shortened), [fakes[k] for k in kept])))
    return [*map(results.get, range(len(fakes)))]


def _while_loop(
    run: Run, fakes: Any, condition: fx.Graph, body: fx.Graph, carried: Any, operands: Any
) -> list[Any]:
    """The condition is computed at the end of each round, where it fuses with the body."""

    def with_condition(items: Sequence[Any]) -> list[Value]:
        (goes_on,) = run(condition, [*items, *operands])
        return [*map(as_tensor, items), _truth(goes_on)]

    def step(*values: Value) -> list[Value]:
        return with_condition(run(body, [*_like(values[:-1], _parameters(body)), *operands]))

    return _like(control.while_loop(with_condition(carried), (), step), fakes)


def _scan(
    run: Run, fakes: Any, body: fx.Graph, carried: Any, sequences: Any, operands: Any
) -> list[Any]:
    def step(*values: Value) -> list[Value]:
        return [x for x in run(body, [*values, *operands]) if x is not None]

    results = iter(control.scan(carried, sequences, (), False, step))
    return [None if fake is None else next(results) for fake in fakes]


_OPERATORS: dict[str, Callable[..., list[Any]]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
}


def recorder_of(target: Any) -> Callable[..., list[Any]] | None:
    """For an operator that has bodies: a function of a `Run`, its examples and its arguments."""
    return _OPERATORS.get(private.name_of(target)) if private.has_bodies(target) else None


def require(condition: Any, message: str) -> None:
    if condition is not True:
        TABLE["require"](_truth(condition), message)


def compared(name: str, a: Any, b: Any) -> Any:
    """Two numbers by "lt" or its like: a bool if their bounds tell, and otherwise a value."""
    if all(isinstance(x, int | sizes.Sym) for x in (a, b)):
        low, high = sizes.bounds(a - b)
        outcomes = {getattr(operator, name)(x, 0) for x in (low, high, min(max(0, low), high))}
        if len(outcomes) == 1:
            return outcomes.pop()
    return TABLE[name](as_tensor(a), as_tensor(b))
