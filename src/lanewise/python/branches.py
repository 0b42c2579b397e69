"""Turns Python's jumps on data into the graph's branches.

Each way is read until it joins the others. A way may also leave a loop or return, so after a branch
a frame can be at one of several positions. Those are `Destinations`, picked by one more number.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from lanewise.errors import UnsupportedError
from lanewise.ir.graph import Value
from lanewise.ops import control as nodes
from lanewise.python import merging, numbers
from lanewise.python.executor import Frame
from lanewise.python.merging import Form, Held, Same, hold, pack, unpack
from lanewise.python.objects import Lost, Refused, is_array, reachable
from lanewise.python.ownership import Member
from lanewise.python.script import Unjoinable
from lanewise.python.sharing import storage_of
from lanewise.python.variables import (
    Destinations,
    RegionBody,
    Variable,
    Variables,
    assigned_slots,
    blaming,
    depths_of,
    get,
    held_variables,
    is_on_stack,
    move,
    put,
    reading,
    references,
)
from lanewise.tracing.bodies import Body, finish

if TYPE_CHECKING:
    from lanewise.python.reader import Reader


def _merge(
    reader: Reader,
    truth: Value,
    bodies: Sequence[Body],
    ways: Sequence[Variables],
    construct: Hashable,
) -> dict[Variable, Any]:
    """Add the branch, and return what each variable is after it."""
    variables = dict.fromkeys([*ways[0], *ways[1]])
    forms = {
        k: _form(reader, bodies, [way.get(k) for way in ways], k, construct) for k in variables
    }
    for body, way in zip(bodies, ways):
        with body.block.recording():
            body.block.results = [x for k, form in forms.items() for x in pack(form, way.get(k))]

    def add(written: list[Value], stores: bool) -> list[Value]:
        return nodes.branch(truth, [body.block for body in bodies], written)

    values = iter(finish(reader.recording, bodies, add))
    merged = {variable: unpack(form, values) for variable, form in forms.items()}
    for variable, form in forms.items():
        held = (way.get(variable) for way in ways)
        for array, sources in merging.arrays_in(form, merged[variable], *held):
            reader.sharing.may_be(construct, array, merging.shared(*sources))
    return merged


def _form(
    reader: Reader,
    bodies: Sequence[Body],
    held: Sequence[Held | None],
    variable: Variable,
    construct: Hashable,
) -> Form:
    """A cell counts as live everywhere, so one that has no form is an error only if it is used."""
    try:
        form = merging.common_form(*held)
        if any(body.defines(size) for body in bodies for size in merging.sizes_in(form)):
            raise Unjoinable("a variable's shape depends on data")
        if isinstance(form, Same) and None in held:
            reader.ownership.require_outer(form.item)
    except UnsupportedError as error:
        if variable not in reader.frame.listing.cells:
            raise
        return Same(Lost(Refused(construct, str(error))))
    return form


def _bodies(reader: Reader) -> list[Body]:
    return [RegionBody(reader.recording, is_loop=False) for _ in range(2)]


def choose(reader: Reader, truth: Value, *ways: Callable[[], Any]) -> Any:
    """`ways[0]() if truth else ways[1]()`."""
    bodies, held = _bodies(reader), list[Variables]()
    for body, way in zip(bodies, ways):
        with body.tracing():
            item = way()
            held.append({"result": hold(reader, item, references(reader, item))})
    return _merge(reader, truth, bodies, held, _here(reader.frame))["result"]


def select(reader: Reader, truth: Value, a: Any, b: Any) -> Any:
    """`a if truth else b`. Scalars need no branch."""
    if not (numbers.is_scalar(a) and numbers.is_scalar(b)):
        return choose(reader, truth, lambda: a, lambda: b)
    held = [hold(reader, item, Counter()) for item in (a, b)]
    form = merging.common_form(*held)
    return unpack(form, (truth.where(*pair) for pair in zip(*(pack(form, x) for x in held))))


def _here(frame: Frame) -> Hashable:
    return frame.listing, frame.last, "branch"


def branch(reader: Reader, truth: Value, targets: tuple[int, int]) -> None:
    """Go on at the first position if `truth` holds, and otherwise at the second."""
    frame, construct = reader.frame, _here(reader.frame)
    if (reason := reader.script.refused.get(construct)) is not None:
        raise (Unjoinable if construct in reader.script.forks else UnsupportedError)(reason)
    for way, condition in enumerate((truth, truth.logical_not())):
        if frame.listing.must_raise(targets[way]):
            numbers.give_up_if(condition)
            frame.next = targets[1 - way]
            return
    landings = [x if x in reader.stops else frame.listing.landing(x) for x in targets]
    if reader.stops.issuperset(landings) and landings[0] != landings[1]:
        position = select(reader, truth, *landings)
        frame.next = Destinations(position, dict.fromkeys(landings, len(frame.stack)), construct)
    else:
        starts = [{target: len(frame.stack)} for target in targets]
        _fork(reader, truth, starts, reader.stops, construct)


def dispatch(reader: Reader, stops: frozenset[int]) -> None:
    """Go on from `Destinations`."""
    choice: Any = reader.frame.next
    (first, depth), *others = sorted(choice.depths.items())
    truth = numbers.value_of(choice.position).eq(first)
    if reader.frame.listing.must_raise(first):
        numbers.give_up_if(truth)
        move(reader.frame, dict(others), choice.position, choice.construct)
    else:
        _fork(reader, truth, [{first: depth}, dict(others)], stops, choice.construct)


def _fork(
    reader: Reader,
    truth: Value,
    starts: list[dict[int, int]],
    stops: frozenset[int],
    construct: Hashable,
) -> None:
    frame, positions = reader.frame, (*starts[0], *starts[1])
    join = frame.listing.join(positions, stops)
    stops = stops if join is None else frozenset([join])
    slots = assigned_slots(frame, frame.listing.reach(positions, stops) - stops)
    bodies, ways, depths, work = _bodies(reader), [], {}, reader.tally.work
    with blaming(reader, construct, is_loop=False):
        for body, start in zip(bodies, starts):
            with reading(reader, body, frame, slots):
                move(reader.frame, start, get(frame, "next"), construct)
                reader.run(stops)
                if max(depths_of(reader.frame).values(), default=0) > len(reader.frame.stack):
                    raise UnsupportedError("its ways leave different stacks")
                ways.append(held_variables(reader, slots, frame.stack))
                depths.update(depths_of(reader.frame))
                ways[-1].update(_unchanged(reader, frame, ways[-1]))
        merged = _merge(reader, truth, bodies, _aligned(reader, bodies, ways), construct)
    move(frame, depths, merged.pop("next"), construct)
    for variable, item in merged.items():
        put(reader, variable, item)
    reader.tally.work = work + (reader.tally.work - work) // 2


def _unchanged(reader: Reader, frame: Frame, way: Variables) -> Variables:
    """The entries of the stack that a way has kept. They are read only if the other has not."""
    kept = (~k for k in range(len(reader.frame.stack)) if ~k not in way)
    return {entry: Held(frame.stack[~entry], Same(frame.stack[~entry])) for entry in kept}


def _aligned(reader: Reader, bodies: Sequence[Body], ways: list[Variables]) -> list[Variables]:
    """Read the members and the entries of the stack that only one way has kept."""
    for body, way, other in zip(bodies, ways, ways[::-1]):
        for member in other.keys() - way.keys():
            if isinstance(member, Member):
                way[member] = _as_kept(reader, body, member.item)
        for variable, held in way.items():
            is_kept = is_on_stack(variable) and isinstance(held.form, Same)
            if is_kept and variable in other and other[variable].item is not held.item:
                way[variable] = _as_kept(reader, body, held.item)
    return ways


def _as_kept(reader: Reader, body: Body, item: Any) -> Held:
    """It is read once the body has closed, and so must be as it was before."""
    held = hold(reader, item, Counter())
    if any(body.wrote(storage_of(x)) for x in reachable([held.item]) if is_array(x)):
        raise UnsupportedError("one way writes to an array that the other replaces")
    return held
