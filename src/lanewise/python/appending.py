"""Lists that a loop only appends to. The items become the rows of arrays.

A round is read once to see what it appends, and again with arrays to put that in. If every round
appends once, they have a row for each. Otherwise they have what `Room` there is, and a count.
"""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.graph import Value
from lanewise.ir.sizes import Size, Sym
from lanewise.numpy.traced import stand_in
from lanewise.ops import primitives
from lanewise.ops.promotion import as_value, filled
from lanewise.python import merging, numbers
from lanewise.python.executor import Frame
from lanewise.python.listing import Cycle
from lanewise.python.merging import Arrays, Form, Held, Scalars, Tuples
from lanewise.python.objects import Refused, Rows, reachable
from lanewise.python.variables import RegionBody, Variable, Variables, get, references, roots_of
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.aliases import Alias, Storage
from lanewise.tracing.bodies import Body
from lanewise.tracing.symbolic import unwrap
from lanewise.tracing.tensor_base import traced

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

_UNROLLED_ROUNDS = 64  # if the items are needed one by one
_ITEMS_NEEDED = "the items of a list that a loop has made are needed"
_MAY_BE_SEEN = "a loop appends an array that may change or be seen elsewhere"


class Full(numbers.Overflow):
    """A list has outgrown its room. The region has done nothing, so it can run again with more."""


class Appending:
    """One loop's view of such a list. `rounds` is their number, if all of them are sure to end."""

    def __init__(
        self, reader: Reader, variable: Variable, before: list[Any], rounds: Size | None
    ) -> None:
        self.variable, self.before = variable, before
        self.twin: Variable | None = None  # that goes on holding the array which was appended
        self._reader, self._rounds, self._loops = reader, rounds, reader.in_loops
        self._form: Form | None = None
        self._columns: list[Alias] = []  # one for each value of an item
        self._count: Alias | None = None
        self._appends: list[tuple[Held, Body]] = []
        self._kept: Held | None = None  # an array that the round goes on using

    @property
    def is_used(self) -> bool:
        return bool(self._appends)

    @property
    def is_conditional(self) -> bool:
        """Whether it is appended to inside a branch or another loop."""
        return any(body is not self._body for _, body in self._appends)

    @property
    def holds(self) -> list[Any]:
        """What the loops and branches in the rest of a round must know that the list has too."""
        return [self._kept.item] if self._kept and not self._has_ended else []

    @property
    def is_ready(self) -> bool:
        """Whether the round that was read has put its items anywhere."""
        return bool(self._columns) or not self._appends

    def begin_round(self, body: Body, index: Sym) -> None:
        """Before the body is opened."""
        if self._appends:
            self._make_columns()
        self._body, self._index, self._appends = body, index, []
        self._kept, self._has_ended = None, False

    def end_round(self) -> None:
        self._has_ended = True

    def _make_columns(self) -> None:
        recording, values = self._reader.recording, merging.pack(self._item_form, None)
        if self._rounds is not None and self._is_once_a_round:
            rows, self._count = self._rounds, None
        else:
            lookout, self._reader.uses_room = self._reader.outside, True
            room = lookout.open(lookout.field(lookout.fixed(self._reader.script.room), "elements"))
            rows = unwrap(room) // sizes.maximum(values[0].numel(), 1) + 1
            self._count = recording.fresh(as_value(0, int64), ())
        blanks = [filled((rows, *x.shape), 0, x.dtype) for x in values]
        self._columns = [recording.fresh(x, (None,) * x.ndim) for x in blanks]

    @property
    def _item_form(self) -> Form:
        assert self._form is not None
        return self._form

    @property
    def _is_once_a_round(self) -> bool:
        return [body for _, body in self._appends] == [self._body]

    def append(self, item: Any) -> None:
        reader = self._reader
        bodies = reader.recording.bodies
        if not all(type(body) is RegionBody for body in bodies[bodies.index(self._body) :]):
            raise UnsupportedError(f"{bodies[-1].name} changes a list")
        held = self._hold(item)
        if not _fits_rows(held.form) or any(map(self._body.defines, merging.sizes_in(held.form))):
            raise UnsupportedError("a loop appends what is no number, tuple of numbers or array")
        if merging.widened(self._form or held.form, held.form) is not (self._form or held.form):
            raise UnsupportedError("a loop appends numbers of different types")
        self._form = self._form or held.form
        self._appends.append((held, bodies[-1]))
        if held.storage is not None:
            is_new = held.storage.home is bodies[-1] and held.storage not in reader.sharing
            if not is_new or held.item.is_read_only or reader.in_loops != self._loops:
                raise UnsupportedError(_MAY_BE_SEEN)
            if references(reader)[held.storage]:
                if bodies[-1] is not self._body:
                    raise UnsupportedError(_MAY_BE_SEEN)
                self._kept = held
        if self._columns:
            self._place(merging.pack(self._form, held))

    def _hold(self, item: Any) -> Held:
        """A list that nothing else holds is as good as a tuple."""
        reader = self._reader
        is_lone_list = type(item) is list and reader.ownership.is_own(item)
        if not is_lone_list or any(x is item for x in reachable(roots_of(reader))):
            return merging.hold(reader, item, Counter())
        held = merging.hold(reader, tuple(item), Counter())
        return replace(held, form=Tuples(list, tuple(part.form for part in held.parts)))

    def _place(self, values: list[Value]) -> None:
        position: Size = self._index
        if self._count is not None:
            count, rows = self._count.read(), self._columns[0].type.shape[0]
            primitives.fail_if(count >= rows, Full, "a list grows too long")
            inside = self._reader.recording.fresh(count.clamp(max=rows - 1), ())
            position = self._reader.recording.size_of(inside, "a list", is_count=True)
            self._count.write(count + 1)
        for column, value in zip(self._columns, values):
            column.write(primitives.embed_row(column.read(), value, position))

    def require_copyable(
        self, ends: Variables, given: dict[Variable, Storage], *, may_skip: bool
    ) -> None:
        """At the round's end. `given` are the arrays that it began with."""
        if any(held.storage in given.values() for held, _ in self._appends):
            raise UnsupportedError(_MAY_BE_SEEN)
        reader, self.twin = self._reader, None
        if (held := self._kept) is None:
            return
        if not self._is_once_a_round or (storage := held.storage) is None:
            raise UnsupportedError(_MAY_BE_SEEN)
        self.twin = next((k for k, end in ends.items() if end.item is held.item), None)
        kept = [x._kept.item for x in reader.appendings.values() if x._kept and x._has_ended]
        counts = references(reader, *kept)
        is_alone = counts[storage] == 1 + (self.twin is not None and not may_skip)
        is_same = storage.writes == held.writes and storage not in reader.sharing
        if self.twin in given:  # which the round before has appended
            is_same &= not given[self.twin].writes and not counts[given[self.twin]]
        if not (is_alone and is_same):
            raise UnsupportedError(_MAY_BE_SEEN)

    def result(self, last: list[Any], construct: Hashable) -> Rows:
        columns = [column.read() for column in self._columns]
        if self._count is not None:
            count = self._reader.recording.size_of(self._count, "a list", is_count=True)
            columns = [primitives.copy(primitives.window(x, {0: (0, count, 1)})) for x in columns]
        form, rounds, fresh = self._item_form, self._rounds, self._reader.recording.fresh
        parts = form.parts if isinstance(form, Tuples) else (form,)
        is_short = rounds is not None and sizes.hint(rounds) <= _UNROLLED_ROUNDS
        return Rows(
            self.before,
            [stand_in(traced(Tensor, fresh(x, (None,) * x.ndim)), np.ndarray) for x in columns],
            [isinstance(x, Scalars) and x.kinds[0] in (bool, int, float) for x in parts],
            form.kind if isinstance(form, Tuples) else None,
            last,
            Refused(construct, _ITEMS_NEEDED) if is_short else UnsupportedError(_ITEMS_NEEDED),
        )


def _fits_rows(form: Form) -> bool:
    if isinstance(form, Arrays):
        return form.kind is np.ndarray and bool(form.shape)
    parts = form.parts if isinstance(form, Tuples) and form.kind in (tuple, list) else (form,)
    return bool(parts) and all(isinstance(x, Scalars) and len(x.kinds) == 1 for x in parts)


def lists_in(reader: Reader, cycle: Cycle) -> dict[Variable, list[Any]]:
    """The region's own lists that nothing else holds, and that a loop cannot look into."""
    frame = reader.frame
    variables = [*_only_appended_to(frame, cycle), *range(-len(frame.stack), 0)]
    lists = {k: item for k in variables if type(item := get(frame, k)) is list}
    holders = Counter(map(id, reachable(roots_of(reader)))) if lists else {}
    is_own = reader.ownership.is_own
    return {k: item for k, item in lists.items() if holders.get(id(item)) == 1 and is_own(item)}


def _only_appended_to(frame: Frame, cycle: Cycle) -> list[int]:
    listing = frame.listing
    instructions = (listing.instructions[position] for position in sorted(cycle.positions))
    actions = [action for each in instructions for action in each.actions or ()]
    appended, others = set[int](), {*listing.cells, *listing.assigned(cycle.positions)}
    for action, following in itertools.pairwise([*actions, ()]):
        if action[0] in ("load", "set_aside"):
            (appended if following == ("load_attribute", "append") else others).add(action[1])
    return sorted(appended - others)


def length(rows: Rows) -> Size:
    return len(rows.before) + numbers.value_of(rows.columns[0]).shape[0]


def as_array(reader: Reader, rows: Rows) -> Any:
    """What `np.array` makes of the list."""
    if numbers.value_of(rows.columns[0]).shape[0] == 0:  # so its items have no say in the dtype
        return reader.call_function(np.array, rows.before)
    whole = reader.call_function(np.stack, rows.columns, 1) if rows.item_kind else rows.columns[0]
    middle = reader.operate(operator.getitem, whole, slice(-1 if rows.last else None))
    ends = [
        [reader.call_function(np.array, part)] if part else [] for part in (rows.before, rows.last)
    ]
    return reader.call_function(np.concatenate, [*ends[0], middle, *ends[1]])
