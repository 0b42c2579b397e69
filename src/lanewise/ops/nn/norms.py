"""Batch and group normalisation, and the statistics that training keeps of them."""

from __future__ import annotations

from lanewise.errors import ShapeError
from lanewise.ir import sizes
from lanewise.ir.scope import Number, compute
from lanewise.ir.sizes import Size, show
from lanewise.kernels.math import basic
from lanewise.ops import primitives
from lanewise.ops.nn.common import along, layer
from lanewise.ops.primitives import cast, reshape
from lanewise.ops.promotion import require_floats, widened
from lanewise.ops.value import Dims, Value


def _moments(x: Value, dims: Dims) -> tuple[Value, Value]:
    """The mean and the variance, spelled as in `layer_norm` so that the two share their work."""
    mean = x.mean(dims, True)
    centred = x - mean
    return mean, (centred * centred).mean(dims, True)


@layer
def mean_and_scale(input: Value, dim: Dims, eps: Number) -> tuple[Value, Value]:
    """What a normalisation over `dim` subtracts, and then multiplies by. The dims are kept."""
    mean, variance = _moments(widened(input), dim)
    return mean, (variance + eps).rsqrt()


def _per_channel(vector: Value, x: Value) -> Value:
    if vector.numel() != x.shape[1]:
        raise ShapeError(
            f"{show(vector.shape)} is not one number for each of {x.shape[1]} channels"
        )
    return along(cast(reshape(vector, (x.shape[1],)), x.dtype), 1, x.ndim)


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else x * _per_channel(weight, x)
    return x if bias is None else x + _per_channel(bias, x)


@layer
def batch_norm(
    input: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    eps: Number,
) -> Value:
    """Normalise each channel, which is dim 1, by a mean and a variance that are given."""
    require_floats(input.dtype)
    x = widened(input)
    scale = (_per_channel(variance, x) + eps).rsqrt()
    scale = scale if weight is None else scale * _per_channel(weight, x)
    centre = _per_channel(mean, x)
    if scale.frozen and centre.frozen and (bias is None or bias.frozen):
        shift = _affine(-centre * scale, None, bias)
        folded = primitives.pointwise(basic.add_scaled, shift, x, scale, dtype=x.dtype)
        return cast(folded, input.dtype)
    return cast(_affine((x - centre) * scale, None, bias), input.dtype)


@layer
def batch_statistics(input: Value, eps: Number) -> tuple[Value, Value, Value]:
    """Each channel's mean, its variance, and the scale that normalises it."""
    if input.numel() == 0:
        raise ShapeError("an empty batch has no statistics")
    moments = _moments(widened(input), (0, *range(2, input.ndim)))
    mean, variance = (reshape(moment, (input.shape[1],)) for moment in moments)
    return mean, variance, (variance + eps).rsqrt()


@layer
def running_statistics(
    mean: Value,
    variance: Value,
    old_mean: Value,
    old_variance: Value,
    count: Size,
    momentum: Number,
) -> tuple[Value, ...]:
    """Move the running mean and unbiased variance toward those of a batch of `count`."""
    unbiased = variance * count / (count - 1)
    kept = compute(lambda momentum: 1.0 - momentum, momentum)
    pairs = (mean, old_mean), (unbiased, old_variance)
    return tuple(cast(new * momentum + widened(old) * kept, old.dtype) for new, old in pairs)


@layer
def group_norm(
    input: Value, weight: Value | None, bias: Value | None, groups: Size, eps: Number
) -> tuple[Value, Value, Value]:
    """Normalise each sample's groups of channels. Also returns their `mean_and_scale`."""
    require_floats(input.dtype)
    batch, channels, *rest = input.shape
    if groups <= 0 or channels % groups != 0:
        raise ShapeError(f"{channels} channels do not make {groups} groups")
    if rest and sizes.identical(input.strides[1], 1):
        normalised, mean, scale = _by_channels(widened(input), groups, eps)
    else:
        x = reshape(widened(input), (batch, groups, channels // groups, sizes.product(rest)))
        mean, scale = mean_and_scale(x, (2, 3), eps)
        normalised = reshape((x - mean) * scale, input.shape)
    result = cast(_affine(normalised, weight, bias), input.dtype)
    return result, reshape(mean, (batch, groups)), reshape(scale, (batch, groups))


def _by_channels(x: Value, groups: Size, eps: Number) -> tuple[Value, Value, Value]:
    """Where channels lie side by side, lanes run through all the groups."""
    batch, channels, *rest = x.shape
    grouped = batch, groups, channels // groups

    def mean_of(terms: Value) -> Value:
        pixels = reshape(terms, (batch, channels, sizes.product(rest)))
        return reshape(pixels.mean(2), grouped).mean(2, True)

    def for_each_channel(statistic: Value) -> Value:
        return reshape(statistic.expand(grouped), (batch, channels, *[1] * len(rest)))

    mean = mean_of(x)
    centred = x - for_each_channel(mean)
    scale = (mean_of(centred * centred) + eps).rsqrt()
    return centred * for_each_channel(scale), mean, scale
