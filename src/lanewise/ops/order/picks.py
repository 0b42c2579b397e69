"""The steps of a quantile, for a caller that finds the elements of some ranks by itself."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, int64
from lanewise.ir.lang import Val
from lanewise.ir.ranks import Rule
from lanewise.ops import primitives
from lanewise.ops.order.quantiles import quantile_rule
from lanewise.ops.promotion import as_value
from lanewise.ops.rearranging import stack
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Operand, Value

internal = operator(Naming.FOLLOWS, public=False)


@internal
def order_keys(input: Value) -> Value:
    """Signed integers of the same width, which order as the elements that are not NaN do."""
    from lanewise.kernels.order import keys

    return primitives.pointwise(keys.encode_numbers, input, dtype=keys.key_dtype(input.dtype))


def _rank(count: Val, point: Val, rule: Rule, pick: int) -> Val:
    return lang.greater(lang.lesser(rule.ranks(count, point)[pick], count - 1), 0)


@internal
def quantile_ranks(count: Value, dtype: DType, q: Operand | None, method: str) -> Value:
    """The two ranks among `count` elements that `quantile_of_present` picks, along a first dim."""
    rule, points = quantile_rule(as_value(0, dtype), q, (), method, skip_nan=True, is_time=False)
    return stack([
        primitives.pointwise(_rank, count, points, dtype=int64, parameters=(rule, pick))
        for pick in (0, rule.picks - 1)
    ])  # fmt: skip


def _result(low: Val, high: Val, count: Val, point: Val, rule: Rule, dtype: DType) -> Val:
    from lanewise.kernels.order import keys

    elements = [keys.decode(key.to(keys.key_dtype(dtype)), dtype) for key in (low, high)]
    return rule.result(elements[: rule.picks], count, point)


@internal
def quantile_of_keys(
    input: Value, count: Value, dtype: DType, q: Operand | None, method: str, is_time: bool
) -> Value:
    """The result, from the `order_keys` of the elements at `quantile_ranks`."""
    rule, points = quantile_rule(as_value(0, dtype), q, (), method, True, is_time)
    operands = *input.unbind(0), count, points
    return primitives.pointwise(_result, *operands, dtype=rule.dtype, parameters=(rule, dtype))
