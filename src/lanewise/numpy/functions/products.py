"""Products of arrays, and norms."""

from __future__ import annotations

import math
import operator as python
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.ir.dtypes import computed_in
from lanewise.numpy.functions.arguments import (
    flat,
    floating,
    is_listed,
    promoted,
    refuse_if,
    with_rank,
)
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.layouts import in_memory_order, numpys_order
from lanewise.numpy.translation import Axes, operator, position, positions
from lanewise.ops import subscripts
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.symbolic import unwrap


def _contracted(a: Tensor, b: Tensor, ours: Sequence[int], theirs: Sequence[int]) -> Tensor:
    """The sum of products over pairs of dims. The other dims of `a` come first."""
    summed = [a.shape[dim] for dim in ours]
    refuse_if(summed != [b.shape[dim] for dim in theirs], "the contracted sizes differ")
    a, b = promoted(a, b)
    rows = [dim for dim in range(a.ndim) if dim not in ours]
    columns = [dim for dim in range(b.ndim) if dim not in theirs]
    down, across = [a.shape[dim] for dim in rows], [b.shape[dim] for dim in columns]
    left = a.permute([*rows, *ours]).reshape(math.prod(down), math.prod(summed))
    right = b.permute([*theirs, *columns]).reshape(math.prod(summed), math.prod(across))
    return (left @ right).reshape([*down, *across])


@translates(np.dot, out=True, tensors=True)
def _(a: Tensor, b: Tensor) -> Any:
    if not a.ndim or not b.ndim:
        return operator("mul")(*promoted(a, b))
    if b.ndim <= 2:
        return operator("matmul")(*promoted(a, b))
    return _contracted(a.rename(None), b.rename(None), [a.ndim - 1], [b.ndim - 2])


@translates(np.inner)
def _(a: Tensor, b: Tensor, /) -> Any:
    if not a.ndim or not b.ndim:
        return operator("mul")(*promoted(a, b))
    return _contracted(a, b, [a.ndim - 1], [b.ndim - 1])


@translates(np.vdot)
def _(a: Tensor, b: Tensor, /) -> Tensor:
    return _contracted(flat(a), flat(b), [0], [0])


@translates(np.tensordot)
def _(a: Tensor, b: Tensor, axes: Any = 2) -> Tensor:
    if not is_listed(axes):
        axes = range(-python.index(axes), 0), range(python.index(axes))
    refuse_if(len(axes) != 2 or any(part is None for part in axes), "needs axes of each array")
    return _contracted(a, b, positions(axes[0], a), positions(axes[1], b))


@translates(np.outer, out=True)
def _(a: Tensor, b: Tensor) -> Any:
    return operator("outer")(*promoted(flat(a), flat(b)))


@translates(np.kron)
def _(a: Tensor, b: Tensor) -> Tensor:
    refuse_if(not a.ndim or not b.ndim, "needs at least one dim")
    a, b = (with_rank(x, max(a.ndim, b.ndim)) for x in promoted(a, b))
    blocks = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * b.ndim]
    return blocks.reshape([n * m for n, m in zip(a.shape, b.shape)])


def _relabelled(x: Tensor, own: Sequence[str], wanted: Sequence[str]) -> Tensor:
    """An equation that sums nothing gives a view."""
    labels = list(own)
    while repeated := [label for label in labels if labels.count(label) > 1]:
        i, j = [dim for dim, label in enumerate(labels) if label == repeated[0]][:2]
        refuse_if(x.shape[i] != x.shape[j], "a subscript repeats for different sizes")
        x = x.diagonal(0, i, j)
        labels = [label for dim, label in enumerate(labels) if dim not in (i, j)] + repeated[:1]
    return x.permute([labels.index(label) for label in wanted])


@translates(np.einsum, out=True)
def _(equation: str, /, *operands: Tensor, optimize: Any = False) -> Any:
    refuse_if(not isinstance(equation, str), "only subscripts in a string are translated")
    inputs, output = subscripts.parse(equation, [x.ndim for x in operands])
    summed = {label for own in inputs for label in own}.difference(output)
    refuse_if(any(label.startswith(".") for label in summed), "the result lacks the ellipsis")
    if len(operands) == 1 and not summed:
        return _relabelled(operands[0], inputs[0], output)
    refuse_if(optimize is not False and len(operands) > 2, "NumPy finds a better order")
    result = operator("einsum")(equation, promoted(*operands))
    if optimize is not False or result.ndim < 2:
        return result
    labels = [*output, *sorted(summed)]
    steps = [dict(zip(own, x.stride())) for own, x in zip(inputs, operands)]
    order = numpys_order([tuple(unwrap(own.get(x, 0)) for x in labels) for own in steps])
    return in_memory_order(result, [dim for dim in order if dim < result.ndim])


@translates(np.cross)
def _(
    a: Tensor, b: Tensor, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = promoted(a.movedim(position(axisa, a), -1), b.movedim(position(axisb, b), -1))
    refuse_if(a.shape[-1] != 3 or b.shape[-1] != 3, "only vectors of 3 are translated")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    result: Tensor = operator("stack")(parts, -1).contiguous()
    return result.movedim(-1, position(axisc, result))


def _vector_norm(x: Tensor, order: Any, dims: tuple[int, ...]) -> Tensor:
    if order is None or order == 2:
        wide = x.to(computed_in(x.dtype))
        return (wide * wide).sum(dims, True).sqrt().to(x.dtype)
    return x.norm(order, dims, True)


def _matrix_norm(x: Tensor, order: Any, dims: tuple[int, ...]) -> Tensor:
    if order is None or isinstance(order, str):
        refuse_if(order not in (None, "fro", "f"), f"the {order} norm is not translated")
        return _vector_norm(x, None, dims)
    refuse_if(abs(order) not in (1, math.inf), "singular values are not translated")
    along, across = dims if abs(order) == 1 else dims[::-1]
    sums = x.abs().sum(along, True)
    return sums.amax(across, True) if order > 0 else sums.amin(across, True)


@translates(np.linalg.norm)
def _(x: Tensor, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    x, dims = x.to(floating(x.dtype)), positions(axis, x)
    is_flat = ord is None and axis is None
    refuse_if(not dims or (len(dims) > 2 and not is_flat), "needs one or two axes")
    refuse_if(isinstance(axis, list) or isinstance(ord, Tensor), "needs a tuple and a plain order")
    result = (_matrix_norm if len(dims) == 2 else _vector_norm)(x, ord, dims)
    return result if keepdims else result.squeeze(dims)
