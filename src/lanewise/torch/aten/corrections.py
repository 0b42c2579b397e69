"""Where PyTorch's tracer departs from eager: checks that it drops, and layouts that it mistakes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import torch

from lanewise.torch import private

aten = torch.ops.aten
Rewrite = Callable[..., Any]


def _theirs(op: private.Overload, *args: Any, **kwargs: Any) -> Any:
    rewrite = private.decomposition_of(op)
    assert rewrite is not None
    return rewrite(*args, **kwargs)


def _binary_cross_entropy(x: Any, target: Any, *rest: Any, **options: Any) -> Any:
    for name, chances in (("input", x), ("target", target)):
        is_valid = ((chances >= 0) & (chances <= 1)).all()
        private.require(is_valid, f"all elements of {name} should be between 0 and 1")
    return _theirs(aten.binary_cross_entropy.default, x, target, *rest, **options)


def _smooth_l1_backward(grad: Any, x: Any, target: Any, *settings: Any) -> Any:
    """PyTorch's rewrite takes the sign of a NaN, which is 0."""
    slope = _theirs(aten.smooth_l1_loss_backward.default, grad, x, target, *settings)
    return slope.masked_fill((x - target).isnan(), math.nan)


def _max_unpool(x: Any, indices: Any, size: Sequence[Any], *_: Any) -> Any:
    """PyTorch's rewrite lets a bad index write to another channel."""
    lead = x.shape[: -len(size)]
    planes = x.new_zeros((*lead, math.prod(size)))
    return planes.scatter(-1, indices.flatten(len(lead)), x.flatten(len(lead))).view(*lead, *size)


REWRITES: dict[private.Overload, Rewrite] = {
    aten.binary_cross_entropy.default: _binary_cross_entropy,
    aten.smooth_l1_loss_backward.default: _smooth_l1_backward,
    aten.max_unpool2d.default: _max_unpool,
    aten.max_unpool3d.default: _max_unpool,
}


def _in_c_order(result: Any, *_: Any) -> Any:
    return result.contiguous()


def _in_format_of_input(result: Any, x: Any, *_: Any) -> Any:
    return result.contiguous(memory_format=private.format_of(x))


def _as_rolled(result: Any, x: Any, shifts: Any, dims: Sequence[int] = ()) -> Any:
    return _in_format_of_input(result, x) if dims else result


def _same(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    return [*map(private.expression_of, ours)] == [*map(private.expression_of, theirs)]


def _like_input(result: Any, x: Any, *_: Any) -> Any:
    if (
        not torch.is_tensor(x)
        or not _same(x.shape, result.shape)
        or _same(x.stride(), result.stride())
    ):
        return result
    return aten.copy(torch.empty_like(x, dtype=result.dtype), result)


_LAYOUTS = {
    _in_c_order: "baddbmm log_sigmoid_forward nll_loss2d_forward pow.Scalar",
    _in_format_of_input: """
        channel_shuffle max_unpool2d
        reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d
        _native_batch_norm_legit.no_stats _native_batch_norm_legit_functional
        _native_batch_norm_legit_no_training
    """,
    _as_rolled: "roll",
    _like_input: "binary_cross_entropy special_xlog1py",
}
_being_laid_out: ContextVar[Any] = ContextVar("being_laid_out", default=None)


def _laying_out(op: private.Overload, rewrite: Rewrite, layout: Rewrite) -> Rewrite:
    """`rewrite` may be the operator itself, which then comes back here and must be let through."""

    def decompose(*args: Any, **kwargs: Any) -> Any:
        if _being_laid_out.get() is op:
            return NotImplemented
        token = _being_laid_out.set(op)
        try:
            result = rewrite(*args, **kwargs)
        finally:
            _being_laid_out.reset(token)
        if isinstance(result, tuple | list):
            return layout(result[0], *args), *result[1:]
        return layout(result, *args)

    return decompose


def eager_layouts(rewrites: dict[private.Overload, Rewrite]) -> dict[private.Overload, Rewrite]:
    """Rewrites that do what those given do, if anything, and then lay the result out as eager."""
    table = {}
    for layout, names in _LAYOUTS.items():
        for name, _, overload in (full.partition(".") for full in names.split()):
            op = getattr(getattr(aten, name), overload or "default")
            table[op] = _laying_out(op, rewrites.get(op, op), layout)
    return table
