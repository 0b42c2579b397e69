"""Views, their copying twins, and writes through views as values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.sizes import Shape, Size
from lanewise.ops import TABLE, primitives, writing
from lanewise.ops.dims import position
from lanewise.ops.value import Value
from lanewise.torch.conversions.table import Function, converts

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
viewing("squeeze.default squeeze.dim squeeze.dims")(TABLE["squeeze"])
viewing("view.default _unsafe_view")(TABLE["reshape"])


@viewing("alias detach")
def alias(x: Value) -> Value:
    return x


@viewing("expand")
def expand(x: Value, size: Shape, *, implicit: bool) -> Any:
    return x.expand(size)


@viewing("_reshape_alias")
def reshape_alias(x: Value, size: Shape, strides: Shape) -> Any:
    return x.reshape(size)


@viewing("slice")
def slice_(x: Value, dim: int, start: Size | None, end: Size | None, step: Size) -> Value:
    if step <= 0:
        raise ArgumentError("a slice's step must be positive")
    end = None if isinstance(end, int) and end >= _END else end
    result: Value = x.subscript((*[slice(None)] * position(dim, x.ndim), slice(start, end, step)))
    return result


@viewing("split_with_sizes unsafe_split_with_sizes")
def split_with_sizes(x: Value, lengths: Shape, dim: int) -> list[Value]:
    return [x.narrow(dim, sum(lengths[:k]), length) for k, length in enumerate(lengths)]


@viewing("split unsafe_split")
def split(x: Value, length: Size, dim: int) -> list[Value]:
    size = x.shape[dim]
    count = 1 if size == 0 else int(sizes.ceil_div(size, length))
    return split_with_sizes(x, (*[length] * (count - 1), size - length * (count - 1)), dim)


@viewing("unbind.int")
def unbind(x: Value, dim: int) -> list[Value]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


@converts("flip")
def flip(x: Value, dims: tuple[int, ...]) -> Value:
    flipped = {position(dim, x.ndim) for dim in dims} if x.ndim else ()
    key = [slice(None, None, -1 if dim in flipped else 1) for dim in range(x.ndim)]
    return primitives.copy(x.subscript(tuple(key)))


def _written(base: Value, view: Value, contents: Value) -> Value:
    if contents.shape != view.shape:
        raise ShapeError("the source does not have the shape of the view that it replaces")
    path = primitives.view_path(view, [base])
    assert path is not None and len(path) == 2
    return writing.write_through(path[1], base, primitives.cast(contents, base.dtype))


@converts("slice_scatter")
def slice_scatter(x: Value, source: Value, *span: Any) -> Value:
    return _written(x, slice_(x, *span), source)


@converts("select_scatter")
def select_scatter(x: Value, source: Value, dim: int, index: Size) -> Value:
    return _written(x, x.select(dim, index), source)


@converts("slice_backward")
def slice_backward(grad: Value, size: Shape, *span: Any) -> Value:
    return slice_scatter(TABLE["zeros"](size, dtype=grad.dtype), grad, *span)


@converts("select_backward")
def select_backward(grad: Value, size: Shape, dim: int, index: Size) -> Value:
    return select_scatter(TABLE["zeros"](size, dtype=grad.dtype), grad, dim, index)


@converts("constant_pad_nd")
def constant_pad(x: Value, widths: Shape, value: Any) -> Any:
    return x.pad(widths, "constant", value)


for _aten, _mode in (("reflection", "reflect"), ("replication", "replicate")):
    converts(f"{_aten}_pad1d {_aten}_pad2d {_aten}_pad3d")(
        lambda x, widths, mode=_mode: x.pad(widths, mode)
    )
