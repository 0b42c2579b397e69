"""A tensor while it is traced: views of a storage, to which a write gives a new value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lanewise.errors import WriteError
from lanewise.ops import primitives, writing
from lanewise.ops.value import Value
from lanewise.tracing.tensor_base import Names

if TYPE_CHECKING:
    from lanewise.tracing.bodies import Body
    from lanewise.tracing.trace import Trace


@dataclass(eq=False)
class Storage:
    """The memory that a tensor and its views share, as it would be in an eager run."""

    value: Value  # what it holds now
    device: str | None  # None if the function made it, and named no device: it goes with any
    input: Value | None = None  # what it held on entry, if it is the caller's
    is_constant: bool = False  # an array that the function itself brought in
    is_exclusive: bool = False  # threads that share it take turns at running the program
    writes: int = 0
    home: Body | None = None  # the body that made it
    depth: int = 0  # how many of the open bodies have reached it, or lie around its home
    is_spent: bool = False  # a loop has taken it over, and what it holds is unknown


@dataclass(eq=False)
class Alias:
    """A traced tensor: views taken one after another of a storage."""

    trace: Trace
    storage: Storage
    path: tuple[writing.Step, ...]
    names: Names
    _value: Value
    _of: Value = field(init=False)  # the storage's contents that `_value` shows
    body: Body | None = field(init=False)  # it is valid until that ends

    def __post_init__(self) -> None:
        self._of, self.body = self.storage.value, self.trace.body

    @property
    def type(self) -> Value:
        """A value with this tensor's dtype, shape and strides. Its contents may be stale."""
        return self._value

    @property
    def device(self) -> str | None:
        return self.storage.device

    def read(self) -> Value:
        self.trace.reach(self)
        if self._of is not self.storage.value:
            self._value = self._of = self.storage.value
            for step in self.path:
                self._value = writing.replay(step, self._value)
        return self._value

    def renamed(self, names: Names) -> Alias:
        return Alias(self.trace, self.storage, self.path, names, self.read())

    def copied_to(self, device: str) -> Alias:
        return self.trace.fresh(primitives.copy(self.read()), self.names, device)

    def viewed(self, views: Sequence[Value], names: Names, value: Value) -> Alias:
        """`value` is the result of taking these views, one after another."""
        return Alias(self.trace, self.storage, writing.extended(self.path, views), names, value)

    def picked(self, pick: writing.Pick) -> Alias:
        names = tuple(name for dim, name in enumerate(self.names) if dim not in pick.dims)
        value = writing.replay(pick, self.read())
        return Alias(self.trace, self.storage, (*self.path, pick), names, value)

    def write(self, contents: Value) -> None:
        """`contents` has this tensor's dtype and shape."""
        if self.storage.is_constant:
            raise WriteError(
                "cannot write to an array that is not an argument of the traced function; "
                "pass it in, or write to a clone"
            )
        shown, storage = self.read(), self.storage
        old = storage.value
        new = primitives.copy(writing.written(old, self.path, shown, contents), old.strides)
        body = self.trace.body
        storage.value = new if body is None else body.write(storage, new)
        storage.writes += 1
