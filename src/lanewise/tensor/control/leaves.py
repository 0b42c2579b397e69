"""What goes into and out of a body, and how two that meet in one place are made to agree."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from lanewise.errors import DTypeError, NamingError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import category
from lanewise.ops import primitives
from lanewise.ops.value import Value
from lanewise.tensor import names
from lanewise.tensor.control.numbers import TracedNumber, as_traced_number, is_number
from lanewise.tensor.tensor import Tensor, as_tensor
from lanewise.tracing import trace, tree
from lanewise.tracing.aliases import Storage
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import Names, is_array, traced


@dataclass(frozen=True)
class Leaf:
    """A tensor or a number, as it was when it was read."""

    value: Value
    names: Names
    storage: Storage
    is_number: bool

    @classmethod
    def of(cls, item: Any) -> Leaf:
        tensor = as_traced_number(item) if is_number(item) else as_tensor(item)
        alias = trace.current().alias_of(tensor)
        return cls(alias.read(), alias.names, alias.storage, tensor._is_number)

    def holding(self, value: Value, *others: Leaf) -> Tensor:
        """A new tensor like this one. It is on a GPU if this or one of the others is."""
        devices = {leaf.storage.device for leaf in (self, *others)} - {None}
        device = max(devices, key=lambda name: name != "cpu", default=None)
        alias = trace.current().fresh(value, self.names, device)
        return traced(TracedNumber if self.is_number else Tensor, alias)

    def joined(self, other: Leaf, subject: str) -> Leaf:
        """One like which both can be made. A number can be widened, and a dim be given a name."""
        problem = subject % (self, other)
        low, high = sorted((self, other), key=lambda x: (not x.is_number, category(x.value.dtype)))
        if low.is_number and category(low.value.dtype) <= category(high.value.dtype):
            return high
        if self.value.dtype is not other.value.dtype:
            raise DTypeError(f"{problem}; convert one of them with .to(dtype)")
        other = other.aligned_to(self.names)
        if self.value.shape != other.value.shape:
            raise ShapeError(problem)
        if any(a and b and a != b for a, b in zip(self.names, other.names)):
            raise NamingError(f"{problem}; rename one of them")
        return replace(self, names=names.unify([self.names, other.names]))

    def aligned_to(self, order: Names) -> Leaf:
        if order == self.names or not all(order) or set(order) != set(self.names):
            return self
        value = primitives.rearrange(self.value, [*map(self.names.index, order)])
        return replace(self, value=value, names=order)

    def made_like(self, other: Leaf) -> Value:
        value, shape = self.aligned_to(other.names).value, other.value.shape
        value = primitives.cast(value, other.value.dtype)
        return respelled(value, shape) if value.ndim else primitives.broadcast_to(value, shape)

    def __str__(self) -> str:
        if self.is_number:
            return f"a Python {type(self.value.dtype.dtype.type().item()).__name__}"
        return names.describe(self.value.dtype, self.value.shape, self.names)


def respelled(value: Value, shape: sizes.Shape) -> Value:
    """`shape` is known to equal the value's own."""
    if sizes.all_identical(value.shape, shape):
        return value
    return primitives.window(value, {dim: (0, size, 1) for dim, size in enumerate(shape)})


def is_data(item: Any) -> bool:
    return is_number(item) or is_array(item)


def is_same(a: Any, b: Any) -> bool:
    """Whether two leaves are one thing in every call."""
    is_plain = type(a) is type(b) and type(a) is not Symbolic and not is_array(a)
    return a is b or (is_plain and bool(a == b) and repr(a) == repr(b))


def leaves_like(structure: tree.Structure, item: Any, problem: str) -> list[Any]:
    """The leaves of an item that must be nested in this way. A dict's order does not matter."""
    parts = tree.split(item)
    if structure is None and parts is None:
        return [item]
    if structure is not None and parts is not None:
        (kind, keys, inner), children = structure, list(parts[1])
        if kind is type(item) and len(inner) == len(children):
            by_key = dict(zip(parts[0] or (), children))
            if by_key.keys() == set(keys or ()):
                children = [by_key[key] for key in keys] if keys else children
                return [x for pair in zip(inner, children) for x in leaves_like(*pair, problem)]
    raise DTypeError(problem % (_nesting(structure), _nesting(tree.flatten(item, []))))


def _nesting(structure: tree.Structure) -> str:
    if structure is None:
        return "one value"
    kind, keys, inner = structure
    return f"a {kind.__name__} of {', '.join(map(repr, keys)) if keys else len(inner)}"
