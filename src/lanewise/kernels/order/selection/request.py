"""A `Select` task, and the parts of the work that all of its kernels share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from lanewise.ir import lang, layout, sizes
from lanewise.ir.algorithms import Select
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Val, Var
from lanewise.ir.ranks import Nans
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.order import keys
from lanewise.kernels.order.slices import Elements, Row, Slices, has_mask
from lanewise.kernels.task import Task

HAS_ANY, RESULT, POSITION = range(3)
RARE = 100  # as the cost of a step, this keeps a seldom-run loop to one copy of its body


class FoundElement(NamedTuple):
    """An element that has been found. Looking for its position takes another pass."""

    key: Val
    locate: Callable[[], Val]


def point_count(task: Task) -> sizes.Size:
    return task.inputs[-1].shape[0]


class Request:
    """With `any_order`, slices of several dims are read as they lie in memory, if that differs.

    Only `locate` and `element_at` then count positions in C order, as ties need.
    """

    def __init__(self, task: Task, *, any_order: bool = False) -> None:
        self.task = task
        self.slices = self._in_c_order = Slices(task)
        source, self.wants_position = task.inputs[0], task.outputs[POSITION] is not None
        if any_order and not self.wants_position:
            order = layout.memory_order(len(source.shape), source.strides)
            dims = tuple(dim for dim in order if dim in task.dims)
            if dims != task.dims:
                self.slices = Slices(replace(task, algorithm=replace(task.algorithm, dims=dims)))
        self.is_reordered = self.slices is not self._in_c_order
        self.rule = task.algorithm_as(Select).rule
        self.dtype, self.key_dtype = self.slices.dtype, keys.key_dtype(self.slices.dtype)
        self.lanes = task.machine.lanes(self.key_dtype)
        is_float = self.dtype.is_floating_point
        self.missing_key = keys.missing_key(self.dtype)
        self.is_ambiguous = has_mask(task) and not is_float  # a valid element may have that key
        self.propagates = is_float and self.rule.nans is Nans.PROPAGATE
        self.skips = (is_float or has_mask(task)) and self.rule.nans is Nans.SKIP

    def key_of(self, elements: Elements) -> Val:
        key = keys.encode(elements.values)
        if elements.present is None:
            return key
        return lang.select(elements.present, key, self.missing_key)

    def is_valid(self, elements: Elements, mask: Val | None = None) -> Val:
        """Which elements are neither NaN nor masked."""
        valid = ~keys.is_nan(elements.values)
        for condition in (elements.present, mask):
            valid = valid if condition is None else valid & condition
        return valid

    def point(self, frame: Frame, slot: Val) -> Val:
        variable = self.task.scope.variable(point_count(self.task))
        expr = self.task.inputs[-1].at((variable,))
        nest = Nest([expr])
        return Point(frame, nest).at(nest.axis([variable]), slot).value(expr)

    @contextmanager
    def each_point(self, frame: Frame) -> Iterator[tuple[Val, Val]]:
        """Loop over (slot, point). A lone point is loaded once, ahead of all rows."""
        if sizes.identical(point_count(self.task), 1):
            with lang.at_entry():
                point = self.point(frame, lang.const(0))
            yield lang.const(0), point
        else:
            with lang.loop(0, frame.size(point_count(self.task))) as slot:
                yield slot, self.point(frame, slot)

    def count(self, frame: Frame, valid: Val) -> Val:
        """How many elements are ranked, given how many are valid."""
        return valid if self.skips else frame.size(self.slices.length)

    def ranks(self, count: Val, point: Val) -> list[Val]:
        """The rule's ranks, inside the slice whatever the point is. An empty slice's are 0."""
        count = lang.greater(count, 1)
        ranks = self.rule.ranks(count, point)
        return [lang.greater(lang.lesser(rank, count - 1), 0) for rank in ranks]

    def ranks_in_row(self, frame: Frame, valid: Val, point: Val) -> list[Val]:
        """The ranks to pick from one row. Its first NaN ranks just after the valid elements."""
        count = self.count(frame, valid)
        ranks = self.ranks(count, point)
        if not self.propagates:
            return ranks
        has_nan = valid < count.to(valid.dtype)
        return [lang.select(has_nan, valid, rank.to(valid.dtype)) for rank in ranks]

    def store(
        self,
        row: Row,
        slot: Val,
        point: Val,
        count: Val,
        picks: Sequence[FoundElement],
        element_at: Callable[[Val], Val],
    ) -> None:
        """Write the outputs for one point."""
        elements: list[Val] = []
        for key, locate in picks:
            position = locate() if self.wants_position and not elements else None
            if position is not None:
                row.store(POSITION, position.to(int64), slot)
            element = Var(keys.decode(key, self.dtype))
            if self.dtype.is_floating_point and RESULT in self.slices.outputs:
                # A key has no sign of zero, and none of the bits of a NaN that is itself picked.
                is_lossy = key == 0
                if len(picks) == 1 and not self.skips:
                    is_lossy |= key == self.missing_key
                is_lossy = is_lossy if row.mask is None else is_lossy & row.mask
                with lang.when(lang.any_lane(is_lossy), rare=True):
                    exact = element_at(locate() if position is None else position)
                    element.value = lang.select(is_lossy, exact, element.value)
            elements.append(element.value)
        self.store_result(row, slot, point, count, elements)

    def store_result(
        self, row: Row, slot: Val, point: Val, count: Val, elements: Sequence[Val]
    ) -> None:
        row.store(RESULT, self.rule.result(elements, lang.greater(count, 1), point), slot)
        row.store(HAS_ANY, count > 0)

    def in_c_order(self, row: Row) -> Row:
        return self._in_c_order.row(row.frame, row.coordinates) if self.is_reordered else row

    def element_at(self, row: Row, position: Val) -> Val:
        return self.in_c_order(row).load(position).values

    def locate(self, row: Row, key: Val, skip: Val, span: tuple[Val, Val] | None = None) -> Val:
        """Read a row again to find the element with this key that has `skip` such before it."""
        search = MatchFinder(skip)

        def step(position: Val, elements: Elements, mask: Val | None) -> None:
            matches = self.key_of(elements) == key
            if self.is_ambiguous:
                matches &= self.is_valid(elements)
            search.step(position, matches if mask is None else matches & mask)

        self.in_c_order(row).scan(step, self.lanes, span, RARE)
        return search.position.value


class MatchFinder:
    """Finds the match that has `skip` matches before it, a vector at a time. If none has, 0."""

    def __init__(self, skip: Val) -> None:
        self.skip, self.position = Var(skip), Var(0)

    def step(self, position: Val, matches: Val) -> None:
        skip, count = self.skip.value, lang.count_lanes(matches)
        with lang.when(skip.unsigned_bits() < count.unsigned_bits(), rare=True):
            bits = Var(lang.mask_bits(matches))
            with lang.loop(0, skip):
                bits.value &= bits.value - 1
            self.position.value = position + lang.trailing_zeros(bits.value).to(int64)
        self.skip.value = skip - count
