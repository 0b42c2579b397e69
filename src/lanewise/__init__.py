"""A tensor compiler in pure Python: named array code becomes fused SIMD machine code.

What this module exports is public. Its subpackages are internal, except for the doors that the
documentation names.
"""

import sys as _sys

from lanewise import namespace as _namespace
from lanewise.runtime import process as _process  # noqa: F401  (it cannot wait for first use)

__version__ = "0.1.0"

# All that is public, besides the operators. `make stubs` shows it to editors in `__init__.pyi`.
_EXPORTS = {
    "lanewise.errors": [
        "ArgumentError", "BoundsError", "DTypeError", "DeviceError", "FormatError",
        "LanewiseError", "NamingError", "OutOfMemoryError", "ScalarOverflowError", "ShapeError",
        "TracingError", "UnsupportedError", "WriteError", "ZeroDivisorError",
    ],
    "lanewise.explain": ["Explanation", "explain"],
    "lanewise.importer": ["from_torch"],
    "lanewise.ir.dtypes": [
        "DType", "bfloat16", "bool", "float16", "float32", "float64", "int8", "int16", "int32",
        "int64", "uint8", "uint16", "uint32", "uint64",
    ],
    "lanewise.programs.loading": ["load"],
    "lanewise.programs.program": ["Program"],
    "lanewise.programs.session": ["Session"],
    "lanewise.runtime.counters": ["counters"],
    "lanewise.runtime.gpu": ["empty_cache", "synchronize"],
    "lanewise.runtime.threads": ["get_num_threads", "set_num_threads"],
    "lanewise.tensor.api.sampling": [
        "Generator", "manual_seed", "rand", "rand_like", "randint", "randn", "randn_like",
        "randperm",
    ],
    "lanewise.tensor.control.control_flow": ["cond", "scan", "while_loop"],
    "lanewise.tensor.grad": ["grad", "value_and_grad"],
    "lanewise.python.jit": ["jit"],
    "lanewise.tensor.tensor": ["Tensor", "asarray", "tensor"],
}  # fmt: skip
_ALIASES = {
    "bool": "bool_", "half": "float16", "float": "float32", "double": "float64", "int": "int32",
    "long": "int64",
}  # fmt: skip

_sys.modules[__name__].__class__ = _namespace.Namespace
