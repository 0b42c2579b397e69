"""Strides, counted in elements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lanewise.ir import sizes
from lanewise.ir.sizes import Shape, Size, equal_early, hint, identical, is_late


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Strides without gaps, for dims laid out in `order` (slowest first; by default C order)."""
    strides: list[Size] = [0] * len(shape)
    step: Size = 1
    for dim in reversed(range(len(shape)) if order is None else order):
        if not identical(shape[dim], 1):
            strides[dim] = step
            step = step * (1 if identical(shape[dim], 0) else shape[dim])
    return tuple(strides)


def memory_order(rank: int, *layouts: Shape) -> list[int]:
    """Dims from slowest to fastest, as PyTorch lays out the result of an elementwise operator.

    The first layout that steps along both of two dims orders them. Layouts align on the right.
    """
    steps = [[0] * (rank - len(layout)) + [abs(hint(s)) for s in layout] for layout in layouts]

    def slower(a: int, b: int) -> bool | None:
        return next((s[a] > s[b] for s in steps if s[a] and s[b] and s[a] != s[b]), None)

    fastest_first = list(reversed(range(rank)))
    for end in range(1, rank):
        moving = end
        for place in reversed(range(end)):
            verdict = slower(fastest_first[place], fastest_first[moving])
            if verdict:
                fastest_first[place], fastest_first[moving] = (
                    fastest_first[moving],
                    fastest_first[place],
                )
                moving = place
            elif verdict is not None:
                break
    return fastest_first[::-1]


def dense_like(shape: Shape, *layouts: Shape) -> Shape:
    """Dense strides for `shape`, in the order of other tensors' strides."""
    # A size that is 1 only in the traced call makes two strides tie, and hides their order.
    if layouts and len(layouts[0]) == len(shape) and is_dense(shape, layouts[0]):
        return tuple(0 if identical(n, 1) else stride for n, stride in zip(shape, layouts[0]))
    return dense_strides(shape, memory_order(len(shape), *layouts))


def is_dense(shape: Shape, strides: Shape) -> bool:
    """Whether the layout is known, without a guard, to have no gaps, overlaps or reversals."""
    left = [(size, stride) for size, stride in zip(shape, strides) if not identical(size, 1)]
    step: Size = 1
    while left:
        # Where an empty dim shares its stride with another, it is the faster of the two.
        next_in_memory = [k for k, (_, stride) in enumerate(left) if identical(stride, step)]
        if not next_in_memory:
            return False
        size, _ = left.pop(min(next_in_memory, key=lambda k: not identical(left[k][0], 0)))
        step = step * (1 if identical(size, 0) else size)
    return True


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """Strides that show the same memory as `new_shape`, or None if that takes a copy."""
    if sizes.all_identical(strides, dense_strides(shape)) or equal_early(sizes.product(shape), 0):
        return dense_strides(new_shape)
    runs: list[tuple[Size, Size]] = []  # the length and stride of each evenly spaced run of dims
    for size, stride in zip(reversed(shape), reversed(strides)):
        if equal_early(size, 1):
            continue
        if runs and equal_early(stride, runs[-1][0] * runs[-1][1]):
            runs[-1] = (runs[-1][0] * size, runs[-1][1])
        else:
            runs.append((size, stride))
    result: list[Size] = []
    filled: Size = 1
    for size in reversed(new_shape):
        if equal_early(size, 1):
            result.append(0)
            continue
        if not runs:
            return None
        length, stride = runs[0]
        result.append(stride * filled)
        filled = filled * size
        if equal_early(filled, length):
            runs, filled = runs[1:], 1
        elif not is_late(filled - length) and filled > length:
            return None
    return None if runs else tuple(reversed(result))


def flatten_index(index: Shape, shape: Shape) -> Size:
    return sizes.dot(index, dense_strides(shape))


def unflatten_index(flat: Size, shape: Shape) -> Shape:
    """The index in C order of element number `flat`."""
    index: list[Size] = []
    above: Size = 0
    for dim, size in enumerate(shape):
        if identical(size, 1):
            index.append(0)
        else:
            quotient = flat // (sizes.product(shape[dim + 1 :]) if _nonempty(shape) else 1)
            index.append(quotient - above * size)
            above = quotient
    return tuple(index)


def _nonempty(shape: Shape) -> bool:
    return not any(identical(size, 0) for size in shape)


def is_contiguous(shape: Shape, strides: Shape) -> bool:
    """Whether the layout is dense and in C order."""
    pairs = zip(shape, strides, dense_strides(shape))
    return equal_early(sizes.product(shape), 0) or all(
        equal_early(a, b) or equal_early(size, 1) for size, a, b in pairs
    )


def matching_runs(a: Shape, b: Shape) -> Iterator[tuple[range, range]]:
    """Split two shapes of one size into runs of dims that are known to hold equally many."""
    start_a = start_b = 0
    for end_a in range(1, len(a)):
        count = sizes.product(a[start_a:end_a])
        for end_b in range(start_b, len(b)):
            if identical(count, sizes.product(b[start_b:end_b])):
                yield range(start_a, end_a), range(start_b, end_b)
                start_a, start_b = end_a, end_b
                break
    yield range(start_a, len(a)), range(start_b, len(b))
