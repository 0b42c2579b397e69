"""The operators that a saved graph may call, and the arguments that they take.

A name that is here stays for good, with its parameters and their meaning: saved files use it.
New names can be added within a format version. If an operator of the table has to change, an entry
in `OPERATORS` must go on giving its saved name the old signature.
"""

from __future__ import annotations

import functools
import inspect
import reprlib
from collections.abc import Callable
from typing import Any

from lanewise.errors import FormatError
from lanewise.ir.dtypes import DType
from lanewise.ir.scope import Number, Real
from lanewise.ir.sizes import Sym, hint
from lanewise.ops import TABLE
from lanewise.ops.kinds import Kind, Kinds, kinds_in
from lanewise.ops.promotion import as_value
from lanewise.ops.table import Operator
from lanewise.ops.value import Value
from lanewise.programs import control, limits

_FROM_THE_TABLE = """
    abs acos acosh adaptive_average_pool adaptive_max_pool add addcdiv addcmul addmm all amax amin
    aminmax any arange argmax argmin argsort arrange asin asinh atan atan2 atanh attention
    average_pool batch_norm batch_statistics bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor bmm broadcast_to cast cat ceil celu chunk clamp clamp_max
    clamp_min clone contiguous contract convolution copysign cos cosh count_nonzero cross_distances
    cummax cummin cumprod cumsum detach diagonal digamma div dot einsum elu embedding_bag empty
    empty_like eq erf erfc erfinv exp exp2 expand expand_as expm1 eye first_nonzero flatten flip
    floor floor_divide fmax fmin fmod frac from_columns full full_like gather ge gelu group_norm gt
    hardsigmoid hardswish hardtanh hypot index_add index_copy index_fill index_select isclose
    isfinite isinf isnan kthvalue label_loss layer_norm le leaky_relu lerp lgamma linear linspace
    log log10 log1p log2 log_softmax logaddexp logical_and logical_not logical_or logical_xor logit
    logsigmoid logsumexp lt masked_fill masked_put masked_scatter matmul max max_pool maximum mean
    mean_and_scale median min minimum mish mm mode movedim mul mv nan_to_num nanmean nanmedian
    nanmode nanquantile nansum narrow ne neg new_empty new_full new_ones new_zeros norm one_hot ones
    ones_like outer pad pair_distances permute polygamma positive pow prod put_at quantile
    quantile_ranked_in_float64
    reciprocal relu relu6 remainder repeat repeat_each repeat_unevenly require resample reshape
    reshape_as roll round rsqrt safe_softmax scatter scatter_add scatter_reduce search_sorted select
    selu sigmoid sign signbit silu sin sinh softmax softplus sort split sqrt square squeeze stack
    std std_mean sub subscript sum t take_at tan tanh tile to_columns topk transpose tril triu trunc
    unbind unflatten unfold unsqueeze var var_mean view view_as where with_diagonal with_subscript
    xlogy zeros zeros_like
    bits_as cached_attention dequantise erfcx fourier frexp grouped_product gru histc i0 i1 log_ndtr
    logcumsumexp lstm ndtri nextafter quantised_linear resize_filtered rnn sample_volume
    unfold_gradient
"""


def scalar(number: Number, dtype: DType) -> Value:
    """A 0-d tensor. Unlike in `full`, an integer may wrap and a float may overflow."""
    return as_value(number, dtype)


CONTROL: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (control.cond, control.measure, control.scan, control.while_loop)
}
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: TABLE[name] for name in _FROM_THE_TABLE.split()},
    "scalar": scalar,
    **CONTROL,
}


def _is_a(*types: type) -> Callable[[Any], bool]:
    return lambda item: type(item) in types


def _tuple_of(*types: type) -> Callable[[Any], bool]:
    return lambda item: type(item) is tuple and all(type(part) in types for part in item)


_NUMBERS = (bool, int, float, Sym, Real)
_KINDS: dict[Kind, Callable[[Any], bool]] = {
    Kind.VALUE: _is_a(Value),
    Kind.OPERAND: _is_a(Value, *_NUMBERS),
    Kind.VALUES: _tuple_of(Value),
    Kind.NUMBER: _is_a(*_NUMBERS),
    Kind.NUMBERS: _tuple_of(*_NUMBERS),
    Kind.SIZE: _is_a(int, Sym),
    Kind.SHAPE: _tuple_of(int, Sym),
    Kind.DIM: _is_a(int),
    Kind.DIMS: lambda item: type(item) is int or _tuple_of(int)(item),
    Kind.INT: _is_a(int),
    Kind.BOOL: _is_a(bool),
    Kind.STR: _is_a(str),
    Kind.DTYPE: _is_a(DType),
    Kind.NONE: _is_a(type(None)),
    Kind.SUBSCRIPT: _is_a(tuple),
    Kind.ORIGINS: _tuple_of(int, type(None)),
    Kind.BODY: _is_a(functools.partial),
}


@functools.cache
def parameters_of(name: str) -> dict[str, Kinds]:
    """Each parameter of an operator, with the kinds of argument that it takes."""
    operator = OPERATORS[name]
    return (
        operator.kinds if isinstance(operator, Operator) else kinds_in(inspect.signature(operator))
    )


def check_call(name: str, arguments: dict[str, Any]) -> None:
    """Definitions check sizes and values, but count on their callers for types."""
    parameters = parameters_of(name)
    if arguments.keys() != parameters.keys():
        raise FormatError(f"its arguments must be {', '.join(parameters)}")
    for key, kinds in parameters.items():
        if not any(_KINDS[kind](arguments[key]) for kind in kinds):
            wanted, shown = " or ".join(kind.value for kind in kinds), reprlib.repr(arguments[key])
            raise FormatError(f"{key} must be of kind {wanted}, not {shown}")
    if _pieces(name, arguments) > limits.PIECES:
        raise FormatError(f"it would have more than {limits.PIECES} results")


def _pieces(name: str, arguments: dict[str, Any]) -> int:
    """About how many results a call has. Tracing it takes time for each."""
    if name == "chunk":
        return hint(arguments["chunks"])
    length = arguments.get("split_size_or_sections", 1)
    if name not in ("split", "unbind") or isinstance(length, tuple):
        return 1
    x, dim = arguments["input"], arguments["dim"]
    return hint(x.shape[dim]) // max(hint(length), 1) if -x.ndim <= dim < x.ndim else 1
