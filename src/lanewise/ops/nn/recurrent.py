"""One recurrent layer in one direction, on (time, batch, features), with PyTorch's gates.

Each returns the hidden state of every step, and then its last states. All that a step takes from
the input is one product ahead of the scan.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise.errors import DTypeError, ShapeError
from lanewise.ir.layout import dense_strides
from lanewise.ops import control
from lanewise.ops.bodies import Block
from lanewise.ops.contractions import linear
from lanewise.ops.nn.common import layer
from lanewise.ops.primitives import cast, copy
from lanewise.ops.promotion import require_floats, widened
from lanewise.ops.value import Value


def over_time(
    step: Callable[..., Sequence[Value]], x: Value, states: Sequence[Value], reverse: bool
) -> tuple[Value, ...]:
    """`step(x[t], *states)` gives the next states. Half types are carried in float32."""
    dtype = require_floats(states[0].dtype)
    if x.ndim != 3 or any(state.ndim != 2 or state.shape[0] != x.shape[1] for state in states):
        raise ShapeError("the input must be (time, batch, features), and a state (batch, features)")
    carried, block = [copy(widened(state), dense_strides(state.shape)) for state in states], Block()
    element = block.element(x, reverse=reverse)
    block.parameters = [*map(block.stand_in, carried), element]
    with block.recording():
        ends = step(element, *block.parameters[:-1])
    for end, start in zip(ends, carried):
        if end.dtype is not start.dtype:
            raise DTypeError("the weights and the states must have one dtype")
        if end.shape != start.shape:
            raise ShapeError("the weights do not fit the states")
    block.results = [*ends, ends[0]]
    *lasts, outputs = control.scan(block, carried, [x], x.shape[0], reverse=reverse)
    return tuple(cast(result, dtype) for result in (outputs, *lasts))


def projected(x: Value, weight: Value, *biases: Value | None) -> Value:
    given = [widened(bias) for bias in biases if bias is not None]
    return linear(widened(x), widened(weight), sum(given[1:], given[0]) if given else None)


def _gates(x: Value, count: int) -> Sequence[Value]:
    gates: Sequence[Value] = x.unflatten(-1, (count, x.shape[-1] // count)).unbind(-2)
    return gates


@layer
def rnn(
    input: Value,
    hidden: Value,
    input_weight: Value,
    hidden_weight: Value,
    input_bias: Value | None,
    hidden_bias: Value | None,
    rectified: bool,
    reverse: bool,
) -> tuple[Value, ...]:
    """Elman's, with `relu` if it is `rectified` and else `tanh`."""

    def step(x: Value, h: Value) -> list[Value]:
        total = x + projected(h, hidden_weight)
        return [total.relu() if rectified else total.tanh()]

    steps = projected(input, input_weight, input_bias, hidden_bias)
    return over_time(step, steps, [hidden], reverse)


@layer
def gru(
    input: Value,
    hidden: Value,
    input_weight: Value,
    hidden_weight: Value,
    input_bias: Value | None,
    hidden_bias: Value | None,
    reverse: bool,
) -> tuple[Value, ...]:
    """A gated recurrent unit."""

    def step(x: Value, h: Value) -> list[Value]:
        given, own = _gates(x, 3), _gates(projected(h, hidden_weight, hidden_bias), 3)
        reset, update = ((a + b).sigmoid() for a, b in zip(given[:2], own))
        new = (given[2] + reset * own[2]).tanh()
        return [new + update * (h - new)]

    return over_time(step, projected(input, input_weight, input_bias), [hidden], reverse)


@layer
def lstm(
    input: Value,
    hidden: Value,
    cell: Value,
    input_weight: Value,
    hidden_weight: Value,
    input_bias: Value | None,
    hidden_bias: Value | None,
    projection: Value | None,
    reverse: bool,
) -> tuple[Value, ...]:
    """A long short-term memory. A `projection` is the weight that narrows its hidden state."""

    def step(x: Value, h: Value, c: Value) -> list[Value]:
        admit, keep, new, show = _gates(x + projected(h, hidden_weight), 4)
        c = keep.sigmoid() * c + admit.sigmoid() * new.tanh()
        h = show.sigmoid() * c.tanh()
        return [h if projection is None else projected(h, projection), c]

    steps = projected(input, input_weight, input_bias, hidden_bias)
    return over_time(step, steps, [hidden, cell], reverse)
