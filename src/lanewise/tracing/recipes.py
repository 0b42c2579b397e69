"""How a call's arrays become what the traced function returned. Each recipe is plain data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from lanewise.ir.dtypes import DType
from lanewise.ir.scope import Evaluator
from lanewise.ir.sizes import Shape, Size
from lanewise.runtime import buffers
from lanewise.runtime.buffers import Array
from lanewise.runtime.device_array import DeviceArray
from lanewise.tracing.tensor_base import Names, TensorBase

# From a call's arrays (inputs, then outputs), its tensor arguments and the leaves made so far.
Maker: TypeAlias = Callable[[list[Array], list[Any], list[Any]], Any]


class OnArray(NamedTuple):
    """A tensor on one of the call's arrays."""

    cls: type[TensorBase]
    slot: int
    names: Names
    place: tuple[Shape, Shape, Size, DType] | None  # shape, strides, offset, dtype; None for all
    is_on_gpu: bool = False

    def bind(self, evaluate: Evaluator) -> Maker:
        wrap, slot, names = self.cls._wrap, self.slot, self.names
        if self.place is None:
            return self._whole()
        dtype, size = self.place[3].dtype, self.place[3].itemsize
        shape = tuple(map(evaluate, self.place[0]))
        # A slice may have any step at all if it never takes one.
        strides = tuple(size * evaluate(step) * (n > 1) for step, n in zip(self.place[1], shape))
        view: Callable[..., Any] = DeviceArray.window if self.is_on_gpu else buffers.view
        offset = 0 if 0 in shape else size * evaluate(self.place[2])
        return lambda arrays, tensors, made: wrap(
            view(arrays[slot], shape, strides, offset).view(dtype), names
        )

    def _whole(self) -> Maker:
        """An output has the same layout in every call, so only the first is asked for it."""
        cls, slot, new = self.cls, self.slot, object.__new__
        signature = None

        def make(arrays: list[Array], tensors: list[Any], made: list[Any]) -> Any:
            nonlocal signature
            if signature is None:
                signature = cls._wrap(arrays[slot], self.names)._signature
            tensor = new(cls)
            tensor._array, tensor._alias, tensor._signature = arrays[slot], None, signature
            return tensor

        return make


class ReadOnly(NamedTuple):
    tensor: OnArray

    def bind(self, evaluate: Evaluator) -> Maker:
        make = self.tensor.bind(evaluate)

        def protect(arrays: list[Array], tensors: list[Any], made: list[Any]) -> Any:
            tensor = make(arrays, tensors, made)
            tensor._array.flags.writeable = False
            return tensor

        return protect


class Item(NamedTuple):
    """The Python number that a 0-d array holds."""

    slot: int

    def bind(self, evaluate: Evaluator) -> Maker:
        return lambda arrays, tensors, made: arrays[self.slot].item()


class Argument(NamedTuple):
    """One of the call's own tensors."""

    position: int

    def bind(self, evaluate: Evaluator) -> Maker:
        return lambda arrays, tensors, made: tensors[self.position]


class Earlier(NamedTuple):
    """An earlier leaf."""

    position: int

    def bind(self, evaluate: Evaluator) -> Maker:
        return lambda arrays, tensors, made: made[self.position]


class Other(NamedTuple):
    """A number, which may be symbolic, or an object that every call returns."""

    leaf: Any

    def bind(self, evaluate: Evaluator) -> Maker:
        value = evaluate(self.leaf)
        return lambda arrays, tensors, made: value


Recipe: TypeAlias = OnArray | ReadOnly | Item | Argument | Earlier | Other
