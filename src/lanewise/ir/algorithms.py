"""The work that has kernels of its own. Each says what is computed, and nothing of how."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lanewise.ir import sizes
from lanewise.ir.dtypes import bfloat16, float16, float32, float64, int32, int64
from lanewise.ir.primitives import Algorithm
from lanewise.ir.ranks import Rule
from lanewise.ir.reducers import Reducer
from lanewise.ir.sizes import Shape, Size

MAX_BOX = 1 << 24  # of a window. A tile holds several, and kernels number its elements in int32.


@dataclass(frozen=True, eq=False)
class Cumulative(Algorithm):
    """Each element's reduction with all before it."""

    reducer: Reducer
    in_order: bool = False  # states may only be combined one element at a time


@dataclass(frozen=True, eq=False)
class Compact(Algorithm):
    """(vector, mask): the elements that the mask chooses."""


@dataclass(frozen=True, eq=False)
class Search(Algorithm):
    """(a sorted vector, a vector of values): how many of the first's elements are below each."""

    or_equal: bool
    rereads: tuple[int, ...] = field(default=(0,), kw_only=True)


@dataclass(frozen=True, eq=False)
class Tally(Algorithm):
    """(a vector of bins, perhaps their weights): the total of each bin that the output has."""


@dataclass(frozen=True, eq=False)
class Sort(Algorithm):
    """Each slice's values and their positions, stably. Shorter outputs hold the first few."""

    descending: bool


@dataclass(frozen=True, eq=False)
class Select(Algorithm):
    """(elements, perhaps their mask, a vector of points): elements of each slice, by rank.

    The outputs are whether a slice has any element to rank, and for each point a result and the
    position of its first pick.
    """

    rule: Rule


@dataclass(frozen=True, eq=False)
class Mode(Algorithm):
    """(elements, perhaps their mask): each slice's most frequent value, its position and count.

    A slice with nothing left has position and count 0.
    """

    skips_nans: bool


@dataclass(frozen=True, eq=False)
class Enumerate(Algorithm):
    """(a vector of labels, their mask, the lowest in a vector): the groups of equal labels.

    The outputs are each label's *code*, which is its place among the distinct ones or -1, a vector
    that starts with those in order, and how many they are.
    """

    span: Size  # the labels are integers in a range of so many, or anything if it is 0


@dataclass(frozen=True, eq=False)
class Distribute(Algorithm):
    """(a vector, its codes): the elements by ascending code, stably, and where each code starts.

    The last start is that of the elements whose code is not in range(count).
    """

    count: Size


@dataclass(frozen=True, eq=False)
class Grouped(Algorithm):
    """(elements, perhaps their mask, ascending starts, ...): a statistic of each part of a slice.

    A group runs from one start to the next. The outputs are a count and a result for each.
    """

    longest: Size  # no group is longer
    is_time: bool  # the lowest int64 is then a NaN


@dataclass(frozen=True, eq=False)
class GroupedSelect(Grouped):
    """(..., a vector of points): how many elements count, and the results, point by point."""

    rule: Rule


@dataclass(frozen=True, eq=False)
class GroupedMode(Grouped):
    """How often the most frequent value occurs, and that value."""

    skips_nans: bool


@dataclass(frozen=True, eq=False)
class Partition(Algorithm):
    """(elements, their slices' pivots): values and positions, the lower first and the higher last.

    The slices of the outputs are contiguous.
    """


@dataclass(frozen=True, eq=False)
class Rank(Algorithm):
    """(sorted elements, perhaps their mask, their origins): ranks by SciPy's method, put there."""

    method: str


@dataclass(frozen=True, eq=False)
class SelectByWeight(Algorithm):
    """(elements, their weights, a vector of shares): where the running weight reaches each share.

    The outputs are an element, and the weight below, on and above its value. Sums are in any
    order, so the caller must judge by them whether that is the element that it wants.
    """


@dataclass(frozen=True, eq=False)
class Clip(Algorithm):
    """(numbers or NaNs, lower, upper, rounds, ddof): the results of the operator `clipped`."""

    by_median: bool  # the center, which is otherwise the mean
    by_mad: bool  # the spread, which is otherwise the standard deviation
    readmits: bool  # what is left is all within the last bounds, also if an earlier round cut it

    dtypes = float32, float64


class Window(NamedTuple):
    """A box that is placed on each element in turn."""

    dims: tuple[int, ...]
    extents: Shape
    before: Shape  # how far the window reaches back from the element that it is placed on
    border: str  # "constant", or one of `sizes.BORDERS`
    footprint: bytes | None = None  # in C order, which elements of the box count; None if all do

    @property
    def taps(self) -> Size:
        """How many elements the window holds."""
        return sizes.product(self.extents) if self.footprint is None else sum(self.footprint)

    def part(self, places: Sequence[int]) -> Window:
        """The window along some of its dims. With a footprint, the others must have extent 1."""
        dims = tuple(self.dims[k] for k in places)
        extents, before = (tuple(part[k] for k in places) for part in (self.extents, self.before))
        return Window(dims, extents, before, self.border, self.footprint)


@dataclass(frozen=True, eq=False)
class Filter(Algorithm):
    """(array, the 0-d value of a "constant" border, ...): a statistic of each window.

    The output has the array's shape, or is shorter along `dims` if the array comes padded. If it
    `is_counted`, a last input says how many elements of each window count. The others must be as
    high as an element can be.
    """

    window: Window
    is_counted: bool = field(default=False, kw_only=True)


class Anchor(enum.Enum):
    """What a rank keeps to in a window that lacks some elements."""

    LOWEST = enum.auto()
    MIDDLE = enum.auto()  # the upper one
    HIGHEST = enum.auto()
    PERCENTILE = enum.auto()  # which is input 2


@dataclass(frozen=True, eq=False)
class RankFilter(Filter):
    """The element of a rank, from 0. Unless it `is_counted`, a NaN wins."""

    rank: Size  # in a window that lacks nothing
    anchor: Anchor


@dataclass(frozen=True, eq=False)
class ModeFilter(Filter):
    """The smallest of the most frequent values."""


@dataclass(frozen=True, eq=False)
class ReduceFilter(Filter):
    """The "min" or the "max", in which a NaN wins, or the "sum" of signed integers."""

    reduction: str


@dataclass(frozen=True, eq=False)
class MoveMedian(Filter):
    """(..., min_count): the mean of the two middles, of the elements that are not NaN.

    Integers are the ticks of times, to which `min_count` does not apply.
    """


@dataclass(frozen=True, eq=False)
class MoveQuantile(Filter):
    """(..., min_count, q): NumPy's quantile of the elements that are not NaN."""

    method: str


@dataclass(frozen=True, eq=False)
class UnevenQuantile(Filter):
    """(..., min_count, q, starts, ends): pandas' quantile of each of those stretches of a vector.

    NaNs are left out. `window` is as wide as the longest stretch.
    """

    interpolation: str


@dataclass(frozen=True, eq=False)
class Contraction(Algorithm):
    """Its second input is a right operand, (..., K, N), or if `is_packed` the `Panels` of one."""

    is_packed: bool = field(default=False, kw_only=True)
    rereads: tuple[int, ...] = field(default=(0,), kw_only=True)


@dataclass(frozen=True, eq=False)
class Panels(Algorithm):
    """A right operand, laid out as the target's products read it."""


@dataclass(frozen=True, eq=False)
class Matmul(Contraction):
    """(..., M, K) by (..., K, N), where a batch dim of size 1 broadcasts."""

    in_pairs: bool = False  # each element of both holds two bfloat16, neighbours along K

    dtypes = float32, float64, int32, int64
    row_dim = -1


@dataclass(frozen=True, eq=False)
class Convolution(Contraction):
    """A padded (batch, channels, ...) by (1, groups, a group's channels * kernel, its outputs)."""

    kernel: Shape
    stride: Shape
    dilation: Shape
    order: tuple[int, ...]  # a patch's dims, as the weight numbers them, in the order of the terms

    dtypes = float32, float64
    row_dim = 1


@dataclass(frozen=True, eq=False)
class PlanarConvolution(Algorithm):
    """(batch, channels, height, width) by (groups, phases, a group's outputs, a patch's terms).

    It gives (batch, outputs, pixels). In a transposed one, each patch makes a pixel for each phase.
    """

    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    size: Shape  # of a plane of the result
    spread: tuple[int, ...]  # a patch's pixels
    crop: Shape  # of those, how many the first patch loses
    rereads: tuple[int, ...] = field(default=(1,), kw_only=True)

    dtypes = float32, float64
    row_dim = -1

    @property
    def counts(self) -> Shape:
        """Of the patches."""
        return tuple(sizes.ceil_div(n + c, s) for n, c, s in zip(self.size, self.crop, self.spread))

    @property
    def borders(self) -> Shape:
        """How many strides a patch reaches past its first."""
        return tuple((k - 1) * d // s for k, d, s in zip(self.kernel, self.dilation, self.stride))

    @property
    def phases(self) -> Shape:
        """How many of the elements within a stride patches may read."""
        parts = zip(self.kernel, self.dilation, self.stride)
        return tuple(sizes.minimum((k - 1) * d + 1, s) for k, d, s in parts)


@dataclass(frozen=True, eq=False)
class Winograd(Contraction):
    """(batch, channels, height, width) by its 3 by 3 `WinogradWeights`, and the plain ones."""

    points: tuple[float, ...]  # where the polynomials are evaluated
    padding: Shape

    dtypes = (float32,)
    row_dim = 1


@dataclass(frozen=True, eq=False)
class WinogradWeights(Algorithm):
    """(outputs, channels, 3, 3) as (points * channels, outputs), rounded only once."""

    points: tuple[float, ...]

    dtypes = (float32,)


@dataclass(frozen=True, eq=False)
class Channelwise(Algorithm):
    """Patches of (batch, channels, ...) that keep the channels apart, or in small groups."""

    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    rereads: tuple[int, ...] = field(default=(0,), kw_only=True)

    dtypes = float32, float64
    row_dim = 1


@dataclass(frozen=True, eq=False)
class Depthwise(Channelwise):
    """Their sums, by weights of (a group's channels * taps, channels)."""

    group: int  # how many channels each output reads


@dataclass(frozen=True, eq=False)
class Pooling(Channelwise):
    reducer: Reducer
    fill: float  # of the padding


@dataclass(frozen=True, eq=False)
class Attention(Algorithm):
    """(query, key, value, scale, perhaps a mask to add): the result, and each query's logsumexp."""

    is_causal: bool
    rereads: tuple[int, ...] = field(default=(0, 1, 2), kw_only=True)

    dtypes = float16, bfloat16, float32, float64


@dataclass(frozen=True, eq=False)
class CachedAttention(Attention):
    """(..., a mask, starts, ends): the mask hides what is outside of a query's start and end."""

    rereads: tuple[int, ...] = field(default=(0, 1, 2, 4), kw_only=True)


@dataclass(frozen=True, eq=False)
class AttentionGradient(Algorithm):
    """The gradient of the queries, or those of the keys and values for each head of queries.

    It takes (query, the result's gradient, key, value, logsumexp, each query's product of the
    result and its gradient, scale, perhaps a mask to add). With `of_keys`, the mask is transposed.
    """

    is_causal: bool
    of_keys: bool
    rereads: tuple[int, ...] = field(default=(0, 1, 2, 3, 4, 5), kw_only=True)

    dtypes = float32, float64


@dataclass(frozen=True, eq=False)
class RecurrentStep(Algorithm):
    """(the input's share of the gates, hidden state, last state, bias, panels): the next states.

    The panels are the hidden state's weights, as (groups of units, gates, panels, terms, columns).
    """

    gates: int  # 4 for an LSTM, and 3 for a GRU
    rereads: tuple[int, ...] = field(default=(1, 3, 4), kw_only=True)

    dtypes = float32, float64


@dataclass(frozen=True, eq=False)
class QuantisedRows(Algorithm):
    """A matrix in 8 bits with a scale for each block, as the target's products read it."""

    bits: int  # of the weights that it is to meet
    rereads: tuple[int, ...] = field(default=(0,), kw_only=True)

    dtypes = (float32,)


@dataclass(frozen=True, eq=False)
class QuantisedPanels(Algorithm):
    """(codes, scales): a quantised weight, laid out as the target's products read it."""


@dataclass(frozen=True, eq=False)
class QuantisedMatmul(Algorithm):
    """`QuantisedRows` by `QuantisedPanels`, in float32."""

    bits: int

    row_dim = -1
