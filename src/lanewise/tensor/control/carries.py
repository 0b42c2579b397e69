"""What a loop hands from one round to the next.

A carry travels by value. That is Python's meaning too, unless memory that it shares gets written.
One that the body hands on as it came is then used where it lies, like a tensor in a closure. One
that only the loop can reach is taken over. The rest is left to Python.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lanewise.errors import DTypeError, NeedsPython
from lanewise.ops import control
from lanewise.ops.value import Value
from lanewise.tensor.control.leaves import Leaf, is_data, is_same, leaves_like
from lanewise.tensor.control.numbers import as_traced_number, is_number
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import tree
from lanewise.tracing.aliases import Storage
from lanewise.tracing.bodies import Body


class Carries:
    """Trace the body between `enter` and `leave`, again and again until `leave` is content."""

    def __init__(self, name: str, initial: Any) -> None:
        self._name = name
        self._items: list[Any] = []
        self._structure = tree.flatten(initial, self._items)
        self._moving = [k for k, item in enumerate(self._items) if is_data(item)]
        self._wider: dict[int, Leaf] = {}  # what the body has been seen to make of some
        self._starts: dict[int, Leaf] = {}
        self._given: dict[int, Tensor] = {}
        self._stand_ins: dict[int, Value] = {}
        self._ends: dict[int, Leaf] = {}  # of those that do change
        self._spent: list[Storage] = []

    def initial(self) -> Any:
        """As they are before the loop, with numbers as the body will see them."""
        items = (as_traced_number(x) if is_number(x) else x for x in self._items)
        return tree.unflatten(self._structure, items)

    def prepare(self) -> None:
        self._starts = {}
        for k in self._moving:
            start = Leaf.of(self._items[k])
            like = self._wider.get(k, start)
            value = control.dense(start.made_like(like))
            self._starts[k] = replace(like, value=value, storage=start.storage)

    def enter(self, body: Body) -> Any:
        self._stand_ins = {k: body.stand_in(x.value) for k, x in self._starts.items()}
        self._given = {
            k: self._starts[k].holding(value, self._wider.get(k, self._starts[k]))
            for k, value in self._stand_ins.items()
        }
        return self._nested(self._given)

    def _nested(self, tensors: dict[int, Tensor]) -> Any:
        items = (tensors.get(k, item) for k, item in enumerate(self._items))
        return tree.unflatten(self._structure, items)

    def leaves_of(self, returned: Any) -> list[Any]:
        problem = f"{self._name}: the carry holds %s, and becomes %s"
        items = leaves_like(self._structure, returned, problem)
        for k, (before, after) in enumerate(zip(self._items, items)):
            if is_data(after) if k in self._moving else is_same(before, after):
                continue
            if k not in self._moving and is_data(before):
                raise NeedsPython(f"{self._name}: carry {k} is written, and may be replaced")
            kinds = (x.__class__.__name__ for x in (before, after))
            raise DTypeError(
                "{}: carry {} is a {}, and becomes another {}; only tensors and numbers can "
                "change".format(self._name, k, *kinds)
            )
        return items

    def leave(self, body: Body, items: Sequence[Any]) -> bool:
        """Give the body its parameters and results, if it was traced on the right assumptions."""
        ends = {k: Leaf.of(items[k]) for k in self._moving}
        if self._widen(body, ends):
            return False
        written = set(body.written())
        own = {k: tensor._alias.storage for k, tensor in self._given.items()}
        handed_on = {k for k, end in ends.items() if end.value is own[k].value}
        handed_on = {k for k in handed_on if ends[k].storage is own[k]}
        in_place = {k for k in handed_on if own[k].writes or self._starts[k].storage in written}
        if in_place := {k for k in in_place if not is_number(self._items[k])}:
            self._moving = [k for k in self._moving if k not in in_place]
            return False
        if any({self._starts[k].storage, end.storage} & written for k, end in ends.items()):
            raise NeedsPython(f"{self._name}: a carry is a view of a tensor that the loop writes")
        self._take_over(body, own, ends)
        self._ends = {
            k: end
            for k, end in ends.items()
            if k not in handed_on or own[k].writes or k in self._wider
        }
        body.block.parameters += [self._stand_ins[k] for k in self._ends]
        body.block.results += [end.made_like(self._starts[k]) for k, end in self._ends.items()]
        return True

    def _widen(self, body: Body, ends: dict[int, Leaf]) -> bool:
        is_wider = False
        for k, end in ends.items():
            start = self._starts[k]
            like = start.joined(end, f"{self._name}: carry {k} is %s, and becomes %s")
            if any(map(body.defines, like.value.shape)):
                raise NeedsPython(f"{self._name}: the shape of carry {k} depends on the data")
            before, after = ((x.is_number, x.value.dtype, x.names) for x in (start, like))
            if before != after:
                self._wider[k], is_wider = like, True
        return is_wider

    def _take_over(self, body: Body, own: dict[int, Storage], ends: dict[int, Leaf]) -> None:
        """Check that nothing else can see a write to a carry, in whichever round it happens."""
        exposed = [k for k, storage in own.items() if storage.writes]
        for k in exposed:
            exposed += [j for j in own if own[j] is ends[k].storage and j not in exposed]
        for k in exposed:
            start, end = self._starts[k].storage, ends[k].storage
            is_private = (
                start.input is None
                and start.home is body.around
                and start not in body.stand_ins
                and end.home is body
                and sum(x.storage is start for x in self._starts.values()) == 1
                and sum(x.storage is end for x in ends.values()) == 1
            )
            if not is_private:
                raise NeedsPython(
                    f"{self._name}: carry {k} is written and then replaced, while other code can "
                    "see its memory; start from a clone"
                )
        self._spent = [self._starts[k].storage for k in exposed]

    @property
    def starts(self) -> list[Value]:
        return [self._starts[k].value for k in self._ends]

    def final(self, values: Sequence[Value]) -> Any:
        for storage in self._spent:
            storage.is_spent, storage.writes = True, storage.writes + 1
        pairs = zip(self._ends.items(), values)
        return self._nested({k: self._starts[k].holding(x, end) for (k, end), x in pairs})
