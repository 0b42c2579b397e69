"""Matrix products, and the contractions that come down to them."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.errors import DTypeError, ShapeError
from lanewise.ir import layout, sizes
from lanewise.ir.algorithms import Matmul
from lanewise.ir.dtypes import DType, computed_in, int32, int64
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape, equal_early, identical, is_late, show
from lanewise.ops import primitives, subscripts
from lanewise.ops.control import by_size
from lanewise.ops.dims import positions
from lanewise.ops.primitives import broadcast_shape, broadcast_to, cast, rearrange
from lanewise.ops.promotion import dtype_of, filled, refuse_bool
from lanewise.ops.table import Naming, derivative, operator
from lanewise.ops.value import Dims, Value

product_operator = operator(Naming.MULTIPLIES, out=True)

_LONG, _FEW, _PARTS = 8192, 128, 32


def _widened(*operands: Value) -> list[Value]:
    """Operands of one dtype, in the type that their products are summed in."""
    dtype = refuse_bool(operands[0].dtype)
    for x in operands:
        if x.dtype is not dtype:
            raise DTypeError(f"the operands are {dtype} and {x.dtype}; convert one with .to()")
    return [cast(x, _working_type(dtype)) for x in operands]


def _working_type(dtype: DType) -> DType:
    if dtype.is_floating_point:
        return computed_in(dtype)
    return int64 if dtype.bits == 64 else int32  # wrapping once at the end gives the same bits


def _require_ranks(**operands: tuple[Value, int]) -> None:
    for name, (x, rank) in operands.items():
        if x.ndim != rank:
            raise ShapeError(f"{name} must have {rank} dims, not {x.ndim}; matmul takes any number")


@operator(Naming.MULTIPLIES, public=False)
def matrix_product(input: Value, other: Value) -> Value:
    """The product of (..., M, K) and (..., K, N), of equal rank and in a working type."""
    batch = broadcast_shape(input.shape[:-2], other.shape[:-2])
    (rows, length), columns = input.shape[-2:], other.shape[-1]
    shape = (*batch, rows, columns)
    if equal_early(sizes.product(shape), 0):
        return filled(shape, 0, input.dtype)
    if equal_early(rows, 1) and equal_early(columns, 1):  # a sum, which may well be empty
        return _product(input, other)
    (product,) = by_size(
        length - 1, lambda: [_product(input, other)], lambda: [filled(shape, 0, input.dtype)]
    )
    return product


def _product(a: Value, b: Value) -> Value:
    if any(equal_early(n, 1) for n in (*a.shape[-2:], b.shape[-1])):
        return as_sum(a, b)  # no element is worth keeping in a register
    return by_matmul(a, b)


def as_sum(a: Value, b: Value) -> Value:
    total = (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2, dtype=a.dtype)
    return primitives.copy(total, layout.dense_strides(total.shape))


def by_matmul(a: Value, b: Value) -> Value:
    counts = rows, length, columns = *a.shape[-2:], b.shape[-1]
    is_lone = all(identical(n, 1) for n in (*a.shape[:-2], *b.shape[:-2]))
    is_long = is_lone and not any(map(is_late, counts)) and length >= _LONG
    return (_in_parts if is_long and columns <= _FEW and rows <= _FEW else _at_once)(a, b)


def _at_once(a: Value, b: Value) -> Value:
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])

    def explicit(x: Value) -> Value:  # only a literal 1 broadcasts in the kernel
        own = (1 if identical(n, 1) else size for n, size in zip(x.shape, batch))
        return broadcast_to(x, (*own, *x.shape[-2:]))

    result = a.dtype, shape, layout.dense_strides(shape)
    return primitives.add_node(Matmul((a.ndim - 1,)), [explicit(a), explicit(b)], result)[0]


def _in_parts(a: Value, b: Value) -> Value:
    """A small result of long sums, as a batch of shorter products that threads can share."""
    length = a.shape[-1]
    each = (length - 1) // _PARTS
    done = each * _PARTS
    left = a.narrow(-1, 0, done).unflatten(-1, (_PARTS, each)).transpose(-2, -3)
    right = b.narrow(-2, 0, done).unflatten(-2, (_PARTS, each))
    rest = _at_once(a.narrow(-1, done, length - done), b.narrow(-2, done, length - done))
    return _at_once(left, right).sum(-3, dtype=a.dtype) + rest


@derivative(matrix_product)
def _(grad: Value, result: Value, input: Value, other: Value) -> tuple[Value, Value]:
    grad = broadcast_to(cast(grad, result.dtype), result.shape)
    return (
        matrix_product(grad, other.transpose(-1, -2)),
        matrix_product(input.transpose(-1, -2), grad),
    )


def _matmul(a: Value, b: Value) -> Value:
    if not a.ndim or not b.ndim:
        raise ShapeError("the operands need at least one dim; use * for a 0-d tensor")
    if a.shape[-1] != (length := b.shape[-2 if b.ndim > 1 else 0]):
        raise ShapeError(f"the contracted dims have sizes {a.shape[-1]} and {length}")
    if b.ndim <= 2:  # a's batch dims are only more rows
        left = primitives.reshape(a, (sizes.product(a.shape[:-1]), length))
        product = matrix_product(left, b if b.ndim == 2 else b.unsqueeze(1))
        return primitives.reshape(product, (*a.shape[:-1], *b.shape[1:]))
    rank = max(a.ndim, b.ndim)
    product = matrix_product(
        *(rearrange(x, [*[None] * (rank - x.ndim), *range(x.ndim)]) for x in (a, b))
    )
    return product.squeeze(-2) if a.ndim == 1 else product


@product_operator
def matmul(input: Value, other: Value) -> Value:
    """Return the matrix product `input @ other`. Dims before the last two broadcast.

    A vector counts as a row on the left and as a column on the right. The operands must have one
    dtype. Half types are summed in float32 and rounded once, and integers wrap.
    """
    return cast(_matmul(*_widened(input, other)), input.dtype)


@product_operator
def mm(input: Value, mat2: Value) -> Value:
    """Return the product of two matrices."""
    _require_ranks(input=(input, 2), mat2=(mat2, 2))
    return matmul(input, mat2)


@product_operator
def mv(input: Value, vec: Value) -> Value:
    """Return the product of a matrix and a vector."""
    _require_ranks(input=(input, 2), vec=(vec, 1))
    return matmul(input, vec)


@product_operator
def dot(input: Value, tensor: Value) -> Value:
    """Return the inner product of two vectors."""
    _require_ranks(input=(input, 1), tensor=(tensor, 1))
    return matmul(input, tensor)


@product_operator
def bmm(input: Value, mat2: Value) -> Value:
    """Return the products of two equally long stacks of matrices."""
    _require_ranks(input=(input, 3), mat2=(mat2, 3))
    if input.shape[0] != mat2.shape[0]:
        raise ShapeError("the batch sizes differ; matmul broadcasts them")
    return matmul(input, mat2)


@operator(Naming.JOINS, out=True)
def outer(input: Value, vec2: Value) -> Value:
    """Return the matrix of all products of the elements of two vectors."""
    if input.ndim != 1 or vec2.ndim != 1:
        raise ShapeError("both operands must be vectors")
    return rearrange(input, [0, None]) * vec2


def _require_addend(name: str, addend: Value, shape: Shape) -> None:
    pairs = zip(reversed(addend.shape), reversed(shape))
    if addend.ndim > len(shape) or not all(own == size or own == 1 for own, size in pairs):
        raise ShapeError(f"{name} does not broadcast to the product's shape {show(shape)}")


@operator(Naming.MULTIPLIES, in_place=True, out=True)
def addmm(input: Value, mat1: Value, mat2: Value, *, beta: Number = 1, alpha: Number = 1) -> Value:
    """Return `beta * input + alpha * (mat1 @ mat2)`. If beta is 0, even NaNs of `input` vanish."""
    _require_ranks(mat1=(mat1, 2), mat2=(mat2, 2))
    return _add_product(input, mat1, mat2, beta, alpha)


@operator(Naming.MULTIPLIES, in_place=True, out=True)
def addmv(input: Value, mat: Value, vec: Value, *, beta: Number = 1, alpha: Number = 1) -> Value:
    """`addmm` for a matrix and a vector."""
    _require_ranks(mat=(mat, 2), vec=(vec, 1))
    return _add_product(input, mat, vec, beta, alpha)


@operator(Naming.MULTIPLIES, in_place=True, out=True)
def baddbmm(
    input: Value, batch1: Value, batch2: Value, *, beta: Number = 1, alpha: Number = 1
) -> Value:
    """`addmm` for two batches of matrices."""
    _require_ranks(batch1=(batch1, 3), batch2=(batch2, 3))
    if batch1.shape[0] != batch2.shape[0]:
        raise ShapeError("the batch sizes differ")
    return _add_product(input, batch1, batch2, beta, alpha)


def _add_product(input: Value, mat1: Value, mat2: Value, beta: Number, alpha: Number) -> Value:
    if input.dtype.is_integer and any(dtype_of(x).is_floating_point for x in (beta, alpha)):
        raise DTypeError(f"beta and alpha must be integers for {input.dtype} operands")
    addend, a, b = _widened(input, mat1, mat2)
    total = _matmul(a, b)
    _require_addend("input", input, total.shape)
    total = total if alpha == 1 else total * alpha
    if beta != 0:
        total = total + (addend if beta == 1 else addend * beta)
    return cast(total, input.dtype)


@operator(Naming.PROJECTS)
def linear(input: Value, weight: Value, bias: Value | None = None) -> Value:
    """Return `input @ weight.T + bias`, for a weight of shape (outputs, inputs)."""
    if weight.ndim > 2:
        raise ShapeError(f"weight must be a matrix or a vector, and has {weight.ndim} dims")
    a, b, *addends = _widened(input, weight, *([] if bias is None else [bias]))
    total = _matmul(a, b.t())
    for addend in addends:
        _require_addend("bias", addend, total.shape)
        total = total + addend
    return cast(total, input.dtype)


def _summed(x: Value, dims: Sequence[int]) -> Value:
    result: Value = x.sum(tuple(dims), True, dtype=x.dtype) if dims else x
    return result


def _sum_of_products(a: Value, b: Value, dims: Sequence[int]) -> Value:
    """`(a * b).sum(dims, keepdim=True)` for operands of one rank, as a matrix product."""
    shape = broadcast_shape(a.shape, b.shape)
    in_a, in_b = ({d for d, size in enumerate(x.shape) if not equal_early(size, 1)} for x in (a, b))
    kept, shared = set(range(a.ndim)).difference(dims), in_a & in_b
    a, b = _summed(a, sorted(in_a - kept - shared)), _summed(b, sorted(in_b - kept - shared))
    batch, inner = sorted(shared & kept), sorted(shared - kept)
    rows, columns = sorted(in_a & kept - shared), sorted(in_b & kept - shared)
    if not inner:
        return a * b

    def matrices(x: Value, down: list[int], across: list[int]) -> Value:
        groups = [*([d] for d in batch), down, across]
        merged = tuple(sizes.product(shape[d] for d in group) for group in groups)
        return primitives.reshape(rearrange(x, [*batch, *down, *across]), merged)

    product = matrix_product(matrices(a, rows, inner), matrices(b, inner, columns))
    order = [*batch, *rows, *columns]
    product = primitives.reshape(product, tuple(shape[d] for d in order))
    return rearrange(product, [order.index(d) if d in order else None for d in range(a.ndim)])


@operator(Naming.CONTRACTS, out=True)
def contract(input: Value, other: Value, dims: Dims) -> Value:
    """Return the sum over `dims` of the product of two tensors whose dims are paired by name.

    Both must have each of `dims`; a position counts in `input`. Other names that they share are
    batch dims. The result has the remaining dims of `input`, then those that only `other` has.
    """
    summed = positions(dims, input.ndim)
    for dim in summed:
        if input.shape[dim] != other.shape[dim]:
            raise ShapeError(
                f"the contracted dims have sizes {input.shape[dim]} and {other.shape[dim]}"
            )
    a, b = _widened(input, other)
    kept = [dim for dim in range(input.ndim) if dim not in summed]
    return cast(rearrange(_sum_of_products(a, b, summed), kept), input.dtype)


def _labelled(x: Value, own: subscripts.Labels, order: subscripts.Labels) -> Value:
    """`x` with a dim for each label in `order`. A label that repeats takes a diagonal."""
    extents = dict(zip(own, x.shape))
    for label, size in zip(own, x.shape):
        if size != extents[label]:
            raise ShapeError(f"subscript {label} repeats for sizes {size} and {extents[label]}")
    return primitives.view(
        x,
        [extents.get(label, 1) for label in order],
        [0] * x.ndim,
        [[(order.index(label), 1)] for label in own],
        [own.index(label) if own.count(label) == 1 else None for label in order],
    )


@operator(Naming.SUBSCRIPTS, spread=True)
def einsum(equation: str, operands: Sequence[Value]) -> Value:
    """Return the sum of products that Einstein's notation describes, such as "ij,jk->ik".

    Operands must have one dtype, and are contracted from left to right.
    """
    inputs, output = subscripts.parse(equation, [x.ndim for x in operands])
    order = tuple(dict.fromkeys([*output, *(label for own in inputs for label in own)]))
    dtype = operands[0].dtype
    total, *factors = (_labelled(x, own, order) for x, own in zip(_widened(*operands), inputs))
    for dim, label in enumerate(order):
        long = [x.shape[dim] for x in (total, *factors) if not equal_early(x.shape[dim], 1)]
        if any(size != long[0] for size in long):
            raise ShapeError(f"subscript {label} stands for dims of sizes {show(long)}")
    spent = range(len(output), len(order))
    for done, factor in enumerate(factors, 2):
        later = {label for own in inputs[done:] for label in own}
        total = _sum_of_products(total, factor, [d for d in spent if order[d] not in later])
    total = total if factors else _summed(total, spent)
    return cast(rearrange(total, range(len(output))), dtype)
