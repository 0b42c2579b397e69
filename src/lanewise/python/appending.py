"""Lists that a loop only appends to, once a round. The items become the rows of one array."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.graph import Value
from lanewise.ir.sizes import Size, Sym
from lanewise.numpy.traced import stand_in
from lanewise.ops import primitives
from lanewise.ops.promotion import filled
from lanewise.python import merging
from lanewise.python.listing import Cycle
from lanewise.python.machine import Frame
from lanewise.python.merging import Arrays, Held, Scalars
from lanewise.python.numbers import kind_of
from lanewise.python.objects import Refused, Rows, reachable
from lanewise.python.variables import Variable, Variables, get, references, roots_of
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace
from lanewise.tracing.aliases import Storage
from lanewise.tracing.bodies import Body
from lanewise.tracing.tensor_base import traced

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

_UNROLLED_ROUNDS = 64  # if the items are needed one by one
_ITEMS_NEEDED = "the items of a list that a loop has made are needed"


@dataclass(eq=False)
class Appending:
    """One round's view of such a list."""

    variable: Variable
    before: list[Any]
    body: Body
    held: Held | None = None
    twin: Variable | None = None  # that goes on holding the array which was appended

    def append(self, reader: Reader, item: Any) -> None:
        if self.held or reader.recording.body is not self.body:
            raise UnsupportedError("a loop appends to a list other than once a round")
        self.held = merging.hold(reader, item, Counter())

    def require_copyable(
        self, reader: Reader, ends: Variables, given: dict[Variable, Storage]
    ) -> None:
        """At the round's end. `given` are the arrays that it began with."""
        assert self.held
        form, storage = self.held.form, self.held.storage
        if isinstance(form, Scalars) and len(form.kinds) == 1:
            return
        if not (isinstance(form, Arrays) and form.kind is np.ndarray and form.shape and storage):
            raise UnsupportedError("a loop appends what is no number or array")
        self.twin = next((k for k, end in ends.items() if end.item is self.held.item), None)
        appended = [each.held.item for each in reader.appendings.values() if each.held]
        counts = references(reader, *appended)
        is_alone = counts[storage] == 1 + (self.twin is not None)
        is_new = storage.home is self.body and storage not in given.values()
        is_kept = storage.writes == self.held.writes and storage not in reader.sharing
        if self.twin in given:  # which the round before has appended
            is_kept &= not given[self.twin].writes and not counts[given[self.twin]]
        is_kept &= not self.held.item.is_read_only
        if not (is_alone and is_new and is_kept) or any(map(self.body.defines, form.shape)):
            raise UnsupportedError("a loop appends an array that may change or be seen elsewhere")

    def blank(self, count: Size) -> Value:
        assert self.held
        return filled((count, *self.held.values[0].shape), 0, self.held.values[0].dtype)

    def placed(self, rows: Value, index: Sym) -> Value:
        assert self.held
        return primitives.embed_row(rows, self.held.values[0], index)

    def result(self, rows: Value, last: list[Any], construct: Hashable) -> Rows:
        assert self.held
        tensor = traced(Tensor, trace.current().fresh(rows, (None,) * rows.ndim, None))
        are_pythons = kind_of(self.held.item) in (bool, int, float)
        is_short = sizes.hint(rows.shape[0]) <= _UNROLLED_ROUNDS
        refusal = Refused(construct, _ITEMS_NEEDED) if is_short else UnsupportedError(_ITEMS_NEEDED)
        return Rows(self.before, stand_in(tensor, np.ndarray), last, are_pythons, refusal)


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


def as_array(reader: Reader, rows: Rows) -> Any:
    """What `np.array` makes of the list."""
    middle = reader.operate(operator.getitem, rows.array, slice(-1 if rows.last else None))
    ends = [
        [reader.call_function(np.array, part)] if part else [] for part in (rows.before, rows.last)
    ]
    return reader.call_function(np.concatenate, [*ends[0], middle, *ends[1]])
