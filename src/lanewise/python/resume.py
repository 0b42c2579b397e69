"""Hands a frame over to CPython in the middle of its function.

The function's code gets a prologue, which fills in the variables and the stack and jumps to the
next instruction. The prologue uses no instruction that has an inline cache.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import replace
from opcode import opmap
from types import FunctionType
from typing import Any

from lanewise.python.executor import NULL, Frame
from lanewise.python.listing import Handler

_NO_COLUMNS = 13  # the kind of an entry in the table of lines


class _Supply:
    """Gives the prologue one value each time that it is unpacked, and then no longer holds it."""

    def __init__(self) -> None:
        self.values: list[Any] = []

    def __iter__(self) -> Iterator[Any]:
        return iter([self.values.pop(0)])


def _instruction(name: str, argument: int = 0) -> bytes:
    *high, low = argument.to_bytes(max((argument.bit_length() + 7) // 8, 1))
    return bytes([*(x for byte in high for x in (opmap["EXTENDED_ARG"], byte)), opmap[name], low])


def resume(frame: Frame, error: BaseException | None = None) -> Any:
    """Run the rest of a frame, which is emptied. `error` is what its last instruction raised."""
    listing, supply = frame.listing, _Supply()
    code, free = listing.code, len(listing.code.co_freevars)
    own, closure = frame.slots[: len(frame.slots) - free], frame.slots[len(frame.slots) - free :]

    def load(item: Any) -> bytes:
        if item is NULL:
            return _instruction("PUSH_NULL")
        supply.values.append(item)
        steps = ("LOAD_CONST", len(code.co_consts)), ("UNPACK_EX", 1), ("SWAP", 2), ("POP_TOP", 0)
        return b"".join(_instruction(*step) for step in steps)

    prologue = _instruction("COPY_FREE_VARS", free) * bool(free) + _instruction("RESUME")
    prologue += b"".join(
        load(item) + _instruction("STORE_FAST", slot)
        for slot, item in enumerate(own)
        if item is not NULL
    )
    prologue += b"".join(map(load, frame.stack))
    position, handlers = frame.next if error is None else frame.last, []
    instruction = listing.instructions[position]
    if error is None:
        assert instruction.offset is not None
        prologue += _instruction("JUMP_FORWARD", instruction.offset // 2 + 1)
    else:
        prologue += load(error) + _instruction("RAISE_VARARGS", 1)
        if (handler := listing.handler_of(position)) is not None:
            handlers.append(replace(handler, start=-4, end=-2))
    prologue += _instruction("NOP")  # where the lines go back to the function's first

    first = [None] * (code.co_argcount > 0 and own[0] is not NULL)  # `super()` insists on one
    shift, distance = len(prologue), instruction.line - code.co_firstlineno
    resumed = code.replace(
        co_code=prologue + code.co_code,
        co_consts=(*code.co_consts, supply),
        co_argcount=len(first),
        co_posonlyargcount=0,
        co_kwonlyargcount=0,
        co_flags=code.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS),
        co_stacksize=code.co_stacksize + 3,
        co_linetable=_lines(shift // 2 - 1, distance) + _lines(1, -distance) + code.co_linetable,
        co_exceptiontable=b"".join(_entry(each, shift) for each in handlers + listing.handlers),
    )
    function = FunctionType(resumed, frame.globals, code.co_name, None, tuple(closure))
    del own, closure, error
    frame.slots.clear()
    frame.stack.clear()
    return function(*first)


def _lines(count: int, distance: int) -> bytes:
    """Entries for `count` instructions, on the line that lies `distance` after the last."""
    table = bytearray()
    for start in range(0, count, 8):
        table.append(0x80 | _NO_COLUMNS << 3 | min(count - start, 8) - 1)
        number, distance = abs(distance) << 1 | (distance < 0), 0
        while number >= 64:  # the low digits come first
            table.append(64 | number & 63)
            number >>= 6
        table.append(number)
    return bytes(table)


def _entry(handler: Handler, shift: int) -> bytes:
    start, target = handler.start + shift, handler.target + shift
    length = handler.end - handler.start
    entry = bytearray()
    for number in (start // 2, length // 2, target // 2, handler.depth << 1 | handler.lasti):
        places = range(6 * ((max(number.bit_length(), 1) - 1) // 6), -1, -6)  # the high come first
        entry += bytes(number >> place & 63 | 64 * bool(place) for place in places)
    entry[0] |= 128
    return bytes(entry)
