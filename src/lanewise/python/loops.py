"""Turns Python's loops into the graph's.

One round is read, with a late index. Its variables must end it in the forms that they began it in.
If they do not, the first round is peeled off, or a scalar is allowed several types. Buffers that
rotate keep their identity if two or three rounds are read as one.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.graph import Value
from lanewise.ir.sizes import Size
from lanewise.ops import control as nodes
from lanewise.ops.promotion import checked_value
from lanewise.python import appending, iteration, merging, numbers
from lanewise.python.appending import Appending
from lanewise.python.branches import select
from lanewise.python.effort import Tally
from lanewise.python.executor import NULL, Frame
from lanewise.python.listing import Cycle
from lanewise.python.merging import Arrays, Same, Scalars, hold, pack, unpack
from lanewise.python.objects import Iteration, Lost, Refused, is_array
from lanewise.python.ownership import Member
from lanewise.python.sharing import storage_of
from lanewise.python.variables import (
    Forms,
    RegionBody,
    Variable,
    Variables,
    assigned_slots,
    blaming,
    depths_of,
    get,
    held_variables,
    is_on_stack,
    live_slots,
    move,
    put,
    reading,
    references,
)
from lanewise.tracing.bodies import finish
from lanewise.tracing.symbolic import wrap

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

# Unrolling lets rounds fuse, and costs compile time. These are the operations that it may come to.
_UNROLLED_ARRAYS, _UNROLLED_TENSORS, _FEW_ROUNDS = 48, 1024, 4
_NOMINAL_ROUNDS = 1000  # of a `while` loop


def loop(reader: Reader, rounds: int) -> bool:
    """Compile the loop that the frame is at the start of, if it can be. `rounds` have been read."""
    frame, script = reader.frame, reader.script
    construct = frame.listing, frame.next, "loop"
    if frame.listing.expects_interrupt(frame.next):
        script.refused[construct] = "an interrupt would undo its rounds"
    is_due = 0 <= rounds - (construct in script.peeled) < script.periods.get(construct, 1)
    if construct in script.refused or not is_due or reader.recording.differentiated:
        return False
    items, count, period = None, None, 1
    if frame.listing.instructions[frame.next].name == "FOR_ITER":
        items, count = _remaining(reader)
        least = 2 if isinstance(count, int) else 1  # a later call's count may be greater
        if count is None or (not sizes.is_late(count) and count < least):
            return False
        if not sizes.is_late(count) and len(frame.listing.cycles[frame.next].exits) == 1:
            period = script.periods.setdefault(construct, 1)
            if count % period != 0:
                return False
            count //= period
    with blaming(reader, construct, is_loop=True):
        return _Loop(reader, construct, items, count, period).compile()


def _remaining(reader: Reader) -> tuple[Any, Size | None]:
    """A `for` loop's iterator, and how many items it has left if a late position can pick them."""
    items = reader.outside.iteration(reader.frame.stack[-1])
    if type(items) is not Iteration or not iteration.is_indexable(items.items):
        return items, None
    with reader.hiding():
        return items, sizes.positive(iteration.length(reader, items.items) - items.position)


def rounds_left(reader: Reader) -> int | None:
    """In this call, if that is known, for the loop that the frame is at the start of."""
    is_for = reader.frame.listing.instructions[reader.frame.next].name == "FOR_ITER"
    count = _remaining(reader)[1] if is_for else None
    return None if count is None or sizes.is_late(count) else sizes.hint(count)


class _Loop:
    """`items` and `count` are those of a `for` loop. `period` of Python's rounds count as one."""

    def __init__(
        self, reader: Reader, construct: Hashable, items: Any, count: Size | None, period: int
    ) -> None:
        self._reader, self._construct, self._items, self._count = reader, construct, items, count
        self._period = period
        self._frame, self._first = reader.frame, reader.frame.next
        listing = self._frame.listing
        self._cycle: Cycle = listing.cycles[self._first]
        self._exhausted = listing.instructions[self._first].target if items else None
        self._slots = assigned_slots(self._frame, self._cycle.positions)
        self._may_skip = count is not None and sizes.is_late(count)
        counts, live = references(reader), sorted(self._slots & live_slots(self._frame))
        bound = {slot: item for slot in live if (item := get(self._frame, slot)) is not NULL}
        self._starts: Variables = {slot: hold(reader, x, counts) for slot, x in bound.items()}
        is_counted = count is not None and not self._may_skip and len(self._cycle.exits) == 1
        self._lists = appending.lists_in(reader, self._cycle)
        self._shared: set[tuple[Variable, int]] = set()  # arrays that later rounds begin with so
        self._rounds = count if is_counted else None

    def compile(self) -> bool:
        """False if its next round is to be read on its own."""
        reader, forms = self._reader, self._first_forms()
        tally, sharing = replace(reader.tally), reader.sharing.snapshot()
        self._appendings = {
            id(x): Appending(reader, k, x, self._rounds) for k, x in self._lists.items()
        }
        while True:
            self._read_round(forms)
            if self._is_better_unrolled(tally):
                reader.script.refused[self._construct], wider = "", None
            elif (wider := self._wider(forms)) is forms and self._is_settled(forms):
                break
            self._body.discard()
            reader.tally = replace(tally)
            reader.sharing.restore(sharing)
            if wider is None:
                return False
            forms = wider | self._new_members(forms)
        self._add(forms)
        rounds = _NOMINAL_ROUNDS if self._count is None else self._count
        rounds = sizes.hint(rounds) if sizes.is_late(rounds) else rounds
        reader.tally.work = tally.work + (reader.tally.work - tally.work) * rounds
        return True

    def _is_settled(self, forms: Forms) -> bool:
        are_ready = all(each.is_ready for each in self._appendings.values())
        return not self._learns_of_sharing(forms) and are_ready

    def _new_members(self, forms: Forms) -> Forms:
        """Those that the round has turned out to assign to."""
        counts = references(self._reader)
        members = [x for x in self._ends if isinstance(x, Member) and x not in forms]
        self._starts |= {x: hold(self._reader, x.item, counts) for x in members}
        return {x: self._starts[x].form for x in members}

    def _first_forms(self) -> Forms:
        rebound = self._frame.listing.assigned(self._cycle.positions, augmented=False)
        forms: Forms = {}
        for slot, start in self._starts.items():
            kinds = self._reader.script.kinds.get((self._construct, slot))
            if isinstance(start.form, Arrays) and (slot not in rebound or self._period > 1):
                forms[slot] = Same(start.item)
            elif isinstance(start.form, Scalars) and kinds:
                forms[slot] = merging.widened(start.form, Scalars(kinds))
            else:
                forms[slot] = start.form
        return forms

    def _read_round(self, forms: Forms) -> None:
        reader, frame = self._reader, self._frame
        self._body = body = RegionBody(reader.recording, is_loop=True)
        self._firsts = {k: [*map(nodes.dense, pack(x, self._starts[k]))] for k, x in forms.items()}
        nominal = 2 if self._count is None else max(sizes.hint(self._count) // 2, 0)
        self._index = reader.recording.graph.scope.late_symbol(nominal)
        outer = reader.appendings
        reader.appendings = outer | self._appendings
        for each in self._appendings.values():
            each.begin_round(body, self._index)
        with reading(reader, body, frame, self._slots):
            self._give_variables(forms)
            for turn in range(self._period):
                self._begin_round(reader.frame, turn)
                reader.run(self._cycle.exits | {self._first})
            for each in self._appendings.values():
                each.end_round()
            self._depths, self._written = depths_of(reader.frame), body.written()
            self._ends = held_variables(reader, self._slots, frame.stack)
            if any(map(is_on_stack, self._ends)):
                raise UnsupportedError("it is left in the middle of an expression")
            given = {k: storage_of(x) for k, x in self._given.items() if is_array(x)}
            for each in self._appendings.values():
                each.require_copyable(self._ends, given, may_skip=self._may_skip)
        reader.appendings = outer

    def _give_variables(self, forms: Forms) -> None:
        self._parameters = {k: [*map(self._body.stand_in, x)] for k, x in self._firsts.items()}
        self._given = {k: unpack(forms[k], iter(x)) for k, x in self._parameters.items()}
        for variable in dict.fromkeys([*self._slots, *forms]):
            put(self._reader, variable, self._given.get(variable, NULL))
        for k, given in self._given.items():
            found = merging.arrays_in(forms[k], given, self._starts[k])
            for number, (array, sources) in enumerate(found):
                if (k, number) in self._shared:
                    self._reader.sharing.add(self._construct, array)
                self._reader.sharing.may_be(self._construct, array, merging.shared(*sources))
        self._begins_shared = {*self._reader.sharing.snapshot()}

    def _begin_round(self, frame: Frame, turn: int) -> None:
        reader = self._reader
        if self._items is None:
            reader.stops = self._cycle.exits | {self._first}
            reader.step()
            return
        assert self._count is not None
        position = wrap(self._index * self._period + turn + self._items.position)
        if self._count * self._period >= numbers.SMALL:
            position = numbers.holding(numbers.value_of(position), int)
        frame.last, frame.next = self._first, self._first + 1
        frame.stack.append(iteration.element(reader, self._items.items, position))

    @property
    def _can_part_with_rounds(self) -> bool:
        """Whether a round could be read on its own, outside the loop."""
        return not (self._may_skip or any(x.is_conditional for x in self._appendings.values()))

    def _is_better_unrolled(self, before: Tally) -> bool:
        reader, count = self._reader, self._count
        if not isinstance(count, int) or len(self._depths) > 1 or not self._can_part_with_rounds:
            return False
        arrays, tensors = reader.tally.arrays - before.arrays, reader.tally.tensors - before.tensors
        has_loops = any(
            x != self._first and x in self._cycle.positions for x in self._frame.listing.cycles
        )
        if tensors:
            return tensors * count <= _UNROLLED_TENSORS
        if arrays:
            return arrays * count <= _UNROLLED_ARRAYS and not has_loops
        return count <= _FEW_ROUNDS and not has_loops

    def _wider(self, forms: Forms) -> Forms | None:
        """The forms to read the round with next; the same if they do; None to peel a round."""
        script, wider = self._reader.script, dict(forms)
        can_peel = self._construct not in script.peeled and self._can_part_with_rounds
        for slot, form in forms.items():
            end = self._ends.get(slot)
            if end is None or (isinstance(form, Same) and merging.is_same(form.item, end.item)):
                continue
            try:
                own = self._starts[slot].form if isinstance(form, Same) else form
                wider[slot] = merging.widened(own, end.form)
            except UnsupportedError:
                if not can_peel:
                    raise
                own = None
            if wider[slot] is not own:
                if can_peel:
                    script.peeled.add(self._construct)
                    return None
                if isinstance(scalars := wider[slot], Scalars):
                    script.kinds[self._construct, slot] = scalars.kinds
        has_members = all(x in forms for x in self._ends if isinstance(x, Member))
        return forms if has_members and all(wider[x] is forms[x] for x in forms) else wider

    def _add(self, forms: Forms) -> None:
        reader, frame, body, ends = self._reader, self._frame, self._body, self._ends
        depths = {k: depth for k, depth in self._depths.items() if k != self._first}
        has_exits = bool(depths) or self._items is None
        if self._exhausted is not None:
            depths[self._exhausted] = len(frame.stack) - 1
        if not depths:
            raise UnsupportedError("it never ends")
        after = set().union(*(frame.listing.live[position] for position in depths))
        lost = self._carry_outward(after - forms.keys(), forms)
        if has_exits:
            forms["next"] = Scalars((int,))
            self._firsts["next"] = [checked_value(self._first, int64)]
            self._parameters["next"] = [body.stand_in(self._firsts["next"][0])]
        block = body.block
        with block.recording():
            for variable, form in forms.items():
                block.parameters += self._parameters[variable]
                block.results += pack(form, ends.get(variable))
        firsts = [value for variable in forms for value in self._firsts[variable]]

        def add(carried: list[Value], stores: bool) -> list[Value]:
            goes_on = (lambda position: position.eq(self._first)) if has_exits else None
            return nodes.loop(block, [*carried, *firsts], self._index, self._count, goes_on)

        values = iter(finish(reader.recording, [body], add))
        finals = {variable: unpack(form, values) for variable, form in forms.items()}
        self._note_sharing(forms, finals)
        position = finals.pop("next", None)
        if has_exits and self._exhausted is not None:
            is_exhausted = numbers.value_of(position).eq(self._first)
            position = select(reader, is_exhausted, self._exhausted, position)
        move(frame, depths, position, self._construct)
        for variable, item in (dict.fromkeys(self._slots, NULL) | lost | finals).items():
            put(reader, variable, item)
        for each in self._appendings.values():
            if each.is_used:
                last = [finals[each.twin]] if each.twin in finals else []
                put(reader, each.variable, reader.made(each.result(last, self._construct)))

    def _carry_outward(self, slots: set[int], forms: Forms) -> dict[Variable, Lost]:
        """Carry what only the code after the loop reads. Returns what cannot be."""
        frame, lost = self._frame, dict[Variable, Lost]()
        unbound = frame.listing.live[self._exhausted] if self._may_skip and self._exhausted else ()
        for slot in sorted(slots & self._ends.keys()):
            end = self._ends[slot]
            is_lost = slot in unbound or any(map(self._body.defines, merging.sizes_in(end.form)))
            if is_lost or slot in frame.listing.cells or isinstance(end.form, Same):
                lost[slot] = Lost(Refused(self._construct, "a variable cannot leave the loop"))
                continue
            forms[slot], self._firsts[slot] = end.form, [*map(nodes.dense, pack(end.form, None))]
            self._parameters[slot] = [*map(self._body.stand_in, self._firsts[slot])]
        return lost

    def _learns_of_sharing(self, forms: Forms) -> bool:
        """Whether a round ends with a shared array where it began with one of its own.

        The next round then begins with a shared one, and so must be read again.
        """
        before = len(self._shared)
        for slot, given in self._given.items():
            found = merging.arrays_in(forms[slot], given, self._ends.get(slot))
            for number, (own, (end,)) in enumerate(found):
                if end and end.is_shared and storage_of(own) not in self._begins_shared:
                    self._shared.add((slot, number))
        return len(self._shared) > before

    def _note_sharing(self, forms: Forms, finals: dict[Variable, Any]) -> None:
        """A round's own array may be what the one before has ended with."""
        sharing, copies = self._reader.sharing, []
        for slot, form in forms.items():
            start = self._starts.get(slot) if self._may_skip else None
            found = merging.arrays_in(form, finals[slot], start, self._ends.get(slot))
            given = merging.arrays_in(form, self._given.get(slot, finals[slot]))
            for (final, (start, end)), (own, _) in zip(found, given):
                sharing.may_be(self._construct, final, merging.shared(start, end))
                if end and end.is_shared:
                    sharing.may_be(self._construct, final, {storage_of(own): 0})
                    sharing.require_unwritten(storage_of(final), self._written)
                if own is not final:
                    copies.append(storage_of(own))
        for storage in copies:
            sharing.release(storage, self._written)
