"""Matrix products and the layers of neural networks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.ir.dtypes import computed_in
from lanewise.ir.graph import current_graph
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape, Size
from lanewise.ops import TABLE
from lanewise.ops.nn import (
    attention,
    convolution,
    distances,
    filtering,
    lookups,
    norms,
    pooling,
    resampling,
    volumes,
)
from lanewise.ops.promotion import widened
from lanewise.ops.value import Value
from lanewise.torch.aten.conversions.table import converts, same

same("mm bmm mv dot addmm convolution")
converts("vdot")(TABLE["dot"])
converts("im2col")(convolution.to_columns)
converts("col2im")(convolution.from_columns)
converts("_pdist_forward")(distances.pair_distances)
converts("_cdist_forward")(lambda a, b, p, mode: distances.cross_distances(a, b, p))


converts("transformers::grouped_mm_fallback")(TABLE["grouped_product"])


def _groups_otherwise(arguments: dict[str, Any]) -> str | None:
    is_usual = (arguments["self"].ndim, arguments["mat2"].ndim) == (2, 3)
    return None if is_usual and arguments["bias"] is None else "other than of rows"


@converts("_grouped_mm", unless=_groups_otherwise)
def grouped_product(x: Value, weights: Value, ends: Value, *unused: Any) -> Any:
    return x.grouped_product(weights, ends)


@converts("convolution_backward")
def convolution_backward(grad: Value, x: Value, weight: Value, *settings: Any) -> Any:
    _, stride, padding, dilation, transposed, _, groups, _ = settings
    return convolution.convolution_gradients(
        grad, x, weight, stride, padding, dilation, transposed, groups
    )


def _declare_pooling(rank: int) -> None:
    @converts(f"max_pool{rank}d_with_indices")
    def max_pool(x: Value, *settings: Any) -> Any:
        return pooling.max_pool(x, rank, *settings)

    @converts(f"max_pool{rank}d_with_indices_backward adaptive_max_pool{rank}d_backward")
    def max_pool_backward(grad: Value, x: Value, *settings: Any) -> Value:
        return pooling.max_pool_gradient(grad, settings[-1], rank, x.shape)

    @converts(f"avg_pool{rank}d")
    def average_pool(x: Value, *settings: Any) -> Value:
        return pooling.average_pool(x, rank, *settings)

    @converts(f"avg_pool{rank}d_backward")
    def average_pool_backward(grad: Value, x: Value, *settings: Any) -> Value:
        kernel, stride, padding, _, count_padding, divisor = settings
        return pooling.average_pool_gradient(
            grad, x.shape[-rank:], kernel, stride, padding, count_padding, divisor
        )

    converts(f"adaptive_max_pool{rank}d")(pooling.adaptive_max_pool)
    converts(f"_adaptive_avg_pool{rank}d")(pooling.adaptive_average_pool)
    converts(f"_adaptive_avg_pool{rank}d_backward")(
        lambda grad, x: pooling.adaptive_average_pool_gradient(grad, x.shape[-rank:])
    )


_declare_pooling(2)
_declare_pooling(3)


def _drops_out(arguments: dict[str, Any]) -> str | None:
    return "dropout" if arguments["dropout_p"] else None


@converts("_scaled_dot_product_flash_attention_for_cpu", unless=_drops_out)
def flash_attention(
    q: Value, k: Value, v: Value, dropout: float, causal: bool, *, attn_mask: Any, scale: Any
) -> Any:
    return attention.attention(q, k, v, attn_mask, causal, scale)


@converts("_scaled_dot_product_flash_attention_for_cpu_backward", unless=_drops_out)
def flash_attention_backward(*args: Any, attn_mask: Value | None, scale: Number | None) -> Any:
    grad, q, k, v, *results, _, causal = args
    return attention.attention_gradients(grad, q, k, v, attn_mask, causal, scale, *results)


@converts("_safe_softmax")
def safe_softmax(x: Value, dim: int, dtype: Any) -> Value:
    return attention.safe_softmax(x.cast(dtype or x.dtype), dim)


@converts("native_layer_norm")
def layer_norm(x: Value, shape: Shape, weight: Any, bias: Any, eps: Number) -> Any:
    dims = tuple(range(x.ndim - len(shape), x.ndim))
    return x.layer_norm(shape, weight, bias, eps), *norms.mean_and_scale(x, dims, eps)


@converts("native_group_norm")
def group_norm(x: Value, weight: Any, bias: Any, *settings: Any) -> Any:
    *_, groups, eps = settings
    return norms.group_norm(x, weight, bias, groups, eps)


@converts("_native_batch_norm_legit_functional")
def batch_norm(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Any,
    variance: Any,
    training: bool,
    momentum: Number,
    eps: Number,
) -> tuple[Any, ...]:
    """The result, the batch's mean and scale, and the new running mean and variance."""
    wide = None if mean is None else computed_in(mean.dtype)  # as the tracer may expect those two
    if not training:
        nothing = TABLE["zeros"]((0,))
        result = norms.batch_norm(x, weight, bias, mean, variance, eps)
        mean, variance = mean.cast(wide), variance.cast(wide)
        if current_graph().device == "cpu":
            return result, nothing, nothing, mean, variance
        kept, spread = (part.cast(computed_in(x.dtype)) for part in (mean, variance))
        return result, kept, (spread + eps).rsqrt(), mean, variance
    own_mean, own_variance, scale = norms.batch_statistics(x, eps)
    result = norms.batch_norm(x, weight, bias, own_mean, own_variance, eps)
    if mean is None:
        return result, own_mean, scale
    count = x.numel() // x.shape[1]
    running = norms.running_statistics(own_mean, own_variance, mean, variance, count, momentum)
    return result, own_mean, scale, *(part.cast(wide) for part in running)


@converts("_native_batch_norm_legit.no_stats")
def batch_norm_without_history(x: Value, weight: Any, bias: Any, *settings: Any) -> Any:
    return batch_norm(x, weight, bias, None, None, *settings)[:3]


@converts("_native_batch_norm_legit_no_training")
def batch_norm_for_inference(*args: Any) -> Any:
    *tensors, momentum, eps = args
    x, weight, bias, mean, variance = tensors
    return batch_norm(x, weight, bias, mean, variance, False, momentum, eps)[:3]


@converts("embedding")
def embedding(table: Value, indices: Value, *for_gradients: Any) -> Any:
    rows = table.index_select(0, indices.reshape((indices.numel(),)))
    return rows.reshape((*indices.shape, table.shape[1]))


@converts("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(table: Value, indices: Value, offsets: Value, *settings: Any) -> Any:
    _, mode, _, weights, has_end, padding = settings
    bags, how = offsets.shape[0] - has_end, ("sum", "mean", "max")[mode]
    result, bag, size, source = lookups.embedding_bag(
        table, indices, offsets, bags, how, weights, padding
    )
    if current_graph().device != "cpu":  # PyTorch's backward for CUDA reads these differently
        source = source.masked_fill(size.unsqueeze(1).eq(0), -1) if how == "max" else source
        size = size.pad((0, int(has_end)))
    return result, *(part.cast(offsets.dtype) for part in (bag, size, source))


_REDUCTIONS = ("none", "mean", "sum")


def _batched(function: Callable[..., Any], x: Value, target: Value, *rest: Any) -> Any:
    if x.ndim > 1:
        return function(x, target, *rest)
    return function(x.unsqueeze(0), target.reshape((1,)), *rest)


@converts("nll_loss_forward nll_loss2d_forward")
def nll_loss(x: Value, target: Value, weight: Any, reduction: int, ignored: Size) -> Any:
    loss, total = _batched(lookups.label_loss, x, target, weight, _REDUCTIONS[reduction], ignored)
    if x.ndim == 1:
        return loss.reshape(()), total
    return loss, total if reduction else total.zeros_like()


@converts("nll_loss_backward nll_loss2d_backward")
def nll_loss_backward(grad: Value, x: Value, target: Value, *settings: Any) -> Any:
    weight, reduction, ignored, total = settings
    rest = weight, _REDUCTIONS[reduction], ignored, total
    found = _batched(lambda *args: lookups.label_loss_gradient(grad, *args), x, target, *rest)
    return found.reshape(x.shape)


def _along_each_dim(resample: Callable[..., Value]) -> Callable[..., Value]:
    def convert(x: Value, size: Shape, scales: Any, mode: str, align_corners: bool) -> Value:
        x = widened(x)
        for k in reversed(range(len(size))):
            x = resample(x, 2 + k, size[k], scales and scales[k], align_corners)
        return x

    return convert


converts("lanewise::interpolate_linear")(_along_each_dim(resampling.resample))
converts("lanewise::interpolate_gradient")(_along_each_dim(resampling.resample_gradient))


def _filtered(x: Value, size: Shape, scales: Any, *settings: bool) -> Value:
    """The width goes first, which shows in how uint8 is rounded."""
    x = x if x.dtype.is_integer else widened(x)
    for k in (1, 0):
        x = filtering.resize_filtered(x, 2 + k, size[k], scales and scales[k], *settings)
    return x


@converts("lanewise::interpolate_uint8")
def interpolate_uint8(x: Value, size: Shape, scales: Any, mode: str, align_corners: bool) -> Value:
    return _filtered(x, size, scales, align_corners, mode == "bicubic", False)


def _declare_antialiased(name: str, cubic: bool) -> None:
    @converts(name)
    def resize(x: Value, size: Shape, align_corners: bool, *scales: Any) -> Value:
        return _filtered(x, size, scales, align_corners, cubic, True)

    @converts(f"{name}_backward")
    def backward(grad: Value, _: Shape, size: Shape, align_corners: bool, *scales: Any) -> Value:
        grad = widened(grad)
        for k in (0, 1):
            settings = size[2 + k], scales[k], align_corners, cubic
            grad = filtering.resize_filtered_gradient(grad, 2 + k, *settings)
        return grad


_declare_antialiased("_upsample_bilinear2d_aa", cubic=False)
_declare_antialiased("_upsample_bicubic2d_aa", cubic=True)


@converts("grid_sampler_3d")
def sample_volume(x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> Value:
    border = ("zeros", "border", "reflection")[padding]
    return volumes.sample_volume(x, grid, mode == 1, border, align_corners)


@converts("_trilinear")
def trilinear(*args: Any) -> Any:
    """What `bilinear` and its gradients are: three tensors, the dims that each lacks, and a sum."""
    tensors, lacking, summed = args[:3], args[3:6], args[6]
    rank = tensors[0].ndim + len(lacking[0])
    *terms, result = (
        "".join(chr(ord("a") + dim) for dim in range(rank) if dim not in dims)
        for dims in (*lacking, summed)
    )
    return TABLE["einsum"](f"{','.join(terms)}->{result}", tensors)
