# Written by scripts/write_stubs.py from the operator table. Do not edit.
import builtins
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, overload

from lanewise.tensor.api.annotations import *
from lanewise.tracing.tensor_base import TensorBase
from lanewise.tensor.tensor import Tensor

__all__ = ['abs', 'acos', 'acosh', 'add', 'addcdiv', 'addcmul', 'addmm', 'addmv', 'all', 'allclose',
    'amax', 'amin', 'aminmax', 'any', 'arange', 'argmax', 'argmin', 'argsort', 'asin', 'asinh',
    'atan', 'atan2', 'atanh', 'baddbmm', 'bincount', 'bitwise_and', 'bitwise_left_shift',
    'bitwise_not', 'bitwise_or', 'bitwise_right_shift', 'bitwise_xor', 'bmm', 'broadcast_to',
    'cat', 'ceil', 'celu', 'chunk', 'clamp', 'clamp_max', 'clamp_min', 'clip', 'clone',
    'concat', 'concatenate', 'contiguous', 'contract', 'copysign', 'cos', 'cosh',
    'count_nonzero', 'cummax', 'cummin', 'cumprod', 'cumsum', 'detach', 'diag', 'diagonal',
    'diff', 'digamma', 'div', 'dot', 'einsum', 'elu', 'empty', 'empty_like', 'eq', 'equal',
    'erf', 'erfc', 'erfinv', 'exp', 'exp2', 'expand', 'expand_as', 'expm1', 'eye', 'flatten',
    'flip', 'floor', 'floor_divide', 'fmax', 'fmin', 'fmod', 'frac', 'full', 'full_like',
    'gather', 'ge', 'gelu', 'gt', 'hardsigmoid', 'hardswish', 'hardtanh', 'hypot', 'index_add',
    'index_copy', 'index_fill', 'index_put', 'index_select', 'isclose', 'isfinite', 'isinf',
    'isnan', 'kthvalue', 'layer_norm', 'le', 'leaky_relu', 'lerp', 'lgamma', 'linear',
    'linspace', 'log', 'log10', 'log1p', 'log2', 'log_softmax', 'logaddexp', 'logical_and',
    'logical_not', 'logical_or', 'logical_xor', 'logit', 'logsigmoid', 'logsumexp', 'lt',
    'masked_fill', 'masked_select', 'matmul', 'max', 'maximum', 'mean', 'median', 'meshgrid',
    'min', 'minimum', 'mish', 'mm', 'mode', 'movedim', 'mul', 'mv', 'nan_to_num', 'nanmean',
    'nanmedian', 'nanmode', 'nanquantile', 'nansum', 'narrow', 'ne', 'neg', 'nonzero', 'norm',
    'one_hot', 'ones', 'ones_like', 'outer', 'pad', 'permute', 'positive', 'pow', 'prod',
    'quantile', 'reciprocal', 'relu', 'relu6', 'remainder', 'repeat', 'repeat_interleave',
    'reshape', 'reshape_as', 'roll', 'round', 'rsqrt', 'scatter', 'scatter_add', 'select',
    'selu', 'sigmoid', 'sign', 'signbit', 'silu', 'sin', 'sinh', 'softmax', 'softplus', 'sort',
    'split', 'sqrt', 'square', 'squeeze', 'stack', 'std', 'std_mean', 'sub', 'sum', 't',
    'take_along_dim', 'tan', 'tanh', 'tensordot', 'tile', 'topk', 'trace', 'transpose', 'tril',
    'triu', 'trunc', 'unbind', 'unflatten', 'unfold', 'unique', 'unsqueeze', 'var', 'var_mean',
    'view', 'view_as', 'where', 'xlogy', 'zeros', 'zeros_like']

def abs(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the absolute value. The lowest signed integer wraps to itself."""
def acos(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the inverse cosine, in [0, pi]."""
def acosh(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the inverse hyperbolic cosine."""
def add(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, alpha: builtins.float | None = None, out: TensorLike | None = None) -> Tensor:
    """Return `input + alpha * other`. On bools this is `or`."""
def addcdiv(input: TensorLike, tensor1: TensorLike, tensor2: TensorLike, *, value: builtins.float = 1, out: TensorLike | None = None) -> Tensor:
    """Return `input + value * tensor1 / tensor2`."""
def addcmul(input: TensorLike, tensor1: TensorLike, tensor2: TensorLike, *, value: builtins.float = 1, out: TensorLike | None = None) -> Tensor:
    """Return `input + value * tensor1 * tensor2`."""
def addmm(input: TensorLike, mat1: TensorLike, mat2: TensorLike, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: TensorLike | None = None) -> Tensor:
    """Return `beta * input + alpha * (mat1 @ mat2)`. If beta is 0, even NaNs of `input` vanish."""
def addmv(input: TensorLike, mat: TensorLike, vec: TensorLike, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: TensorLike | None = None) -> Tensor:
    """`addmm` for a matrix and a vector."""
def all(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, out: TensorLike | None = None) -> Tensor:
    """Return whether every element is nonzero. As in PyTorch, uint8 input gives uint8."""
def allclose(input: TensorLike, other: TensorLike, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> builtins.bool:
    """Return whether `isclose` holds everywhere. `jit` leaves it to Python."""
def amax(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, out: TensorLike | None = None) -> Tensor:
    """Return the largest element over `dim`, or over all dims. A NaN wins, and +0 is above -0."""
def amin(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, out: TensorLike | None = None) -> Tensor:
    """Return the smallest element over `dim`, or over all dims. A NaN wins, and -0 is below +0."""
def aminmax(input: TensorLike, *, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, out: TensorLike | Sequence[TensorLike] | None = None) -> MinMax[Tensor]:
    """Return `amin` and `amax`, as `(min, max)`."""
def any(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, out: TensorLike | None = None) -> Tensor:
    """Return whether any element is nonzero. As in PyTorch, uint8 input gives uint8."""
def arange(start: builtins.float = 0, end: builtins.float | None = None, step: builtins.float = 1, *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
    """Return start, start + step, ... up to but without `end`. `arange(n)` counts from 0.

    The dtype defaults to int64, or to float32 if an argument is a float."""
def argmax(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, out: TensorLike | None = None) -> Tensor:
    """Return the first position of the largest element, or of a NaN.

    Over several dims, or by default all, the position counts through them in C order."""
def argmin(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, out: TensorLike | None = None) -> Tensor:
    """Return the first position of the smallest element, or of a NaN.

    Over several dims, or by default all, the position counts through them in C order."""
def argsort(input: TensorLike, dim: builtins.int | str = -1, descending: builtins.bool = False, stable: builtins.bool = False, *, out: TensorLike | None = None) -> Tensor:
    """Return the positions that `sort` gives."""
def asin(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the inverse sine, in [-pi/2, pi/2]."""
def asinh(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the inverse hyperbolic sine."""
def atan(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the inverse tangent, in [-pi/2, pi/2]."""
def atan2(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return the angle of the point (`other`, `input`), in [-pi, pi]."""
def atanh(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the inverse hyperbolic tangent."""
def baddbmm(input: TensorLike, batch1: TensorLike, batch2: TensorLike, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: TensorLike | None = None) -> Tensor:
    """`addmm` for two batches of matrices."""
def bincount(input: TensorLike, weights: TensorLike | None = None, minlength: builtins.int = 0) -> Tensor:
    """Return how often each integer from 0 up occurs in a vector, or the sum of its `weights`."""
def bitwise_and(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input & other`."""
def bitwise_left_shift(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input << other`. A count that is negative or too large gives 0."""
def bitwise_not(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `~input`."""
def bitwise_or(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input | other`."""
def bitwise_right_shift(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input >> other`. A count that is negative or too large leaves only the sign."""
def bitwise_xor(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input ^ other`."""
def bmm(input: TensorLike, mat2: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the products of two equally long stacks of matrices."""
def broadcast_to(input: TensorLike, size: builtins.int | Sequence[builtins.int]) -> Tensor:
    """The same as `expand`."""
def cat(tensors: Sequence[TensorLike], dim: builtins.int | str = 0, *, out: TensorLike | None = None) -> Tensor:
    """Return the tensors joined end to end along a dim. Their other sizes must agree."""
def ceil(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Round up to an integer, keeping the dtype."""
def celu(input: TensorLike, alpha: builtins.float = 1.0, *, out: TensorLike | None = None) -> Tensor:
    """Return `input` where it is positive, and `alpha * expm1(input / alpha)` elsewhere."""
def chunk(input: TensorLike, chunks: builtins.int, dim: builtins.int | str = 0) -> builtins.tuple[Tensor, ...]:
    """Return at most `chunks` views of a dim, all equally long but the last."""
def clamp(input: TensorLike, min: TensorLike | builtins.float | None = None, max: TensorLike | builtins.float | None = None, *, out: TensorLike | None = None) -> Tensor:
    """Limit `input` to [min, max]. Where the bounds cross, `max` wins. A NaN in any gives NaN."""
def clamp_max(input: TensorLike, max: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `clamp(input, max=max)`."""
def clamp_min(input: TensorLike, min: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `clamp(input, min=min)`."""
def clip(input: TensorLike, min: TensorLike | builtins.float | None = None, max: TensorLike | builtins.float | None = None, *, out: TensorLike | None = None) -> Tensor:
    """Limit `input` to [min, max]. Where the bounds cross, `max` wins. A NaN in any gives NaN."""
def clone(input: TensorLike) -> Tensor:
    """Return a copy with memory of its own, whose dims lie in the same order."""
def concat(tensors: Sequence[TensorLike], dim: builtins.int | str = 0, *, out: TensorLike | None = None) -> Tensor:
    """Return the tensors joined end to end along a dim. Their other sizes must agree."""
def concatenate(tensors: Sequence[TensorLike], dim: builtins.int | str = 0, *, out: TensorLike | None = None) -> Tensor:
    """Return the tensors joined end to end along a dim. Their other sizes must agree."""
def contiguous(input: TensorLike) -> Tensor:
    """Return `input` if it is dense and in C order, and otherwise a copy that is."""
def contract(input: TensorLike, other: TensorLike, dims: builtins.int | str | Sequence[builtins.int | str], *, out: TensorLike | None = None) -> Tensor:
    """Return the sum over `dims` of the product of two tensors whose dims are paired by name.

    Both must have each of `dims`; a position counts in `input`. Other names that they share are
    batch dims. The result has the remaining dims of `input`, then those that only `other` has."""
def copysign(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return the magnitude of `input` with the sign of `other`, as floats."""
def cos(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the cosine, accurately for every finite argument."""
def cosh(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the hyperbolic cosine."""
def count_nonzero(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None) -> Tensor:
    """Return how many elements are nonzero, over `dim` or over all dims."""
def cummax(input: TensorLike, dim: builtins.int | str, *, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the running maximum along a dim, and where it last occurred. A NaN stays."""
def cummin(input: TensorLike, dim: builtins.int | str, *, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the running minimum along a dim, and where it last occurred. A NaN stays."""
def cumprod(input: TensorLike, dim: builtins.int | str, *, dtype: DTypeLike | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the running product along a dim. Floats multiply in float64, and integers in int64."""
def cumsum(input: TensorLike, dim: builtins.int | str, *, dtype: DTypeLike | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the running sum along a dim. Floats add in float64, and integers in int64."""
def detach(input: TensorLike) -> Tensor:
    """Return a view of `input` that `grad` treats as a constant."""
def diag(input: TensorLike, diagonal: builtins.int = 0, *, out: TensorLike | None = None) -> Tensor:
    """Return a copy of a matrix's diagonal, or a matrix of zeros with a vector on that diagonal."""
def diagonal(input: TensorLike, offset: builtins.int = 0, dim1: builtins.int | str = 0, dim2: builtins.int | str = 1) -> Tensor:
    """Return a view of the elements `[i, i + offset]` of two dims, along a new unnamed last dim."""
def diff(input: TensorLike, n: builtins.int = 1, dim: builtins.int | str = -1, *, out: TensorLike | None = None) -> Tensor:
    """Return each element minus the one before it along a dim, `n` times over."""
def digamma(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the derivative of `lgamma`."""
def div(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, rounding_mode: str | None = None, out: TensorLike | None = None) -> Tensor:
    """Return `input / other`, as floats unless `rounding_mode` is "trunc" or "floor"."""
def dot(input: TensorLike, tensor: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the inner product of two vectors."""
@overload
def einsum(equation: str, operands: Sequence[TensorLike]) -> Tensor:
    """Return the sum of products that Einstein's notation describes, such as "ij,jk->ik".

    Operands must have one dtype, and are contracted from left to right."""
@overload
def einsum(equation: str, *operands: TensorLike) -> Tensor:
    """Return the sum of products that Einstein's notation describes, such as "ij,jk->ik".

    Operands must have one dtype, and are contracted from left to right."""
def elu(input: TensorLike, alpha: builtins.float = 1.0, *, out: TensorLike | None = None) -> Tensor:
    """Return `input` where it is positive, and `alpha * expm1(input)` elsewhere."""
@overload
def empty(size: builtins.int | Sequence[builtins.int], *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
    """Return a tensor that is meant to be written, float32 by default. It starts as zeros."""
@overload
def empty(*size: builtins.int, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
    """Return a tensor that is meant to be written, float32 by default. It starts as zeros."""
def empty_like(input: TensorLike, *, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """Return a tensor that is meant to be written, with the shape, layout and names of `input`."""
def eq(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input == other` as bools."""
def equal(input: TensorLike, other: TensorLike) -> builtins.bool:
    """Return whether two tensors have one shape and equal elements. `jit` leaves it to Python."""
def erf(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the error function."""
def erfc(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `1 - erf(input)`, accurately where that is tiny."""
def erfinv(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the inverse of the error function."""
def exp(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return e to the power of `input`."""
def exp2(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return 2 to the power of `input`."""
@overload
def expand(input: TensorLike, size: builtins.int | Sequence[builtins.int]) -> Tensor:
    """Return a view that repeats dims of size 1, and adds dims in front. -1 keeps a size."""
@overload
def expand(input: TensorLike, *size: builtins.int) -> Tensor:
    """Return a view that repeats dims of size 1, and adds dims in front. -1 keeps a size."""
def expand_as(input: TensorLike, other: TensorLike) -> Tensor:
    """Return a view that is broadcast to the shape of `other`, after aligning to it by name."""
def expm1(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `exp(input) - 1`, accurately near 0."""
def eye(n: builtins.int, m: builtins.int | None = None, *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
    """Return n rows of m columns with ones on the diagonal, float32 by default."""
@overload
def flatten(input: TensorLike, start_dim: builtins.int | str = 0, end_dim: builtins.int | str = -1, out_dim: str | None = None) -> Tensor:
    """Merge dims into one, named `out_dim`: those from start to end, or a list of adjacent ones.

    The result is a view if possible, and otherwise a copy."""
@overload
def flatten(input: TensorLike, dims: Sequence[builtins.int | str], out_dim: str | None = None) -> Tensor:
    """Merge dims into one, named `out_dim`: those from start to end, or a list of adjacent ones.

    The result is a view if possible, and otherwise a copy."""
@overload
def flip(input: TensorLike, dims: builtins.int | str | Sequence[builtins.int | str]) -> Tensor:
    """Return a copy that is reversed along `dims`."""
@overload
def flip(input: TensorLike, *dims: builtins.int | str) -> Tensor:
    """Return a copy that is reversed along `dims`."""
def floor(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Round down to an integer, keeping the dtype."""
def floor_divide(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return the floor of the exact quotient. An integer zero divisor raises."""
def fmax(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return the larger operand, ignoring a NaN unless both are."""
def fmin(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return the smaller operand, ignoring a NaN unless both are."""
def fmod(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return the exact remainder, with the sign of `input`. An integer zero divisor raises."""
def frac(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `input - trunc(input)`."""
def full(size: builtins.int | Sequence[builtins.int], fill_value: builtins.float, *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
    """Return a tensor filled with one number. The dtype defaults to bool, int64 or float32."""
def full_like(input: TensorLike, fill_value: builtins.float, *, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """Return a tensor filled with one number, with the shape, layout and names of `input`."""
def gather(input: TensorLike, dim: builtins.int | str, index: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return, in the shape of `index`, the elements of `input` at those positions along a dim."""
def ge(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input >= other` as bools."""
def gelu(input: TensorLike, *, approximate: str = 'none', out: TensorLike | None = None) -> Tensor:
    """Return `input` times the normal distribution function, or times its "tanh" approximation."""
def gt(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input > other` as bools."""
def hardsigmoid(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `relu6(input + 3) / 6`."""
def hardswish(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `input * hardsigmoid(input)`."""
def hardtanh(input: TensorLike, min_val: builtins.float = -1.0, max_val: builtins.float = 1.0, *, out: TensorLike | None = None) -> Tensor:
    """Limit `input` to [min_val, max_val], keeping its dtype. At the limits the gradient is 0."""
def hypot(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `sqrt(input**2 + other**2)`, without overflow or underflow on the way."""
def index_add(input: TensorLike, dim: builtins.int | str, index: TensorLike, source: TensorLike, *, alpha: builtins.float | None = None, out: TensorLike | None = None) -> Tensor:
    """Return `input` with the slices of `alpha * source` added at `index`, in their order."""
def index_copy(input: TensorLike, dim: builtins.int | str, index: TensorLike, source: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `input` with the slices of `source` at `index`. Of equal indices the last wins."""
def index_fill(input: TensorLike, dim: builtins.int | str, index: TensorLike, value: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input` with `value`, a number or a 0-d tensor, at the given indices of a dim."""
def index_put(input: TensorLike, indices: Sequence[TensorLike], values: TensorLike | builtins.float, accumulate: builtins.bool = False) -> Tensor:
    """Return `input` with `values` written, or added, to `input[indices]`.

    Where indices meet, the last value wins, or they are added in order."""
def index_select(input: TensorLike, dim: builtins.int | str, index: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the slices of `input` at a vector of indices along a dim."""
def isclose(input: TensorLike | builtins.float, other: TensorLike | builtins.float, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> Tensor:
    """Return where `abs(input - other) <= atol + rtol * abs(other)`, or the two are equal."""
def isfinite(input: TensorLike) -> Tensor:
    """Return where `input` is neither infinite nor NaN."""
def isinf(input: TensorLike) -> Tensor:
    """Return where `input` is infinite."""
def isnan(input: TensorLike) -> Tensor:
    """Return where `input` is NaN."""
def kthvalue(input: TensorLike, k: builtins.int, dim: builtins.int | str | Sequence[builtins.int | str] = -1, keepdim: builtins.bool = False, *, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the k-th smallest elements along `dim`, counting from 1, and their positions.

    The order is that of `sort`: equal elements keep theirs, and NaNs come last."""
def layer_norm(input: TensorLike, normalized_shape: builtins.int | Sequence[builtins.int], weight: TensorLike | None = None, bias: TensorLike | None = None, eps: builtins.float = 1e-05) -> Tensor:
    """Return `input` with mean 0 and variance 1 over its last dims, times `weight`, plus `bias`."""
def le(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input <= other` as bools."""
def leaky_relu(input: TensorLike, negative_slope: builtins.float = 0.01, *, out: TensorLike | None = None) -> Tensor:
    """Return `input` where it is positive, and `negative_slope * input` elsewhere."""
def lerp(input: TensorLike, end: TensorLike, weight: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input + weight * (end - input)`, which is exact at weights 0 and 1."""
def lgamma(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the logarithm of the gamma function's absolute value."""
def linear(input: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """Return `input @ weight.T + bias`, for a weight of shape (outputs, inputs)."""
def linspace(start: builtins.float, end: builtins.float, steps: builtins.int, *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
    """Return `steps` evenly spaced numbers from `start` to `end` exactly, float32 by default."""
def log(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the natural logarithm."""
def log10(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the logarithm to base 10."""
def log1p(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `log(1 + input)`, accurately near 0."""
def log2(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the logarithm to base 2."""
def log_softmax(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str], dtype: DTypeLike | None = None, *, out: TensorLike | None = None) -> Tensor:
    """Return the logarithm of `softmax`, without its underflow."""
def logaddexp(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `log(exp(input) + exp(other))`, without overflow."""
def logical_and(input: TensorLike, other: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return where both are nonzero."""
def logical_not(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return where `input` is zero."""
def logical_or(input: TensorLike, other: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return where either is nonzero."""
def logical_xor(input: TensorLike, other: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return where exactly one is nonzero."""
def logit(input: TensorLike, eps: builtins.float | None = None, *, out: TensorLike | None = None) -> Tensor:
    """Return `log(input / (1 - input))`, after clamping to [eps, 1 - eps] if `eps` is given."""
def logsigmoid(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `log(sigmoid(input))`, accurately at both ends."""
def logsumexp(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, out: TensorLike | None = None) -> Tensor:
    """Return `log(sum(exp(input)))` over `dim`, or over all dims, without overflow."""
def lt(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input < other` as bools."""
def masked_fill(input: TensorLike, mask: TensorLike, value: TensorLike | builtins.float) -> Tensor:
    """Return `input` with `value`, a number or a 0-d tensor, wherever `mask` is true."""
def masked_select(input: TensorLike, mask: TensorLike) -> Tensor:
    """Return a vector of the elements at which `mask` is true, in C order."""
def matmul(input: TensorLike, other: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the matrix product `input @ other`. Dims before the last two broadcast.

    A vector counts as a row on the left and as a column on the right. The operands must have one
    dtype. Half types are summed in float32 and rounded once, and integers wrap."""
@overload
def max(input: TensorLike, dim: None = None, keepdim: builtins.bool = False, *, out: TensorLike | Sequence[TensorLike] | None = None) -> Tensor:
    """Return the largest element. With `dim`, return those along it and their `argmax`.

    With a tensor in the place of `dim`, it is `maximum`."""
@overload
def max(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str], keepdim: builtins.bool = False, *, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the largest element. With `dim`, return those along it and their `argmax`.

    With a tensor in the place of `dim`, it is `maximum`."""
@overload
def max(input: TensorLike, other: TensorLike, /, *, out: TensorLike | Sequence[TensorLike] | None = None) -> Tensor:
    """Return the largest element. With `dim`, return those along it and their `argmax`.

    With a tensor in the place of `dim`, it is `maximum`."""
def maximum(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return the larger operand. A NaN in either gives NaN, and +0 is above -0."""
def mean(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the mean over `dim`, or over all dims. Integer input needs a float `dtype`."""
@overload
def median(input: TensorLike, dim: None = None, keepdim: builtins.bool = False, *, out: TensorLike | Sequence[TensorLike] | None = None) -> Tensor:
    """Return the lower middle element. With `dim`, return those along it and their positions.

    Equal elements rank in the order of their positions, which count through several dims in C
    order. A NaN makes the median NaN, at the first NaN's position."""
@overload
def median(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str], keepdim: builtins.bool = False, *, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the lower middle element. With `dim`, return those along it and their positions.

    Equal elements rank in the order of their positions, which count through several dims in C
    order. A NaN makes the median NaN, at the first NaN's position."""
def meshgrid(*tensors: TensorLike, indexing: Literal['ij', 'xy'] = 'ij') -> builtins.tuple[Tensor, ...]:
    """Return views of vectors that each run along a dim of one grid. "xy" swaps the first two."""
@overload
def min(input: TensorLike, dim: None = None, keepdim: builtins.bool = False, *, out: TensorLike | Sequence[TensorLike] | None = None) -> Tensor:
    """Return the smallest element. With `dim`, return those along it and their `argmin`.

    With a tensor in the place of `dim`, it is `minimum`."""
@overload
def min(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str], keepdim: builtins.bool = False, *, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the smallest element. With `dim`, return those along it and their `argmin`.

    With a tensor in the place of `dim`, it is `minimum`."""
@overload
def min(input: TensorLike, other: TensorLike, /, *, out: TensorLike | Sequence[TensorLike] | None = None) -> Tensor:
    """Return the smallest element. With `dim`, return those along it and their `argmin`.

    With a tensor in the place of `dim`, it is `minimum`."""
def minimum(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return the smaller operand. A NaN in either gives NaN, and -0 is below +0."""
def mish(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `input * tanh(softplus(input))`."""
def mm(input: TensorLike, mat2: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the product of two matrices."""
def mode(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] = -1, keepdim: builtins.bool = False, *, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the smallest of the most frequent elements along `dim`, and its last position.

    All NaNs count as one value, the largest, and -0 counts with +0. Over several dims, the
    position counts through them in C order."""
def movedim(input: TensorLike, source: builtins.int | str | Sequence[builtins.int | str], destination: builtins.int | str | Sequence[builtins.int | str]) -> Tensor:
    """Return a view with the `source` dims moved to where the `destination` dims are now."""
def mul(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input * other`. On bools this is `and`."""
def mv(input: TensorLike, vec: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the product of a matrix and a vector."""
def nan_to_num(input: TensorLike, nan: builtins.float | None = 0.0, posinf: builtins.float | None = None, neginf: builtins.float | None = None, *, out: TensorLike | None = None) -> Tensor:
    """Replace NaN and the infinities, by default with 0 and the extreme finite numbers."""
def nanmean(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the `mean` of the elements that are not NaN, or NaN if there are none."""
@overload
def nanmedian(input: TensorLike, dim: None = None, keepdim: builtins.bool = False, *, where: TensorLike | None = None, nodata: builtins.float | None = None, out: TensorLike | Sequence[TensorLike] | None = None) -> Tensor:
    """Return the `median` of the elements that are not NaN, not `nodata`, and true in `where`.

    A slice with none gives `nodata`, or else NaN, at position 0. Integers have no NaN, so for them
    such a slice is an error unless `nodata` is given."""
@overload
def nanmedian(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str], keepdim: builtins.bool = False, *, where: TensorLike | None = None, nodata: builtins.float | None = None, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the `median` of the elements that are not NaN, not `nodata`, and true in `where`.

    A slice with none gives `nodata`, or else NaN, at position 0. Integers have no NaN, so for them
    such a slice is an error unless `nodata` is given."""
def nanmode(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] = -1, keepdim: builtins.bool = False, *, where: TensorLike | None = None, nodata: builtins.float | None = None, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the `mode` of the elements that are not NaN, not `nodata`, and true in `where`.

    A slice with nothing left gives `nodata`, or else NaN, at position 0."""
def nanquantile(input: TensorLike, q: TensorLike | builtins.float | Sequence[builtins.float], dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear', where: TensorLike | None = None, nodata: builtins.float | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the `quantile` of the elements that are not NaN, not `nodata`, and true in `where`.

    A slice with none gives `nodata`, or else NaN."""
def nansum(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the `sum` of the elements that are not NaN."""
def narrow(input: TensorLike, dim: builtins.int | str, start: builtins.int, length: builtins.int) -> Tensor:
    """Return the view of `length` elements of a dim, from `start`."""
def ne(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input != other` as bools."""
def neg(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `-input`. Integers wrap."""
@overload
def nonzero(input: TensorLike, *, as_tuple: Literal[False] = False) -> Tensor:
    """Return the index of each element that is not zero: a row each, or a vector for each dim."""
@overload
def nonzero(input: TensorLike, *, as_tuple: Literal[True]) -> builtins.tuple[Tensor, ...]:
    """Return the index of each element that is not zero: a row each, or a vector for each dim."""
def norm(input: TensorLike, p: builtins.float = 2, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the vector p-norm over `dim`, or over all dims, computed in float64.

    `p` may be 0 (the count of nonzero elements), negative or infinite."""
def one_hot(tensor: TensorLike, num_classes: builtins.int = -1) -> Tensor:
    """Return int64 with a new last dim that is 1 at each class in `tensor`, and 0 elsewhere.

    By default the largest class decides the size."""
@overload
def ones(size: builtins.int | Sequence[builtins.int], *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
    """Return a tensor of ones, float32 by default."""
@overload
def ones(*size: builtins.int, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
    """Return a tensor of ones, float32 by default."""
def ones_like(input: TensorLike, *, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """Return ones with the shape, layout and names of `input`."""
def outer(input: TensorLike, vec2: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the matrix of all products of the elements of two vectors."""
def pad(input: TensorLike, pad: builtins.int | Sequence[builtins.int], mode: str = 'constant', value: builtins.float | None = None, *, dim: builtins.int | str | Sequence[builtins.int | str] | None = None) -> Tensor:
    """Return `input` extended by (before, after) pairs. A negative width cuts instead.

    The pairs belong to the dims in `dim`, in that order, or by default to the last dim, the one
    before it, and so on. For `a b c` and two elements before it, `mode` gives:

    - "constant": `v v a b c`, where v is `value` or 0
    - "reflect": `c b a b c`
    - "symmetric": `b a a b c`, which SciPy's ndimage calls "reflect"
    - "replicate": `a a a b c`
    - "circular": `b c a b c`"""
@overload
def permute(input: TensorLike, dims: builtins.int | str | Sequence[builtins.int | str]) -> Tensor:
    """Return a view with the dims in the order `dims`."""
@overload
def permute(input: TensorLike, *dims: builtins.int | str) -> Tensor:
    """Return a view with the dims in the order `dims`."""
def positive(input: TensorLike) -> Tensor:
    """Return `input` itself."""
def pow(input: TensorLike | builtins.float, exponent: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input ** exponent`. Integers wrap, and round toward zero for a negative tensor."""
def prod(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the product over `dim`, or over all dims. Floats multiply in float64."""
def quantile(input: TensorLike, q: TensorLike | builtins.float | Sequence[builtins.float], dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear', out: TensorLike | None = None) -> Tensor:
    """Return the `q` quantiles over `dim`, or over all dims. A vector `q` gives a leading dim.

    Of n elements, quantile q has rank `q * (n - 1)`. Between two ranks, `interpolation` is
    "linear", "lower", "higher", "midpoint" or "nearest". A NaN makes the result NaN. Integers give
    float32 if they have up to 16 bits, and otherwise float64."""
def reciprocal(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `1 / input`, as floats."""
def relu(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `input` with negative numbers replaced by 0."""
def relu6(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `hardtanh(input, 0, 6)`."""
def remainder(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return the exact remainder, with the sign of `other`. An integer zero divisor raises."""
@overload
def repeat(input: TensorLike, repeats: builtins.int | Sequence[builtins.int]) -> Tensor:
    """Return copies of `input` side by side along each dim. Extra counts add dims in front."""
@overload
def repeat(input: TensorLike, *repeats: builtins.int) -> Tensor:
    """Return copies of `input` side by side along each dim. Extra counts add dims in front."""
def repeat_interleave(input: TensorLike, repeats: TensorLike | builtins.int, dim: builtins.int | str | None = None, *, output_size: builtins.int | None = None) -> Tensor:
    """Repeat each element along a dim, or of the flattened input: equally often, or by a vector.

    `output_size` is the size of that dim in the result, if it is known."""
@overload
def reshape(input: TensorLike, shape: builtins.int | Sequence[builtins.int]) -> Tensor:
    """Return the elements in C order with another shape: a view if possible, else a copy."""
@overload
def reshape(input: TensorLike, *shape: builtins.int) -> Tensor:
    """Return the elements in C order with another shape: a view if possible, else a copy."""
def reshape_as(input: TensorLike, other: TensorLike) -> Tensor:
    """Return the elements in C order with the shape and names of `other`."""
def roll(input: TensorLike, shifts: builtins.int | Sequence[builtins.int], dims: builtins.int | str | Sequence[builtins.int | str] | None = None) -> Tensor:
    """Return a copy that is rotated by a shift along each of `dims`, or as if it were flat."""
def round(input: TensorLike, *, decimals: builtins.int = 0, out: TensorLike | None = None) -> Tensor:
    """Round to `decimals` places, with ties to even. Only floats take `decimals`."""
def rsqrt(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `1 / sqrt(input)`."""
def scatter(input: TensorLike, dim: builtins.int | str, index: TensorLike, src: TensorLike | builtins.float | None = None, *, value: builtins.float | None = None, out: TensorLike | None = None) -> Tensor:
    """Return `input` with `src`, or the number `value`, written to where `gather` would read.

    Where indices meet, the last wins."""
def scatter_add(input: TensorLike, dim: builtins.int | str, index: TensorLike, src: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `input` with `src` added to where `gather` would read, in the order of `index`."""
def select(input: TensorLike, dim: builtins.int | str, index: builtins.int) -> Tensor:
    """Return the view at one index of a dim, without that dim."""
def selu(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `1.0507... * elu(input, 1.6732...)`."""
def sigmoid(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `1 / (1 + exp(-input))`."""
def sign(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return -1, 0 or 1 in the dtype of `input`. NaN gives 0."""
def signbit(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return where the sign bit is set, as it is in -0.0."""
def silu(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `input * sigmoid(input)`."""
def sin(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the sine, accurately for every finite argument."""
def sinh(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the hyperbolic sine."""
def softmax(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str], dtype: DTypeLike | None = None, *, out: TensorLike | None = None) -> Tensor:
    """Return `exp(input)`, scaled to sum to 1 over `dim`. `dtype` converts the input first."""
def softplus(input: TensorLike, beta: builtins.float = 1.0, threshold: builtins.float = 20.0, *, out: TensorLike | None = None) -> Tensor:
    """Return `log1p(exp(beta * input)) / beta`, or `input` where `beta * input > threshold`."""
def sort(input: TensorLike, dim: builtins.int | str = -1, descending: builtins.bool = False, stable: builtins.bool = False, *, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the elements in order along a dim, and the positions that they came from.

    NaNs are the largest, and -0 ties with +0. Ties keep their order, whatever `stable` says."""
def split(input: TensorLike, split_size_or_sections: builtins.int | Sequence[builtins.int], dim: builtins.int | str = 0) -> builtins.tuple[Tensor, ...]:
    """Return views of a dim: of the given lengths, or of one length and then what is left."""
def sqrt(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the square root, correctly rounded."""
def square(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return `input * input`. Bools become int64."""
@overload
def squeeze(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None) -> Tensor:
    """Return a view without the dims of size 1: all of them, or those among `dim`."""
@overload
def squeeze(input: TensorLike, *dim: builtins.int | str) -> Tensor:
    """Return a view without the dims of size 1: all of them, or those among `dim`."""
def stack(tensors: Sequence[TensorLike], dim: builtins.int | str = 0, *, out: TensorLike | None = None) -> Tensor:
    """Return tensors of one shape joined along a new dim.

    The new dim is unnamed and at position `dim`. If `dim` is a name, it comes first and takes it."""
def std(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, unbiased: builtins.bool = True, keepdim: builtins.bool = False, *, correction: builtins.float | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the standard deviation: the square root of `var`."""
def std_mean(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, unbiased: builtins.bool = True, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> builtins.tuple[Tensor, Tensor]:
    """Return `std` and `mean`."""
def sub(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, alpha: builtins.float | None = None, out: TensorLike | None = None) -> Tensor:
    """Return `input - alpha * other`."""
def sum(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the sum over `dim`, or over all dims.

    Floats add in at least float32, with an error that does not grow with their number. Integers
    and bools add as int64 (uint64 as itself). `dtype` converts the input first."""
def t(input: TensorLike) -> Tensor:
    """Return the transpose of a matrix as a view. A vector or a scalar stays as it is."""
def take_along_dim(input: TensorLike, indices: TensorLike, dim: builtins.int | str, *, out: TensorLike | None = None) -> Tensor:
    """Like `gather`, but the other dims broadcast, and a negative index counts from the end."""
def tan(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the tangent, accurately for every finite argument."""
def tanh(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Return the hyperbolic tangent."""
def tensordot(a: TensorLike, b: TensorLike, dims: builtins.int | Sequence[Sequence[builtins.int | str]] = 2) -> Tensor:
    """Contract the last `dims` dims of `a` with the first of `b`, or two lists of dims in pairs."""
@overload
def tile(input: TensorLike, reps: builtins.int | Sequence[builtins.int]) -> Tensor:
    """Like `repeat`, but the counts may be fewer than the dims: they belong to the last ones."""
@overload
def tile(input: TensorLike, *reps: builtins.int) -> Tensor:
    """Like `repeat`, but the counts may be fewer than the dims: they belong to the last ones."""
def topk(input: TensorLike, k: builtins.int, dim: builtins.int | str = -1, largest: builtins.bool = True, sorted: builtins.bool = True, *, out: TensorLike | Sequence[TensorLike] | None = None) -> ValuesIndices[Tensor]:
    """Return the `k` largest elements along a dim, or the smallest, and their positions.

    They are the first `k` that `sort` gives, whatever `sorted` says: ties go to the lower position."""
def trace(input: TensorLike) -> Tensor:
    """Return the sum of a matrix's diagonal."""
def transpose(input: TensorLike, dim0: builtins.int | str, dim1: builtins.int | str) -> Tensor:
    """Return a view with two dims swapped."""
def tril(input: TensorLike, diagonal: builtins.int = 0, *, out: TensorLike | None = None) -> Tensor:
    """Return `input` with zeros above a diagonal of its last two dims."""
def triu(input: TensorLike, diagonal: builtins.int = 0, *, out: TensorLike | None = None) -> Tensor:
    """Return `input` with zeros below a diagonal of its last two dims."""
def trunc(input: TensorLike, *, out: TensorLike | None = None) -> Tensor:
    """Round toward zero to an integer, keeping the dtype."""
def unbind(input: TensorLike, dim: builtins.int | str = 0) -> builtins.tuple[Tensor, ...]:
    """Return the view at each index of a dim, without that dim."""
def unflatten(input: TensorLike, dim: builtins.int | str, sizes: Sequence[builtins.int | builtins.tuple[str | None, builtins.int]]) -> Tensor:
    """Return a view with one dim split into several, each a size or a (name, size) pair.

    One size may be -1."""
def unfold(input: TensorLike, dimension: builtins.int | str, size: builtins.int, step: builtins.int) -> Tensor:
    """Return a view of windows of `size` elements, `step` apart, along a new unnamed last dim."""
def unique(input: TensorLike, sorted: builtins.bool = True, return_inverse: builtins.bool = False, return_counts: builtins.bool = False) -> Any:
    """Return the distinct elements, sorted. As in PyTorch, every NaN is distinct.

    If asked, also return each element's place among them, and how often each occurs."""
def unsqueeze(input: TensorLike, dim: builtins.int | str) -> Tensor:
    """Return a view with an unnamed dim of size 1 at position `dim`, or before the dim so named."""
def var(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, unbiased: builtins.bool = True, keepdim: builtins.bool = False, *, correction: builtins.float | None = None, out: TensorLike | None = None) -> Tensor:
    """Return the variance over `dim`, or over all dims, computed in float64.

    The squares are divided by the count less `correction`, which is 1, or 0 if not `unbiased`."""
def var_mean(input: TensorLike, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, unbiased: builtins.bool = True, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> builtins.tuple[Tensor, Tensor]:
    """Return `var` and `mean`."""
@overload
def view(input: TensorLike, shape: builtins.int | Sequence[builtins.int] | DTypeLike) -> Tensor:
    """Like `reshape`, but it fails rather than copy. Given a dtype, it shows the bits as that.

    The method also takes a dtype of another width, which rescales the last dim, and is not traced."""
@overload
def view(input: TensorLike, *shape: builtins.int) -> Tensor:
    """Like `reshape`, but it fails rather than copy. Given a dtype, it shows the bits as that.

    The method also takes a dtype of another width, which rescales the last dim, and is not traced."""
def view_as(input: TensorLike, other: TensorLike) -> Tensor:
    """Return a view with the shape and names of `other`, or fail rather than copy."""
def where(condition: TensorLike, input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input` where `condition` is true, and `other` elsewhere."""
def xlogy(input: TensorLike | builtins.float, other: TensorLike | builtins.float, *, out: TensorLike | None = None) -> Tensor:
    """Return `input * log(other)`, which is 0 where `input` is 0, unless `other` is NaN."""
@overload
def zeros(size: builtins.int | Sequence[builtins.int], *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
    """Return a tensor of zeros, float32 by default."""
@overload
def zeros(*size: builtins.int, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
    """Return a tensor of zeros, float32 by default."""
def zeros_like(input: TensorLike, *, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """Return zeros with the shape, layout and names of `input`."""
