# Written by scripts/write_stubs.py from the operator table. Do not edit.
import builtins
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, overload

from lanewise.tensor.api.annotations import *
from lanewise.tracing.tensor_base import TensorBase
from lanewise.tensor.tensor import Tensor

class Methods(TensorBase):
    def __abs__(self, /) -> Tensor:
        """Return the absolute value. The lowest signed integer wraps to itself."""
    def __add__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __and__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __eq__(self, other: TensorLike | builtins.float, /) -> Tensor:  # type: ignore[override]
        ...
    def __floordiv__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __ge__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __getitem__(self, key: Any, /) -> Tensor:
        """Index by integers, slices, None, `...`, lists, integer tensors, masks, or a dict of those."""
    def __gt__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __iadd__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __iand__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __ifloordiv__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __ilshift__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __imod__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __imul__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __invert__(self, /) -> Tensor:
        """Return `~input`."""
    def __ior__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __ipow__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __irshift__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __isub__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __itruediv__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __ixor__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __le__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __lshift__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __lt__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __matmul__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __mod__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __mul__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __ne__(self, other: TensorLike | builtins.float, /) -> Tensor:  # type: ignore[override]
        ...
    def __neg__(self, /) -> Tensor:
        """Return `-input`. Integers wrap."""
    def __or__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __pos__(self, /) -> Tensor:
        """Return `input` itself."""
    def __pow__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __radd__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rand__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rfloordiv__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rlshift__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rmatmul__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rmod__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rmul__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __ror__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rpow__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rrshift__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rshift__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rsub__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rtruediv__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __rxor__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __setitem__(self, key: Any, value: Any, /) -> None:
        """Write a number, or a tensor that broadcasts, to the elements that `self[key]` reads."""
    def __sub__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __truediv__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def __xor__(self, other: TensorLike | builtins.float, /) -> Tensor:
        ...
    def abs(self, /) -> Tensor:
        """Return the absolute value. The lowest signed integer wraps to itself."""
    def abs_(self, /) -> Tensor:
        """The in-place form of `abs`. It returns the tensor itself."""
    def acos(self, /) -> Tensor:
        """Return the inverse cosine, in [0, pi]."""
    def acos_(self, /) -> Tensor:
        """The in-place form of `acos`. It returns the tensor itself."""
    def acosh(self, /) -> Tensor:
        """Return the inverse hyperbolic cosine."""
    def acosh_(self, /) -> Tensor:
        """The in-place form of `acosh`. It returns the tensor itself."""
    def add(self, /, other: TensorLike | builtins.float, *, alpha: builtins.float | None = None) -> Tensor:
        """Return `input + alpha * other`. On bools this is `or`."""
    def add_(self, /, other: TensorLike | builtins.float, *, alpha: builtins.float | None = None) -> Tensor:
        """The in-place form of `add`. It returns the tensor itself."""
    def addcdiv(self, /, tensor1: TensorLike, tensor2: TensorLike, *, value: builtins.float = 1) -> Tensor:
        """Return `input + value * tensor1 / tensor2`."""
    def addcdiv_(self, /, tensor1: TensorLike, tensor2: TensorLike, *, value: builtins.float = 1) -> Tensor:
        """The in-place form of `addcdiv`. It returns the tensor itself."""
    def addcmul(self, /, tensor1: TensorLike, tensor2: TensorLike, *, value: builtins.float = 1) -> Tensor:
        """Return `input + value * tensor1 * tensor2`."""
    def addcmul_(self, /, tensor1: TensorLike, tensor2: TensorLike, *, value: builtins.float = 1) -> Tensor:
        """The in-place form of `addcmul`. It returns the tensor itself."""
    def addmm(self, /, mat1: TensorLike, mat2: TensorLike, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """Return `beta * input + alpha * (mat1 @ mat2)`. If beta is 0, even NaNs of `input` vanish."""
    def addmm_(self, /, mat1: TensorLike, mat2: TensorLike, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """The in-place form of `addmm`. It returns the tensor itself."""
    def addmv(self, /, mat: TensorLike, vec: TensorLike, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """`addmm` for a matrix and a vector."""
    def addmv_(self, /, mat: TensorLike, vec: TensorLike, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """The in-place form of `addmv`. It returns the tensor itself."""
    def align_as(self, /, other: Tensor) -> Tensor:
        """Return `align_to(*other.names)`."""
    def align_to(self, /, *names: str | EllipsisType | None) -> Tensor:
        """Return a view with the dims in this order, and a dim of size 1 for each name that is new.

        Every dim must be listed, unless `...` stands for the rest, in their order."""
    def all(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Return whether every element is nonzero. As in PyTorch, uint8 input gives uint8."""
    def allclose(self, /, other: TensorLike, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> builtins.bool:
        """Return whether `isclose` holds everywhere. `jit` leaves it to Python."""
    def amax(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Return the largest element over `dim`, or over all dims. A NaN wins, and +0 is above -0."""
    def amin(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Return the smallest element over `dim`, or over all dims. A NaN wins, and -0 is below +0."""
    def aminmax(self, /, *, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False) -> MinMax[Tensor]:
        """Return `amin` and `amax`, as `(min, max)`."""
    def any(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Return whether any element is nonzero. As in PyTorch, uint8 input gives uint8."""
    def argmax(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Return the first position of the largest element, or of a NaN.

        Over several dims, or by default all, the position counts through them in C order."""
    def argmin(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Return the first position of the smallest element, or of a NaN.

        Over several dims, or by default all, the position counts through them in C order."""
    def argsort(self, /, dim: builtins.int | str = -1, descending: builtins.bool = False, stable: builtins.bool = False) -> Tensor:
        """Return the positions that `sort` gives."""
    def asin(self, /) -> Tensor:
        """Return the inverse sine, in [-pi/2, pi/2]."""
    def asin_(self, /) -> Tensor:
        """The in-place form of `asin`. It returns the tensor itself."""
    def asinh(self, /) -> Tensor:
        """Return the inverse hyperbolic sine."""
    def asinh_(self, /) -> Tensor:
        """The in-place form of `asinh`. It returns the tensor itself."""
    def atan(self, /) -> Tensor:
        """Return the inverse tangent, in [-pi/2, pi/2]."""
    def atan2(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return the angle of the point (`other`, `input`), in [-pi, pi]."""
    def atan2_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `atan2`. It returns the tensor itself."""
    def atan_(self, /) -> Tensor:
        """The in-place form of `atan`. It returns the tensor itself."""
    def atanh(self, /) -> Tensor:
        """Return the inverse hyperbolic tangent."""
    def atanh_(self, /) -> Tensor:
        """The in-place form of `atanh`. It returns the tensor itself."""
    def baddbmm(self, /, batch1: TensorLike, batch2: TensorLike, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """`addmm` for two batches of matrices."""
    def baddbmm_(self, /, batch1: TensorLike, batch2: TensorLike, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """The in-place form of `baddbmm`. It returns the tensor itself."""
    def bfloat16(self, /) -> Tensor:
        """Convert to bfloat16."""
    def bincount(self, /, weights: TensorLike | None = None, minlength: builtins.int = 0) -> Tensor:
        """Return how often each integer from 0 up occurs in a vector, or the sum of its `weights`."""
    def bitwise_and(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input & other`."""
    def bitwise_and_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `bitwise_and`. It returns the tensor itself."""
    def bitwise_left_shift(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input << other`. A count that is negative or too large gives 0."""
    def bitwise_left_shift_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `bitwise_left_shift`. It returns the tensor itself."""
    def bitwise_not(self, /) -> Tensor:
        """Return `~input`."""
    def bitwise_not_(self, /) -> Tensor:
        """The in-place form of `bitwise_not`. It returns the tensor itself."""
    def bitwise_or(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input | other`."""
    def bitwise_or_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `bitwise_or`. It returns the tensor itself."""
    def bitwise_right_shift(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input >> other`. A count that is negative or too large leaves only the sign."""
    def bitwise_right_shift_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `bitwise_right_shift`. It returns the tensor itself."""
    def bitwise_xor(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input ^ other`."""
    def bitwise_xor_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `bitwise_xor`. It returns the tensor itself."""
    def bmm(self, /, mat2: TensorLike) -> Tensor:
        """Return the products of two equally long stacks of matrices."""
    def bool(self, /) -> Tensor:
        """Convert to bool."""
    def broadcast_to(self, /, size: builtins.int | Sequence[builtins.int]) -> Tensor:
        """The same as `expand`."""
    def byte(self, /) -> Tensor:
        """Convert to uint8."""
    def ceil(self, /) -> Tensor:
        """Round up to an integer, keeping the dtype."""
    def ceil_(self, /) -> Tensor:
        """The in-place form of `ceil`. It returns the tensor itself."""
    def celu(self, /, alpha: builtins.float = 1.0) -> Tensor:
        """Return `input` where it is positive, and `alpha * expm1(input / alpha)` elsewhere."""
    def celu_(self, /, alpha: builtins.float = 1.0) -> Tensor:
        """The in-place form of `celu`. It returns the tensor itself."""
    def char(self, /) -> Tensor:
        """Convert to int8."""
    def chunk(self, /, chunks: builtins.int, dim: builtins.int | str = 0) -> builtins.tuple[Tensor, ...]:
        """Return at most `chunks` views of a dim, all equally long but the last."""
    def clamp(self, /, min: TensorLike | builtins.float | None = None, max: TensorLike | builtins.float | None = None) -> Tensor:
        """Limit `input` to [min, max]. Where the bounds cross, `max` wins. A NaN in any gives NaN."""
    def clamp_(self, /, min: TensorLike | builtins.float | None = None, max: TensorLike | builtins.float | None = None) -> Tensor:
        """The in-place form of `clamp`. It returns the tensor itself."""
    def clamp_max(self, /, max: TensorLike | builtins.float) -> Tensor:
        """Return `clamp(input, max=max)`."""
    def clamp_max_(self, /, max: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `clamp_max`. It returns the tensor itself."""
    def clamp_min(self, /, min: TensorLike | builtins.float) -> Tensor:
        """Return `clamp(input, min=min)`."""
    def clamp_min_(self, /, min: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `clamp_min`. It returns the tensor itself."""
    def clip(self, /, min: TensorLike | builtins.float | None = None, max: TensorLike | builtins.float | None = None) -> Tensor:
        """Limit `input` to [min, max]. Where the bounds cross, `max` wins. A NaN in any gives NaN."""
    def clip_(self, /, min: TensorLike | builtins.float | None = None, max: TensorLike | builtins.float | None = None) -> Tensor:
        """The in-place form of `clamp`. It returns the tensor itself."""
    def clone(self, /) -> Tensor:
        """Return a copy with memory of its own, whose dims lie in the same order."""
    def contiguous(self, /) -> Tensor:
        """Return `input` if it is dense and in C order, and otherwise a copy that is."""
    def contract(self, /, other: TensorLike, dims: builtins.int | str | Sequence[builtins.int | str]) -> Tensor:
        """Return the sum over `dims` of the product of two tensors whose dims are paired by name.

        Both must have each of `dims`; a position counts in `input`. Other names that they share are
        batch dims. The result has the remaining dims of `input`, then those that only `other` has."""
    def copysign(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return the magnitude of `input` with the sign of `other`, as floats."""
    def copysign_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `copysign`. It returns the tensor itself."""
    def cos(self, /) -> Tensor:
        """Return the cosine, accurately for every finite argument."""
    def cos_(self, /) -> Tensor:
        """The in-place form of `cos`. It returns the tensor itself."""
    def cosh(self, /) -> Tensor:
        """Return the hyperbolic cosine."""
    def cosh_(self, /) -> Tensor:
        """The in-place form of `cosh`. It returns the tensor itself."""
    def count_nonzero(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None) -> Tensor:
        """Return how many elements are nonzero, over `dim` or over all dims."""
    def cummax(self, /, dim: builtins.int | str) -> ValuesIndices[Tensor]:
        """Return the running maximum along a dim, and where it last occurred. A NaN stays."""
    def cummin(self, /, dim: builtins.int | str) -> ValuesIndices[Tensor]:
        """Return the running minimum along a dim, and where it last occurred. A NaN stays."""
    def cumprod(self, /, dim: builtins.int | str, *, dtype: DTypeLike | None = None) -> Tensor:
        """Return the running product along a dim. Floats multiply in float64, and integers in int64."""
    def cumprod_(self, /, dim: builtins.int | str, *, dtype: DTypeLike | None = None) -> Tensor:
        """The in-place form of `cumprod`. It returns the tensor itself."""
    def cumsum(self, /, dim: builtins.int | str, *, dtype: DTypeLike | None = None) -> Tensor:
        """Return the running sum along a dim. Floats add in float64, and integers in int64."""
    def cumsum_(self, /, dim: builtins.int | str, *, dtype: DTypeLike | None = None) -> Tensor:
        """The in-place form of `cumsum`. It returns the tensor itself."""
    def detach(self, /) -> Tensor:
        """Return a view of `input` that `grad` treats as a constant."""
    def diag(self, /, diagonal: builtins.int = 0) -> Tensor:
        """Return a copy of a matrix's diagonal, or a matrix of zeros with a vector on that diagonal."""
    def diagonal(self, /, offset: builtins.int = 0, dim1: builtins.int | str = 0, dim2: builtins.int | str = 1) -> Tensor:
        """Return a view of the elements `[i, i + offset]` of two dims, along a new unnamed last dim."""
    def diff(self, /, n: builtins.int = 1, dim: builtins.int | str = -1) -> Tensor:
        """Return each element minus the one before it along a dim, `n` times over."""
    def digamma(self, /) -> Tensor:
        """Return the derivative of `lgamma`."""
    def digamma_(self, /) -> Tensor:
        """The in-place form of `digamma`. It returns the tensor itself."""
    def div(self, /, other: TensorLike | builtins.float, *, rounding_mode: str | None = None) -> Tensor:
        """Return `input / other`, as floats unless `rounding_mode` is "trunc" or "floor"."""
    def div_(self, /, other: TensorLike | builtins.float, *, rounding_mode: str | None = None) -> Tensor:
        """The in-place form of `div`. It returns the tensor itself."""
    def dot(self, /, tensor: TensorLike) -> Tensor:
        """Return the inner product of two vectors."""
    def double(self, /) -> Tensor:
        """Convert to float64."""
    def elu(self, /, alpha: builtins.float = 1.0) -> Tensor:
        """Return `input` where it is positive, and `alpha * expm1(input)` elsewhere."""
    def elu_(self, /, alpha: builtins.float = 1.0) -> Tensor:
        """The in-place form of `elu`. It returns the tensor itself."""
    def eq(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input == other` as bools."""
    def eq_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `eq`. It returns the tensor itself."""
    def equal(self, /, other: TensorLike) -> builtins.bool:
        """Return whether two tensors have one shape and equal elements. `jit` leaves it to Python."""
    def erf(self, /) -> Tensor:
        """Return the error function."""
    def erf_(self, /) -> Tensor:
        """The in-place form of `erf`. It returns the tensor itself."""
    def erfc(self, /) -> Tensor:
        """Return `1 - erf(input)`, accurately where that is tiny."""
    def erfc_(self, /) -> Tensor:
        """The in-place form of `erfc`. It returns the tensor itself."""
    def erfinv(self, /) -> Tensor:
        """Return the inverse of the error function."""
    def erfinv_(self, /) -> Tensor:
        """The in-place form of `erfinv`. It returns the tensor itself."""
    def exp(self, /) -> Tensor:
        """Return e to the power of `input`."""
    def exp2(self, /) -> Tensor:
        """Return 2 to the power of `input`."""
    def exp2_(self, /) -> Tensor:
        """The in-place form of `exp2`. It returns the tensor itself."""
    def exp_(self, /) -> Tensor:
        """The in-place form of `exp`. It returns the tensor itself."""
    @overload
    def expand(self, /, size: builtins.int | Sequence[builtins.int]) -> Tensor:
        """Return a view that repeats dims of size 1, and adds dims in front. -1 keeps a size."""
    @overload
    def expand(self, /, *size: builtins.int) -> Tensor:
        """Return a view that repeats dims of size 1, and adds dims in front. -1 keeps a size."""
    def expand_as(self, /, other: TensorLike) -> Tensor:
        """Return a view that is broadcast to the shape of `other`, after aligning to it by name."""
    def expm1(self, /) -> Tensor:
        """Return `exp(input) - 1`, accurately near 0."""
    def expm1_(self, /) -> Tensor:
        """The in-place form of `expm1`. It returns the tensor itself."""
    @overload
    def flatten(self, /, start_dim: builtins.int | str = 0, end_dim: builtins.int | str = -1, out_dim: str | None = None) -> Tensor:
        """Merge dims into one, named `out_dim`: those from start to end, or a list of adjacent ones.

        The result is a view if possible, and otherwise a copy."""
    @overload
    def flatten(self, /, dims: Sequence[builtins.int | str], out_dim: str | None = None) -> Tensor:
        """Merge dims into one, named `out_dim`: those from start to end, or a list of adjacent ones.

        The result is a view if possible, and otherwise a copy."""
    @overload
    def flip(self, /, dims: builtins.int | str | Sequence[builtins.int | str]) -> Tensor:
        """Return a copy that is reversed along `dims`."""
    @overload
    def flip(self, /, *dims: builtins.int | str) -> Tensor:
        """Return a copy that is reversed along `dims`."""
    def float(self, /) -> Tensor:
        """Convert to float32."""
    def floor(self, /) -> Tensor:
        """Round down to an integer, keeping the dtype."""
    def floor_(self, /) -> Tensor:
        """The in-place form of `floor`. It returns the tensor itself."""
    def floor_divide(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return the floor of the exact quotient. An integer zero divisor raises."""
    def floor_divide_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `floor_divide`. It returns the tensor itself."""
    def fmax(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return the larger operand, ignoring a NaN unless both are."""
    def fmax_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `fmax`. It returns the tensor itself."""
    def fmin(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return the smaller operand, ignoring a NaN unless both are."""
    def fmin_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `fmin`. It returns the tensor itself."""
    def fmod(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return the exact remainder, with the sign of `input`. An integer zero divisor raises."""
    def fmod_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `fmod`. It returns the tensor itself."""
    def frac(self, /) -> Tensor:
        """Return `input - trunc(input)`."""
    def frac_(self, /) -> Tensor:
        """The in-place form of `frac`. It returns the tensor itself."""
    def gather(self, /, dim: builtins.int | str, index: TensorLike) -> Tensor:
        """Return, in the shape of `index`, the elements of `input` at those positions along a dim."""
    def ge(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input >= other` as bools."""
    def ge_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `ge`. It returns the tensor itself."""
    def gelu(self, /, *, approximate: str = 'none') -> Tensor:
        """Return `input` times the normal distribution function, or times its "tanh" approximation."""
    def gelu_(self, /, *, approximate: str = 'none') -> Tensor:
        """The in-place form of `gelu`. It returns the tensor itself."""
    def gt(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input > other` as bools."""
    def gt_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `gt`. It returns the tensor itself."""
    def half(self, /) -> Tensor:
        """Convert to float16."""
    def hardsigmoid(self, /) -> Tensor:
        """Return `relu6(input + 3) / 6`."""
    def hardsigmoid_(self, /) -> Tensor:
        """The in-place form of `hardsigmoid`. It returns the tensor itself."""
    def hardswish(self, /) -> Tensor:
        """Return `input * hardsigmoid(input)`."""
    def hardswish_(self, /) -> Tensor:
        """The in-place form of `hardswish`. It returns the tensor itself."""
    def hardtanh(self, /, min_val: builtins.float = -1.0, max_val: builtins.float = 1.0) -> Tensor:
        """Limit `input` to [min_val, max_val], keeping its dtype. At the limits the gradient is 0."""
    def hardtanh_(self, /, min_val: builtins.float = -1.0, max_val: builtins.float = 1.0) -> Tensor:
        """The in-place form of `hardtanh`. It returns the tensor itself."""
    def hypot(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `sqrt(input**2 + other**2)`, without overflow or underflow on the way."""
    def hypot_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `hypot`. It returns the tensor itself."""
    def index_add(self, /, dim: builtins.int | str, index: TensorLike, source: TensorLike, *, alpha: builtins.float | None = None) -> Tensor:
        """Return `input` with the slices of `alpha * source` added at `index`, in their order."""
    def index_add_(self, /, dim: builtins.int | str, index: TensorLike, source: TensorLike, *, alpha: builtins.float | None = None) -> Tensor:
        """The in-place form of `index_add`. It returns the tensor itself."""
    def index_copy(self, /, dim: builtins.int | str, index: TensorLike, source: TensorLike) -> Tensor:
        """Return `input` with the slices of `source` at `index`. Of equal indices the last wins."""
    def index_copy_(self, /, dim: builtins.int | str, index: TensorLike, source: TensorLike) -> Tensor:
        """The in-place form of `index_copy`. It returns the tensor itself."""
    def index_fill(self, /, dim: builtins.int | str, index: TensorLike, value: TensorLike | builtins.float) -> Tensor:
        """Return `input` with `value`, a number or a 0-d tensor, at the given indices of a dim."""
    def index_fill_(self, /, dim: builtins.int | str, index: TensorLike, value: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `index_fill`. It returns the tensor itself."""
    def index_put(self, /, indices: Sequence[TensorLike], values: TensorLike | builtins.float, accumulate: builtins.bool = False) -> Tensor:
        """Return `input` with `values` written, or added, to `input[indices]`.

        Where indices meet, the last value wins, or they are added in order."""
    def index_put_(self, /, indices: Sequence[TensorLike], values: TensorLike | builtins.float, accumulate: builtins.bool = False) -> Tensor:
        """The in-place form of `index_put`. It returns the tensor itself."""
    def index_select(self, /, dim: builtins.int | str, index: TensorLike) -> Tensor:
        """Return the slices of `input` at a vector of indices along a dim."""
    def int(self, /) -> Tensor:
        """Convert to int32."""
    def isclose(self, /, other: TensorLike | builtins.float, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> Tensor:
        """Return where `abs(input - other) <= atol + rtol * abs(other)`, or the two are equal."""
    def isfinite(self, /) -> Tensor:
        """Return where `input` is neither infinite nor NaN."""
    def isinf(self, /) -> Tensor:
        """Return where `input` is infinite."""
    def isnan(self, /) -> Tensor:
        """Return where `input` is NaN."""
    def kthvalue(self, /, k: builtins.int, dim: builtins.int | str | Sequence[builtins.int | str] = -1, keepdim: builtins.bool = False) -> ValuesIndices[Tensor]:
        """Return the k-th smallest elements along `dim`, counting from 1, and their positions.

        The order is that of `sort`: equal elements keep theirs, and NaNs come last."""
    def layer_norm(self, /, normalized_shape: builtins.int | Sequence[builtins.int], weight: TensorLike | None = None, bias: TensorLike | None = None, eps: builtins.float = 1e-05) -> Tensor:
        """Return `input` with mean 0 and variance 1 over its last dims, times `weight`, plus `bias`."""
    def le(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input <= other` as bools."""
    def le_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `le`. It returns the tensor itself."""
    def leaky_relu(self, /, negative_slope: builtins.float = 0.01) -> Tensor:
        """Return `input` where it is positive, and `negative_slope * input` elsewhere."""
    def leaky_relu_(self, /, negative_slope: builtins.float = 0.01) -> Tensor:
        """The in-place form of `leaky_relu`. It returns the tensor itself."""
    def lerp(self, /, end: TensorLike, weight: TensorLike | builtins.float) -> Tensor:
        """Return `input + weight * (end - input)`, which is exact at weights 0 and 1."""
    def lerp_(self, /, end: TensorLike, weight: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `lerp`. It returns the tensor itself."""
    def lgamma(self, /) -> Tensor:
        """Return the logarithm of the gamma function's absolute value."""
    def lgamma_(self, /) -> Tensor:
        """The in-place form of `lgamma`. It returns the tensor itself."""
    def linear(self, /, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
        """Return `input @ weight.T + bias`, for a weight of shape (outputs, inputs)."""
    def log(self, /) -> Tensor:
        """Return the natural logarithm."""
    def log10(self, /) -> Tensor:
        """Return the logarithm to base 10."""
    def log10_(self, /) -> Tensor:
        """The in-place form of `log10`. It returns the tensor itself."""
    def log1p(self, /) -> Tensor:
        """Return `log(1 + input)`, accurately near 0."""
    def log1p_(self, /) -> Tensor:
        """The in-place form of `log1p`. It returns the tensor itself."""
    def log2(self, /) -> Tensor:
        """Return the logarithm to base 2."""
    def log2_(self, /) -> Tensor:
        """The in-place form of `log2`. It returns the tensor itself."""
    def log_(self, /) -> Tensor:
        """The in-place form of `log`. It returns the tensor itself."""
    def log_softmax(self, /, dim: builtins.int | str | Sequence[builtins.int | str], dtype: DTypeLike | None = None) -> Tensor:
        """Return the logarithm of `softmax`, without its underflow."""
    def logaddexp(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `log(exp(input) + exp(other))`, without overflow."""
    def logaddexp_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `logaddexp`. It returns the tensor itself."""
    def logical_and(self, /, other: TensorLike) -> Tensor:
        """Return where both are nonzero."""
    def logical_and_(self, /, other: TensorLike) -> Tensor:
        """The in-place form of `logical_and`. It returns the tensor itself."""
    def logical_not(self, /) -> Tensor:
        """Return where `input` is zero."""
    def logical_not_(self, /) -> Tensor:
        """The in-place form of `logical_not`. It returns the tensor itself."""
    def logical_or(self, /, other: TensorLike) -> Tensor:
        """Return where either is nonzero."""
    def logical_or_(self, /, other: TensorLike) -> Tensor:
        """The in-place form of `logical_or`. It returns the tensor itself."""
    def logical_xor(self, /, other: TensorLike) -> Tensor:
        """Return where exactly one is nonzero."""
    def logical_xor_(self, /, other: TensorLike) -> Tensor:
        """The in-place form of `logical_xor`. It returns the tensor itself."""
    def logit(self, /, eps: builtins.float | None = None) -> Tensor:
        """Return `log(input / (1 - input))`, after clamping to [eps, 1 - eps] if `eps` is given."""
    def logit_(self, /, eps: builtins.float | None = None) -> Tensor:
        """The in-place form of `logit`. It returns the tensor itself."""
    def logsigmoid(self, /) -> Tensor:
        """Return `log(sigmoid(input))`, accurately at both ends."""
    def logsigmoid_(self, /) -> Tensor:
        """The in-place form of `logsigmoid`. It returns the tensor itself."""
    def logsumexp(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Return `log(sum(exp(input)))` over `dim`, or over all dims, without overflow."""
    def long(self, /) -> Tensor:
        """Convert to int64."""
    def lt(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input < other` as bools."""
    def lt_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `lt`. It returns the tensor itself."""
    def masked_fill(self, /, mask: TensorLike, value: TensorLike | builtins.float) -> Tensor:
        """Return `input` with `value`, a number or a 0-d tensor, wherever `mask` is true."""
    def masked_fill_(self, /, mask: TensorLike, value: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `masked_fill`. It returns the tensor itself."""
    def masked_select(self, /, mask: TensorLike) -> Tensor:
        """Return a vector of the elements at which `mask` is true, in C order."""
    def matmul(self, /, other: TensorLike) -> Tensor:
        """Return the matrix product `input @ other`. Dims before the last two broadcast.

        A vector counts as a row on the left and as a column on the right. The operands must have one
        dtype. Half types are summed in float32 and rounded once, and integers wrap."""
    @overload
    def max(self, /, dim: None = None, keepdim: builtins.bool = False) -> Tensor:
        """Return the largest element. With `dim`, return those along it and their `argmax`.

        With a tensor in the place of `dim`, it is `maximum`."""
    @overload
    def max(self, /, dim: builtins.int | str | Sequence[builtins.int | str], keepdim: builtins.bool = False) -> ValuesIndices[Tensor]:
        """Return the largest element. With `dim`, return those along it and their `argmax`.

        With a tensor in the place of `dim`, it is `maximum`."""
    @overload
    def max(self, other: TensorLike, /) -> Tensor:
        """Return the largest element. With `dim`, return those along it and their `argmax`.

        With a tensor in the place of `dim`, it is `maximum`."""
    def maximum(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return the larger operand. A NaN in either gives NaN, and +0 is above -0."""
    def maximum_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `maximum`. It returns the tensor itself."""
    def mean(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None) -> Tensor:
        """Return the mean over `dim`, or over all dims. Integer input needs a float `dtype`."""
    @overload
    def median(self, /, dim: None = None, keepdim: builtins.bool = False) -> Tensor:
        """Return the lower middle element. With `dim`, return those along it and their positions.

        Equal elements rank in the order of their positions, which count through several dims in C
        order. A NaN makes the median NaN, at the first NaN's position."""
    @overload
    def median(self, /, dim: builtins.int | str | Sequence[builtins.int | str], keepdim: builtins.bool = False) -> ValuesIndices[Tensor]:
        """Return the lower middle element. With `dim`, return those along it and their positions.

        Equal elements rank in the order of their positions, which count through several dims in C
        order. A NaN makes the median NaN, at the first NaN's position."""
    @overload
    def min(self, /, dim: None = None, keepdim: builtins.bool = False) -> Tensor:
        """Return the smallest element. With `dim`, return those along it and their `argmin`.

        With a tensor in the place of `dim`, it is `minimum`."""
    @overload
    def min(self, /, dim: builtins.int | str | Sequence[builtins.int | str], keepdim: builtins.bool = False) -> ValuesIndices[Tensor]:
        """Return the smallest element. With `dim`, return those along it and their `argmin`.

        With a tensor in the place of `dim`, it is `minimum`."""
    @overload
    def min(self, other: TensorLike, /) -> Tensor:
        """Return the smallest element. With `dim`, return those along it and their `argmin`.

        With a tensor in the place of `dim`, it is `minimum`."""
    def minimum(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return the smaller operand. A NaN in either gives NaN, and -0 is below +0."""
    def minimum_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `minimum`. It returns the tensor itself."""
    def mish(self, /) -> Tensor:
        """Return `input * tanh(softplus(input))`."""
    def mish_(self, /) -> Tensor:
        """The in-place form of `mish`. It returns the tensor itself."""
    def mm(self, /, mat2: TensorLike) -> Tensor:
        """Return the product of two matrices."""
    def mode(self, /, dim: builtins.int | str | Sequence[builtins.int | str] = -1, keepdim: builtins.bool = False) -> ValuesIndices[Tensor]:
        """Return the smallest of the most frequent elements along `dim`, and its last position.

        All NaNs count as one value, the largest, and -0 counts with +0. Over several dims, the
        position counts through them in C order."""
    def movedim(self, /, source: builtins.int | str | Sequence[builtins.int | str], destination: builtins.int | str | Sequence[builtins.int | str]) -> Tensor:
        """Return a view with the `source` dims moved to where the `destination` dims are now."""
    def mul(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input * other`. On bools this is `and`."""
    def mul_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `mul`. It returns the tensor itself."""
    def mv(self, /, vec: TensorLike) -> Tensor:
        """Return the product of a matrix and a vector."""
    def nan_to_num(self, /, nan: builtins.float | None = 0.0, posinf: builtins.float | None = None, neginf: builtins.float | None = None) -> Tensor:
        """Replace NaN and the infinities, by default with 0 and the extreme finite numbers."""
    def nan_to_num_(self, /, nan: builtins.float | None = 0.0, posinf: builtins.float | None = None, neginf: builtins.float | None = None) -> Tensor:
        """The in-place form of `nan_to_num`. It returns the tensor itself."""
    def nanmean(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None) -> Tensor:
        """Return the `mean` of the elements that are not NaN, or NaN if there are none."""
    @overload
    def nanmedian(self, /, dim: None = None, keepdim: builtins.bool = False, *, where: TensorLike | None = None, nodata: builtins.float | None = None) -> Tensor:
        """Return the `median` of the elements that are not NaN, not `nodata`, and true in `where`.

        A slice with none gives `nodata`, or else NaN, at position 0. Integers have no NaN, so for them
        such a slice is an error unless `nodata` is given."""
    @overload
    def nanmedian(self, /, dim: builtins.int | str | Sequence[builtins.int | str], keepdim: builtins.bool = False, *, where: TensorLike | None = None, nodata: builtins.float | None = None) -> ValuesIndices[Tensor]:
        """Return the `median` of the elements that are not NaN, not `nodata`, and true in `where`.

        A slice with none gives `nodata`, or else NaN, at position 0. Integers have no NaN, so for them
        such a slice is an error unless `nodata` is given."""
    def nanmode(self, /, dim: builtins.int | str | Sequence[builtins.int | str] = -1, keepdim: builtins.bool = False, *, where: TensorLike | None = None, nodata: builtins.float | None = None) -> ValuesIndices[Tensor]:
        """Return the `mode` of the elements that are not NaN, not `nodata`, and true in `where`.

        A slice with nothing left gives `nodata`, or else NaN, at position 0."""
    def nanquantile(self, /, q: TensorLike | builtins.float | Sequence[builtins.float], dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear', where: TensorLike | None = None, nodata: builtins.float | None = None) -> Tensor:
        """Return the `quantile` of the elements that are not NaN, not `nodata`, and true in `where`.

        A slice with none gives `nodata`, or else NaN."""
    def nansum(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None) -> Tensor:
        """Return the `sum` of the elements that are not NaN."""
    def narrow(self, /, dim: builtins.int | str, start: builtins.int, length: builtins.int) -> Tensor:
        """Return the view of `length` elements of a dim, from `start`."""
    def ne(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input != other` as bools."""
    def ne_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `ne`. It returns the tensor itself."""
    def neg(self, /) -> Tensor:
        """Return `-input`. Integers wrap."""
    def neg_(self, /) -> Tensor:
        """The in-place form of `neg`. It returns the tensor itself."""
    @overload
    def new_empty(self, /, size: builtins.int | Sequence[builtins.int], *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
        """Return a tensor that is meant to be written, by default of this tensor's dtype."""
    @overload
    def new_empty(self, /, *size: builtins.int, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
        """Return a tensor that is meant to be written, by default of this tensor's dtype."""
    def new_full(self, /, size: builtins.int | Sequence[builtins.int], fill_value: builtins.float, *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
        """Return a tensor filled with one number, by default of this tensor's dtype."""
    @overload
    def new_ones(self, /, size: builtins.int | Sequence[builtins.int], *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
        """Return ones, by default of this tensor's dtype."""
    @overload
    def new_ones(self, /, *size: builtins.int, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
        """Return ones, by default of this tensor's dtype."""
    @overload
    def new_zeros(self, /, size: builtins.int | Sequence[builtins.int], *, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
        """Return zeros, by default of this tensor's dtype."""
    @overload
    def new_zeros(self, /, *size: builtins.int, dtype: DTypeLike | None = None, names: Sequence[str | None] | None = None, device: str | None = None) -> Tensor:
        """Return zeros, by default of this tensor's dtype."""
    @overload
    def nonzero(self, /, *, as_tuple: Literal[False] = False) -> Tensor:
        """Return the index of each element that is not zero: a row each, or a vector for each dim."""
    @overload
    def nonzero(self, /, *, as_tuple: Literal[True]) -> builtins.tuple[Tensor, ...]:
        """Return the index of each element that is not zero: a row each, or a vector for each dim."""
    def norm(self, /, p: builtins.float = 2, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None) -> Tensor:
        """Return the vector p-norm over `dim`, or over all dims, computed in float64.

        `p` may be 0 (the count of nonzero elements), negative or infinite."""
    def outer(self, /, vec2: TensorLike) -> Tensor:
        """Return the matrix of all products of the elements of two vectors."""
    def pad(self, /, pad: builtins.int | Sequence[builtins.int], mode: str = 'constant', value: builtins.float | None = None, *, dim: builtins.int | str | Sequence[builtins.int | str] | None = None) -> Tensor:
        """Return `input` extended by (before, after) pairs. A negative width cuts instead.

        The pairs belong to the dims in `dim`, in that order, or by default to the last dim, the one
        before it, and so on. For `a b c` and two elements before it, `mode` gives:

        - "constant": `v v a b c`, where v is `value` or 0
        - "reflect": `c b a b c`
        - "symmetric": `b a a b c`, which SciPy's ndimage calls "reflect"
        - "replicate": `a a a b c`
        - "circular": `b c a b c`"""
    @overload
    def permute(self, /, dims: builtins.int | str | Sequence[builtins.int | str]) -> Tensor:
        """Return a view with the dims in the order `dims`."""
    @overload
    def permute(self, /, *dims: builtins.int | str) -> Tensor:
        """Return a view with the dims in the order `dims`."""
    def positive(self, /) -> Tensor:
        """Return `input` itself."""
    def pow(self, /, exponent: TensorLike | builtins.float) -> Tensor:
        """Return `input ** exponent`. Integers wrap, and round toward zero for a negative tensor."""
    def pow_(self, /, exponent: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `pow`. It returns the tensor itself."""
    def prod(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None) -> Tensor:
        """Return the product over `dim`, or over all dims. Floats multiply in float64."""
    def quantile(self, /, q: TensorLike | builtins.float | Sequence[builtins.float], dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear') -> Tensor:
        """Return the `q` quantiles over `dim`, or over all dims. A vector `q` gives a leading dim.

        Of n elements, quantile q has rank `q * (n - 1)`. Between two ranks, `interpolation` is
        "linear", "lower", "higher", "midpoint" or "nearest". A NaN makes the result NaN. Integers give
        float32 if they have up to 16 bits, and otherwise float64."""
    def reciprocal(self, /) -> Tensor:
        """Return `1 / input`, as floats."""
    def reciprocal_(self, /) -> Tensor:
        """The in-place form of `reciprocal`. It returns the tensor itself."""
    def refine_names(self, /, *names: str | EllipsisType | None) -> Tensor:
        """Return a view in which unnamed dims have these names. Named dims must have them already.

        One `...` among the names keeps those that it spans."""
    def relu(self, /) -> Tensor:
        """Return `input` with negative numbers replaced by 0."""
    def relu6(self, /) -> Tensor:
        """Return `hardtanh(input, 0, 6)`."""
    def relu6_(self, /) -> Tensor:
        """The in-place form of `relu6`. It returns the tensor itself."""
    def relu_(self, /) -> Tensor:
        """The in-place form of `relu`. It returns the tensor itself."""
    def remainder(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return the exact remainder, with the sign of `other`. An integer zero divisor raises."""
    def remainder_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `remainder`. It returns the tensor itself."""
    def rename(self, /, *names: str | EllipsisType | None, **changes: str | None) -> Tensor:
        """Return a view with other names: all of them in order, `old=new` keywords, or None for none.

        One `...` among the names keeps those that it spans."""
    def rename_(self, /, *names: str | EllipsisType | None, **changes: str | None) -> Tensor:
        """The in-place form of `rename`. It returns the tensor itself."""
    @overload
    def repeat(self, /, repeats: builtins.int | Sequence[builtins.int]) -> Tensor:
        """Return copies of `input` side by side along each dim. Extra counts add dims in front."""
    @overload
    def repeat(self, /, *repeats: builtins.int) -> Tensor:
        """Return copies of `input` side by side along each dim. Extra counts add dims in front."""
    def repeat_interleave(self, /, repeats: TensorLike | builtins.int, dim: builtins.int | str | None = None, *, output_size: builtins.int | None = None) -> Tensor:
        """Repeat each element along a dim, or of the flattened input: equally often, or by a vector.

        `output_size` is the size of that dim in the result, if it is known."""
    @overload
    def reshape(self, /, shape: builtins.int | Sequence[builtins.int]) -> Tensor:
        """Return the elements in C order with another shape: a view if possible, else a copy."""
    @overload
    def reshape(self, /, *shape: builtins.int) -> Tensor:
        """Return the elements in C order with another shape: a view if possible, else a copy."""
    def reshape_as(self, /, other: TensorLike) -> Tensor:
        """Return the elements in C order with the shape and names of `other`."""
    def roll(self, /, shifts: builtins.int | Sequence[builtins.int], dims: builtins.int | str | Sequence[builtins.int | str] | None = None) -> Tensor:
        """Return a copy that is rotated by a shift along each of `dims`, or as if it were flat."""
    def round(self, /, *, decimals: builtins.int = 0) -> Tensor:
        """Round to `decimals` places, with ties to even. Only floats take `decimals`."""
    def round_(self, /, *, decimals: builtins.int = 0) -> Tensor:
        """The in-place form of `round`. It returns the tensor itself."""
    def rsqrt(self, /) -> Tensor:
        """Return `1 / sqrt(input)`."""
    def rsqrt_(self, /) -> Tensor:
        """The in-place form of `rsqrt`. It returns the tensor itself."""
    def scatter(self, /, dim: builtins.int | str, index: TensorLike, src: TensorLike | builtins.float | None = None, *, value: builtins.float | None = None) -> Tensor:
        """Return `input` with `src`, or the number `value`, written to where `gather` would read.

        Where indices meet, the last wins."""
    def scatter_(self, /, dim: builtins.int | str, index: TensorLike, src: TensorLike | builtins.float | None = None, *, value: builtins.float | None = None) -> Tensor:
        """The in-place form of `scatter`. It returns the tensor itself."""
    def scatter_add(self, /, dim: builtins.int | str, index: TensorLike, src: TensorLike) -> Tensor:
        """Return `input` with `src` added to where `gather` would read, in the order of `index`."""
    def scatter_add_(self, /, dim: builtins.int | str, index: TensorLike, src: TensorLike) -> Tensor:
        """The in-place form of `scatter_add`. It returns the tensor itself."""
    def select(self, /, dim: builtins.int | str, index: builtins.int) -> Tensor:
        """Return the view at one index of a dim, without that dim."""
    def selu(self, /) -> Tensor:
        """Return `1.0507... * elu(input, 1.6732...)`."""
    def selu_(self, /) -> Tensor:
        """The in-place form of `selu`. It returns the tensor itself."""
    def short(self, /) -> Tensor:
        """Convert to int16."""
    def sigmoid(self, /) -> Tensor:
        """Return `1 / (1 + exp(-input))`."""
    def sigmoid_(self, /) -> Tensor:
        """The in-place form of `sigmoid`. It returns the tensor itself."""
    def sign(self, /) -> Tensor:
        """Return -1, 0 or 1 in the dtype of `input`. NaN gives 0."""
    def sign_(self, /) -> Tensor:
        """The in-place form of `sign`. It returns the tensor itself."""
    def signbit(self, /) -> Tensor:
        """Return where the sign bit is set, as it is in -0.0."""
    def silu(self, /) -> Tensor:
        """Return `input * sigmoid(input)`."""
    def silu_(self, /) -> Tensor:
        """The in-place form of `silu`. It returns the tensor itself."""
    def sin(self, /) -> Tensor:
        """Return the sine, accurately for every finite argument."""
    def sin_(self, /) -> Tensor:
        """The in-place form of `sin`. It returns the tensor itself."""
    def sinh(self, /) -> Tensor:
        """Return the hyperbolic sine."""
    def sinh_(self, /) -> Tensor:
        """The in-place form of `sinh`. It returns the tensor itself."""
    def softmax(self, /, dim: builtins.int | str | Sequence[builtins.int | str], dtype: DTypeLike | None = None) -> Tensor:
        """Return `exp(input)`, scaled to sum to 1 over `dim`. `dtype` converts the input first."""
    def softplus(self, /, beta: builtins.float = 1.0, threshold: builtins.float = 20.0) -> Tensor:
        """Return `log1p(exp(beta * input)) / beta`, or `input` where `beta * input > threshold`."""
    def softplus_(self, /, beta: builtins.float = 1.0, threshold: builtins.float = 20.0) -> Tensor:
        """The in-place form of `softplus`. It returns the tensor itself."""
    def sort(self, /, dim: builtins.int | str = -1, descending: builtins.bool = False, stable: builtins.bool = False) -> ValuesIndices[Tensor]:
        """Return the elements in order along a dim, and the positions that they came from.

        NaNs are the largest, and -0 ties with +0. Ties keep their order, whatever `stable` says."""
    def split(self, /, split_size_or_sections: builtins.int | Sequence[builtins.int], dim: builtins.int | str = 0) -> builtins.tuple[Tensor, ...]:
        """Return views of a dim: of the given lengths, or of one length and then what is left."""
    def sqrt(self, /) -> Tensor:
        """Return the square root, correctly rounded."""
    def sqrt_(self, /) -> Tensor:
        """The in-place form of `sqrt`. It returns the tensor itself."""
    def square(self, /) -> Tensor:
        """Return `input * input`. Bools become int64."""
    def square_(self, /) -> Tensor:
        """The in-place form of `square`. It returns the tensor itself."""
    @overload
    def squeeze(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None) -> Tensor:
        """Return a view without the dims of size 1: all of them, or those among `dim`."""
    @overload
    def squeeze(self, /, *dim: builtins.int | str) -> Tensor:
        """Return a view without the dims of size 1: all of them, or those among `dim`."""
    def squeeze_(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None) -> Tensor:
        """The in-place form of `squeeze`. It returns the tensor itself."""
    def std(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, unbiased: builtins.bool = True, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> Tensor:
        """Return the standard deviation: the square root of `var`."""
    def std_mean(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, unbiased: builtins.bool = True, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> builtins.tuple[Tensor, Tensor]:
        """Return `std` and `mean`."""
    def sub(self, /, other: TensorLike | builtins.float, *, alpha: builtins.float | None = None) -> Tensor:
        """Return `input - alpha * other`."""
    def sub_(self, /, other: TensorLike | builtins.float, *, alpha: builtins.float | None = None) -> Tensor:
        """The in-place form of `sub`. It returns the tensor itself."""
    def sum(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, keepdim: builtins.bool = False, *, dtype: DTypeLike | None = None) -> Tensor:
        """Return the sum over `dim`, or over all dims.

        Floats add in at least float32, with an error that does not grow with their number. Integers
        and bools add as int64 (uint64 as itself). `dtype` converts the input first."""
    def t(self, /) -> Tensor:
        """Return the transpose of a matrix as a view. A vector or a scalar stays as it is."""
    def take_along_dim(self, /, indices: TensorLike, dim: builtins.int | str) -> Tensor:
        """Like `gather`, but the other dims broadcast, and a negative index counts from the end."""
    def tan(self, /) -> Tensor:
        """Return the tangent, accurately for every finite argument."""
    def tan_(self, /) -> Tensor:
        """The in-place form of `tan`. It returns the tensor itself."""
    def tanh(self, /) -> Tensor:
        """Return the hyperbolic tangent."""
    def tanh_(self, /) -> Tensor:
        """The in-place form of `tanh`. It returns the tensor itself."""
    @overload
    def tile(self, /, reps: builtins.int | Sequence[builtins.int]) -> Tensor:
        """Like `repeat`, but the counts may be fewer than the dims: they belong to the last ones."""
    @overload
    def tile(self, /, *reps: builtins.int) -> Tensor:
        """Like `repeat`, but the counts may be fewer than the dims: they belong to the last ones."""
    def topk(self, /, k: builtins.int, dim: builtins.int | str = -1, largest: builtins.bool = True, sorted: builtins.bool = True) -> ValuesIndices[Tensor]:
        """Return the `k` largest elements along a dim, or the smallest, and their positions.

        They are the first `k` that `sort` gives, whatever `sorted` says: ties go to the lower position."""
    def trace(self, /) -> Tensor:
        """Return the sum of a matrix's diagonal."""
    def transpose(self, /, dim0: builtins.int | str, dim1: builtins.int | str) -> Tensor:
        """Return a view with two dims swapped."""
    def tril(self, /, diagonal: builtins.int = 0) -> Tensor:
        """Return `input` with zeros above a diagonal of its last two dims."""
    def tril_(self, /, diagonal: builtins.int = 0) -> Tensor:
        """The in-place form of `tril`. It returns the tensor itself."""
    def triu(self, /, diagonal: builtins.int = 0) -> Tensor:
        """Return `input` with zeros below a diagonal of its last two dims."""
    def triu_(self, /, diagonal: builtins.int = 0) -> Tensor:
        """The in-place form of `triu`. It returns the tensor itself."""
    def trunc(self, /) -> Tensor:
        """Round toward zero to an integer, keeping the dtype."""
    def trunc_(self, /) -> Tensor:
        """The in-place form of `trunc`. It returns the tensor itself."""
    def unbind(self, /, dim: builtins.int | str = 0) -> builtins.tuple[Tensor, ...]:
        """Return the view at each index of a dim, without that dim."""
    def unflatten(self, /, dim: builtins.int | str, sizes: Sequence[builtins.int | builtins.tuple[str | None, builtins.int]]) -> Tensor:
        """Return a view with one dim split into several, each a size or a (name, size) pair.

        One size may be -1."""
    def unfold(self, /, dimension: builtins.int | str, size: builtins.int, step: builtins.int) -> Tensor:
        """Return a view of windows of `size` elements, `step` apart, along a new unnamed last dim."""
    def unique(self, /, sorted: builtins.bool = True, return_inverse: builtins.bool = False, return_counts: builtins.bool = False) -> Any:
        """Return the distinct elements, sorted. As in PyTorch, every NaN is distinct.

        If asked, also return each element's place among them, and how often each occurs."""
    def unsqueeze(self, /, dim: builtins.int | str) -> Tensor:
        """Return a view with an unnamed dim of size 1 at position `dim`, or before the dim so named."""
    def unsqueeze_(self, /, dim: builtins.int | str) -> Tensor:
        """The in-place form of `unsqueeze`. It returns the tensor itself."""
    def var(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, unbiased: builtins.bool = True, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> Tensor:
        """Return the variance over `dim`, or over all dims, computed in float64.

        The squares are divided by the count less `correction`, which is 1, or 0 if not `unbiased`."""
    def var_mean(self, /, dim: builtins.int | str | Sequence[builtins.int | str] | None = None, unbiased: builtins.bool = True, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> builtins.tuple[Tensor, Tensor]:
        """Return `var` and `mean`."""
    @overload
    def view(self, /, shape: builtins.int | Sequence[builtins.int] | DTypeLike) -> Tensor:
        """Like `reshape`, but it fails rather than copy. Given a dtype, it shows the bits as that.

        The method also takes a dtype of another width, which rescales the last dim, and is not traced."""
    @overload
    def view(self, /, *shape: builtins.int) -> Tensor:
        """Like `reshape`, but it fails rather than copy. Given a dtype, it shows the bits as that.

        The method also takes a dtype of another width, which rescales the last dim, and is not traced."""
    def view_as(self, /, other: TensorLike) -> Tensor:
        """Return a view with the shape and names of `other`, or fail rather than copy."""
    def where(self, /, condition: TensorLike, other: TensorLike | builtins.float) -> Tensor:
        """Return `input` where `condition` is true, and `other` elsewhere."""
    def xlogy(self, /, other: TensorLike | builtins.float) -> Tensor:
        """Return `input * log(other)`, which is 0 where `input` is 0, unless `other` is NaN."""
    def xlogy_(self, /, other: TensorLike | builtins.float) -> Tensor:
        """The in-place form of `xlogy`. It returns the tensor itself."""
