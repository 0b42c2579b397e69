"""Catches `interpolate` before PyTorch's tracer rewrites it into something other than eager's.

The tracer's linear modes turn an infinity into NaN, and resample a dim whose size stays the same.
Nor does it follow the fixed-point arithmetic that eager uses on uint8.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx

from lanewise.torch import private
from lanewise.torch.aten.dtypes import obstacle

_LINEAR = ("linear", "bilinear", "trilinear")


def _in_pytorch(x: Any, size: Any, scales: Any, mode: str, align_corners: bool) -> Any:
    result = F.interpolate(x, None if scales else size, scales, mode, align_corners)
    return result.contiguous(memory_format=private.format_of(x))


def _gradient_in_pytorch(grad: Any, size: Any, scales: Any, mode: str, align_corners: bool) -> Any:
    """PyTorch cannot trace these operators at symbolic sizes. `size` is the input's."""
    adjoint = getattr(torch.ops.aten, f"upsample_{mode}{len(size)}d_backward")
    result = adjoint(grad, grad.shape[2:], [*grad.shape[:2], *size], align_corners, *scales or ())
    return result.contiguous(memory_format=private.format_of(grad))


def _fake(x: Any, size: Any, *_: Any) -> Any:
    shape, layout = (*x.shape[:2], *size), private.format_of(x)
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=layout)


_library = torch.library.Library("lanewise", "FRAGMENT")
for _name, _eager in (
    ("interpolate_uint8", _in_pytorch),
    ("interpolate_linear", _in_pytorch),
    ("interpolate_gradient", _gradient_in_pytorch),
):
    _library.define(
        f"{_name}(Tensor x, SymInt[] size, float[]? scales, str mode, bool align_corners) -> Tensor"
    )
    for _key in ("CPU", "CUDA"):
        _library.impl(_name, _eager, _key)
    torch.library.register_fake(f"lanewise::{_name}", _fake, lib=_library)


class _Linear(torch.autograd.Function):  # type: ignore[misc]
    """Interpolation or its adjoint, with the rules that autograd and `torch.func` need of it."""

    @staticmethod
    def forward(x: Any, is_adjoint: bool, *options: Any) -> Any:
        ours = torch.ops.lanewise
        return (ours.interpolate_gradient if is_adjoint else ours.interpolate_linear)(x, *options)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.size, ctx.options = [*inputs[0].shape[2:]], inputs[1:]

    @staticmethod
    def backward(ctx: Any, grad: Any) -> Any:
        is_adjoint, _, *rest = ctx.options
        return _linear(grad, not is_adjoint, ctx.size, *rest), *[None] * len(ctx.options)

    @staticmethod
    def jvp(ctx: Any, tangent: Any, *_: Any) -> Any:
        return _linear(tangent, *ctx.options)

    @staticmethod
    def vmap(info: Any, dims: Any, x: Any, *options: Any) -> Any:
        x = x.movedim(dims[0], 0)
        return _linear(x.flatten(0, 1), *options).unflatten(0, x.shape[:2]), 0


_linear: Callable[..., Any] = _Linear.apply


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
    return _linear(x.to(traced.dtype), False, [*traced.shape[2:]], scales, mode, align_corners)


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
