"""Branches, loops and sizes from data, as a saved graph calls them and as a door records them.

Each checks all that the compiler counts on, since a file may say anything.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from lanewise.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.dtypes import bool_, int64
from lanewise.ir.graph import Transcript, current_graph
from lanewise.ir.sizes import Size
from lanewise.ops import control, primitives
from lanewise.ops.promotion import as_value
from lanewise.ops.value import Value
from lanewise.programs import limits
from lanewise.tensor.control.leaves import respelled
from lanewise.tracing import bodies, trace

Body: TypeAlias = Callable[..., Sequence[Value]]  # records the work on its arguments


def measure(input: Value, is_count: bool, example: int) -> Size:
    """A 0-d integer as a size. `example` stands for it where there is no data."""
    if input.ndim or input.dtype is not int64:
        raise DTypeError(f"a size must be a 0-d int64, not {input}")
    if not 0 <= example <= limits.ELEMENTS:
        raise ArgumentError(f"{example} is no example of a size")
    if is_count and not isinstance(current_graph().nodes, Transcript):  # whose replay will check
        message = "a size that comes from the data is negative, or past 2**40"
        primitives.fail_if((input < 0) | (input > limits.ELEMENTS), ShapeError, message)
    return trace.current().late_sizes.measured(input, is_count=is_count, nominal=example)


def cond(
    predicate: Value, operands: Sequence[Value], then: Body, otherwise: Body
) -> Sequence[Value]:
    """`then(*operands)` if a 0-d bool is true, and else `otherwise(*operands)`."""
    recording = trace.current()
    if recording.unrolls:
        return (then if _is_true(predicate) else otherwise)(*operands)
    truths = _checked_truth(predicate), predicate.logical_not()
    first, second = (bodies.Body(recording, "cond", truth, is_loop=False) for truth in truths)
    with first.tracing():
        like = first.block.results = _lasting(first, then(*operands))
    with second.tracing():
        second.block.results = _alike(otherwise(*operands), like)
    return control.branch(predicate, [first.block, second.block])


def while_loop(carried: Sequence[Value], operands: Sequence[Value], body: Body) -> Sequence[Value]:
    """Replace the carried by `body(*carried, *operands)` while the last, a 0-d bool, is true."""
    if not carried:
        raise ArgumentError("a loop must carry its condition")
    if trace.current().unrolls:
        while _is_true(carried[-1]):
            carried = body(*carried, *operands)
        return carried
    carried = [*map(control.dense, carried)]
    rounds = bodies.Body(trace.current(), "while_loop", _checked_truth(carried[-1]), is_loop=True)
    with rounds.tracing():
        rounds.block.parameters = [*map(rounds.stand_in, carried)]
        rounds.block.results = _alike(body(*rounds.block.parameters, *operands), carried)
    return control.loop(rounds.block, carried)


def scan(
    carried: Sequence[Value],
    sequences: Sequence[Value],
    operands: Sequence[Value],
    reverse: bool,
    body: Body,
) -> Sequence[Value]:
    """Run `body(*carried, *elements, *operands)` along dim 0. Its further results are stacked."""
    if not sequences or any(not x.ndim or x.shape[0] != sequences[0].shape[0] for x in sequences):
        raise ShapeError("a scan needs sequences of one length")
    count, length = len(carried), sequences[0].shape[0]
    if trace.current().unrolls and length > 0:
        rows, order = [], -1 if reverse else 1
        for k in range(length)[::order]:
            results = body(*carried, *(x.select(0, k) for x in sequences), *operands)
            carried = results[:count]
            rows.append([x.unsqueeze(0) for x in results[count:]])
        return [*carried, *(primitives.concat(parts, 0) for parts in zip(*rows[::order]))]
    carried = [*map(control.dense, carried)]
    rounds = bodies.Body(trace.current(), "scan", as_value(length, int64) > 0, is_loop=True)
    with rounds.tracing():
        elements = [rounds.element(x, reverse=reverse) for x in sequences]
        rounds.block.parameters = [*map(rounds.stand_in, carried), *elements]
        results = body(*rounds.block.parameters, *operands)
        rounds.block.results = _alike(results[:count], carried) + _lasting(rounds, results[count:])
    return control.scan(rounds.block, carried, sequences, length, reverse=reverse)


def _checked_truth(x: Value) -> Value:
    if x.ndim or x.dtype is not bool_:
        raise DTypeError(f"a condition must be a 0-d bool, not {x}")
    return x


def _is_true(x: Value) -> bool:
    recording = trace.current()
    return bool(recording.data(recording.fresh(x, ()), "a condition"))


def _lasting(body: bodies.Body, results: Sequence[Value]) -> list[Value]:
    if any(body.defines(size) for x in results for size in x.shape):
        raise UnsupportedError(f"{body.name} returns a size that it has found from the data")
    return list(results)


def _alike(results: Sequence[Value], others: Sequence[Value]) -> list[Value]:
    ours, theirs = ([(x.dtype, x.shape) for x in values] for values in (results, others))
    if ours != theirs:
        shown = (", ".join(f"{t}{sizes.show(shape)}" for t, shape in x) for x in (ours, theirs))
        raise ShapeError("a body gives {}, where {} is needed".format(*shown))
    return [respelled(x, other.shape) for x, other in zip(results, others)]
