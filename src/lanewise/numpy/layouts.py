"""How NumPy lays out a result, which decides whether a later `reshape` or `ravel` is a view."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.sizes import Shape, hint
from lanewise.tensor.tensor import Tensor


def numpys_order(layouts: Sequence[Shape]) -> list[int]:
    """Dims from the slowest to the fastest. Where the operands' strides disagree, C order wins."""
    steps = [[abs(hint(step)) for step in own] for own in layouts]
    order: list[int] = []
    for dim in reversed(range(len(steps[0]))):
        place = 0
        for k, other in enumerate(order):
            is_faster = [own[dim] < own[other] for own in steps if own[dim] and own[other]]
            if not all(is_faster):
                break
            place = k + 1 if is_faster else place
        order.insert(place, dim)
    return order


def in_memory_order(x: Tensor, order: list[int]) -> Tensor:
    return x.permute(order).contiguous().permute([*map(order.index, range(x.ndim))])
