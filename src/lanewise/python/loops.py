"""Turns Python's loops into the graph's.

One round is read, with a late index. Its variables must end it in the forms that they began it in.
If they do not, the first round is peeled off, or a scalar is allowed several types.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.dtypes import bool_, int64
from lanewise.ir.graph import Value
from lanewise.ir.sizes import Size
from lanewise.ops import control as nodes
from lanewise.ops.promotion import checked_value
from lanewise.python import iteration, merging, numbers
from lanewise.python.branches import select
from lanewise.python.listing import Cycle
from lanewise.python.machine import NULL, Frame
from lanewise.python.merging import Arrays, Form, Same, Scalars, hold, pack, unpack
from lanewise.python.objects import Iteration, Lost, Refused
from lanewise.python.sharing import storage_of
from lanewise.python.variables import (
    RegionBody,
    Variable,
    Variables,
    assigned_slots,
    blaming,
    depths_of,
    get,
    held_variables,
    live_slots,
    move,
    put,
    reading,
    references,
)
from lanewise.tracing.aliases import Storage
from lanewise.tracing.bodies import finish
from lanewise.tracing.symbolic import wrap

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

# Unrolling lets rounds fuse, and costs compile time. These are the operations that it may come to.
_UNROLLED_ARRAYS, _UNROLLED_TENSORS, _FEW_ROUNDS = 48, 1024, 4


def loop(reader: Reader, rounds: int) -> bool:
    """Compile the loop that the frame is at the start of, if it can be. `rounds` have been read."""
    frame, script = reader.frame, reader.script
    construct = frame.listing, frame.next, "loop"
    is_due = rounds == (construct in script.peeled)
    if construct in script.refused or not is_due or reader.recording.differentiated:
        return False
    items, count = None, None
    if frame.listing.instructions[frame.next].name == "FOR_ITER":
        items = reader.iterator()
        if type(items) is not Iteration or not iteration.is_indexable(items.items):
            return False
        with reader.hiding():
            count = sizes.positive(iteration.length(reader, items.items) - items.position)
        if not sizes.is_late(count) and count <= (1 if isinstance(count, int) else 0):
            return False
    with blaming(reader, construct, is_loop=True):
        return _Loop(reader, construct, items, count).compile()


class _Loop:
    """`items` and `count` are those of a `for` loop."""

    def __init__(self, reader: Reader, construct: Hashable, items: Any, count: Size | None) -> None:
        self._reader, self._construct, self._items, self._count = reader, construct, items, count
        self._frame, self._first = reader.frame, reader.frame.next
        listing = self._frame.listing
        self._cycle: Cycle = listing.cycles[self._first]
        self._exhausted = listing.instructions[self._first].target if items else None
        self._slots = assigned_slots(self._frame, self._cycle.positions)
        self._may_skip = count is not None and sizes.is_late(count)

    def compile(self) -> bool:
        reader, frame, script = self._reader, self._frame, self._reader.script
        counts, live = references(reader), self._slots & live_slots(frame)
        items = {slot: get(frame, slot) for slot in sorted(live)}
        starts: Variables = {k: hold(reader, x, counts) for k, x in items.items() if x is not NULL}
        rebound = frame.listing.assigned(self._cycle.positions, augmented=False)
        forms: dict[Variable, Form] = {}
        for slot, start in starts.items():
            forms[slot] = start.form
            if isinstance(start.form, Arrays) and slot not in rebound:
                forms[slot] = Same(start.item)
            elif isinstance(start.form, Scalars) and (self._construct, slot) in script.kinds:
                forms[slot] = merging.widened(
                    start.form, Scalars(script.kinds[self._construct, slot])
                )
        before = (
            reader.work,
            reader.array_operations,
            reader.tensor_operations,
            reader.sharing.snapshot(),
        )
        while True:
            self._read_round(starts, forms)
            if self._is_better_unrolled(before[1], before[2]):
                script.refused[self._construct], wider = "", None
            else:
                wider = self._wider(starts, forms)
            if wider is forms:
                break
            self._body.discard()
            reader.work, reader.array_operations, reader.tensor_operations = before[:3]
            reader.sharing.restore(before[3])
            if wider is None:
                return False
            forms = wider
        self._add(starts, forms)
        rounds = self._count if self._count is not None else 1000
        reader.work = before[0] + (reader.work - before[0]) * (
            sizes.hint(rounds) if sizes.is_late(rounds) else rounds
        )
        return True

    def _read_round(self, starts: Variables, forms: dict[Variable, Form]) -> None:
        reader, frame, scope = self._reader, self._frame, self._reader.recording.graph.scope
        self._body = body = RegionBody(
            reader.recording, "a loop", checked_value(False, bool_), is_loop=True
        )
        self._firsts = {k: [*map(nodes.dense, pack(form, starts[k]))] for k, form in forms.items()}
        nominal = 2 if self._count is None else max(sizes.hint(self._count) // 2, 0)
        self._index = scope.late_symbol(nominal)
        with reading(reader, body, frame, self._slots):
            inner = reader.frame
            self._parameters = {k: [*map(body.stand_in, x)] for k, x in self._firsts.items()}
            self._given = {k: unpack(forms[k], iter(x)) for k, x in self._parameters.items()}
            for slot in self._slots:
                put(inner, slot, self._given.get(slot, NULL))
            for k, given in self._given.items():
                for array, (start,) in merging.arrays_in(forms[k], given, starts[k]):
                    if start and start.storage and start.is_shared:
                        reader.sharing.join(
                            self._construct, {storage_of(array): 0, start.storage: start.writes}
                        )
            self._begin_round(inner)
            reader.run(self._cycle.exits | {self._first})
            self._depths = depths_of(reader.frame)
            self._ends, self._written = (
                held_variables(reader, self._slots, frame.stack),
                body.written(),
            )
            if any(isinstance(variable, int) and variable < 0 for variable in self._ends):
                raise UnsupportedError("it is left in the middle of an expression")

    def _begin_round(self, frame: Frame) -> None:
        reader = self._reader
        if self._items is None:
            reader.stops = self._cycle.exits | {self._first}
            reader.step()
            return
        assert self._count is not None
        position = wrap(self._index + self._items.position)
        if self._count >= numbers.SMALL:
            position = numbers.holding(numbers.value_of(position), int)
        frame.last, frame.next = self._first, self._first + 1
        frame.stack.append(iteration.element(reader, self._items.items, position))

    def _is_better_unrolled(self, arrays: int, tensors: int) -> bool:
        reader, count = self._reader, self._count
        if not isinstance(count, int) or len(self._depths) > 1:
            return False
        arrays, tensors = reader.array_operations - arrays, reader.tensor_operations - tensors
        has_loops = any(
            x != self._first and x in self._cycle.positions for x in self._frame.listing.cycles
        )
        if tensors:
            return tensors * count <= _UNROLLED_TENSORS
        if arrays:
            return arrays * count <= _UNROLLED_ARRAYS and not has_loops
        return count <= _FEW_ROUNDS and not has_loops

    def _wider(self, starts: Variables, forms: dict[Variable, Form]) -> dict[Variable, Form] | None:
        """The forms to read the round with next; the same if they do; None to peel a round."""
        script, wider = self._reader.script, dict(forms)
        can_peel = self._construct not in script.peeled and not self._may_skip
        for slot, form in forms.items():
            end = self._ends.get(slot)
            if end is None or (isinstance(form, Same) and merging.is_same(form.item, end.item)):
                continue
            try:
                own = starts[slot].form if isinstance(form, Same) else form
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
        return forms if all(wider[slot] is forms[slot] for slot in forms) else wider

    def _add(self, starts: Variables, forms: dict[Variable, Form]) -> None:
        reader, frame, body, ends = self._reader, self._frame, self._body, self._ends
        depths = {k: depth for k, depth in self._depths.items() if k != self._first}
        has_exits = bool(depths) or self._items is None
        if self._exhausted is not None:
            depths[self._exhausted] = len(frame.stack) - 1
        if not depths:
            raise UnsupportedError("it never ends")
        after = set().union(*(frame.listing.live[position] for position in depths))
        lost = self._carry_outward(
            {k: x for k, x in ends.items() if k in after and k not in forms}, forms
        )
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
        self._note_sharing(starts, forms, finals, self._written)
        position = finals.pop("next", None)
        if has_exits and self._exhausted is not None:
            is_exhausted = numbers.value_of(position).eq(self._first)
            position = select(reader, is_exhausted, self._exhausted, position)
        move(frame, depths, position, self._construct)
        for slot in self._slots:
            put(frame, slot, finals.get(slot, lost.get(slot, NULL)))

    def _carry_outward(self, ends: Variables, forms: dict[Variable, Form]) -> dict[Variable, Any]:
        """Carry what only the code after the loop reads. Returns what cannot be."""
        frame, lost = self._frame, {}
        unbound = frame.listing.live[self._exhausted] if self._may_skip and self._exhausted else ()
        for slot, end in ends.items():
            sizes_of = [size for shape in merging.shapes_in(end.form) for size in shape]
            is_lost = slot in unbound or any(map(self._body.defines, sizes_of))
            if is_lost or slot in frame.listing.cells or isinstance(end.form, Same):
                lost[slot] = Lost(Refused(self._construct, "a variable cannot leave the loop"))
                continue
            forms[slot], self._firsts[slot] = end.form, [*map(nodes.dense, pack(end.form, None))]
            self._parameters[slot] = [*map(self._body.stand_in, self._firsts[slot])]
        return lost

    def _note_sharing(
        self,
        starts: Variables,
        forms: dict[Variable, Form],
        finals: dict[Variable, Any],
        written: list[Storage],
    ) -> None:
        sharing, copies = self._reader.sharing, []
        for slot, form in forms.items():
            sources = starts.get(slot), self._ends.get(slot)
            given = self._given.get(slot, finals[slot])
            pairs = zip(
                merging.arrays_in(form, finals[slot], *sources), merging.arrays_in(form, given)
            )
            for (final, (start, end)), (own, _) in pairs:
                shared = {
                    x.storage: x.writes
                    for x in (start if self._may_skip else None, end)
                    if x and x.storage and x.is_shared
                }
                if shared:
                    sharing.join(self._construct, {storage_of(final): 0, **shared})
                if end and end.is_shared:
                    sharing.join(self._construct, {storage_of(final): 0, storage_of(own): 0})
                    sharing.require_unwritten(storage_of(final), written)
                copies += [storage_of(own)] * (own is not final)
        for storage in copies:
            sharing.release(storage, written)
