"""A tensor compiler in pure Python: named array code becomes fused SIMD machine code.

What this module exports is public. Its subpackages are internal, except for the doors that the
documentation names.
"""

from lanewise import numpy  # noqa: F401  (gives NumPy's functions their meaning on tensors)
from lanewise.errors import (
    ArgumentError,
    BoundsError,
    DeviceError,
    DTypeError,
    FormatError,
    LanewiseError,
    NamingError,
    OutOfMemoryError,
    ScalarOverflowError,
    ShapeError,
    TracingError,
    UnsupportedError,
    WriteError,
    ZeroDivisorError,
)
from lanewise.explain import Explanation, explain
from lanewise.importer import from_torch
from lanewise.ir.dtypes import (
    DType,
    bfloat16,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from lanewise.ir.dtypes import bool_ as bool
from lanewise.programs import Program, load
from lanewise.runtime.counters import counters
from lanewise.runtime.gpu import empty_cache, synchronize
from lanewise.runtime.threads import get_num_threads, set_num_threads
from lanewise.tensor.api.functions import *  # noqa: F403
from lanewise.tensor.api.functions import __all__ as _operators
from lanewise.tensor.api.sampling import (
    Generator,
    manual_seed,
    rand,
    rand_like,
    randint,
    randn,
    randn_like,
    randperm,
)
from lanewise.tensor.grad import grad, value_and_grad
from lanewise.tensor.jit import jit
from lanewise.tensor.tensor import Tensor, asarray, tensor

half, float, double, int, long = float16, float32, float64, int32, int64  # as PyTorch has them

__version__ = "0.1.0"
__all__ = [
    "ArgumentError", "BoundsError", "DType", "DTypeError", "Generator", "LanewiseError",
    "NamingError", "ScalarOverflowError", "ShapeError", "Tensor", "TracingError",
    "UnsupportedError", "WriteError", "ZeroDivisorError", "asarray", "bfloat16", "bool",
    "counters", "float16", "float32", "float64", "get_num_threads", "grad", "int8", "int16",
    "int32", "int64", "jit", "manual_seed", "rand", "rand_like", "randint", "randn", "randn_like",
    "randperm", "set_num_threads", "tensor", "uint8", "uint16", "uint32", "uint64",
    "value_and_grad",
]  # fmt: skip
__all__ += ["DeviceError", "OutOfMemoryError", "empty_cache", "synchronize"]
__all__ += ["FormatError", "Program", "from_torch", "load"]
__all__ += ["Explanation", "explain", *_operators]
