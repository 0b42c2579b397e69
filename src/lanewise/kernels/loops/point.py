"""Emits a loop body's expressions at one place in a kernel, for one vector of elements."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Iterator, Sequence

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType, bool_, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.primitives import Check
from lanewise.ir.scope import Real
from lanewise.ir.sizes import Size, Sym
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops import body, nest
from lanewise.kernels.loops.body import Effect, Element, Expr, Indexed, Inside
from lanewise.kernels.loops.indexing import Indexer, inside
from lanewise.kernels.loops.nest import Axis, Nest


class Point:
    """Values for some of a nest's axes. The lanes of a vector run along at most one of them.

    How an element is loaded follows from how its index moves along that axis: not at all (a
    scalar), evenly (contiguous, reversed or strided), evenly away from a border, or anyhow.
    """

    def __init__(self, frame: Frame, nest: Nest) -> None:
        self.frame, self.nest = frame, nest
        self.along: Sym | None = None
        self.lanes = 1
        self.mask: Val | None = None
        self.known: dict[Expr, Val] = {}
        self._first_lane: dict[Sym, Val] = {}
        self._placed: frozenset[Sym] = frozenset()
        self._index = Indexer(frame, {})
        self._settled: dict[Hashable, Val] = {}  # conditions on which all the lanes agree

    def at(
        self, axis: Axis | None, position: lang.Operand, lanes: int = 1, mask: Val | None = None
    ) -> Point:
        """This point with one more axis placed: at a position, or at `lanes` from there on."""
        point = copy.copy(self)
        point.known = dict(self.known)
        if axis is not None:
            point._first_lane = {**self._first_lane, axis.variable: lang.as_value(position)}
            point._placed = self._placed.union(axis.members)
            point._index = self._index.moved({axis.variable: point._first_lane[axis.variable]})
            if lanes > 1:
                assert self.along is None, "lanes run along one axis"
                point.along, point.lanes, point.mask = axis.variable, lanes, mask
        return point

    def at_each(self, axes: Iterable[Axis], positions: Iterable[lang.Operand]) -> Point:
        point = self
        for axis, position in zip(axes, positions):
            point = point.at(axis, position)
        return point

    def at_tile(self, axes: Sequence[Axis], positions: Sequence[Val], lanes: int) -> Point:
        """Like `at_each`, but the last position counts in steps of `lanes`, which run from it."""
        if lanes == 1:
            return self.at_each(axes, positions)
        first = positions[-1] * lanes
        mask = lang.first_lanes(self.frame.size(axes[-1].extent) - first, lanes)
        return self.at_each(axes[:-1], positions).at(axes[-1], first, lanes, mask)

    def whole_or_masked(self) -> Iterator[Point]:
        """This point once for each case that needs code: without mask registers, masks are slow."""
        if self.mask is None or lang.machine().has_mask_registers:
            yield self
            return
        with lang.when(lang.all_lanes(self.mask)):
            whole = self.at(None, 0)
            whole.mask = None
            yield whole
        with lang.otherwise():
            yield self

    def where(self, mask: Val) -> Point:
        """This point, touching no memory unless `mask` is true."""
        point = self.at(None, 0)
        point.mask = mask if self.mask is None else self.mask & mask
        return point

    def settled(self, conditions: dict[Hashable, Val]) -> Point:
        """This point, where each condition with one of these keys has the given outcome."""
        point = self.at(None, 0)
        point._settled = conditions
        return point

    def evaluate(self, index: Size) -> Val:
        """An index without lookups, in the first lane."""
        return self._index(self.nest.spell(index))

    def without_lanes(self) -> Point:
        """This point's first lane."""
        point = self.at(None, 0)
        point.along, point.lanes, point.mask, point.known = None, 1, None, {}
        return point

    def position(self, axis: Axis) -> Val:
        return self._first_lane[axis.variable]

    def prepare(self, exprs: Iterable[Expr]) -> Point:
        """Evaluate the parts of `exprs` that are already determined, ahead of an inner loop."""
        for expr in body.postorder(exprs, lambda e: e in self.known or isinstance(e, body.Result)):
            if expr.variables <= self._placed and all(arg in self.known for arg in expr.args):
                self.known[expr] = self._emit(expr)
            elif isinstance(expr, Element) and (expr.conditions or self.nest.has_borders):
                self._prepare_index(self.nest.spell(expr.index))
        return self

    def _prepare_index(self, index: Size) -> None:
        """Evaluate the terms that are determined. The builder lifts nothing out of a branch."""
        if isinstance(index, Sym):
            atoms, placed = index.scope.atoms, self._first_lane.keys()
            known = {m: w for m, w in index.terms if all(atoms[n].variables <= placed for n in m)}
            if sizes.variables_of(part := index.scope.polynomial(known)):
                self._index(part)

    def prepare_effects(self, effects: Iterable[Effect]) -> Point:
        return self.prepare(effect.value for effect in effects)

    def value(self, expr: Expr) -> Val:
        """The expression in every lane. Lanes that are masked off hold harmless garbage."""
        for part in body.postorder([expr], self._is_known, guarded=False):
            self.known[part] = self._emit(part)
        return lang.splat(self.known[expr], self.lanes)

    def perform(self, effects: list[Effect]) -> None:
        """Compute every value and then store them, so that a body may write what it reads."""
        values = [self.value(effect.value) for effect in effects]
        stores: dict[Element, Val] = {}
        for effect, value in zip(effects, values):
            if isinstance(effect.target, Check):
                self.frame.fail_if(value if self.mask is None else value & self.mask, effect.target)
            else:
                stores[effect.target] = value
        while stores:
            target = next(iter(stores))
            stride, record = self._record_of(target)
            fields = [stores[x] for x in record.values() if x in stores]
            if len(fields) == stride > 1:
                self.address(record[min(record)]).store_fields(fields, self._mask_of(target))
                stores = {x: value for x, value in stores.items() if x not in record.values()}
            else:
                self.store(target, stores.pop(target))

    def store(self, element: Element, value: Val) -> None:
        for arg in element.args:
            self.value(arg)
        pointer, index = self.frame.pointer(element.buffer), self.nest.spell(element.index)
        value, mask = lang.splat(value, self.lanes), self._mask_of(element)
        stride = self._stride(element, index)
        if stride is None:
            pointer.scatter(self._spread(element, index), value, mask)
        elif mask is None and element.buffer in self.frame.streamed and sizes.identical(stride, 1):
            self.address(element).stream(value, self.frame.streamed[element.buffer])
        else:
            (pointer + self._scalar(element, index)).store(value, mask, self._index(stride))

    def address(self, element: Element) -> Pointer:
        """Where the first lane's element is."""
        index = self._scalar(element, self.nest.spell(element.index))
        return self.frame.pointer(element.buffer) + index

    def locate(self, element: Element) -> tuple[Val, Val]:
        """The offset of a scalar element in its buffer, and whether it may be touched."""
        for arg in element.args:
            self.value(arg)
        mask = self._mask_of(element)
        offset = self._scalar(element, self.nest.spell(element.index))
        return offset, lang.const(True, bool_) if mask is None else mask

    def prefetch(self, elements: Iterable[Element], level: int = 1) -> None:
        """Start to fetch those of the elements that are contiguous along the lanes."""
        for element in elements:
            if element.lookups or element in self.known:
                continue
            stride = self._stride(element, self.nest.spell(element.index))
            if stride is not None and sizes.identical(stride, 1):
                self.address(element).prefetch_all(self.lanes, level)

    def _is_known(self, expr: Expr) -> bool:
        return expr in self.known and self.known[expr].block.is_open

    def _emit(self, expr: Expr) -> Val:
        match expr:
            case body.Constant(number=Real() as real):
                return self.frame.real(real)
            case body.Constant(number=Sym() as size):
                return self.frame.size(size)
            case body.Constant(number=int() | float() as number):
                return lang.const(number, expr.dtype)
            case body.Apply():
                args = [self.known[arg] for arg in expr.args]
                lanes = max(arg.lanes for arg in args)
                return expr.function(*[lang.splat(arg, lanes) for arg in args], *expr.parameters)
            case body.Position():
                return self._spread(expr, self.nest.spell(expr.index), expr.dtype)
            case body.Guarded():
                return self._guarded(*expr.args)
            case body.Holds():
                return self._holds(expr)
            case Element():
                return self._load(expr)
        raise AssertionError(f"{expr} is used before its loop has run")

    def _guarded(self, mask: Expr, expr: Expr) -> Val:
        if self._is_known(expr):
            return self.known[expr]
        is_needed, zero = lang.any_lane(self.known[mask]), lang.const(0, expr.dtype, self.lanes)
        if is_needed.constant is not None:
            return self.value(expr) if is_needed.constant else zero
        result = Var(zero)
        with lang.when(is_needed):
            result.value = self.value(expr)
        return result.value

    def _lookups(self, expr: Indexed) -> dict[Sym, Val]:
        return {lookup: self.known[arg] for lookup, arg in zip(expr.lookups, expr.args)}

    def _scalar(self, expr: Indexed, index: Size, lane: lang.Operand = 0) -> Val:
        """An index in one lane."""
        moved = {} if self.along is None else {self.along: self._first_lane[self.along] + lane}
        if not expr.lookups and all(moved[v] is self._first_lane[v] for v in moved):
            return self._index(index)
        return self._index.moved(moved | self._lookups(expr))(index)

    def _stride(self, expr: Indexed, index: Size) -> Size | None:
        """How far an index moves from lane to lane, if that is the same for all."""
        lookups = self._lookups(expr)
        if any(lookups[v].lanes > 1 for v in sizes.variables_of(index) if v in lookups):
            return None
        stride = 0 if self.along is None else sizes.coefficient(index, self.along)
        return None if stride is None or sizes.variables_of(stride) else stride

    def _spread(self, expr: Indexed, index: Size, dtype: DType = int64) -> Val:
        """An index in every lane, or as a scalar if all lanes agree."""
        stride = self._stride(expr, index)
        if stride is None:
            return self._scalar(expr, index, lang.iota(self.lanes)).to(dtype)
        first = self._scalar(expr, index).to(dtype)
        if sizes.identical(stride, 0):
            return first
        return first + lang.iota(self.lanes, dtype) * self._index(stride).to(dtype)

    def _undivided(self, position: Size, limit: Size) -> Inside:
        """Spell 0 <= i // c + d < n as 0 <= i + d * c < n * c, if the lanes run along i."""
        for atom in position.atoms() if isinstance(position, Sym) else ():
            if atom.kind == "floordiv" and self.along in atom.variables:
                assert isinstance(position, Sym)
                rest = position - position.scope.syms[atom.number]
                if self.along not in sizes.variables_of(rest):
                    return Inside(atom.args[0] + rest * atom.args[1], limit * atom.args[1])
        return Inside(position, limit)

    def _holds(self, expr: Indexed) -> Val:
        holds = lang.const(True, bool_)
        for condition in expr.conditions:
            if condition.key in self._settled:
                holds &= self._settled[condition.key]
                continue
            position, limit = self._undivided(self.nest.spell(condition.position), condition.limit)
            stride = self._stride(expr, position)
            if stride is not None and sizes.identical(stride, 1):
                first = self._scalar(expr, position)
                too_low = lang.first_lanes(-first, self.lanes)
                holds &= lang.first_lanes(self._index(limit) - first, self.lanes) & ~too_low
            else:
                holds &= inside(self._spread(expr, position), self._index(limit))
        return holds

    def _mask_of(self, element: Element) -> Val | None:
        if not element.conditions:
            return self.mask
        return self._holds(element) if self.mask is None else self._holds(element) & self.mask

    def _record_of(self, element: Element) -> tuple[int, dict[int, Element]]:
        """If lanes step over short records: the stride, and the fields that the body touches."""
        stride = None if element.lookups else self._stride(element, self.nest.spell(element.index))
        if not isinstance(stride, int) or not 1 < abs(stride) <= lang.MAX_FIELDS:
            return 0, {}
        return stride, self.nest.record_of(element, abs(stride))

    def _load_record(self, stride: int, record: dict[int, Element]) -> dict[Element, Val]:
        first = record[start := min(record)]
        fields, mask = [at - start for at in record], self._mask_of(first)
        values = self.address(first).load_fields(self.lanes, mask, stride, fields)
        return dict(zip(record.values(), values))

    def _load(self, element: Element) -> Val:
        length, record = self._record_of(element)
        if len(record) > 1:
            fields = self._load_record(length, record)
            self.known.update({x: value for x, value in fields.items() if not self._is_known(x)})
            return fields[element]
        pointer, index = self.frame.pointer(element.buffer), self.nest.spell(element.index)
        mask, stride = self._mask_of(element), self._stride(element, index)
        if stride is not None:
            pointer += self._scalar(element, index)
            if sizes.identical(stride, 0):
                return pointer.load(1, None if mask is None else lang.any_lane(mask))
            if mask is None or mask.lanes > 1:
                return pointer.load(self.lanes, mask, self._index(stride))
            result = Var(lang.const(0, element.dtype, self.lanes))
            with lang.when(mask):
                result.value = pointer.load(self.lanes, None, self._index(stride))
            return result.value
        if any(value.lanes > 1 for value in self._lookups(element).values()):
            return pointer.gather(self._spread(element, index), mask)
        return self._load_unevenly(element, index, mask)

    def _load_unevenly(self, element: Element, index: Size, mask: Val | None) -> Val:
        pointer, plain = self.frame.pointer(element.buffer), nest.interior(index, self.along)
        assert self.along is not None
        edges = [self._undivided(*edge) for edge in nest.edges_of(index, self.along)]
        stride = self._stride(element, plain)
        if stride is None or any(self._stride(element, edge.position) is None for edge in edges):
            return pointer.gather(self._spread(element, index), mask)
        clear = lang.const(True, bool_)
        for edge in edges:
            if edge.key in self._settled:
                clear &= self._settled[edge.key]
                continue
            for lane in (0, self.lanes - 1):
                clear &= inside(self._scalar(element, edge.position, lane), self._index(edge.limit))
        result = Var(lang.const(0, element.dtype, self.lanes))
        with lang.when(~clear, rare=True):
            staged = lang.spill(result.value)
            with lang.each_lane(self.lanes, mask) as each:
                staged[each] = pointer[self._scalar(element, index, each)]
            result.value = staged.load(self.lanes)
        with lang.otherwise():
            start = pointer + self._scalar(element, plain)
            result.value = start.load(self.lanes, mask, self._index(stride))
        return result.value
