"""Draws which kernels read which, down the margin of the steps, as `git log --graph` does.

Each step gets a picture of its own, whose lines stretch when the step is opened.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.explain.markup import Markup, tag
from lanewise.explain.steps import Kernel, Step

_GAP, _MIDDLE = 12, 15  # pixels between rails, and down to a kernel's dot
_COLOURS = 6
_REACH = 20  # kernels that a line may pass unread; a gradient would else keep one for each layer


def _x(rail: int) -> int:
    return _GAP * rail + _GAP // 2


def _line(rail: int, top: int) -> Markup:
    return tag(f"line.c{rail % _COLOURS}", x1=_x(rail), x2=_x(rail), y1=top, y2="100%")


def _branch(rail: int, reader: int) -> Markup:
    path = f"M{_x(rail)} 0Q{_x(rail)} {_MIDDLE} {_x(reader)} {_MIDDLE}"
    return tag(f"path.c{rail % _COLOURS}", d=path)


def draw(steps: Sequence[Step]) -> tuple[list[Markup], int]:
    """A picture for each step, and the width that they need."""
    last_reader: dict[int, int] = {}
    for kernel in (step for step in steps if isinstance(step, Kernel)):
        last_reader[kernel.number] = kernel.number
        near = [n for n in kernel.reads if kernel.number - last_reader[n] <= _REACH]
        last_reader |= dict.fromkeys(near, kernel.number)
    rails: dict[int, int] = {}  # of each kernel whose results are still to be read
    pictures, widest = [], 0
    for step in steps:
        if not isinstance(step, Kernel):
            pictures.append(tag("svg", [_line(rail, 0) for rail in rails.values()]))
            continue
        sources = [rails[number] for number in step.reads if number in rails]
        rails = {n: rail for n, rail in rails.items() if last_reader[n] > step.number}
        own = min({*range(len(rails) + 1)} - {*rails.values()})
        shapes = [_line(rail, 0) for rail in rails.values()] + [_branch(x, own) for x in sources]
        if last_reader[step.number] > step.number:
            rails[step.number] = own
            shapes.append(_line(own, _MIDDLE))
        dot = tag(f"circle.c{own % _COLOURS}", cx=_x(own), cy=_MIDDLE, r=3.5)
        pictures.append(tag("svg", shapes, dot))
        widest = max(widest, own + 1)
    return pictures, _GAP * widest
