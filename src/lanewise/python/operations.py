"""Python's operators and attributes, on whatever a region's values may be."""

from __future__ import annotations

import enum
import operator
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, bool_
from lanewise.ir.graph import Value
from lanewise.numpy.index_tricks import INDEX_TRICKS, indexed
from lanewise.numpy.traced import Traced
from lanewise.ops import primitives
from lanewise.python import branches, bytecode, instances, iteration, numbers
from lanewise.python.numbers import Either, Number, is_late, is_python, kind_of, value_of
from lanewise.python.objects import (
    FIXTURES,
    VALUES,
    Method,
    Quiet,
    Range,
    Super,
    is_instance,
    reachable,
)
from lanewise.python.outside import package_of
from lanewise.python.sources import Outside
from lanewise.tensor.control.numbers import TracedNumber
from lanewise.tensor.tensor import Tensor
from lanewise.tracing import trace, tree
from lanewise.tracing.symbolic import Symbolic, pinned
from lanewise.tracing.tensor_base import traced

if TYPE_CHECKING:
    from lanewise.python.reader import Reader

_BUILDERS = (bytecode.build_tuple, bytecode.build_list)
_GROWERS = (list.append, list.extend, set.add, set.update, dict.update, bytecode.merge_keywords)
_ON_CONSTANTS = (bytecode.build_set, bytecode.build_string, format, str, repr, ascii)
_CONTAINERS = (list, tuple, dict, set, str, bytes, range, frozenset)

# What Python would take, roughly, in nanoseconds. An element takes one.
_SCALAR_OPERATION, _ARRAY_OPERATION, _TENSOR_OPERATION = 80, 700, 5000


def result(reader: Reader, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    if function in _BUILDERS:
        return function(*operands)
    if function in (bytecode.build_dict, bytecode.build_keyed):
        is_key = [k % 2 == 0 for k in range(len(operands))]
        is_key = (
            is_key if function is bytecode.build_dict else [False] * (len(operands) - 1) + [True]
        )
        return function(*(constant(reader, x) if key else x for x, key in zip(operands, is_key)))
    if function in _ON_CONSTANTS:
        return function(*(constant(reader, x) for x in operands))
    if function in _GROWERS:
        return _grow(reader, function, *operands)
    if function is slice:
        return slice(*map(reader.open, operands))
    if function is getattr:
        return attribute(reader, *operands)
    if function is bytecode.import_name:
        return _imported(reader, *operands[:3])
    if function is operator.is_:
        return _is_same(reader, *operands)
    if function in (bool, operator.not_):
        found = truth(reader, operands[0])
        if not isinstance(found, Value):
            return function(found)
        return numbers.holding(found if function is bool else found.logical_not(), bool)
    if function in (list, tuple):
        return function(iteration.items(reader, operands[0]))
    if function is dict:
        return dict(reader.contents(operands[0]))
    if function is setattr:
        return _set_attribute(reader, *operands)
    return _operate(reader, function, [*map(reader.open, operands)])


def _described(item: Any) -> str:
    real = item.real if type(item) is Outside else item
    is_array = type(real) is np.ndarray
    return f"an array of {real.dtype}" if is_array else f"a {kind_of(real).__name__}"


def constant(reader: Reader, item: Any) -> Any:
    """The real object. A number that could vary is compiled in."""
    item = reader.settled(item)
    if type(item) is Range:
        return range(*(constant(reader, x) for x in (item.start, item.stop, item.step)))
    for part in reachable([item]):
        is_real = isinstance(part, (*VALUES, *FIXTURES, *_CONTAINERS, slice)) and not is_late(part)
        if isinstance(part, Traced) or not (is_real or id(part) in reader.outside.fixtures):
            raise UnsupportedError(f"Python needs the value of {_described(part)}")
    return tree.map_leaves(pinned, item)


def _grow(reader: Reader, function: Callable[..., Any], container: Any, more: Any) -> None:
    reader.require_own(container)
    if function in (set.add, set.update):
        more = constant(reader, more)
    elif function is not list.append:
        more = iteration.items(reader, more) if function is list.extend else reader.contents(more)
    function(container, more)


def _imported(reader: Reader, level: int, names: Any, name: str) -> Any:
    if level or name not in sys.modules:
        raise UnsupportedError(f"it imports {name}")
    reader.outside.guards.require("{} in {}", name, sys.modules)
    name = name if names else name.partition(".")[0]
    return reader.outside.at(sys.modules[name], "{}[{}]", sys.modules, name)


def _is_same(reader: Reader, a: Any, b: Any) -> bool:
    a, b = reader.open(a), reader.open(b)
    first, second = (
        x.source if type(x) is Outside else reader.outside.sources.get(id(x)) for x in (a, b)
    )
    if first and second and a is not b:
        is_same = reader.outside.real_at(first) is reader.outside.real_at(second)
        reader.outside.guards.require("({} is {}) == {}", first, second, is_same)
        return is_same
    is_vague = [numbers.is_scalar(x) and not isinstance(x, bool) for x in (a, b)]
    is_vague += [kind_of(x) is bool and type(x) is Number for x in (a, b)]
    if any(is_vague) and all(map(numbers.is_scalar, (a, b))):
        raise UnsupportedError("it compares numbers by their identity")
    if a is not b and iteration.is_array(a) and iteration.is_array(b):
        reader.sharing.require_distinct(a, b)
    return a is b


def truth(reader: Reader, item: Any) -> bool | Value:
    """A 0-d bool if it depends on data."""
    item = reader.contents(item)
    item = item.payload if type(item) is Either else item
    if isinstance(item, Traced | Tensor) or is_late(item):
        value = value_of(item)
        if any(size != 1 for size in value.shape):
            raise ValueError("the truth value of an array is ambiguous")
        return primitives.cast(primitives.rearrange(value, []) if value.ndim else value, bool_)
    if type(item) is Outside or is_instance(item):
        kind = type(item.real if type(item) is Outside else item)
        if hasattr(kind, "__bool__") or hasattr(kind, "__len__"):
            raise UnsupportedError(f"it tests {_described(item)}")
        return True
    return bool(constant(reader, item) if type(item) is Range else item)


def _operate(reader: Reader, function: Callable[..., Any], operands: list[Any]) -> Any:
    if (found := _overloaded(reader, function, operands)) is not None:
        return found[0]
    first = operands[0]
    is_container = type(first) is Outside or type(first) is Range
    if is_container or (isinstance(first, _CONTAINERS) and not _meets_array(function, operands)):
        return _on_container(reader, function, first, *operands[1:])
    operands = [*map(reader.settled, operands)]
    if function is operator.getitem and isinstance(first, INDEX_TRICKS):
        found = each_kind(reader, lambda settled: indexed(*settled), operands)
        note_work(reader, found, [found])
        return found
    return each_kind(reader, lambda settled: _on_arrays(reader, function, settled), operands)


def _overloaded(
    reader: Reader, function: Callable[..., Any], operands: list[Any]
) -> list[Any] | None:
    """The result, in a list, if a class of the user's defines the operator."""
    if not any(type(x) is Outside or is_instance(x) for x in operands):
        return None
    name, (first, *rest) = function.__name__.strip("_"), operands
    kinds = [type(x.real) if type(x) is Outside else kind_of(x) for x in operands]
    if function in bytecode.IN_PLACE and not hasattr(kinds[0], f"__{name}__"):
        reader.outside.guards.require("not hasattr({}, {})", kinds[0], f"__{name}__")
        name = name[1:]
    if name in bytecode.BINARY.values() and is_python(first):
        name, first, rest = f"r{name}", rest[0], [first]
    has_priority = kinds[-1] is not kinds[0] and issubclass(kinds[-1], kinds[0])
    is_number = issubclass(kinds[-1], int | float) and not is_python(operands[-1])
    if has_priority or is_number:
        return None
    method = None if name == "contains" else instances.special(reader, first, f"__{name}__")
    if method is None:
        return None
    found = reader.open(reader.call_function(method, *rest))
    if type(found) is Outside and found.real is NotImplemented:
        raise UnsupportedError("its first operand leaves it to the second")
    return [found]


def _meets_array(function: Callable[..., Any], operands: list[Any]) -> bool:
    """As in `[1, 2] * a`."""
    is_access = function in (operator.getitem, operator.setitem, operator.contains, operator.iadd)
    is_sequence = isinstance(operands[0], list | tuple)
    return is_sequence and not is_access and iteration.is_array(operands[-1])


def each_kind(reader: Reader, compute: Callable[[Any], Any], operands: Any) -> Any:
    """`compute(operands)`, in a branch for each type that they may have."""
    leaves: list[Any] = []
    structure = tree.flatten(operands, leaves)
    either = next((leaf for leaf in leaves if type(leaf) is Either), None)
    if either is None:
        return compute(operands)

    def assuming(kind: type) -> Any:
        known = either.as_kind(kind)
        settled = tree.unflatten(structure, (known if x is either else x for x in leaves))
        return each_kind(reader, compute, settled)

    def among(position: int) -> Any:
        kind = either.kinds[position]
        if position == len(either.kinds) - 1:
            return assuming(kind)
        is_it = value_of(either.which).eq(position)
        return branches.choose(reader, is_it, lambda: assuming(kind), lambda: among(position + 1))

    return among(0)


def _on_arrays(reader: Reader, function: Callable[..., Any], operands: list[Any]) -> Any:
    """And on numbers."""
    if all(map(is_python, operands)):
        function = bytecode.IN_PLACE.get(function, function)
        reader.work += _SCALAR_OPERATION // 2
        if any(type(x) is Number or is_late(x) for x in operands):
            reader.scalar_operations += 1
            return numbers.operate(function, operands)
        return function(*operands)
    for unknown in reachable(operands):
        if type(unknown) is Outside or is_instance(unknown):
            raise UnsupportedError(f"it has no translation for {_described(unknown)}")
    if isinstance(operands[0], Tensor) or (
        is_python(operands[0]) and isinstance(operands[-1], Tensor)
    ):
        return on_tensors(reader, function, operands, {})
    if not any(isinstance(x, Traced | Tensor) or type(x) is Symbolic for x in operands):
        return function(*(constant(reader, x) for x in operands))
    is_access = function in (operator.getitem, operator.setitem)
    has_container = any(isinstance(x, _CONTAINERS) for x in operands)
    if has_container and not is_access and not any(map(iteration.is_array, operands)):
        return function(*(constant(reader, x) for x in operands))  # as in `2 * [a]`
    if not any(isinstance(x, Traced | Tensor) and type(x) is not Number for x in operands):
        operands = [as_stand_in(x) if isinstance(x, np.generic) else x for x in operands]
    found = function(*operands)
    note_work(reader, operands[-1] if found is None else found, () if is_access else operands)
    return found


def as_stand_in(scalar: np.generic) -> Any:
    return numbers.holding(value_of(scalar), type(scalar))


def note_work(reader: Reader, found: Any, operands: Sequence[Any]) -> None:
    """The largest of an operation's arrays tells what it costs."""
    arrays = [x for x in reachable([found, *operands]) if iteration.is_array(x)]
    if not arrays:
        reader.work += _SCALAR_OPERATION
        reader.uses_numpy, reader.scalar_operations = True, reader.scalar_operations + 1
        return
    is_tensor = any(isinstance(x, Tensor) for x in arrays)
    reader.tensor_operations += is_tensor
    reader.array_operations += not is_tensor
    reader.uses_numpy |= not is_tensor
    aliases = [reader.recording.alias_of(getattr(x, "tensor", x)) for x in arrays]
    largest = max((alias.type.numel() for alias in aliases), key=sizes.hint) if operands else 0
    reader.work += sizes.hint(largest) if sizes.is_late(largest) else largest
    reader.work += _TENSOR_OPERATION if is_tensor else _ARRAY_OPERATION


def as_tensor(item: Any) -> Any:
    if not isinstance(item, Traced):
        return item
    if item.kind is np.ndarray:
        return item.tensor
    value = value_of(item)  # to a tensor, NumPy's scalars are numbers too
    kind = float if value.dtype.is_floating_point else bool if value.dtype is bool_ else int
    wide = primitives.cast(value, numbers.dtype_of(kind))
    return traced(TracedNumber, trace.current().fresh(wide, ()))


def _from_tensor(item: Any) -> Any:
    if type(item) is not TracedNumber:
        return item
    kind = float if item.dtype.is_floating_point else bool if item.dtype is bool_ else int
    return numbers.holding(value_of(item), kind)


def on_tensors(reader: Reader, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call Lanewise's own code, which sees arrays as tensors."""
    args, kwargs = tree.map_leaves(as_tensor, (args, kwargs))
    found = function(*args, **kwargs)
    if reader.recording.stored and reader.may_catch:
        raise UnsupportedError("a loop writes in place, and a handler may see what it leaves")
    uses_numpy = reader.uses_numpy
    note_work(reader, found, args)
    reader.uses_numpy = uses_numpy
    has_numbers = any(type(x) is TracedNumber for x in reachable([found]))
    return tree.map_leaves(_from_tensor, found) if has_numbers else found


def _on_container(reader: Reader, function: Callable[..., Any], first: Any, *rest: Any) -> Any:
    if function is operator.getitem:
        key = constant(reader, rest[0])
        is_simple = type(key) in (int, str) or isinstance(key, enum.Enum)
        if type(first) is Outside and type(first.real) in (list, dict) and is_simple:
            return reader.outside.item(first, key)
        items = constant(reader, first) if type(first) is Range else reader.contents(first)
        return constant(reader, items) if type(items) is Outside else items[key]
    if function in (operator.setitem, operator.delitem):
        reader.require_own(first)
        key = constant(reader, rest[0])
        items = [iteration.items(reader, x) if type(key) is slice else x for x in rest[1:]]
        return function(first, key, *items)
    if function in bytecode.IN_PLACE and (
        type(first) is Outside or isinstance(first, list | dict | set)
    ):
        reader.require_own(first)
        if function is operator.iadd:
            return function(first, iteration.items(reader, rest[0]))
    is_set = type(first) is Outside and type(first.real) in (set, frozenset)
    if is_set and function is operator.contains and type(rest[0]) is str:
        found = rest[0] in first.real
        reader.outside.guards.require("({} in {}) == {}", rest[0], first.source, found)
        return found
    items = reader.contents(first)
    if function is operator.or_ and all(_is_dict(x) for x in (first, *rest)):
        return items | reader.contents(rest[0])
    if isinstance(items, list | tuple) and function in (operator.add, operator.iadd):
        more = reader.contents(rest[0])
        return function(items, more if isinstance(more, list | tuple) else constant(reader, more))
    if isinstance(items, list | tuple) and function in (operator.mul, operator.imul):
        return function(items, constant(reader, rest[0]))
    if isinstance(items, dict) and function is operator.contains:
        return constant(reader, rest[0]) in items
    if function in (operator.eq, operator.ne) and type(items) is tuple:  # shapes keep their symbols
        a, b = reader.settled([items, *rest])
        if all(type(x) in (tuple, int, Symbolic) and not is_late(x) for x in reachable([a, b])):
            return function(a, b)
    if function in bytecode.IN_PLACE and isinstance(first, dict | set):
        return function(first, constant(reader, rest[0]))
    return function(*(constant(reader, x) for x in (items, *rest)))


def _is_dict(item: Any) -> bool:
    return type(item.real if type(item) is Outside else item) is dict


def attribute(reader: Reader, owner: Any, name: str) -> Any:
    owner, lookout = reader.open(owner), reader.outside
    if type(owner) is Either:
        return each_kind(reader, lambda known: attribute(reader, known, name), owner)
    if isinstance(owner, type | type(sys)):
        owner = lookout.at(owner, "{}", owner)
    if type(owner) is Outside:
        if type(owner.real) in (list, dict):
            getattr(owner.real, name)
            return Method(owner, name)
        found = lookout.attribute(owner, name)
        if isinstance(found, property):
            kind = type(owner.real)
            lookout.guards.require("getattr({}, {}) is {}", kind, name, found)
            return reader.call_function(lookout.at(found.fget, "{}", found.fget), owner)
        return found
    if is_instance(owner):
        return instances.attribute(reader, owner, name)
    if type(owner) is Super:
        return instances.inherited(reader, owner, name)
    if isinstance(owner, tuple) and hasattr(owner, "_fields") and not hasattr(owner, "__dict__"):
        method = instances.special(reader, owner, name)
        if method is not None:
            is_standard = package_of(method.function.real) == "collections"
            return Method(owner, name) if is_standard else method
    if type(owner) is Range:
        return attribute(reader, constant(reader, owner), name)
    is_stand_in = isinstance(owner, Traced | Tensor) or type(owner) is Symbolic
    is_real = isinstance(owner, (*VALUES, *FIXTURES, *_CONTAINERS, slice)) or is_stand_in
    if (name.startswith("_") and name != "__name__") or not (
        is_real or id(owner) in lookout.fixtures
    ):
        raise UnsupportedError(f"it looks at {name} of a {kind_of(owner).__name__}")
    if isinstance(owner, Traced) and not (hasattr(owner.kind, name) or hasattr(Tensor, name)):
        raise AttributeError(name)
    if (
        isinstance(owner, tuple)
        and type(owner) is not tuple
        and name not in getattr(owner, "_fields", [name])
    ):
        raise UnsupportedError(f"it uses {name} of a {type(owner).__name__}")
    if is_late(owner):
        raise UnsupportedError("Python needs a number that depends on data")
    found = getattr(owner, name)
    is_field = isinstance(owner, tuple | slice) and not hasattr(tuple, name)
    is_method = callable(found) and not isinstance(found, type | np.dtype | DType) and not is_field
    return Method(owner, name) if is_method else found


def _set_attribute(reader: Reader, owner: Any, name: str, item: Any) -> None:
    owner = reader.open(owner)
    if is_instance(owner) and type(owner).__setattr__ is object.__setattr__:  # type: ignore[comparison-overlap]
        return instances.assign(reader, owner, name, item)
    if not isinstance(owner, Tensor):
        raise UnsupportedError(f"it sets {name} of {_described(owner)}")
    return setattr(owner, name, constant(reader, item))


def special(reader: Reader, owner: Any, name: str) -> Method:
    if type(owner := reader.open(owner)) is not Quiet:
        raise UnsupportedError(f"it enters {_described(owner)}")
    return Method(owner, name)
