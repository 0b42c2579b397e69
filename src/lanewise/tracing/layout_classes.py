"""Layout classes: what a program assumes of an array's sizes and strides, and what it takes."""

from __future__ import annotations

from typing import TypeAlias

from lanewise.ir import layout
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Shape, Size

# For each dim its size, up to 2; then from the fastest dim on, (dim, direction, kind of stride).
LayoutClass: TypeAlias = tuple[tuple[int, ...], tuple[tuple[int, int, str], ...]]


def classify(
    shape: tuple[int, ...], byte_strides: tuple[int, ...], itemsize: int, numbers: list[int | float]
) -> LayoutClass:
    """Return the class of a layout, and append the numbers that single it out in that class."""
    long = [dim for dim, size in enumerate(shape) if size > 1]
    numbers += [shape[dim] for dim in long]
    steps = []
    previous, dense = 0, 1
    for stride, _, dim in sorted([(abs(byte_strides[d]) // itemsize, -d, d) for d in long]):
        direction = -1 if byte_strides[dim] < 0 else 1
        if stride:
            kind = "dense" if stride == dense else "window" if stride == previous else "free"
            previous, dense = stride, stride * shape[dim]
            steps.append((dim, direction, kind))
    if 0 in shape:
        steps = []
    numbers += [abs(byte_strides[dim]) // itemsize for dim, _, kind in steps if kind == "free"]
    return tuple([min(size, 2) for size in shape]), tuple(steps)


def symbolise(
    shape: tuple[int, ...], byte_strides: tuple[int, ...], itemsize: int, scope: Scope
) -> tuple[Shape, Shape]:
    """A layout's sizes and strides, with a new symbol for each number that `classify` gives."""
    numbers: list[int | float] = []
    _, steps = classify(shape, byte_strides, itemsize, numbers)
    hints = map(int, numbers)
    sizes = tuple(scope.symbol(next(hints), low=2) if size > 1 else size for size in shape)
    if 0 in shape:
        return sizes, layout.dense_strides(sizes)
    strides: list[Size] = [0] * len(shape)
    previous: Size = 0
    dense: Size = 1
    for dim, direction, kind in steps:
        if kind != "window":
            previous = dense if kind == "dense" else scope.symbol(next(hints), low=1)
        strides[dim], dense = previous * direction, previous * sizes[dim]
    return sizes, tuple(strides)
