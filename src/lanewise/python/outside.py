"""Looks at objects from outside a region, and guards all that it sees."""

from __future__ import annotations

import builtins
import collections
import contextvars
import inspect
import keyword
import types
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir import dtypes
from lanewise.numpy.traced import stand_in
from lanewise.python.executor import NULL
from lanewise.python.objects import (
    FIXTURES,
    MAX_ITEMS,
    VALUES,
    Closure,
    Iteration,
    Method,
    Range,
    is_record,
    package_of,
    reachable,
)
from lanewise.python.sources import Guards, Outside, Source
from lanewise.tensor.api.sampling import Generator
from lanewise.tensor.interop import meaning
from lanewise.tensor.tensor import Tensor, asarray
from lanewise.tracing import trace
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import TensorBase, traced

_MAX_NUMBERS = 256  # in a list or a tuple, each of which is an argument of the compiled code
_MAX_LEAVES = 4096
_MAX_INT = 1 << 62  # a longer one is compiled in, or refused
_ITERATORS: tuple[type, ...] = (type(iter(range(0))), type(iter([])), type(iter(())))
_FIELDS = (types.MemberDescriptorType, type(vars(collections.namedtuple("One", "a"))["a"]))
_PLAIN_LOOKUPS: list[Any] = [
    kind.__getattribute__
    for kind in (object, type, tuple, dict, list, types.ModuleType, types.SimpleNamespace)
]
_DESCRIPTORS = (*_FIELDS, staticmethod, classmethod)


def _definition(kind: type, name: str, after: type | None) -> Any:
    bases = kind.__mro__
    for base in bases if after is None else bases[bases.index(after) + 1 :]:
        if name in base.__dict__:
            return base.__dict__[name]
    return NULL


def _is_literal(key: Any) -> bool:
    """Whether its `repr` tells it from all others."""
    return all(type(part) in (str, int, bool, float, tuple) for part in reachable([key]))


def _is_addressable(array: np.ndarray[Any, Any]) -> bool:
    return array.dtype.isnative and array.flags.aligned


def _has_dtype(item: Any) -> bool:
    return item.dtype in dtypes.FROM_NUMPY and item.dtype.kind != "V"


def remainder(iterator: Any) -> tuple[Any, int]:
    """What an iterator goes over, and how far it has got."""
    _, (items,), *position = iterator.__reduce__()
    return items, (position and position[0]) or 0


class Lookout:
    """`given` has the stand-ins of the leaves, if those are known from an earlier reading."""

    def __init__(self, given: Mapping[Hashable, Any] | None) -> None:
        self._listed: dict[Hashable, list[Outside]] = {}
        self.guards, self._given = Guards(), given
        self.fixtures: dict[int, Any] = {}  # objects that guards have shown to be themselves
        self._origins: dict[int, Outside] = {}  # of the stand-ins, by their identity
        self._known: dict[Hashable, Outside] = {}
        self._adopted: dict[Hashable, Any] = {}

    # Finding objects

    def at(self, real: Any, form: str, *parts: Any) -> Outside:
        source = Source(form, *parts)
        if source.key not in self._known:
            self._known[source.key] = Outside(source, real)
        return self._known[source.key]

    def _fetched(self, real: Any, form: str, *parts: Any) -> Outside:
        """Python would raise if it were gone, even if nothing uses it."""
        item = self.at(real, form, *parts)
        self.guards.code.text(item.source)
        return item

    def fixed(self, real: Any) -> Outside:
        """An object that is the same in every call."""
        return self.at(real, "{}", real)

    def item(self, container: Outside, key: Any) -> Outside:
        return self._fetched(container.real[key], "{}[{}]", container.source, key)

    def field(self, owner: Outside, *names: str) -> Outside:
        """An attribute, or one of that, whose lookup is known to run no code of the user's."""
        for name in names:
            real = getattr(owner.real, name)
            if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
                owner = self._fetched(real, f"{{}}.{name}", owner.source)
            else:
                owner = self._fetched(real, "getattr({}, {})", owner.source, name)
        return owner

    def global_(self, scope: dict[str, Any], name: str) -> Outside:
        if name not in scope:
            self.guards.require("{} not in {}", name, scope)
            scope = vars(builtins)
        return self._fetched(scope[name], "{}[{}]", scope, name)

    def definition(self, kind: type, name: str, after: type | None = None) -> Outside:
        """What a class or a base holds by this name, or `NULL`. Only its type is guarded."""
        found = self.at(
            _definition(kind, name, after), "{}({}, {}, {})", _definition, kind, name, after
        )
        self.guards.require("type({}) is {}", found.source, type(found.real))
        return found

    def source_of(self, item: Any) -> Outside | None:
        return item if type(item) is Outside else self._origins.get(id(item))

    def is_same(self, a: Any, b: Any) -> bool:
        """Whether both are from outside, and are one object."""
        first, second = self.source_of(a), self.source_of(b)
        if first is None or second is None or first is second:
            return first is not None and first is second
        is_same = first.real is second.real
        self.guards.require("({} is {}) == {}", first.source, second.source, is_same)
        return is_same

    # Looking into them

    def open(self, item: Any) -> Any:
        """A value that the region can work on. What is mutable or unknown stays `Outside`."""
        if type(item) is not Outside:
            return item
        if item.opened is NULL:
            item.opened = opened = self._open(item, item.source, item.real)
            is_stand_in = type(opened) is Symbolic or not isinstance(opened, (*VALUES, *FIXTURES))
            if is_stand_in and opened is not item:
                self._origins[id(opened)] = item
        return item.opened

    def _open(self, item: Outside, source: Source, real: Any) -> Any:
        kind, require = type(real), self.guards.require
        if kind is types.BuiltinMethodType and not _is_function(real):
            require("type({0}) is {1} and {0}.__name__ == {2}", source, kind, real.__name__)
            return Method(self.field(item, "__self__"), real.__name__)
        if _is_fixture(real) or _is_constant(source):
            require("{} is {}", source, real)
            self.fixtures[id(real)] = real
            return real
        if kind is np.ndarray and _has_dtype(real) and _is_addressable(real):
            require("type({0}) is {1} and {0}.dtype.isnative and {0}.flags.aligned", source, kind)
            return stand_in(self._leaf(source, real), kind)
        require("type({}) is {}", source, kind)
        if kind is np.ndarray:
            require("not ({0}({2}) and {1}({2}))", _has_dtype, _is_addressable, source)
        elif kind is int and -_MAX_INT < real < _MAX_INT:
            require("{} < {} < {}", -_MAX_INT, source, _MAX_INT)
            return self._leaf(source, real)
        elif kind is float or (kind is Tensor and real._alias is None):
            return self._leaf(source, real)
        elif issubclass(kind, np.generic) and _has_dtype(real) and package_of(kind) == "numpy":
            array = Source("{}({})", np.asarray, source)
            return stand_in(self._leaf(array, np.asarray(real)), kind)
        elif kind in (range, slice):
            parts = (self.open(self.field(item, name)) for name in ("start", "stop", "step"))
            return Range(*parts) if kind is range else slice(*parts)
        elif kind is tuple or (is_record(kind) and not getattr(real, "__dict__", None)):
            if hasattr(real, "__dict__"):
                require("not {}.__dict__", source)
            return tuple.__new__(kind, self._items(item))
        elif kind is complex:
            require(
                "repr({}) == {}", source, repr(real)
            )  # which tells zeros apart, and matches NaN
            return real
        elif kind in (int, str, bytes, np.str_) or issubclass(kind, np.dtype):
            require("{} == {}", source, real)
            return real
        return item

    def tensor(self, item: Any) -> Any:
        """As Lanewise's own code sees it. Arrays that have no stand-in become tensors too."""
        if type(item) is not Outside:
            return item
        kind: Any = type(item.real)
        if issubclass(kind, np.generic) and item.real.dtype in dtypes.FROM_NUMPY:  # a bfloat16
            return self.open(self.at(float(item.real), "float({})", item.source))
        is_array = issubclass(kind, np.ndarray) or hasattr(kind, "__dlpack__")
        if not is_array or issubclass(kind, Tensor) or meaning.has_own_arithmetic(kind):
            return item
        source = Source("{}({})", asarray, item.source)
        if source.key not in self._adopted:
            real = contextvars.Context().run(asarray, item.real)  # outside the trace
            self._adopted[source.key] = self._leaf(source, real)
        return self._adopted[source.key]

    def release(self) -> None:
        """Reading leaves cycles, which must not keep the call's arrays until they are collected."""
        for item in self._known.values():
            item.real = item.opened = None

    def _leaf(self, source: Source, real: Any) -> Any:
        self.guards.leaves[source.key] = source, TensorBase if type(real) is Tensor else type(real)
        if self._given is not None:
            return self._given[source.key]
        if len(self.guards.leaves) > _MAX_LEAVES:
            raise UnsupportedError("it uses too many arrays and numbers")
        recording = trace.current()
        if type(real) in (int, float):
            scope = recording.graph.scope
            return Symbolic(scope.symbol(real) if type(real) is int else scope.real(real))
        tensor = real if type(real) is Tensor else Tensor._wrap(real, (None,) * real.ndim)
        return traced(Tensor, recording.argument(tensor))

    def _items(self, item: Outside) -> list[Outside]:
        if item.source.key not in self._listed:  # a loop asks in every round
            self._listed[item.source.key] = self._list(item)
        return self._listed[item.source.key].copy()

    def _list(self, item: Outside) -> list[Outside]:
        real = item.real
        if len(real) > MAX_ITEMS or sum(np.isscalar(x) for x in real) > _MAX_NUMBERS:
            raise UnsupportedError(f"it looks into a long {type(real).__name__}")
        self.guards.require("len({}) == {}", item.source, len(real))
        return [self.at(x, "{}[{}]", item.source, k) for k, x in enumerate(real)]

    def contents(self, item: Any) -> Any:
        """As `open`, but a list or a dict from outside is copied. The copy must only be read."""
        item = self.open(item)
        if type(item) is not Outside:
            return item
        if type(item.real) is list:
            return self._items(item)
        if type(item.real) not in (dict, collections.OrderedDict) or len(item.real) > MAX_ITEMS:
            return item
        if not _is_literal(keys := tuple(item.real)):
            return item
        if keys:
            self.guards.require(
                "repr(tuple({})) == {}", item.source, repr(keys)
            )  # 1 == 1.0 == True
        else:
            self.guards.require("not {}", item.source)
        return {key: self.at(x, "{}[{}]", item.source, key) for key, x in item.real.items()}

    def iteration(self, item: Any) -> Any:
        """The iterator of a loop, which an earlier region may have begun."""
        if (
            type(item) is not Outside
            or self.open(item) is not item
            or type(item.real) not in _ITERATORS
        ):
            return item
        state = self.at(remainder(item.real), "{}({})", remainder, item.source)
        items, position = self.item(state, 0), self.item(state, 1)
        if type(items.real) is range:
            rest = items.real[position.real :]
            return Iteration(self.open(self.at(rest, "{}[{}:]", items.source, position.source)))
        self.guards.require("{} == {}", position.source, position.real)
        return Iteration(items, position.real)

    def is_property(self, owner: Outside, name: str) -> bool:
        """If not, it is a `field`. Any other way to compute an attribute is refused."""
        real = owner.real
        kind: Any = type(real)
        if kind.__getattribute__ not in _PLAIN_LOOKUPS:
            raise UnsupportedError(f"a {kind.__name__} looks up its attributes in its own way")
        is_lazy = inspect.ismodule(real) and real.__name__.startswith(("numpy", "lanewise"))
        found = None if is_lazy else inspect.getattr_static(real, name)
        is_own = name in getattr(real, "__dict__", ()) and not isinstance(real, type)
        if type(found) is property and not isinstance(real, type):
            return True
        is_computed = hasattr(type(found), "__get__") and not callable(found)
        is_computed &= not is_own or hasattr(type(found), "__set__")
        if is_computed and not isinstance(found, _DESCRIPTORS):
            raise UnsupportedError(f"{kind.__name__}.{name} is computed in its own way")
        return False

    def function(self, item: Outside) -> Closure:
        """A Python function. Another with the same code serves too, as a new lambda does."""
        real, source = item.real, item.source
        form = "{0}.__code__ is {1} and {0}.__globals__ is {2}"
        self.guards.require(form, source, real.__code__, real.__globals__)
        closure = self.at(real.__closure__, "{}.__closure__", source)
        cells = [self.at(x, "{}[{}]", closure.source, k) for k, x in enumerate(closure.real or ())]
        defaults = self.at(real.__defaults__, "{}.__defaults__", source)
        keywords = self.at(real.__kwdefaults__, "{}.__kwdefaults__", source)
        return Closure(real.__code__, real.__globals__, defaults, keywords, cells)


def _is_function(method: types.BuiltinMethodType) -> bool:
    return method.__self__ is None or inspect.ismodule(method.__self__)


def _is_fixture(real: Any) -> bool:
    kind = type(real)
    if issubclass(kind, (*FIXTURES, bool, types.NoneType, types.EllipsisType, type(np.s_))):
        return True
    if kind is types.FunctionType:
        return package_of(real) in ("lanewise", "numpy")
    is_lanewises = package_of(kind) == "lanewise" and not issubclass(kind, Tensor | Generator)
    return (is_lanewises and not is_record(kind)) or kind is types.BuiltinFunctionType


def _is_constant(source: Source) -> bool:
    """Whether it is a float of NumPy's or of `math`, such as pi, which is compiled in."""
    owner = source.parts[0]
    module = owner.parts[0] if type(owner) is Source and owner.form == "{}" else None
    return inspect.ismodule(module) and module.__name__ in ("numpy", "math")
