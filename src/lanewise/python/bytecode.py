"""CPython's instructions as a few actions, which are the same for every version.

An action is the name of a method of `executor.Executor`, and its arguments. An instruction that has
none here is left to CPython, with all that follows it in its frame.
"""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, TypeAlias

Action: TypeAlias = tuple[Any, ...]

_VERSION = sys.version_info[:2]
IS_READABLE = sys.implementation.name == "cpython" and _VERSION <= (3, 14)


@dataclass(eq=False, slots=True)
class Instruction:
    actions: tuple[Action, ...] | None
    offset: int | None  # where CPython can take over; None for the second half of one
    line: int
    target: int | None = None  # the position that it may jump to
    falls_through: bool = True
    name: str = ""


BINARY = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip
IN_PLACE = {
    getattr(operator, f"__i{name}__"): getattr(operator, f"__{name}__") for name in BINARY.values()
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{symbol: getattr(operator, f"__{name}__") for symbol, name in BINARY.items()},
    **{f"{symbol}=": getattr(operator, f"__i{name}__") for symbol, name in BINARY.items()},
    "<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne,
    ">": operator.gt, ">=": operator.ge, "[]": operator.getitem,
}  # fmt: skip


# What instructions do that Python has no function for. Operands are in the order of the stack.


def build_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def build_list(*items: Any) -> list[Any]:
    return [*items]


def build_set(*items: Any) -> set[Any]:
    return {*items}


def build_dict(*items: Any) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2]))


def build_string(*parts: str) -> str:
    return "".join(parts)


def build_keyed(*items: Any) -> dict[Any, Any]:
    return dict(zip(items[-1], items[:-1]))


def merge_keywords(keywords: dict[str, Any], more: Any) -> None:
    for key in more.keys():  # noqa: SIM118  (it need not be a dict)
        if key in keywords:
            raise TypeError(f"got multiple values for keyword argument {key!r}")
        keywords[key] = more[key]


def import_name(level: int, names: Any, name: str, scope: dict[str, Any]) -> Any:
    return __import__(name, scope, None, names, level)


def _apply(function: Callable[..., Any], count: int) -> Action:
    return "apply", function, count


_POP, _NULL = ("pop",), ("null",)
_CONVERSIONS = {1: str, 2: repr, 3: ascii}
# The last three are compared with `tuple`, `all` and `any`. If they differ, those are just called.
_COMMON_CONSTANTS = AssertionError, NotImplementedError, None, None, None
_NOTHING = "RESUME NOP NOT_TAKEN COPY_FREE_VARS JUMP_FORWARD JUMP_BACKWARD"
_FIXED: dict[str, list[Action]] = {
    **{name: [] for name in _NOTHING.split()},
    "JUMP_BACKWARD_NO_INTERRUPT": [],
    "POP_TOP": [_POP],
    "POP_ITER": [_POP],
    "PUSH_NULL": [_NULL],
    "TO_BOOL": [_apply(bool, 1)],
    "UNARY_NOT": [_apply(operator.not_, 1)],
    "UNARY_NEGATIVE": [_apply(operator.neg, 1)],
    "UNARY_POSITIVE": [_apply(operator.pos, 1)],
    "UNARY_INVERT": [_apply(operator.invert, 1)],
    "BINARY_SUBSCR": [_apply(operator.getitem, 2)],
    "BINARY_SLICE": [_apply(slice, 2), _apply(operator.getitem, 2)],
    "STORE_SUBSCR": [("store_item",)],
    "STORE_SLICE": [_apply(slice, 2), ("store_item",)],
    "DELETE_SUBSCR": [_apply(operator.delitem, 2), _POP],
    "LIST_TO_TUPLE": [_apply(tuple, 1)],
    "FORMAT_SIMPLE": [_apply(format, 1)],
    "FORMAT_WITH_SPEC": [_apply(format, 2)],
    "LOAD_ASSERTION_ERROR": [("push", AssertionError)],
    "GET_ITER": [("iterate",)],
    "FOR_ITER": [("advance",)],
    "RETURN_VALUE": [("leave",)],
    "RETURN_GENERATOR": [("start_generator",)],
    "YIELD_VALUE": [("suspend",)],
    "BEFORE_WITH": [("copy", 1), ("special", "__exit__"), ("swap", 2), ("special", "__enter__"),
                    _NULL, ("call", 0, ())],
}  # fmt: skip
_GROWTH = {
    "LIST_APPEND": (list.append, 1), "LIST_EXTEND": (list.extend, 1), "SET_ADD": (set.add, 1),
    "SET_UPDATE": (set.update, 1), "DICT_UPDATE": (dict.update, 1),
    "DICT_MERGE": (merge_keywords, 1), "MAP_ADD": (operator.setitem, 2),
}  # fmt: skip
_BUILDERS: dict[str, Callable[..., Any]] = {
    "BUILD_TUPLE": build_tuple, "BUILD_LIST": build_list, "BUILD_SET": build_set,
    "BUILD_SLICE": slice, "BUILD_STRING": build_string,
}  # fmt: skip
_FUNCTION_PARTS = {1: "defaults", 2: "keywords", 4: "annotations", 8: "closure", 16: "annotate"}
_ENDS = "JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT RAISE_VARARGS RERAISE"
_NEVER_FALL_THROUGH = frozenset([*_ENDS.split(), "RETURN_VALUE", "RETURN_CONST"])
_PREFIXES = ("EXTENDED_ARG", "KW_NAMES", "PRECALL")
_AFTER_EXHAUSTION = 0 if _VERSION < (3, 12) else 1 if _VERSION < (3, 13) else 2  # that it skips


def _with_null(load: Action, wanted: object) -> list[Action]:
    """What is called has an empty place beside it, for the object that a method belongs to."""
    if not wanted:
        return [load]
    return [load, _NULL] if _VERSION >= (3, 13) else [load, _NULL, ("swap", 2)]


def _actions(raw: dis.Instruction, keywords: tuple[str, ...]) -> list[Action] | None:
    name, number, value = raw.opname, raw.arg or 0, raw.argval
    first, second = divmod(number, 16)
    if name in _FIXED:
        return _FIXED[name]
    if name in _GROWTH:
        return [("grow", *_GROWTH[name], number)]
    if name in _BUILDERS:
        return [_apply(_BUILDERS[name], number)]
    if name.startswith("POP_JUMP"):
        test = [("push", None), _apply(operator.is_, 2)] if name.endswith("NONE") else []
        return [*test, ("jump_if", not name.endswith(("FALSE", "NOT_NONE")))]
    match name:
        case "LOAD_CONST" | "LOAD_SMALL_INT":
            return [("push", value)]
        case "RETURN_CONST":
            return [("push", value), ("leave",)]
        case "LOAD_COMMON_CONSTANT":
            return [("push", _COMMON_CONSTANTS[number])]
        case "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_FAST_BORROW" | "LOAD_CLOSURE":
            return [("load", number)]
        case "LOAD_FAST_LOAD_FAST" | "LOAD_FAST_BORROW_LOAD_FAST_BORROW":
            return [("load", first), ("load", second)]
        case "STORE_FAST_LOAD_FAST":
            return [("store", first), ("load", second)]
        case "STORE_FAST_STORE_FAST":
            return [("store", first), ("store", second)]
        case "STORE_FAST":
            return [("store", number)]
        case "DELETE_FAST":
            return [("load", number), _POP, _NULL, ("store", number)]
        case "LOAD_FAST_AND_CLEAR":
            return [("set_aside", number), _NULL, ("store", number)]
        case "MAKE_CELL" | "LOAD_DEREF" | "STORE_DEREF":
            return [(name.lower().replace("deref", "cell"), number)]
        case "LOAD_GLOBAL":
            return _with_null(("load_global", value), number & 1)
        case "STORE_GLOBAL":
            return [("push_globals",), ("push", value), ("store_item",)]
        case "LOAD_ATTR" | "LOAD_METHOD" | "IMPORT_FROM":
            is_method = name == "LOAD_METHOD" or (_VERSION >= (3, 12) and number & 1)
            load = _with_null(("load_attribute", value), is_method and name != "IMPORT_FROM")
            return [("copy", 1)] * (name == "IMPORT_FROM") + load
        case "LOAD_SUPER_ATTR":
            return [_apply(operator.call, 3), *_with_null(("load_attribute", value), number & 1)]
        case "LOAD_SPECIAL" if number < 2:
            return _with_null(("special", ("__enter__", "__exit__")[number]), True)
        case "STORE_ATTR":
            return [("swap", 2), ("push", value), ("swap", 2), _apply(setattr, 3), _POP]
        case "IMPORT_NAME":
            return [("push", value), ("push_globals",), _apply(import_name, 4)]
        case "COPY" | "SWAP":
            return [(name.lower(), number)]
        case "BINARY_OP":
            return [_apply(_OPERATORS[raw.argrepr], 2)]
        case "COMPARE_OP":
            is_test = _VERSION >= (3, 13) and number & 16
            return [_apply(_OPERATORS[value], 2)] + [_apply(bool, 1)] * bool(is_test)
        case "IS_OP":
            return [_apply(operator.is_, 2)] + [_apply(operator.not_, 1)] * number
        case "CONTAINS_OP":
            return [("swap", 2), _apply(operator.contains, 2)] + [_apply(operator.not_, 1)] * number
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            return [("copy", 1), ("jump_if", "TRUE" in name)]
        case "BUILD_MAP":
            return [_apply(build_dict, 2 * number)]
        case "BUILD_CONST_KEY_MAP":
            return [_apply(build_keyed, number + 1)]
        case "UNPACK_SEQUENCE":
            return [("unpack", number, None)]
        case "UNPACK_EX":
            return [("unpack", number & 255, number >> 8)]
        case "CONVERT_VALUE":
            return [_apply(_CONVERSIONS[number], 1)]
        case "FORMAT_VALUE":
            convert = [_apply(_CONVERSIONS[number & 3], 1)] if number & 3 else []
            if number & 4:
                return [("swap", 2), *convert, ("swap", 2), _apply(format, 2)]
            return [*convert, _apply(format, 1)]
        case "CALL_INTRINSIC_1":
            return _FIXED.get(raw.argrepr.removeprefix("INTRINSIC_"))
        case "CALL":
            return [("call", number, keywords)]
        case "CALL_KW":
            return [("call", number, None)]
        case "CALL_FUNCTION_EX":
            return [_NULL] * (_VERSION < (3, 14) and not number & 1) + [("call_spread",)]
        case "MAKE_FUNCTION":
            parts = [part for flag, part in _FUNCTION_PARTS.items() if number & flag]
            return [("make_function",), *(("give_function", part) for part in reversed(parts))]
        case "SET_FUNCTION_ATTRIBUTE":
            return [("give_function", _FUNCTION_PARTS[number])]
    return None


def _decoded(code: CodeType) -> Iterator[tuple[Instruction, int | None]]:
    """Each instruction with its prefixes, and the offset that it may jump to."""
    start, keywords, line = None, (), code.co_firstlineno
    for raw in dis.get_instructions(code):
        start = raw.offset if start is None else start
        if raw.opname == "KW_NAMES":
            keywords = code.co_consts[raw.arg or 0]
        if raw.opname in _PREFIXES:
            continue
        line = (raw.positions and raw.positions.lineno) or line
        actions, goes_on = _actions(raw, keywords), raw.opname not in _NEVER_FALL_THROUGH
        known = None if actions is None else tuple(actions)
        instruction = Instruction(known, start, line, None, goes_on, raw.opname)
        yield instruction, raw.argval if raw.opcode in dis.hasjrel else None
        if raw.opname.endswith("_OR_POP"):
            yield Instruction((_POP,), None, line), None
        start, keywords = None, ()


def decode(code: CodeType) -> list[Instruction]:
    """A return goes to the position after the last instruction."""
    decoded = list(_decoded(code))
    positions = {each.offset: position for position, (each, _) in enumerate(decoded)}
    for instruction, offset in decoded:
        if offset is not None:
            skipped = _AFTER_EXHAUSTION * (instruction.name == "FOR_ITER")
            instruction.target = positions[offset] + skipped
        elif instruction.name in ("RETURN_VALUE", "RETURN_CONST"):
            instruction.target = len(decoded)
    return [instruction for instruction, _ in decoded]
