"""PyTorch's other ways to spell a call. They are resolved while tracing, so they cost nothing."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from lanewise.errors import DTypeError
from lanewise.ops import TABLE
from lanewise.ops.table import Operator
from lanewise.tracing.tensor_base import TensorBase, is_foreign_array

ALIASES = {"clip": "clamp", "concat": "cat", "concatenate": "cat"}
WITH_TWO_TENSORS = {"max": "maximum", "min": "minimum"}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "split_size": "split_size_or_sections"}


def own_keywords(given: dict[str, Any], parameters: Container[str]) -> dict[str, Any]:
    keywords = dict(given)
    for other, own in _KEYWORDS.items():
        if other in keywords and own in parameters:
            if own in keywords:
                raise DTypeError(f"got both {own!r} and {other!r}")
            keywords[own] = keywords.pop(other)
    return keywords


def overload(operator: Operator, given: dict[str, Any]) -> tuple[Operator, dict[str, Any]]:
    """PyTorch reads what stands in the place of `dim` by its type: `x.max(y)`, `x.std(False)`."""
    second = given.get("dim")
    rest = {key: item for key, item in given.items() if key != "dim"}
    if operator.name in WITH_TWO_TENSORS and "keepdim" not in given:
        if isinstance(second, TensorBase) or is_foreign_array(second):
            return TABLE[WITH_TWO_TENSORS[operator.name]], {**rest, "other": second}
    elif isinstance(second, bool) and "unbiased" in operator.signature.parameters.keys() - rest:
        return operator, {**rest, "unbiased": second}
    return operator, given
