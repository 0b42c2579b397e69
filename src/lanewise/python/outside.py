"""Looks at objects from outside a region, and guards all that it sees."""

from __future__ import annotations

import builtins
import collections
import inspect
import keyword
import operator
import types
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir import dtypes, sizes
from lanewise.numpy.traced import stand_in
from lanewise.python.machine import NULL
from lanewise.python.objects import FIXTURES, VALUES, Closure, Iteration, Method, Range
from lanewise.python.sources import Guards, Outside, Source
from lanewise.tensor.api.sampling import Generator
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import traced

_MAX_ITEMS = 4096  # of a list or a dict that is looked into
_MAX_LEAVES = 4096
_MAX_COMPONENTS, _MANY_ELEMENTS = 4, 256
_MAX_INT = 1 << 62  # a longer one is compiled in, or refused
_ITERATORS: tuple[type, ...] = (type(iter(range(0))), type(iter([])), type(iter(())))
_FIELDS = (types.MemberDescriptorType, type(collections.namedtuple("Pair", "a b").a))  # type: ignore[attr-defined]
_PLAIN_LOOKUPS: list[Any] = [
    kind.__getattribute__
    for kind in (object, type, tuple, dict, list, types.ModuleType, types.SimpleNamespace)
]
_DESCRIPTORS = (*_FIELDS, staticmethod, classmethod)


def package_of(item: Any) -> str:
    """That defines a function or a class, or the class of any other object."""
    if isinstance(item, types.FunctionType):
        name = item.__globals__.get("__name__")
    else:
        is_named = isinstance(item, type | types.BuiltinFunctionType)
        name = item.__module__ if is_named else type(item).__module__
    return str(name).partition(".")[0]


def _is_addressable(array: np.ndarray[Any, Any]) -> bool:
    return array.dtype.isnative and array.flags.aligned


def _has_dtype(item: Any) -> bool:
    return item.dtype in dtypes.FROM_NUMPY and item.dtype.kind != "V"


def _with_components_fixed(array: Tensor) -> Tensor:
    """Compile in a large array's short last dim, which holds colours or coordinates."""
    shape = trace.current().alias_of(array).type.shape
    if len(shape) > 1:
        spare = _MAX_COMPONENTS - shape[-1], sizes.product(shape) - _MANY_ELEMENTS
        if sizes.minimum(*spare) >= 0:
            operator.index(shape[-1])
    return array


def remainder(iterator: Any) -> tuple[Any, int]:
    """What an iterator goes over, and how far it has got."""
    _, (items,), *position = iterator.__reduce__()
    return items, (position and position[0]) or 0


class Lookout:
    """`given` has the stand-ins of the leaves, if those are known from an earlier reading."""

    def __init__(self, given: Mapping[Hashable, Any] | None) -> None:
        self.guards, self._given = Guards(), given
        self.sources: dict[int, Source] = {}  # of the stand-ins, by their identity
        self.fixtures: dict[int, Any] = {}  # objects that guards have shown to be themselves
        self._known: dict[Hashable, Outside] = {}

    def at(self, real: Any, form: str, *parts: Any) -> Outside:
        source = Source(form, *parts)
        if source.key not in self._known:
            self._known[source.key] = Outside(source, real)
        return self._known[source.key]

    def real_at(self, source: Source) -> Any:
        return self._known[source.key].real

    def item(self, container: Outside, key: Any) -> Outside:
        return self.at(container.real[key], "{}[{}]", container.source, key)

    def field(self, owner: Outside, name: str) -> Outside:
        """An attribute whose lookup is known to run no code of the user's."""
        form = f"{{}}.{name}" if name.isascii() and name.isidentifier() else ""
        if form and not keyword.iskeyword(name):
            return self.at(getattr(owner.real, name), form, owner.source)
        return self.at(getattr(owner.real, name), "getattr({}, {})", owner.source, name)

    def global_(self, scope: dict[str, Any], name: str) -> Outside:
        if name in scope:
            return self.at(scope[name], "{}[{}]", scope, name)
        self.guards.require("{} not in {}", name, scope)
        return self.at(vars(builtins)[name], "{}[{}]", vars(builtins), name)

    def open(self, item: Any) -> Any:
        """A value that the region can work on. What is mutable or unknown stays `Outside`."""
        if type(item) is not Outside:
            return item
        if item.opened is NULL:
            item.opened = opened = self._open(item, item.source, item.real)
            is_stand_in = type(opened) is Symbolic or not isinstance(opened, (*VALUES, *FIXTURES))
            if is_stand_in and opened is not item:
                self.sources[id(opened)] = item.source
        return item.opened

    def _open(self, item: Outside, source: Source, real: Any) -> Any:
        kind, require = type(real), self.guards.require
        is_fixture = real is None or kind is bool or real is ... or isinstance(real, FIXTURES)
        is_method = kind is types.BuiltinMethodType and not inspect.ismodule(real.__self__)
        if is_method and real.__self__ is not None:
            require("type({0}) is {1} and {0}.__name__ == {2}", source, kind, real.__name__)
            return Method(self.field(item, "__self__"), real.__name__)
        is_function = kind is types.FunctionType
        is_library = package_of(real) == "lanewise" and not isinstance(real, Tensor | Generator)
        is_library |= (is_function and package_of(real) == "numpy") or kind is type(np.s_)
        if is_fixture or is_library or kind is types.BuiltinFunctionType or _is_constant(source):
            require("{} is {}", source, real)
            self.fixtures[id(real)] = real
            return real
        if kind is np.ndarray and _has_dtype(real) and _is_addressable(real):
            require("type({0}) is {1} and {0}.dtype.isnative and {0}.flags.aligned", source, kind)
            return stand_in(_with_components_fixed(self._leaf(source, real)), kind)
        require("type({}) is {}", source, kind)
        if kind is np.ndarray:
            require("not ({0}({2}) and {1}({2}))", _has_dtype, _is_addressable, source)
        elif kind is int and not -_MAX_INT < real < _MAX_INT:
            require("{} == {}", source, real)
            return real
        elif kind is int:
            require("{} < {} < {}", -_MAX_INT, source, _MAX_INT)
            return self._leaf(source, real)
        elif kind is float or (kind is Tensor and real._alias is None):
            return self._leaf(source, real)
        elif isinstance(real, np.generic) and _has_dtype(real):
            array = Source("{}({})", np.asarray, source)
            return stand_in(self._leaf(array, np.asarray(real)), kind)
        elif kind in (range, slice):
            parts = (self.open(self.field(item, name)) for name in ("start", "stop", "step"))
            return Range(*parts) if kind is range else slice(*parts)
        elif kind is tuple or (isinstance(real, tuple) and hasattr(kind, "_fields")):
            return tuple.__new__(kind, self._items(item))
        elif kind in (str, bytes, complex) or isinstance(real, np.dtype | np.str_):
            require("{} == {}", source, real)
            return real
        return item

    def _leaf(self, source: Source, real: Any) -> Any:
        self.guards.leaves[source.key] = source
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
        if len(item.real) > _MAX_ITEMS:
            raise UnsupportedError(f"it looks into a long {type(item.real).__name__}")
        self.guards.require("len({}) == {}", item.source, len(item.real))
        return [self.item(item, position) for position in range(len(item.real))]

    def contents(self, item: Any) -> Any:
        """As `open`, but a list or a dict from outside is copied. The copy must only be read."""
        item = self.open(item)
        if type(item) is not Outside:
            return item
        if type(item.real) is list:
            return self._items(item)
        keys = tuple(item.real) if type(item.real) in (dict, collections.OrderedDict) else None
        if keys is None or len(keys) > _MAX_ITEMS or not {*map(type, keys)} <= {str, int}:
            return item
        self.guards.require("repr(tuple({})) == {}", item.source, repr(keys))  # 1 == 1.0 == True
        return {key: self.item(item, key) for key in keys}

    def iteration(self, item: Outside) -> Any:
        """The iterator of a loop that an earlier region began."""
        if self.open(item) is not item or type(item.real) not in _ITERATORS:
            return item
        state = self.at(remainder(item.real), "{}({})", remainder, item.source)
        items, position = self.item(state, 0), self.item(state, 1)
        if type(items.real) is range:
            rest = items.real[position.real :]
            return Iteration(self.open(self.at(rest, "{}[{}:]", items.source, position.source)))
        self.guards.require("{} == {}", position.source, position.real)
        return Iteration(items, position.real)

    def attribute(self, owner: Outside, name: str) -> Outside | property:
        """Of an object, a class or a module. A property is left for the caller to call."""
        real = owner.real
        kind: Any = type(real)
        if kind.__getattribute__ not in _PLAIN_LOOKUPS:
            raise UnsupportedError(f"a {kind.__name__} looks up its attributes in its own way")
        found = None if inspect.ismodule(real) else inspect.getattr_static(real, name)
        is_own = name in getattr(real, "__dict__", ()) and not isinstance(real, type)
        if type(found) is property and not isinstance(real, type):
            return found
        is_computed = hasattr(type(found), "__get__") and not callable(found)
        is_computed &= not is_own or hasattr(type(found), "__set__")
        if is_computed and not isinstance(found, _DESCRIPTORS):
            raise UnsupportedError(f"{kind.__name__}.{name} is computed in its own way")
        return self.field(owner, name)

    def function(self, item: Outside) -> Closure:
        """A Python function. Another with the same code serves too, as a new lambda does."""
        real, source = item.real, item.source
        form = "{0}.__code__ is {1} and {0}.__globals__ is {2}"
        self.guards.require(form, source, real.__code__, real.__globals__)
        cells = [
            self.item(self.field(item, "__closure__"), k)
            for k in range(len(real.__closure__ or ()))
        ]
        defaults, keywords = (self.field(item, name) for name in ("__defaults__", "__kwdefaults__"))
        return Closure(real.__code__, real.__globals__, defaults, keywords, cells)


def _is_constant(source: Source) -> bool:
    """Whether it is a float of NumPy's or of `math`, such as pi, which is compiled in."""
    owner = source.parts[0]
    module = owner.parts[0] if type(owner) is Source and owner.form == "{}" else None
    return inspect.ismodule(module) and module.__name__ in ("numpy", "math")
