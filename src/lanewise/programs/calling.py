"""How a program or a session is called: arguments to tensors, and outputs to the model's result."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from lanewise.errors import DTypeError, LanewiseError
from lanewise.programs import lossless, structure
from lanewise.programs.archive import Archive
from lanewise.programs.interface import Interface
from lanewise.runtime.buffers import readable
from lanewise.tensor.interop import convert, meaning
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.tensor_base import is_array

Outputs: TypeAlias = tuple[dict[str, Tensor], list[Any]]  # and the numbers that are returned too


class Runnable:
    """What a program and a session share."""

    __name__: str
    _archive: Archive
    _interface: Interface

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with prefixed(self.__name__):
            outputs, numbers = self._call(self._tensors(self._interface.flatten(args, kwargs)))
        remaining = iter(numbers)
        return structure.build(
            self._archive.graph["returns"],
            lambda tag, name: outputs[name] if tag == "output" else next(remaining),
        )

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Tensor]:
        """Call it with no nesting: from the names of `inputs` to those of `outputs`."""
        with prefixed(self.__name__):
            wanted = self._interface.inputs
            if not isinstance(inputs, Mapping) or set(inputs) != set(wanted):
                given = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
                raise DTypeError(f"the inputs must be a dict of {list(wanted)}, not {given}")
            return self._call(self._tensors(inputs))[0]

    def _tensors(self, inputs: Mapping[str, Any]) -> tuple[Any, ...]:
        meaning.require_same_labels(inputs.values(), broadcasts=False)
        return tuple(
            lossless.on_host(name, _as_tensor(name, inputs[name]), saved.dtype)
            for name, saved in self._interface.inputs.items()
        )

    def _call(self, tensors: tuple[Any, ...]) -> Outputs:
        raise NotImplementedError


def _as_tensor(name: str, item: Any) -> Any:
    if isinstance(item, Tensor):
        return item
    item = lossless.from_python(item)
    if not is_array(item):
        raise DTypeError(f"{name} must be an array or a tensor, not {type(item).__name__}")
    with prefixed(name):
        source = np.asarray(item) if isinstance(item, np.generic) else item
        array = readable(convert.shared_array(source))
        return array if type(array) is np.ndarray else Tensor._wrap(array, (None,) * array.ndim)


@contextlib.contextmanager
def prefixed(name: str) -> Iterator[None]:
    try:
        yield
    except LanewiseError as error:
        error.args = (f"{name}: {error}",)
        raise
