"""Catches `interpolate` before PyTorch's tracer rewrites it into something other than eager's.

The tracer's linear modes turn an infinity into NaN, and resample a dim whose size stays the same.
Nor does it follow the fixed-point arithmetic that eager uses on uint8.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx

from lanewise.torch import private
from lanewise.torch.aten.dtypes import obstacle

_LINEAR = ("linear", "bilinear", "trilinear")


def _in_pytorch(x: Any, size: Any, scales: Any, mode: str, align_corners: bool) -> Any:
    return F.interpolate(x, None if scales else size, scales, mode, align_corners)


_library = torch.library.Library("lanewise", "FRAGMENT")
_library.define(
    "interpolate_uint8(Tensor x, SymInt[] size, float[]? scales, str mode, bool align_corners)"
    " -> Tensor"
)
_library.impl("interpolate_uint8", _in_pytorch, "CPU")
torch.library.register_fake("lanewise::interpolate_uint8", _in_pytorch, lib=_library)


def _along(x: Any, dim: int, count: Any, scale: Any, align_corners: bool) -> Any:
    """Each of `count` points as the weighted sum of its two neighbours."""
    length = x.shape[dim]
    if private.is_known(count == length):
        return x
    steps = torch.arange(count, dtype=x.dtype, device=x.device)
    if align_corners:
        places = steps * ((length - 1) / torch.sym_max(count - 1, 1))
    else:
        places = ((steps + 0.5) * (1 / scale if scale else length / count) - 0.5).clamp(min=0)
    # A guard would make an imported model refuse the sizes that answer differently.
    stays = None if private.is_known(count != length) else _is_zero(count - length, x)
    places = places if stays is None else torch.where(stays, steps, places)
    before = places.long().clamp(max=length - 1)
    after = (before + 1).clamp(max=length - 1)
    share = (places - before).clamp(0, 1).reshape(count, *[1] * (x.ndim - 1 - dim))
    first = x.index_select(dim, before)
    blend = first * (1 - share) + x.index_select(dim, after) * share
    return blend if stays is None else torch.where(stays, first, blend)


def _is_zero(size: Any, x: Any) -> Any:
    return x.new_full((), size, dtype=torch.int64) == 0


def _interpolate(*args: Any, **kwargs: Any) -> Any:
    traced = F.interpolate(*args, **kwargs)  # dead code, if only its shape is used
    given = inspect.signature(F.interpolate).bind(*args, **kwargs).arguments
    x, mode, align_corners = given["input"], given.get("mode"), bool(given.get("align_corners"))
    if obstacle(x) or given.get("antialias"):
        return traced
    scales = None if given.get("recompute_scale_factor") else given.get("scale_factor")
    if scales is not None and not isinstance(scales, list | tuple):
        scales = [scales] * (x.ndim - 2)
    if x.dtype is torch.uint8 and mode in ("bilinear", "bicubic"):
        return torch.ops.lanewise.interpolate_uint8(
            x, traced.shape[2:], scales, mode, align_corners
        )
    if mode not in _LINEAR or not x.is_floating_point():
        return traced
    result = x.to(torch.promote_types(x.dtype, torch.float32))
    for dim in reversed(range(2, x.ndim)):
        result = _along(result, dim, traced.shape[dim], scales and scales[dim - 2], align_corners)
    return result.to(traced.dtype).clone(memory_format=private.format_of(x))


def _upsample_bilinear(input: Any, size: Any = None, scale_factor: Any = None) -> Any:
    return _interpolate(input, size, scale_factor, "bilinear", True)


def _operator(mode: str) -> Any:
    def upsample(x: Any, size: Any, align_corners: bool, scales: Any) -> Any:
        return _interpolate(x, size, scales, mode, align_corners)

    return upsample


_OPERATORS = {
    getattr(torch.ops.aten, f"upsample_{mode}{rank}d").vec: _operator(mode)
    for mode, rank in (("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3))
}
_SPELLINGS = {
    F.interpolate: _interpolate,
    F.upsample: _interpolate,
    F.upsample_bilinear: _upsample_bilinear,
    **_OPERATORS,
}


def follow_eager(module: fx.GraphModule) -> None:
    """Change a graph of PyTorch's Python functions, such as Dynamo's."""
    found = [node for node in module.graph.nodes if node.target in _SPELLINGS]
    for node in found:
        node.target = _SPELLINGS[node.target]
    if found:
        module.recompile()


@contextlib.contextmanager
def following_eager(exported: fx.GraphModule) -> Iterator[None]:
    """Change an exported graph for a while. No table of decompositions reaches these operators."""
    nodes = [n for m in exported.modules() if isinstance(m, fx.GraphModule) for n in m.graph.nodes]
    originals = {node: node.target for node in nodes if node.target in _OPERATORS}

    def retarget(targets: dict[fx.Node, Any]) -> None:
        for node, target in targets.items():
            node.target = target
        for module in {node.graph.owning_module for node in targets}:
            assert module is not None
            module.recompile()

    retarget({node: _OPERATORS[op] for node, op in originals.items()})
    try:
        yield
    finally:
        retarget(originals)
