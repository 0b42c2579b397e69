"""`Array` and `Scalar`, which have NumPy's meaning while `jit` reads a function.

Whatever they refuse, NumPy itself does. So they must never succeed with another answer than its.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from lanewise.errors import DTypeError, UnsupportedError
from lanewise.ir.dtypes import bool_, int64
from lanewise.numpy import subscripts
from lanewise.numpy.function_calls import call_function
from lanewise.numpy.methods import METHODS
from lanewise.numpy.operands import (
    NumpyValue,
    as_array,
    as_scalar,
    for_tensors,
    is_array,
    unveiled,
)
from lanewise.numpy.promotion import is_late, is_weak, kind_of
from lanewise.numpy.traced import stand_in
from lanewise.numpy.ufunc_calls import call_ufunc
from lanewise.numpy.ufuncs import unsigned_at_limits
from lanewise.tensor.tensor import Tensor

# Before NumPy 2.3, the shortcuts of `**` also took NumPy's scalars, and did not promote.
POWERS_MAY_KEEP_DTYPE = (np.ones(1, np.float32) ** np.float64(2)).dtype == np.float32
_DEPENDS_ON_EXPONENT = "the dtype of this power depends on the exponent's value"
_NUMPY_KEYWORDS = """
    axis axis1 axis2 casting condition copy ddof decimals dtype indices initial keepdims kind kth
    max mean min mode offset order out repeats side sorter stable subok where
"""


def _call_method(self: NumpyValue, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name in METHODS and kwargs.keys() <= set(_NUMPY_KEYWORDS.split()):
        return METHODS[name](self, *args, **kwargs)
    if name.endswith("_") and self.is_read_only:
        raise UnsupportedError("the destination is no array, or is read-only")
    args, kwargs = for_tensors((args, kwargs))
    return getattr(as_array(self.tensor).tensor, name)(*args, **kwargs)


class _Common(NumpyValue):
    """What arrays and scalars share, which is nearly all."""

    __slots__ = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.dtype.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def size(self) -> int:
        return self.tensor.numel()

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def T(self) -> Any:
        return METHODS["transpose"](self)

    @property
    def real(self) -> Any:
        return self

    @property
    def imag(self) -> Any:
        zeros = self.tensor.new_zeros(self.shape)
        return as_array(zeros, is_read_only=True) if is_array(self) else as_scalar(zeros)

    def __getattr__(self, name: str) -> Any:
        """A method or keyword that only `Tensor` has acts on the tensor."""
        if name.startswith("_"):
            raise AttributeError(name)
        is_numpys = hasattr(self.kind, name)
        if name in METHODS and is_numpys:
            return functools.partial(_call_method, self, name)
        if is_numpys or name in METHODS or not hasattr(Tensor, name):
            raise UnsupportedError(f"{self.kind.__name__}.{name} is not translated")
        found = getattr(self.tensor, name)
        return functools.partial(_call_method, self, name) if callable(found) else found

    def __getitem__(self, key: Any) -> Any:
        return subscripts.getitem(self, key)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_function(function, args, kwargs)

    __hash__ = None  # type: ignore[assignment]


class Array(_Common, stands_for=(np.ndarray,)):
    __slots__ = ()

    @property
    def mT(self) -> Any:
        return as_array(self.tensor.mT, is_read_only=self.is_read_only)

    def __len__(self) -> int:
        """Python's `len` makes a constant of the size, unlike a direct call of this."""
        return self.tensor.__len__()

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> None:
        subscripts.setitem(self, key, value)

    def __pow__(self, other: Any) -> Any:
        number = unveiled(other)
        is_whole = is_weak(number) and kind_of(number) is int
        if self.tensor.dtype is bool_ and is_whole and _known(number) == 2:
            return call_ufunc(np.square, "__call__", (self,), {})  # which has another dtype
        result = call_ufunc(np.power, "__call__", (self, other), {})
        is_scalar = isinstance(other, NumpyValue | np.generic) and not number.ndim
        if POWERS_MAY_KEEP_DTYPE and is_scalar and result.dtype != self.dtype:
            raise UnsupportedError(_DEPENDS_ON_EXPONENT)
        return result


class Scalar(_Common, stands_for=(np.generic,)):
    __slots__ = ()

    def __iter__(self) -> NoReturn:
        raise DTypeError("a scalar is not iterable")

    def __pow__(self, other: Any) -> Any:
        """Unlike the ufunc, this takes no square root for a half."""
        base = self
        if isinstance(other, float) and not is_late(other) and other == 0.5:
            base = as_scalar(unsigned_at_limits(self.tensor)) if self.dtype.kind == "f" else self
        return call_ufunc(np.power, "__call__", (base, other), {})

    def __round__(self, digits: Any = None) -> Any:
        if self.tensor.dtype is bool_:
            raise DTypeError("a bool cannot be rounded")
        if digits is not None:
            return call_function(np.round, (self, digits), {})
        whole = self.tensor.round() if self.dtype.kind == "f" else self.tensor
        return stand_in(subscripts.assigned(as_scalar(whole), int64), int)


def _known(number: Any) -> Any:
    if isinstance(number, Tensor) or is_late(number):
        raise UnsupportedError(_DEPENDS_ON_EXPONENT)
    return number


def _operator(ufunc: np.ufunc, *, swap: bool = False, in_place: bool = False) -> Callable[..., Any]:
    def method(self: NumpyValue, *others: Any) -> Any:
        if ufunc is np.multiply and not is_array(self) and isinstance(others[0], list | tuple):
            raise UnsupportedError("a scalar times a list is not translated")
        if ufunc is np.matmul and not is_array(self):
            raise DTypeError("a scalar has no matrix product")
        operands = (*others, self) if swap else (self, *others)
        if len(operands) != ufunc.nin:
            raise DTypeError("pow takes no modulus")
        return call_ufunc(ufunc, "__call__", operands, {"out": self} if in_place else {})

    return method


def _refusal(purpose: str) -> Callable[..., NoReturn]:
    def method(self: NumpyValue, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(f"{purpose} needs the data of a traced {self.kind.__name__}")

    return method


_BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift,
    "rshift": np.right_shift, "divmod": np.divmod,
}  # fmt: skip
_UNREFLECTED = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal, "neg": np.negative, "pos": np.positive, "abs": np.absolute,
    "invert": np.invert,
}  # fmt: skip
_NEED_DATA = {
    "bool": "a truth value", "int": "int()", "float": "float()", "complex": "complex()",
    "index": "an index of a Python object", "array": "NumPy", "dlpack": "DLPack", "str": "str()",
    "repr": "repr()", "format": "a format", "contains": "`in`", "reduce_ex": "pickling or copying",
}  # fmt: skip

for _name, _ufunc in _BINARY.items():
    setattr(_Common, f"__{_name}__", _operator(_ufunc))
    setattr(_Common, f"__r{_name}__", _operator(_ufunc, swap=True))
    if _ufunc.nout == 1:
        setattr(Array, f"__i{_name}__", _operator(_ufunc, in_place=True))
for _name, _ufunc in _UNREFLECTED.items():
    setattr(_Common, f"__{_name}__", _operator(_ufunc))
for _name, _purpose in _NEED_DATA.items():
    setattr(_Common, f"__{_name}__", _refusal(_purpose))
