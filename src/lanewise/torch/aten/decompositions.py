"""The operators that are rewritten into others while PyTorch traces, before Lanewise sees them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from lanewise.torch import private
from lanewise.torch.aten import corrections, fused_cells, selections, tensor_lists
from lanewise.torch.aten.conversions import conversion_of
from lanewise.torch.aten.dtypes import obstacle

aten = torch.ops.aten

# PyTorch's own rewrites, but only those that keep eager's accuracy and its checks of indices.
_THEIRS = """
    deg2rad rad2deg heaviside isneginf isposinf isin sinc ldexp logaddexp2 mvlgamma
    special_xlog1py special_entr conj_physical
    elu celu glu hardshrink softshrink log_sigmoid_forward threshold _prelu_kernel
    elu_backward gelu_backward glu_backward hardshrink_backward softshrink_backward
    hardsigmoid_backward hardswish_backward hardtanh_backward leaky_relu_backward
    log_sigmoid_backward logit_backward mish_backward sigmoid_backward silu_backward
    softplus_backward tanh_backward threshold_backward _prelu_kernel_backward
    _softmax_backward_data _log_softmax_backward_data native_dropout_backward
    native_layer_norm_backward native_group_norm_backward native_batch_norm_backward
    batch_norm_backward _batch_norm_with_update_functional _batch_norm_no_update
    _fused_rms_norm _fused_rms_norm_backward _weight_norm_interface
    binary_cross_entropy_with_logits huber_loss mse_loss smooth_l1_loss
    soft_margin_loss multi_margin_loss multilabel_margin_loss_forward
    binary_cross_entropy_backward huber_loss_backward mse_loss_backward
    soft_margin_loss_backward embedding_dense_backward
    addr addmv baddbmm linalg_cross dist _euclidean_dist norm renorm trace
    block_diag diag_embed diagonal_backward rot90 _chunk_cat tril_indices triu_indices
    pixel_shuffle pixel_unshuffle channel_shuffle
    affine_grid_generator grid_sampler_2d _unsafe_masked_index _unsafe_masked_index_put_accumulate
    upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d
    upsample_trilinear3d upsample_bicubic2d
    linspace logspace hann_window
"""


def _addbmm(x: Any, left: Any, right: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    return x.addmm(left.transpose(0, 1).flatten(1), right.flatten(0, 1), beta=beta, alpha=alpha)


def _embedding_renorm(table: Any, indices: Any, limit: float, p: float) -> Any:
    rows = table[indices]
    norms = torch.linalg.vector_norm(rows, p, -1, keepdim=True)
    scaled = torch.where(norms > limit, rows * (limit / (norms + 1e-7)), rows)
    return table.index_put((indices,), scaled)


def _weight_norm_backward(grad: Any, v: Any, g: Any, norms: Any, dim: int) -> Any:
    direction = v / norms
    others = [d for d in range(v.ndim) if d != dim]
    along = (grad * direction).sum(others, keepdim=True) if others else grad * direction
    return (g / norms * (grad - direction * along)).to(v.dtype), along.to(g.dtype)


def _self_attention(x: Any, heads: int, weights: Sequence[Any], mask: Any, mask_type: Any) -> Any:
    projected = F.linear(x, *weights[:2]).unflatten(-1, (3, heads, -1))
    query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()
    if mask is None:
        attended = F.scaled_dot_product_attention(query, key, value)
    else:  # here a query that sees no key gives NaN
        is_hidden = (mask[:, None, None] if mask_type == 1 else mask).bool()
        scores = (query * query.shape[-1] ** -0.5) @ key.transpose(-1, -2)
        attended = scores.masked_fill(is_hidden, -torch.inf).softmax(-1) @ value
    return F.linear(attended.transpose(1, 2).flatten(2), *weights[2:])


def _encoder_layer(x: Any, width: int, heads: int, *args: Any, **masking: Any) -> Any:
    """The one operator that `TransformerEncoderLayer` calls in evaluation."""
    (use_gelu, norm_first, eps), norms, dense = args[4:7], args[7:11], args[11:15]
    mask, mask_type = (*args[15:], None, None)[:2]
    if masking or x.ndim != 3:
        return NotImplemented
    activation = F.gelu if use_gelu else F.relu
    blocks: list[Callable[[Any], Any]] = [
        lambda x: _self_attention(x, heads, args[:4], mask, mask_type),
        lambda x: F.linear(activation(F.linear(x, *dense[:2])), *dense[2:]),
    ]
    for block, affine in zip(blocks, (norms[:2], norms[2:])):
        if norm_first:
            x = block(F.layer_norm(x, (width,), *affine, eps)) + x
        else:
            x = F.layer_norm(block(x) + x, (width,), *affine, eps)
    return x


def _where_kernels_apply(rewrite: Callable[..., Any]) -> Callable[..., Any]:
    """An operator that PyTorch has to run anyway is better left whole."""

    def decompose(*args: Any, **kwargs: Any) -> Any:
        return NotImplemented if obstacle([args, *kwargs.values()]) else rewrite(*args, **kwargs)

    return decompose


@functools.cache
def decompositions() -> dict[private.Overload, Callable[..., Any]]:
    table: dict[private.Overload, Callable[..., Any]] = {
        aten.addbmm.default: _addbmm,
        aten.embedding_renorm.default: _embedding_renorm,
        aten._weight_norm_interface_backward.default: _weight_norm_backward,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
        **corrections.REWRITES,
        **fused_cells.REWRITES,
        **selections.REWRITES,
        **tensor_lists.rewrites(),
    }
    for name in _THEIRS.split():
        for op in private.aten_overloads(name):
            if not conversion_of(op) and (rewrite := private.decomposition_of(op)):
                table[op] = rewrite
    table |= corrections.eager_layouts(table)
    replaced = {op for op in table if (conversion := conversion_of(op)) and conversion.is_users}
    return {op: _where_kernels_apply(table[op]) for op in table if op not in replaced}
