"""Which kernel runs, for each algorithm, device and size class.

Comparing a symbolic size records a guard, so each comparison here is the edge of a size class. The
first kernel that suits is taken. A family of kernels is imported only once it is needed.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TypeAlias

from lanewise.errors import UnsupportedError
from lanewise.ir import algorithms, layout, sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.kernel import Machine
from lanewise.ir.launch import Launch
from lanewise.ir.primitives import Algorithm
from lanewise.ir.sizes import Size, Sym
from lanewise.kernels.loops.body import Body
from lanewise.kernels.loops.components import unrolled
from lanewise.kernels.task import Task

Builder: TypeAlias = Callable[[Task], list[Launch]]

LONG = 1 << 15  # a slice from this length on is worth sharing among threads
ALWAYS_SHORT = 48  # up to here, selecting in even one lane of a vector beats the other kernels
_FEW_TO_SCAN = 4  # elements, which take less time one by one than a masked vector does
_SHORT_SCAN = 14  # the same for a row, whose vectors need several steps each
FEW_POINTS = 16  # selecting for more costs as much as sorting
THIN_ROWS = 4
MIN_DOT = 8  # terms for each row, if lanes are to run along a sum
_DOT_ROWS = 16  # up to here, transposing a right operand costs more than adding across lanes
_LARGE = 8192  # elements of an operand. For fewer, a kernel of its own would not repay compiling.


def launches_of_task(task: Task) -> list[Launch]:
    """It depends on nothing but the task, and on what the task's scope says of its sizes."""
    algorithm, dtype, is_gpu = task.algorithm, task.inputs[0].dtype, task.machine.is_gpu
    if not has_kernel(algorithm, dtype, is_gpu=is_gpu):
        device = "a GPU" if is_gpu else "the CPU"
        raise UnsupportedError(f"{algorithm} has no kernel for {dtype} on {device}")
    return (ON_GPU if is_gpu else ON_CPU)[type(algorithm)](task)


def has_kernel(algorithm: Algorithm, dtype: DType, *, is_gpu: bool) -> bool:
    return type(algorithm) in (ON_GPU if is_gpu else ON_CPU) and dtype in algorithm.dtypes


def launches_of_loop(body: Body, machine: Machine) -> list[Launch]:
    if not body.effects:
        return []
    family, body = ("gpu", body) if machine.is_gpu else ("loops", unrolled(body, machine))
    kind = "scatter" if body.ordered else "reduction" if body.reduced else "elementwise"
    return _kernel(f"{family}.{kind}.schedule")(body, machine)


def _kernel(path: str) -> Callable[..., list[Launch]]:
    """The function at a path below this package, which is imported when it is first called."""
    module, name = f"{__package__}.{path}".rsplit(".", 1)
    return lambda *arguments: getattr(import_module(module), name)(*arguments)


def _lanes(task: Task) -> int:
    return task.machine.lanes(task.inputs[0].dtype)


def longest_across(lanes: int) -> int:
    """Where a network's n log(n)**2 loses to selecting row by row, whose cost is most per row."""
    return 48 * min(lanes, 16)


def _scan(task: Task) -> list[Launch]:
    from lanewise.kernels import scan

    loops, in_order = scan.ScanLoops(task), task.algorithm_as(algorithms.Cumulative).in_order
    if not loops.is_fastest:
        return scan.across_rows(loops, loops.lanes if loops.rows[-1] >= _FEW_TO_SCAN else 1)
    if in_order or loops.along.extent <= _SHORT_SCAN:
        return scan.along_rows(loops, 1)
    if loops.may_be_cut and loops.along.extent >= 4 * scan.PART and sizes.product(loops.rows) < 8:
        return scan.by_parts(loops)
    return scan.along_rows(loops, loops.lanes)


def _sorting_pays(task: Task, length: Size, points: Size) -> bool:
    """Row by row, each point costs passes of its own, and rows side by side must be transposed."""
    from lanewise.kernels.order.slices import rows_are_adjacent

    lanes = _lanes(task)
    if rows_are_adjacent(task):
        return length <= longest_across(lanes)
    if task.inputs[0].dtype.bits < 32:
        return length <= 12 * task.machine.vector_bytes
    return length <= 64 + 8 * lanes or (length <= longest_across(lanes) and points > 1)


def _select(task: Task) -> list[Launch]:
    from lanewise.kernels.order import slices
    from lanewise.kernels.order.selection import across, long, many, middles, overlap, request, rows

    if overlap.is_median_filter(task):
        from lanewise.kernels.windows import unfolded

        return unfolded.median_of_windows(task, _rank_filter)
    length, points, lanes = slices.slice_length(task), request.point_count(task), _lanes(task)
    if length <= ALWAYS_SHORT:
        if middles.suits(task):
            return middles.median_across(task)
        return across.select_across(task)
    if _sorting_pays(task, length, points) and 4 * slices.Slices(task).grid()[-1] >= lanes:
        return across.select_across(task)
    # More rows are shared out whole. The limit also bounds the pools by the slice's length.
    if length >= LONG and slices.row_count(task) <= 32 and points <= FEW_POINTS:
        return long.select_long(task)
    if task.outputs[request.POSITION] is None and points > FEW_POINTS:
        return many.select_many(task)
    if task.inputs[0].dtype.bits >= 32 and length < LONG:
        return rows.select_by_aiming(task)
    return rows.select_rows(task)


def _sort(task: Task) -> list[Launch]:
    from lanewise.kernels.order.slices import Slices, slice_length
    from lanewise.kernels.order.sorting import counting, long, rows, short, top, words

    dtype, length, is_partial = task.inputs[0].dtype, slice_length(task), words.is_partial(task)
    # A comparator on 64-bit keys with their positions costs four times a plain one.
    is_slow = dtype.bits == 64 and task.outputs[words.INDICES] is not None
    if _is_short(task, *((24, 256) if is_slow else (48, 1024))):
        return short.sort_across_lanes(task)
    if is_partial and 16 * words.wanted_count(task) <= length:  # else a partial quicksort is level
        return top.top_of_rows(task, in_pieces=_is_long(task))
    if dtype.itemsize == 1 and not is_partial and length >= 2048:  # repays visiting every number
        return (counting.bytes_by_pieces if _is_long(task) else counting.bytes_by_rows)(
            Slices(task)
        )
    return long.sort_long_rows(task) if _is_long(task) else rows.sort_rows(task)


def _mode(task: Task) -> list[Launch]:
    from lanewise.kernels.order.mode import long, rows, short

    is_wide = task.inputs[0].dtype.itemsize > 2  # a narrow type's few classes are soon counted
    if _is_short(task, 256 if is_wide else max(4 * _lanes(task), 128), 64 * max(_lanes(task), 8)):
        return short.mode_across_lanes(task)
    return long.mode_of_long_rows(task) if _is_long(task) else rows.mode_of_rows(task)


def _clip(task: Task) -> list[Launch]:
    from lanewise.kernels.order.clipping import rows, short

    if _is_short(task, 128, 1024):
        return short.clip_across_lanes(task)
    return rows.clip_long_rows(task) if _is_long(task) else rows.clip_rows(task)


def _is_short(task: Task, longest: int, longest_adjacent: int) -> bool:
    """Whether slices are short enough to sort a lane each, and enough to fill the lanes."""
    from lanewise.kernels.order import columns
    from lanewise.kernels.order.slices import Slices, rows_are_adjacent

    slices = Slices(task)
    if columns.is_one_network(slices.length):
        return True
    limit = longest_adjacent if rows_are_adjacent(task) else longest
    return slices.length <= limit and slices.grid()[-1] >= max(_lanes(task) // 4, 2)


def _is_long(task: Task) -> bool:
    """Whether slices are long, and too few to keep every thread busy."""
    from lanewise.kernels.order.slices import row_count, slice_length

    return slice_length(task) >= LONG and row_count(task) < 8


def _enumerate(task: Task) -> list[Launch]:
    from lanewise.kernels.groups import numbering

    span, (length,) = task.algorithm_as(algorithms.Enumerate).span, task.inputs[0].shape
    affordable = sizes.minimum(4 * length + (1 << 16), numbering.MOST_GROUPS)
    is_narrow = sizes.minimum(span - 1, affordable - span) >= 0
    return (numbering.by_table if is_narrow else numbering.by_hashing)(task)


def _rank_filter(task: Task) -> list[Launch]:
    from lanewise.kernels.windows import bisection, histograms, small
    from lanewise.kernels.windows.window import window_of

    window = window_of(task)
    if _fits_a_network(task, 81 if _lanes(task) >= 8 else 56):
        return small.rank_by_network(task)
    runs = sizes.product(window.extents[:-1])  # a sliding window takes a step for each
    if window.footprint is not None and _counting_beats_sliding(task, runs):
        return bisection.rank_by_counting(task)
    if window.footprint is not None or runs <= 3:
        return _ranks_of_windows(task)
    return (histograms.of_bytes if task.inputs[0].dtype.bits == 8 else histograms.of_ranks)(task)


def _counting_beats_sliding(task: Task, runs: Size) -> bool:
    window, dtype = task.algorithm_as(algorithms.Filter).window, task.inputs[0].dtype
    if dtype.is_floating_point or dtype.itemsize > 2 or len(window.dims) == 1:
        return False
    if max(window.extents) >= 1 << 8 or window.taps >= 1 << 16:
        return False  # the counters would overflow
    sliding = 40 + 5 * runs  # for each output, in units of one vector of taps for one bit
    return window.taps * dtype.bits <= sliding * _lanes(task)


def _reduce_filter(task: Task) -> list[Launch]:
    from lanewise.kernels.windows import reducing

    is_box = task.algorithm_as(algorithms.Filter).window.footprint is None
    return (reducing.over_box if is_box else reducing.over_footprint)(task)


def _mode_filter(task: Task) -> list[Launch]:
    from lanewise.kernels.windows import sliding, small

    return (small.mode_by_network if _fits_a_network(task, 49) else sliding.sliding_counts)(task)


def _ranks_of_windows(task: Task) -> list[Launch]:
    from lanewise.kernels.windows import insertion, sliding

    window = task.algorithm_as(algorithms.Filter).window
    is_line = len(window.dims) == 1 and window.footprint is None
    # Beyond this, a step costs each output as much as ranking a tile would.
    if is_line and window.taps <= 24 * min(_lanes(task), 16):
        return insertion.sorted_lanes(task)
    return sliding.sliding_ranks(task)


def _fits_a_network(task: Task, most_taps: int) -> bool:
    """Larger networks would still be faster than sliding, but take too long to compile."""
    window = task.algorithm_as(algorithms.Filter).window
    limit = most_taps if len(window.dims) > 1 else 49  # along one dim, windows share no merges
    return window.taps <= limit and sizes.product(window.extents) <= 225  # a sparse footprint's box


def _all_hold(*margins: Size) -> bool:
    """Whether none is negative. A literal size that settles it spares the others a size class."""
    return all(margin >= 0 for margin in sorted(margins, key=lambda n: isinstance(n, Sym)))


def is_thin(rows: Size, length: Size, columns: Size) -> bool:
    """Whether a product uses each element of a large right operand too little to pack it."""
    return _all_hold(THIN_ROWS - rows, length * columns - _LARGE)


def narrow_columns(machine: Machine, dtype: DType) -> int:
    """Up to so many, a product's rows are too short for an epilogue to take one at a time."""
    return 2 * machine.lanes(dtype)


def _matmul(task: Task) -> list[Launch]:
    from lanewise.kernels.matmul import blocked, narrow, one_row, thin

    algorithm, (a, b) = task.algorithm_as(algorithms.Matmul), task.inputs
    if algorithm.is_packed and b.dtype.is_half and sizes.all_identical(a.shape[:-1], (1,)):
        return one_row.widening(task)
    if algorithm.is_packed or algorithm.in_pairs or not a.dtype.is_floating_point:
        return blocked.blocked(task)
    assert task.epilogue is not None
    (*batches, rows, columns), length = task.epilogue.shape, a.shape[-1]
    count, spare = sizes.product(batches), narrow_columns(task.machine, a.dtype) - columns
    lies_along_sums = layout.memory_order(2, b.strides[-2:]) == [1, 0]
    margins = _DOT_ROWS - rows, length - MIN_DOT * rows, count * length * columns - _LARGE
    if lies_along_sums and _all_hold(*margins) and (length >= 32 or spare < 0):
        return thin.streaming(task, by_dots=True)
    if _all_hold(spare, count * rows * length - _LARGE):
        return narrow.by_rows(task)
    if not lies_along_sums and is_thin(rows, length, count * columns):
        return thin.streaming(task, by_dots=False)
    return blocked.blocked(task)


def _cached_attention(task: Task) -> list[Launch]:
    is_lone = task.inputs[0].shape[2] == 1
    return _kernel("cached_attention.one_query" if is_lone else "attention.by_blocks")(task)


ON_CPU: dict[type[Algorithm], Builder] = {
    algorithms.Cumulative: _scan,
    algorithms.Compact: _kernel("compact.by_parts"),
    algorithms.Search: _kernel("search.by_bisection"),
    algorithms.Tally: _kernel("tally.by_parts"),
    algorithms.Select: _select,
    algorithms.Sort: _sort,
    algorithms.Mode: _mode,
    algorithms.Enumerate: _enumerate,
    algorithms.Distribute: _kernel("groups.distribution.by_counting"),
    algorithms.GroupedSelect: _kernel("groups.statistics.select"),
    algorithms.GroupedMode: _kernel("groups.statistics.mode"),
    algorithms.Partition: _kernel("order.partition.about_pivots"),
    algorithms.Rank: _kernel("order.ranks.by_runs"),
    algorithms.SelectByWeight: _kernel("order.weighted.select_by_weight"),
    algorithms.Clip: _clip,
    algorithms.RankFilter: _rank_filter,
    algorithms.ReduceFilter: _reduce_filter,
    algorithms.ModeFilter: _mode_filter,
    algorithms.MoveMedian: _ranks_of_windows,
    algorithms.MoveQuantile: _ranks_of_windows,
    algorithms.UnevenQuantile: _kernel("windows.uneven.sliding_ranks"),
    algorithms.Matmul: _matmul,
    algorithms.Panels: _kernel("matmul.packing.panels"),
    algorithms.Convolution: _kernel("convolution.direct.implicit_product"),
    algorithms.PlanarConvolution: _kernel("convolution.planar.by_planes"),
    algorithms.Winograd: _kernel("convolution.winograd.by_squares"),
    algorithms.WinogradWeights: _kernel("convolution.squares.transformed_weights"),
    algorithms.Depthwise: _kernel("convolution.depthwise.weighted"),
    algorithms.Pooling: _kernel("convolution.depthwise.pooled"),
    algorithms.Attention: _kernel("attention.by_blocks"),
    algorithms.AttentionGradient: _kernel("attention_gradient.by_blocks"),
    algorithms.CachedAttention: _cached_attention,
    algorithms.RecurrentStep: _kernel("recurrent.step"),
    algorithms.QuantisedRows: _kernel("quantised.operands.rows"),
    algorithms.QuantisedPanels: _kernel("quantised.operands.panels"),
    algorithms.QuantisedMatmul: _kernel("quantised.product.by_panels"),
}
# These serve OpenCL and CUDA alike. What is missing runs on the CPU, as a counted fallback.
ON_GPU: dict[type[Algorithm], Builder] = {
    algorithms.Cumulative: _kernel("gpu.scan.scan"),
    algorithms.Compact: _kernel("gpu.scan.compact"),
    algorithms.Select: _kernel("gpu.order.selection.select"),
    algorithms.Sort: _kernel("gpu.order.sorting.sort"),
    algorithms.Mode: _kernel("gpu.order.mode.mode"),
    algorithms.Matmul: _kernel("gpu.matmul.tiled"),
}
