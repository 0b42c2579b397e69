"""A `Filter` task's window and scalars, as its kernels use them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lanewise.ir import lang, layout, sizes
from lanewise.ir.algorithms import Filter, Window
from lanewise.ir.lang import Val
from lanewise.ir.sizes import Shape, Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.body import Expr
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.order import keys
from lanewise.kernels.task import Task


def mask_of(window: Window, *shape: Size) -> NDArray[np.bool_]:
    """Which elements of the box count, in a shape that this pins."""
    pinned = tuple(map(int, shape))
    if window.footprint is None:
        return np.ones(pinned, np.bool_)
    return np.frombuffer(window.footprint, np.bool_).reshape(pinned)


def dims_in_order(task: Task) -> list[int]:
    """The array's dims from slowest to fastest, with those of size 1 first."""
    source = task.inputs[0]
    order = layout.memory_order(len(source.shape), source.strides)
    return sorted(order, key=lambda dim: not sizes.identical(source.shape[dim], 1))


def window_of(task: Task) -> Window:
    """The task's window, with its dims in the order of `dims_in_order`."""
    given = task.algorithm_as(Filter).window
    order = [given.dims.index(dim) for dim in dims_in_order(task) if dim in given.dims]
    footprint = given.footprint and mask_of(given, *given.extents).transpose(order).tobytes()
    return given.part(order)._replace(footprint=footprint)


def scalar_input(task: Task, frame: Frame, number: int) -> Val:
    """The value of one of the task's 0-d inputs."""
    expr = task.inputs[number].at(())
    return Point(frame, Nest([expr])).value(expr)


def border_key(task: Task, frame: Frame, encode: Callable[[Val], Val] = keys.encode) -> Val:
    """The key of a "constant" border. With any other it is never used."""
    dtype = task.inputs[0].dtype
    if window_of(task).border != "constant":
        return encode(keys.decode(lang.const(0, keys.key_dtype(dtype)), dtype))
    return encode(scalar_input(task, frame, 1))


def counts_at(task: Task, index: Shape) -> list[Expr]:
    """How many elements count in the window at an index, if the task says so."""
    return [task.inputs[-1].at(index)] if task.algorithm_as(Filter).is_counted else []
