"""What a window kernel is asked for.

Its task's first input is the array, with its dims from slowest to fastest, and the second is the
0-d value that a "constant" border holds. The output has the array's shape, in C order.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lanewise.ir import sizes
from lanewise.ir.lang import Val
from lanewise.ir.sizes import Shape, Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.registry import Task


class Window(NamedTuple):
    """The parameters of a task. `extents` and `before` have an entry for each of its dims."""

    extents: Shape
    before: Shape  # how far the window reaches back from the element that it is placed on
    border: str  # "constant", or one of `sizes.BORDERS`
    footprint: bytes | None  # in C order, which elements of the box count; None if all do

    @property
    def taps(self) -> Size:
        """How many elements the window holds."""
        return sizes.product(self.extents) if self.footprint is None else sum(self.footprint)

    def mask(self, *shape: int) -> np.typing.NDArray[np.bool_]:
        """Which elements of the box count. It pins nothing: `shape` holds the box's sizes."""
        if self.footprint is None:
            return np.ones(shape, np.bool_)
        return np.frombuffer(self.footprint, np.bool_).reshape(shape)


def window_of(task: Task) -> Window:
    return Window(*task.parameters[0])


def scalar_input(task: Task, frame: Frame, number: int) -> Val:
    """The value of one of the task's 0-d inputs."""
    expr = task.inputs[number].at(())
    return Point(frame, Nest([expr])).value(expr)
