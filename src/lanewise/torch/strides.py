"""The strides that eager PyTorch gives a result."""

from __future__ import annotations

from torch import fx

from lanewise.torch import private
from lanewise.torch.interpret import example


def order_of(node: fx.Node) -> list[int]:
    """The result's dims from the slowest to the fastest."""
    fake = example(node)
    steps, shape = ([*map(private.example_of, part)] for part in (fake.stride(), fake.shape))
    return sorted(range(fake.ndim), key=lambda dim: (-steps[dim], shape[dim] == 1))


def strides_of(node: fx.Node, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Dense strides in that order. Those that address nothing still say what the layout is."""
    theirs = [*map(private.expression_of, example(node).stride())]
    result, step = [0] * len(shape), 1
    for dim in reversed(order_of(node)):
        is_free = (shape[dim] == 1 or 0 in shape) and isinstance(theirs[dim], int)
        result[dim] = theirs[dim] if is_free else step
        step *= max(shape[dim], 1)
    return tuple(result)
