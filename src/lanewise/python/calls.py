"""What a region does with a call. Only what is known to be pure is called; Python code is read."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import sysconfig
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.numpy import calls as numpy_calls
from lanewise.numpy.function_calls import OWN_FUNCTIONS
from lanewise.numpy.masked import Masked
from lanewise.numpy.traced import Traced
from lanewise.python import appending, builtin, containers, instances, library, native, numbers
from lanewise.python.bytecode import BINARY
from lanewise.python.executor import NULL
from lanewise.python.folds import Better
from lanewise.python.listing import READ_THE_FRAME
from lanewise.python.objects import (
    VALUES,
    BoundMethod,
    Closure,
    Method,
    Once,
    Partial,
    Quiet,
    Rows,
    Stream,
    is_array,
    is_instance,
    is_record,
    package_of,
    reachable,
    type_of,
)
from lanewise.python.sources import Outside
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.compiled import FunctionLike
from lanewise.tracing.symbolic import Symbolic

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

_LIBRARIES = (*{sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}, "<frozen")
_OPERATORS = frozenset(
    getattr(operator, f"__{name}__")
    for name in [*BINARY.values(), "lt", "le", "eq", "ne", "gt", "ge", "neg", "getitem", "not"]
)
# Pure, if their arguments are constants.
_ON_CONSTANTS = frozenset([
    *(x for x in vars(math).values() if callable(x) and not isinstance(x, type)),
    complex, str, repr, format, chr, ord, bin, hex, set, frozenset, issubclass, round, int, float,
])  # fmt: skip
# Of Lanewise's own, these do more than record operators.
_WITH_EFFECTS = frozenset([
    "counters", "explain", "from_torch", "load", "save", "warm", "set_num_threads",
    "get_num_threads", "synchronize", "empty_cache", "jit",
])  # fmt: skip
_TRANSLATIONS = builtin.FUNCTIONS | library.FUNCTIONS
# These begin by making an array of a list.
_TAKE_ROWS = (np.array, np.asarray, np.stack, np.mean, np.sum, np.std, np.max, np.min, np.median)
_UNTRANSLATED = "it has no translation"


def call(reader: Reader, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    match function := reader.open(function):
        case Closure():
            return reader.enter(function, args, kwargs)
        case BoundMethod():
            return call(reader, function.function, [function.owner, *args], kwargs)
        case Partial():
            keywords = function.keywords | kwargs
            return call(reader, function.function, [*function.args, *args], keywords)
        case FunctionLike():
            wrapped = reader.outside.field(reader.outside.fixed(function), "__wrapped__")
            return call(reader, wrapped, args, kwargs)
        case Better():
            return function.of(reader, *args)
        case Outside():
            return _call_outside(reader, function, args, kwargs)
    if is_instance(function):
        return call(reader, instances.inherited(reader, function, "__call__"), args, kwargs)
    with reader.hiding():
        if type(function) is Method:
            return _call_method(reader, reader.open(function.owner), function.name, args, kwargs)
        return _call_known(reader, function, args, kwargs)


def _call_outside(
    reader: Reader, item: Outside, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    kind, field = type(item.real), functools.partial(reader.outside.field, item)
    if kind is types.MethodType:
        return call(reader, field("__func__"), [field("__self__"), *args], kwargs)
    if kind is functools.partial:
        keywords = reader.contents(field("keywords")) | kwargs
        return call(reader, field("func"), [*reader.open(field("args")), *args], keywords)
    if kind is types.FunctionType and item.real in _TRANSLATIONS:
        reader.outside.guards.require("{} is {}", item.source, item.real)
        return call(reader, item.real, args, kwargs)
    if kind is types.FunctionType and _is_worth_reading(reader, item.real, [args, kwargs]):
        return reader.enter(reader.outside.function(item), args, kwargs)
    if type(inspect.getattr_static(kind, "__call__", None)) is types.FunctionType:
        method = reader.outside.field(reader.outside.fixed(kind), "__call__")
        return call(reader, method, [item, *args], kwargs)
    raise UnsupportedError(_UNTRANSLATED)


def _is_worth_reading(reader: Reader, function: types.FunctionType, arguments: Any) -> bool:
    """Reading any function is sound. But another library's is mostly checks, and calls into C."""
    if package_of(function) == reader.package or len(reader.frames) == 1:
        return True
    is_library = function.__code__.co_filename.startswith(_LIBRARIES)
    return not is_library or any(issubclass(type_of(x), Tensor) for x in reachable([arguments]))


def _call_known(reader: Reader, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A function or a class that guards have shown to be itself."""
    if not callable(function):
        raise TypeError("it is not callable")
    package, name = package_of(function), getattr(function, "__name__", "")
    if function in _TAKE_ROWS and args and type(args[0]) is Rows and not kwargs:
        function = np.asarray if function is np.stack and len(args) == 1 else function
        args = [appending.as_array(reader, args[0]), *args[1:]]
    if getattr(function, "__code__", None) is library.UNDER_ERRSTATE:
        return library.under_errstate(reader, function, args, kwargs)
    if function in _TRANSLATIONS:
        return _translated(reader, _TRANSLATIONS[function], args, kwargs)
    if package == "numpy" or str(getattr(function, "__module__", "")).startswith("lanewise.numpy"):
        return _in_numpy(reader, function, args, kwargs)
    if package == "lanewise" and name not in _WITH_EFFECTS:
        return native.in_lanewise(reader, function, args, kwargs)
    if function in _OPERATORS and not kwargs:
        return reader.operate(function, *args)
    if function in numbers.FUNCTIONS and not kwargs and _are_numbers_that_vary(reader, args):
        operands = [*map(reader.open, args)]
        return native.each_kind(reader, functools.partial(numbers.call, function), operands)
    if function in _ON_CONSTANTS:
        args, kwargs = native.constant(reader, ([*args], kwargs))
        return function(*args, **kwargs)
    if instances.is_plain_class(function):
        return instances.construct(reader, function, args, kwargs)
    if is_record(function) and function.__base__ is tuple:
        return function(*args, **kwargs)
    raise UnsupportedError(
        "it reads its caller's frame" if name in READ_THE_FRAME else _UNTRANSLATED
    )


def _translated(reader: Reader, translate: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """No frame shows the arguments any more, though it or the iterator that it gives reads them."""
    reader.held.append(arguments := [*args, *(x.items for x in args if type(x) is Once), kwargs])
    found = translate(reader, *args, **kwargs)
    reader.held.pop()
    if type(found) is Stream and found.holds is None:
        found.holds = arguments
    return found


def _in_numpy(reader: Reader, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function in OWN_FUNCTIONS and args and type_of(args[0]) in (Masked, np.ma.MaskedArray):
        return _on_masked(reader, function, args, kwargs)
    return native.in_numpy(reader, functools.partial(numpy_calls.call, function), args, kwargs)


def _on_masked(reader: Reader, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The statistics of `lanewise.numpy` take a masked array as its data and its mask."""
    source = args[0]
    if type(source) is Masked:
        parts = [source.values, source.mask]
    else:
        reader.open(source)  # guards its type
        getters = np.ma.getdata, np.ma.getmaskarray
        parts = [reader.outside.at(f(source.real), "{}({})", f, source.source) for f in getters]

    def translate(own: Sequence[Any], named: dict[str, Any]) -> Any:
        return numpy_calls.call(function, [Masked(*own[:2]), *own[2:]], named)

    found = native.in_numpy(reader, translate, [*parts, *args[1:]], kwargs)
    for item in [*reachable([found])]:
        if type(item) is Masked:
            item.source = source
    return found


def _are_numbers_that_vary(reader: Reader, args: Sequence[Any]) -> bool:
    operands = [*map(reader.open, args)]
    varying = Traced | Tensor | numbers.Either
    return any(isinstance(x, varying) or type(x) is Symbolic for x in operands) and all(
        numbers.is_scalar(x) or (is_array(x) and not numbers.value_of(x).ndim) for x in operands
    )


def _call_method(
    reader: Reader, owner: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    is_lanewises = package_of(owner) == "lanewise" and id(owner) in reader.outside.fixtures
    if isinstance(owner, Tensor) and name == "item" and not args and not kwargs:
        return builtin.item(reader, owner)
    if (isinstance(owner, Tensor) or is_lanewises) and name not in _WITH_EFFECTS:
        return native.in_lanewise(reader, getattr(owner, name), args, kwargs)
    if isinstance(owner, Traced):
        method = getattr(owner, name)
        found = native.in_numpy(reader, lambda own, named: method(*own, **named), args, kwargs)
        native.note_work(reader, None, [owner])
        return found
    if isinstance(owner, np.ufunc):
        return _in_numpy(reader, getattr(owner, name), args, kwargs)
    if type(owner) is Quiet:
        return None
    if is_record(type(owner)) and name in instances.RECORD_METHODS:
        return getattr(owner, name)(*args, **kwargs)
    if isinstance(owner, VALUES) or type(owner) in (tuple, slice):
        (owner, *args), kwargs = native.constant(reader, ([owner, *args], kwargs))
        return getattr(owner, name)(*args, **kwargs)
    if type_of(owner) in (list, dict) and not kwargs:
        return containers.call(reader, owner, name, args)
    raise UnsupportedError(_UNTRANSLATED)


def parameters(
    reader: Reader, function: Closure, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[Any]:
    """Their values in a call. If the arguments do not fit, Python will say how."""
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
