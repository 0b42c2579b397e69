"""The derivatives of the primitives that are linear. Each is made of such primitives again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from lanewise.ir import primitives as ir
from lanewise.ir import sizes
from lanewise.ir.dtypes import computed_in, int64
from lanewise.ir.graph import Node, pieces
from lanewise.ir.reducers import Sum
from lanewise.ir.sizes import Shape, Size, identical
from lanewise.kernels.math import basic, casts
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.primitives import broadcast_to, embed, rearrange, window
from lanewise.ops.promotion import filled
from lanewise.ops.value import Value

Term: TypeAlias = tuple[int, Size]  # a dim of a view, and its step through a dim of the source


def adjoint(node: Node, grad: Value, wanted: Sequence[bool]) -> Sequence[Value | None] | None:
    """A gradient for each input of a primitive, or None if it has no derivative of its own."""
    inputs = node.inputs
    match node.op:
        case ir.Copy() | ir.Pointwise(function=casts.cast):
            return [grad]
        case ir.Pointwise(function=basic.where):
            return None, where(inputs[0], grad, 0), where(inputs[0], 0, grad)
        case ir.Reduce(reducer=Sum()):
            return [broadcast_to(grad, inputs[0].shape)]
        case ir.Reshape():
            return [primitives.reshape(grad, inputs[0].shape)]
        case ir.View() as view:
            return [_of_view(view, grad, inputs[0].shape)]
        case ir.Border() as border:
            return [_of_border(border, grad, inputs[0].shape)]
        case ir.Embed(starts=starts, steps=steps):
            patch = inputs[1].shape
            return (
                embed(grad, _zeros(patch, grad), starts, steps) if wanted[0] else None,
                _read_patch(grad, starts, patch, steps) if wanted[1] else None,
            )
        case ir.Concat():
            return [_read_patch(grad, at.starts, x.shape, at.steps) for x, at in pieces(node)]
        case ir.Gather(dims=dims):
            return _add_at(inputs[0].shape, dict(zip(dims, inputs[1:])), grad), *[None] * len(dims)
        case ir.Scatter(dims=dims, combine=None | basic.add as combine):
            indices = dict(zip(dims, inputs[1:]))
            if combine:
                return grad, *[None] * len(dims), primitives.gather_at(grad, indices)
            return (
                primitives.scatter_at(grad, indices, _zeros(inputs[-1].shape, grad)),
                *[None] * len(dims),
                _of_scattered(grad, indices) if wanted[-1] else None,
            )
    return None


def sum_over(x: Value, dims: Sequence[int]) -> Value:
    """The dims stay, with size 1."""
    dims = [dim for dim in dims if not identical(x.shape[dim], 1)]
    return x.sum(tuple(dims), keepdim=True) if dims else x


def _zeros(shape: Sequence[Size], like: Value) -> Value:
    return filled(tuple(shape), 0, like.dtype)


def _resized(shape: Shape, changes: dict[int, Size]) -> Shape:
    return tuple(changes.get(dim, size) for dim, size in enumerate(shape))


def _along(vector: Value, dim: int, rank: int) -> Value:
    return rearrange(vector, [0 if d == dim else None for d in range(rank)])


def _positions(length: Size, dim: int, rank: int) -> Value:
    return _along(primitives.iota(length), dim, rank)


def _add_at(shape: Shape, indices: dict[int, Value], grad: Value) -> Value:
    """Zeros of this shape, with `grad` added at the indices of some dims."""
    (dim, index), *others = indices.items()
    if not others and index.shape == _resized(shape, {dim: 1}):  # this form fuses
        return where(_positions(shape[dim], dim, grad.ndim).eq(index), grad, 0)
    wide = primitives.cast(grad, computed_in(grad.dtype))
    return primitives.scatter_at(_zeros(shape, wide), indices, wide, accumulate=True)


def _of_scattered(grad: Value, indices: dict[int, Value]) -> Value:
    """Where an index repeats, only the element that landed has a gradient."""
    shape = indices[min(indices)].shape
    own = primitives.reshape(primitives.iota(sizes.product(shape)), shape)
    landed = primitives.scatter_at(filled(grad.shape, 0, int64), indices, own)
    has_landed = primitives.gather_at(landed, indices).eq(own)
    return where(has_landed, primitives.gather_at(grad, indices), 0)


def _of_border(op: ir.Border, grad: Value, shape: Shape) -> Value:
    for dim, before in enumerate(op.before):
        if before is not None:
            size = shape[dim]
            widths = {0: (before, grad.shape[dim] - size - before)}
            sources = primitives.border(primitives.iota(size), op.mode, widths)
            index = broadcast_to(_along(sources, dim, grad.ndim), grad.shape)
            grad = _add_at(_resized(grad.shape, {dim: size}), {dim: index}, grad)
    return grad


def _read_patch(x: Value, starts: Shape, shape: Shape, steps: Shape) -> Value:
    """`x[starts + steps * i]` for each index i of `shape`, and zero where that is outside `x`."""
    if any(identical(size, 0) for size in shape):
        return _zeros(shape, x)
    ends = [start + step * (n - 1) + 1 for start, step, n in zip(starts, steps, shape)]
    if any(start < 0 or end > size for start, end, size in zip(starts, ends, x.shape)):
        lead = tuple(sizes.positive(-start) for start in starts)
        room = [a + sizes.maximum(end, size) for a, end, size in zip(lead, ends, x.shape)]
        x = embed(_zeros(room, x), x, lead)
        starts = tuple(start + a for start, a in zip(starts, lead))
    return window(x, dict(enumerate(zip(starts, shape, steps))))


def _of_view(op: ir.View, grad: Value, shape: Shape) -> Value:
    """Undo broadcasts, diagonals, reversals and windows in turn, which leaves a plain slice."""
    if 0 in grad.shape:
        return _zeros(shape, grad)
    steps = [[(k, step) for k, step in terms if step != 0] for terms in op.steps]
    moving = {k for terms in steps for k, _ in terms}
    grad = sum_over(grad, [k for k in range(grad.ndim) if k not in moving])
    grad = _separate_diagonals(grad, steps)
    starts, slices = list(op.starts), []
    for dim, terms in enumerate(steps):
        for place, (k, step) in enumerate(terms):
            if step < 0:
                grad = window(grad, {k: (grad.shape[k] - 1, grad.shape[k], -1)})
                starts[dim] += step * (grad.shape[k] - 1)
                terms[place] = k, -step
        while len(terms) > 1:
            grad, merged = _overlap_add(grad, terms.pop(), terms.pop())
            terms.append(merged)
        slices.append(terms[0] if terms else (None, 1))
    patch = rearrange(grad, [k for k, _ in slices])
    if sizes.all_identical(patch.shape, shape):
        return patch
    return embed(_zeros(shape, grad), patch, tuple(starts), tuple(step for _, step in slices))


def _separate_diagonals(grad: Value, steps: list[list[Term]]) -> Value:
    """Give each term a dim of its own, in `steps` too. The gradient is zero off the diagonals."""
    seen = set()
    for terms in steps:
        for place, (k, step) in enumerate(terms):
            if k in seen:
                new, length = grad.ndim, grad.shape[k]
                on_diagonal = _positions(length, k, new + 1).eq(_positions(length, new, new + 1))
                grad = where(on_diagonal, rearrange(grad, [*range(new), None]), 0)
                terms[place] = new, step
            seen.add(k)
    return grad


def _overlap_add(grad: Value, a: Term, b: Term) -> tuple[Value, Term]:
    """Add up windows, `hop` apart, into one dim with step 1. The other dim is left with size 1.

    Cut into parts of `hop` elements, part t of window w falls on part w + t of the result. So
    this is a sum over t of shifted rows, which vectorises where a scatter would not.
    """
    # Either term can be the window. The least work comes from the finer one, or else the shorter.
    (j, dilation), (w, hop) = sorted([a, b], key=lambda term: (term[1], grad.shape[term[0]]))
    rank, count = grad.ndim, grad.shape[w]
    span = (grad.shape[j] - 1) * dilation + 1
    parts = sizes.ceil_div(span, hop)
    padded = embed(
        _zeros(_resized(grad.shape, {w: count + 2 * (parts - 1), j: parts * hop}), grad),
        grad,
        _resized((0,) * rank, {w: parts - 1}),
        _resized((1,) * rank, {j: dilation}),
    )
    # Dim w becomes the result's parts, the next the place in a part, and dim j becomes t.
    order = [*range(w + 1), None, *range(w + 1, rank)]
    t, rows = order.index(j), count + parts - 1
    terms: list[list[Term]] = [[(order.index(dim), 1)] for dim in range(rank)]
    terms[w], terms[j] = [(w, 1), (t, -1)], [(t, hop), (w + 1, 1)]
    lengths = _resized(grad.shape, {w: rows, j: parts})
    shifted = primitives.view(
        padded,
        [hop if dim is None else lengths[dim] for dim in order],
        _resized((0,) * rank, {w: parts - 1}),
        terms,
        order,
    )
    total = primitives.reshape(sum_over(shifted, [t]), _resized(grad.shape, {w: rows * hop, j: 1}))
    return window(total, {w: (0, (count - 1) * hop + span, 1)}), (w, 1)
