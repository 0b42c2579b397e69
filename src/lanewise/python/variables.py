"""A frame's variables, as loops and branches take them in and pass them on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from lanewise.errors import UnsupportedError
from lanewise.ir.dtypes import bool_
from lanewise.ir.graph import Value
from lanewise.ops.promotion import checked_value
from lanewise.python.executor import NULL, Frame
from lanewise.python.merging import Form, Held, hold
from lanewise.python.objects import Cell, Refused, is_array, reachable
from lanewise.python.ownership import Member
from lanewise.python.script import TooLong
from lanewise.python.sharing import storage_of
from lanewise.tracing.aliases import Storage
from lanewise.tracing.bodies import Body
from lanewise.tracing.trace import Trace

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

# A slot, or from -1 down an entry of the stack, or "next" for the frame's position, or a member.
Variable: TypeAlias = int | str | Member
Variables: TypeAlias = dict[Variable, Held]
Forms: TypeAlias = dict[Variable, Form]

_MAX_DEPTH = 24  # of bodies in bodies


@dataclass(frozen=True, eq=False)
class Destinations:
    """Stands in a frame for its next position, which `position` holds."""

    position: Any
    depths: dict[int, int]  # of the stack, at each position that it may be
    construct: Hashable  # which it came out of


class RegionBody(Body):
    """A region writes nothing until its end, so that Python can always run it again."""

    def __init__(self, recording: Trace, *, is_loop: bool) -> None:
        name, never = "a loop" if is_loop else "a branch", checked_value(False, bool_)
        super().__init__(recording, name, never, is_loop=is_loop)

    def write(self, storage: Storage, new: Value) -> Value:
        return new


def depths_of(frame: Frame) -> dict[int, int]:
    return (
        frame.next.depths
        if isinstance(frame.next, Destinations)
        else {frame.next: len(frame.stack)}
    )


def is_on_stack(variable: Variable) -> bool:
    return isinstance(variable, int) and variable < 0


def get(frame: Frame, variable: Variable) -> Any:
    if isinstance(variable, Member):
        return variable.item
    if isinstance(variable, str):
        return frame.next.position if isinstance(frame.next, Destinations) else frame.next
    item = frame.stack[~variable] if variable < 0 else frame.slots[variable]
    return item.contents if variable >= 0 and type(item) is Cell else item


def put(reader: Reader, variable: Variable, item: Any) -> None:
    assert not isinstance(variable, str)
    frame = reader.frame
    if isinstance(variable, Member):
        reader.ownership.put(variable, item)
    elif variable < 0:
        frame.stack[~variable] = item
    elif type(frame.slots[variable]) is Cell:
        frame.slots[variable].contents = item
    else:
        frame.slots[variable] = item


def live_slots(frame: Frame) -> set[int]:
    return set().union(*(frame.listing.live[position] for position in depths_of(frame)))


def roots_of(reader: Reader) -> list[Any]:
    roots = [*reader.held, *(x for each in reader.appendings.values() for x in each.holds)]
    for frame in reader.frames:
        roots += [*frame.stack, *(frame.slots[slot] for slot in live_slots(frame))]
    return roots


def references(reader: Reader, *extra: Any) -> Counter[Storage]:
    return Counter(storage_of(x) for x in reachable([*extra, *roots_of(reader)]) if is_array(x))


def held_variables(reader: Reader, slots: set[int], stack: list[Any]) -> Variables:
    """The live slots, the members assigned to, and the stack's entries unless `stack` has them."""
    frame, counts = reader.frame, references(reader)
    changed = [~k for k, x in enumerate(frame.stack) if k >= len(stack) or x is not stack[k]]
    members = reader.ownership.replaced[reader.recording.bodies[-1]]
    variables: list[Variable] = [*sorted(slots & live_slots(frame)), *members, *changed, "next"]
    return {x: hold(reader, get(frame, x), counts) for x in variables}


@contextmanager
def reading(reader: Reader, body: Body, frame: Frame, slots: set[int]) -> Iterator[None]:
    """Read on a copy of a frame, inside a body. Its cells and members are put back afterwards."""
    if len(reader.recording.bodies) >= _MAX_DEPTH:
        script = reader.script  # a loop that was refused unrolls into branches
        raise UnsupportedError(script.last_refusal if script.refused else "it nests too deeply")
    cells = {cell: cell.contents for slot in slots if type(cell := frame.slots[slot]) is Cell}
    reader.ownership.cells[body], outer = list(cells), reader.in_fork
    reader.frame = reader.frames[-1] = reader.in_fork = frame.copy()
    replaced = reader.ownership.replaced[body] = {}
    with body.tracing(), reader.hiding():
        yield
    reader.frame, reader.frames[-1], reader.in_fork = frame, frame, outer
    for cell, contents in cells.items():
        cell.contents = contents
    for member, item in replaced.items():
        member.item = item


@contextmanager
def blaming(reader: Reader, construct: Hashable, *, is_loop: bool) -> Iterator[None]:
    """What stops a branch inside a loop may not stop it once that is unrolled."""
    reader.in_loops += is_loop
    try:
        yield
    except Refused:
        raise
    except Exception as error:
        if isinstance(error, TooLong) or (reader.in_loops and not is_loop):
            raise
        raise Refused(construct, str(error)) from error
    finally:
        reader.in_loops -= is_loop


def assigned_slots(frame: Frame, positions: Any) -> set[int]:
    """A comprehension's cell is made anew in each round, and is no variable of the frame."""
    slots = frame.listing.assigned(positions)
    return {x for x in slots if x not in frame.listing.cells or type(frame.slots[x]) is Cell}


def move(frame: Frame, depths: dict[int, int], position: Any, construct: Hashable) -> None:
    del frame.stack[max(depths.values()) :]
    frame.stack += [NULL] * (max(depths.values()) - len(frame.stack))
    frame.next = (
        Destinations(position, depths, construct) if len(depths) > 1 else next(iter(depths))
    )
