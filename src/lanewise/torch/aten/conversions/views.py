"""Views, their copying twins, and writes through views as values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.errors import ArgumentError
from lanewise.ir import sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.sizes import Shape, Size
from lanewise.ops import TABLE, writing
from lanewise.ops.dims import position
from lanewise.ops.nn import adjoints
from lanewise.ops.promotion import as_value
from lanewise.ops.value import Value
from lanewise.torch import private
from lanewise.torch.aten.conversions.table import Function, converts, same

_END = 2**62  # a slice that PyTorch ends at or beyond this has no end


def viewing(names: str) -> Callable[[Function], Function]:
    """Declare views and their `_copy` twins. On values, the two are the same."""
    twins = [
        f"{name}_copy{dot}{overload}"
        for name, dot, overload in (full.partition(".") for full in names.split())
    ]
    return converts(" ".join([names, *twins]))


for _name in ["permute", "transpose.int", "t", "unsqueeze", "unfold", "select.int", "narrow"]:
    viewing(_name)(TABLE[_name.partition(".")[0]])
viewing("diagonal")(TABLE["diagonal"])
viewing("unbind.int")(TABLE["unbind"])
viewing("split unsafe_split split_with_sizes unsafe_split_with_sizes")(TABLE["split"])
viewing("squeeze.default squeeze.dim squeeze.dims")(TABLE["squeeze"])
viewing("view.default _unsafe_view")(TABLE["reshape"])
viewing("view.dtype")(TABLE["bits_as"])
same("cat stack flip repeat tril triu")
converts("roll")(lambda x, shifts, dims: x.roll(shifts, dims or None))
converts("unfold_backward")(adjoints.unfold_gradient)


@viewing("alias detach")
def alias(x: Value) -> Value:
    return x


@viewing("expand")
def expand(x: Value, size: Shape, *, implicit: bool) -> Any:
    return x.expand(size)


@viewing("_reshape_alias")
def reshape_alias(x: Value, size: Shape, strides: Shape) -> Any:
    return x.reshape(size)


def _key(x: Value, dim: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * position(dim, x.ndim), item)


def _slice(start: Size | None, end: Size | None, step: Size) -> slice:
    if step <= 0:
        raise ArgumentError("a slice's step must be positive")
    return slice(start, None if isinstance(end, int) and end >= _END else end, step)


@viewing("slice")
def slice_(x: Value, dim: int, *span: Any) -> Any:
    return x.subscript(_key(x, dim, _slice(*span)))


@converts("slice_scatter")
def slice_scatter(x: Value, source: Value, dim: int, *span: Any) -> Value:
    return writing.with_subscript(x, _key(x, dim, _slice(*span)), source)


@converts("select_scatter")
def select_scatter(x: Value, source: Value, dim: int, index: Size) -> Value:
    return writing.with_subscript(x, _key(x, dim, index), source)


converts("diagonal_scatter")(writing.with_diagonal)


@converts("slice_backward")
def slice_backward(grad: Value, size: Shape, *span: Any) -> Value:
    return slice_scatter(TABLE["zeros"](size, dtype=grad.dtype), grad, *span)


@converts("select_backward")
def select_backward(grad: Value, size: Shape, dim: int, index: Size) -> Value:
    return select_scatter(TABLE["zeros"](size, dtype=grad.dtype), grad, dim, index)


@converts("constant_pad_nd")
def constant_pad(x: Value, widths: Shape, value: Any) -> Any:
    return x.pad(widths, "constant", value)


def _declare_padding(name: str, mode: str) -> None:
    for rank in (1, 2, 3):
        converts(f"{name}_pad{rank}d")(lambda x, widths: x.pad(widths, mode))
        converts(f"{name}_pad{rank}d_backward")(
            lambda grad, x, widths: adjoints.pad_gradient(grad, x.shape, widths, mode)
        )


_declare_padding("reflection", "reflect")
_declare_padding("replication", "replicate")


def _is_not_plain(arguments: dict[str, Any]) -> str | None:
    """Only then are positions in the storage positions in the tensor."""
    x = arguments["self"]
    return None if private.is_whole_storage(x) else "of a view or another layout"


def _places(size: Shape, strides: Shape, offset: Size | None) -> Value:
    total = as_value(offset or 0, int64)
    for dim, (length, stride) in enumerate(zip(size, strides)):
        along = tuple(0 if d == dim else None for d in range(len(size)))
        total = total + TABLE["arange"](length).arrange(along) * stride
    return total


@converts("as_strided_copy", unless=_is_not_plain)
def as_strided_copy(x: Value, *place: Any) -> Any:
    return x.reshape((x.numel(),)).take_at((0,), [_places(*place)])


@converts("as_strided_scatter", unless=_is_not_plain)
def as_strided_scatter(x: Value, source: Value, *place: Any) -> Any:
    return x.reshape((x.numel(),)).put_at((0,), [_places(*place)], source).reshape(x.shape)


@converts("resize", unless=_is_not_plain)
def resize(x: Value, size: Shape) -> Any:
    return x.reshape((x.numel(),)).pad((0, sizes.product(size) - x.numel())).reshape(size)


converts("resize_as", unless=_is_not_plain)(lambda x, template: resize(x, template.shape))
