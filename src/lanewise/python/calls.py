"""What a region does with a call. Only what is known to be pure is called; Python code is read."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import math
import operator
import sysconfig
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.numpy import calls as numpy_calls
from lanewise.numpy.traced import Traced
from lanewise.python import builtin, instances, iteration, library, numbers, operations
from lanewise.python.bytecode import BINARY
from lanewise.python.listing import READ_THE_FRAME
from lanewise.python.machine import NULL
from lanewise.python.objects import (
    VALUES,
    Bound,
    Closure,
    Method,
    Partial,
    Quiet,
    Range,
    Stream,
    is_instance,
    reachable,
)
from lanewise.python.outside import package_of
from lanewise.python.sources import Outside
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import tree
from lanewise.tracing.compiled import Function
from lanewise.tracing.symbolic import Symbolic

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_OPERATORS = frozenset(
    getattr(operator, f"__{name}__")
    for name in [*BINARY.values(), "lt", "le", "eq", "ne", "gt", "ge", "neg", "getitem", "not"]
)
# Pure, if their arguments are constants.
_ON_CONSTANTS = frozenset([
    *(x for x in vars(math).values() if callable(x) and not isinstance(x, type)),
    complex, str, repr, format, chr, ord, bin, hex, set, frozenset, issubclass,
    round, int, float, pow,
])  # fmt: skip
_COMBINATORS = frozenset(
    [itertools.product, itertools.combinations, itertools.permutations, itertools.pairwise]
)
_READERS = {list: "copy", dict: "get keys values items copy"}
_WRITERS = {list: "append pop insert reverse clear", dict: "pop setdefault clear"}
# Of Lanewise's own, these do more than record operators.
_WITH_EFFECTS = frozenset([
    "counters", "explain", "from_torch", "load", "save", "warm", "set_num_threads",
    "get_num_threads", "synchronize", "empty_cache", "jit",
])  # fmt: skip


def is_plain(item: Any) -> bool:
    """Whether it has no identity to keep track of."""
    return isinstance(item, (*VALUES, Traced, Tensor, Outside))


def call(reader: Reader, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    function, lookout = reader.open(function), reader.outside
    if type(function) is Closure:
        return reader.enter(function, args, kwargs)
    if type(function) is Bound:
        return call(reader, function.function, [function.owner, *args], kwargs)
    if type(function) is Partial:
        return call(reader, function.function, [*function.args, *args], function.keywords | kwargs)
    if is_instance(function):
        return call(reader, instances.attribute(reader, function, "__call__"), args, kwargs)
    if isinstance(function, Function):
        function = lookout.field(lookout.at(function, "{}", function), "__wrapped__")
        return call(reader, function, args, kwargs)
    if type(function) is Outside:
        return _call_outside(reader, function, args, kwargs)
    with reader.hiding():
        if type(function) is Method:
            return _call_method(reader, reader.open(function.owner), function.name, args, kwargs)
        return _call_known(reader, function, args, kwargs)


def _call_outside(
    reader: Reader, item: Outside, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    real, field = item.real, functools.partial(reader.outside.field, item)
    if type(real) is types.MethodType:
        return call(reader, field("__func__"), [field("__self__"), *args], kwargs)
    if type(real) is functools.partial:
        keywords = reader.contents(field("keywords")) | kwargs
        return call(reader, field("func"), [*reader.open(field("args")), *args], keywords)
    if type(real) is types.FunctionType and real in library.FUNCTIONS:
        reader.outside.guards.require("{} is {}", item.source, real)
        return call(reader, real, args, kwargs)
    if type(real) is types.FunctionType and _is_worth_reading(reader, real, [args, kwargs]):
        return reader.enter(reader.outside.function(item), args, kwargs)
    method = inspect.getattr_static(type(real), "__call__", None)
    if type(method) is types.FunctionType:
        function = reader.outside.at(method, "{}.__call__", type(real))
        return call(reader, function, [item, *args], kwargs)
    raise UnsupportedError("it has no translation")


def _is_worth_reading(reader: Reader, function: types.FunctionType, arguments: Any) -> bool:
    """Reading any function is sound. But another library's is mostly checks, and calls into C."""
    if package_of(function) == reader.package or len(reader.frames) == 1:
        return True
    is_library = function.__code__.co_filename.startswith((*_LIBRARIES, "<frozen"))
    reals = (x.real if type(x) is Outside else x for x in reachable([arguments]))
    return not is_library or any(isinstance(x, Tensor) for x in reals)


def _call_known(reader: Reader, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if not callable(function):
        raise TypeError("it is not callable")
    package, name = package_of(function), getattr(function, "__name__", "")
    if function is np.errstate:
        modes = operations.constant(reader, kwargs)
        if (
            not args
            and {*modes} <= {"all", *np.geterr()}
            and {*modes.values()} <= {"ignore", "warn"}
        ):
            return Quiet()
    elif package == "numpy" or str(getattr(function, "__module__", "")).startswith(
        "lanewise.numpy"
    ):
        return _in_numpy(reader, functools.partial(numpy_calls.call, function), args, kwargs)
    elif package == "lanewise" and name not in _WITH_EFFECTS:
        return _in_lanewise(reader, function, args, kwargs)
    elif function is object.__setattr__ and is_instance(args[0]):  # as a frozen dataclass does
        return instances.assign(reader, *args)
    elif function in library.FUNCTIONS:
        return library.FUNCTIONS[function](reader, *args, **kwargs)
    elif instances.is_plain_class(function):
        return instances.construct(reader, function, args, kwargs)
    elif function in builtin.FUNCTIONS:
        return builtin.FUNCTIONS[function](reader, *args, **kwargs)
    elif function in _OPERATORS and not kwargs:
        return reader.operate(function, *args)
    elif (
        function in numbers.FUNCTIONS
        and not kwargs
        and (found := _on_numbers(reader, function, args)) is not None
    ):
        return found
    elif function in _COMBINATORS:
        lists = [
            reader.open(x) if type(reader.open(x)) is int else iteration.items(reader, x)
            for x in args
        ]
        return Stream(function(*lists, **operations.constant(reader, kwargs)))
    elif function in _ON_CONSTANTS:
        args, kwargs = operations.constant(reader, ([*args], kwargs))
        return function(*args, **kwargs)
    elif isinstance(function, type) and "_fields" in vars(function) and issubclass(function, tuple):
        return function(*args, **kwargs)
    raise UnsupportedError(
        "it reads its caller's frame" if name in READ_THE_FRAME else "it has no translation"
    )


def _on_numbers(reader: Reader, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """None if the arguments are constants, or are no numbers."""
    operands = [*map(reader.open, args)]
    varies = any(
        isinstance(x, Traced | Tensor | numbers.Either) or type(x) is Symbolic for x in operands
    )
    if not varies or not all(numbers.is_scalar(x) or _is_single(x) for x in operands):
        return None
    return operations.each_kind(reader, functools.partial(numbers.call, function), operands)


def _is_single(item: Any) -> bool:
    return iteration.is_array(item) and not numbers.value_of(item).ndim


def _settled(reader: Reader, item: Any) -> Any:
    """For native code to read. Functions become callbacks."""
    item = reader.contents(item)
    if type(item) is Outside and dataclasses.is_dataclass(type(item.real)):
        item = instances.copy_of(reader, item)
    if type(item) in (Closure, Method, Bound, Partial) or (
        type(item) is Outside and callable(item.real)
    ):
        return reader.callback(item)
    if type(item) in (Outside, Range):
        return operations.constant(reader, item)
    is_own = type(item).__module__ == Range.__module__
    if is_own or (parts := tree.split(item)) is None:
        return item
    children = [_settled(reader, child) for child in parts[1]]
    return tree.unflatten((type(item), parts[0], (None,) * len(children)), iter(children))


def for_lanewise(reader: Reader, item: Any) -> Any:
    return tree.map_leaves(operations.as_tensor, _settled(reader, item))


def _in_numpy(reader: Reader, translate: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    arguments = _settled(reader, (tuple(args), kwargs))
    found = operations.each_kind(reader, lambda known: translate(*known), arguments)
    operations.note_work(reader, found, arguments)
    has_tensors = [any(isinstance(x, Tensor) for x in reachable([y])) for y in (arguments, found)]
    reader.extends_arrays |= has_tensors == [False, True]
    return found


def _in_lanewise(reader: Reader, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    def compute(known: Any) -> Any:
        return operations.on_tensors(reader, function, *known)

    return operations.each_kind(reader, compute, _settled(reader, (tuple(args), kwargs)))


def _call_method(
    reader: Reader, owner: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    if isinstance(owner, Tensor) and name == "item" and not args and not kwargs:
        return builtin.item(reader, owner)
    if isinstance(owner, Tensor) or (
        package_of(owner) == "lanewise" and id(owner) in reader.outside.fixtures
    ):
        if name not in _WITH_EFFECTS:
            return _in_lanewise(reader, getattr(owner, name), args, kwargs)
    elif isinstance(owner, Traced):
        method = getattr(owner, name)
        found = _in_numpy(reader, lambda own, keywords: method(*own, **keywords), args, kwargs)
        operations.note_work(reader, None, [owner])
        return found
    elif isinstance(owner, np.ufunc):
        translate = functools.partial(numpy_calls.call, getattr(owner, name))
        return _in_numpy(reader, translate, args, kwargs)
    elif type(owner) is Quiet:
        return None
    elif name in ("_replace", "_asdict"):  # of a named tuple
        return getattr(owner, name)(*args, **kwargs)
    elif isinstance(owner, VALUES) or (type(owner) in (tuple, slice)):
        own, keywords = operations.constant(reader, ([owner, *args], kwargs))
        return getattr(own[0], name)(*own[1:], **keywords)
    else:
        return _call_on_container(reader, owner, name, args, kwargs)
    raise UnsupportedError("it has no translation")


def _call_on_container(
    reader: Reader, owner: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    kind = type(owner.real if type(owner) is Outside else owner)
    if kwargs or kind not in (list, dict):
        raise UnsupportedError("it has no translation")
    if name in ("extend", "update"):
        return reader.operate(getattr(kind, name), owner, *args)
    if name in _WRITERS[kind].split():
        reader.require_own(owner)
    elif name in ("index", "count"):
        whole, *given = operations.constant(reader, [owner, *args])
        return getattr(whole, name)(*given)
    elif name not in _READERS[kind].split():
        raise UnsupportedError("it has no translation")
    key = [operations.constant(reader, x) for x in args[:1]] if name != "append" else []
    return getattr(reader.contents(owner), name)(*key, *args[len(key) :])


def bound(
    reader: Reader, function: Closure, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[Any]:
    """The values of a function's parameters. If they do not fit, Python will say how."""
    code, keywords = function.code, dict(kwargs)
    count, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    slots = [*args[:count], *[NULL] * (named - min(len(args), count))]
    for slot, name in enumerate(code.co_varnames[:named]):
        if slot >= code.co_posonlyargcount and name in keywords:
            if slots[slot] is not NULL:
                raise TypeError(f"{name} is given twice")
            slots[slot] = keywords.pop(name)
        elif slots[slot] is NULL and slot >= count:
            slots[slot] = reader.contents(function.keywords)[name]
        elif slots[slot] is NULL:
            slots[slot] = reader.open(function.defaults)[slot - count]
    if code.co_flags & inspect.CO_VARARGS:
        slots.append(tuple(args[count:]))
    elif len(args) > count:
        raise TypeError("there are too many arguments")
    if code.co_flags & inspect.CO_VARKEYWORDS:
        slots.append(reader.made(keywords))
    elif keywords:
        raise TypeError(f"there is no parameter {next(iter(keywords))}")
    return slots
