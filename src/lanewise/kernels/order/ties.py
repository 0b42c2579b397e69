"""Recovers what a key leaves out: the sign of a zero, and the bits of a NaN."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import bool_, int64
from lanewise.ir.lang import Val, Var
from lanewise.kernels.order import keys
from lanewise.kernels.order.slices import Row


def shares_key(values: Val) -> Val:
    """Which elements have the key of others with different bits."""
    if not values.dtype.is_floating_point:
        return lang.const(False, bool_, values.lanes)
    return (values.signed_bits() << 1 == 0) | keys.is_nan(values)


def exact(row: Row, decoded: Val, positions: Val, mask: Val | None = None) -> Val:
    """The elements at `positions`, given what their keys decode to."""
    if not decoded.dtype.is_floating_point:
        return decoded
    unsure, result = shares_key(decoded), Var(decoded)
    for condition in (mask, row.mask):
        unsure = unsure if condition is None else unsure & condition
    with lang.when(lang.any_lane(unsure)):
        values, places = lang.spill(decoded), lang.spill(positions)
        with lang.each_lane(decoded.lanes, unsure) as lane:
            own = row.shifted(lane) if row.lanes > 1 else row
            values[lane] = own.load(places[lane].to(int64)).values
        result.value = values.load(decoded.lanes)
    return result.value
