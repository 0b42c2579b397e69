"""`Program`."""

from __future__ import annotations

import contextlib
import io
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lanewise import namespace
from lanewise.errors import BoundsError, DTypeError, LanewiseError, ShapeError
from lanewise.programs import archive, lossless, memory, structure, warming
from lanewise.programs.archive import Archive
from lanewise.programs.fields import field
from lanewise.programs.interface import Dim, Interface, SavedType, TensorType
from lanewise.programs.saved_variants import SavedVariants
from lanewise.runtime import gpu, module_cache, threads
from lanewise.runtime.buffers import address_of, readable
from lanewise.runtime.cache_keys import key_of
from lanewise.runtime.frozen import DerivedValues
from lanewise.runtime.runner import runner
from lanewise.tensor.interop import convert, meaning
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.tensor_base import is_array

# One for all programs, so that a jitted function which calls several shares their packed weights.
_derived = DerivedValues(memory.release)
_by_checksum: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()


class Program:
    """A model with its weights, from `from_torch` or `load`. Call it as you would the model.

    It takes arrays or tensors, and returns `Tensor`s in the model's output structure. It never
    changes, so threads can share it, and it can be pickled or called under `jit`.
    """

    def __init__(self, contents: Archive) -> None:
        self._archive = contents
        self.__name__ = field(contents.graph, "name", str)
        self._interface = Interface(contents.graph)
        _validate_once(contents, self._interface)
        function = _Function(contents, self._interface)
        compiled = partial(Compiled, function, self.__name__, Tensor, is_operator=False)
        self._compiled = compiled(cache=SavedVariants(contents, _derived, compiled().trace))
        addresses = [address_of(array) for array in contents.weights.values()]
        weakref.finalize(contents.contents, _forget, addresses).atexit = False
        _by_checksum.setdefault(contents.checksum, self)

    @property
    def inputs(self) -> dict[str, TensorType]:
        """The `dtype` and `shape` of each input. A dynamic size is a string, such as "batch"."""
        return {name: saved.public() for name, saved in self._interface.inputs.items()}

    @property
    def outputs(self) -> dict[str, TensorType]:
        """The same for each output."""
        entries = self._archive.graph["outputs"]
        return {name: SavedType.of(entry).public() for name, entry in entries.items()}

    @property
    def dims(self) -> dict[str, Dim]:
        """The `min`, the `max` (or None) and the `example` size of each dynamic dim."""
        return dict(self._interface.dims)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with _prefixed(self.__name__):
            outputs, numbers = self._call(self._interface.flatten(args, kwargs))
        remaining = iter(numbers)
        return structure.build(
            self._archive.graph["returns"],
            lambda tag, name: outputs[name] if tag == "output" else next(remaining),
        )

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Tensor]:
        """Call it with no nesting: from the names of `inputs` to those of `outputs`."""
        with _prefixed(self.__name__):
            wanted = self._interface.inputs
            if not isinstance(inputs, Mapping) or set(inputs) != set(wanted):
                given = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
                raise DTypeError(f"the inputs must be a dict of {list(wanted)}, not {given}")
            return self._call(inputs)[0]

    def _call(self, inputs: Mapping[str, Any]) -> tuple[dict[str, Tensor], list[Any]]:
        meaning.require_same_labels(inputs.values(), broadcasts=False)
        tensors = [
            lossless.on_host(name, _as_tensor(name, inputs[name]), saved.dtype)
            for name, saved in self._interface.inputs.items()
        ]
        outputs, numbers = self._compiled.call(tuple(tensors), {})
        return outputs, numbers

    def input_shapes(self, /, **sizes: int) -> dict[str, tuple[int, ...]]:
        """The shape of each input for these sizes of dims. Other dims are as in the example."""
        with _prefixed(self.__name__):
            return self._interface.shapes_for(sizes)

    def warm(
        self,
        sizes: Mapping[str, Iterable[int]] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """Compile for inputs in C order without running, which also fills the cache on disk.

        `sizes` lists the sizes of some dims, as in `{"batch": [1, 8]}`. For each other dim, sizes
        from all over its range are tried. `progress(done, total)` is called after each try.
        """
        chosen = {name: list(listed) for name, listed in (sizes or {}).items()}
        with _prefixed(self.__name__):
            for name, listed in chosen.items():
                for size in listed:
                    self._interface.check_size(name, size)
        tries, refusals = warming.sizes_to_try(self._interface.dims, chosen), []
        for done, dims in enumerate(tries, 1):
            try:
                shapes, inputs = self.input_shapes(**dims), self._interface.inputs
                arrays = [warming.stand_in(inputs[name].dtype, shapes[name]) for name in inputs]
                self._compiled.compile_for(tuple(arrays))
            except (ShapeError, BoundsError) as error:  # the model does not take these sizes
                refusals.append(error)
            if progress is not None:
                progress(done, len(tries))
        if len(refusals) == len(tries) > 0:
            raise refusals[0]
        threads.ready()
        runner()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically. It holds no machine code, so it loads on any CPU."""
        self._archive.save(Path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._archive.checksum, b"".join(self._archive.chunks()))

    def __deepcopy__(self, memo: Any) -> Program:
        return self

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(
                f"{name}: {dtype}[{', '.join(map(str, shape))}]"
                for name, (dtype, shape) in types.items()
            )
            for types in (self.inputs, self.outputs)
        )
        return f"<Program {self.__name__}({inputs}) -> ({outputs})>"


def _validate_once(contents: Archive, interface: Interface) -> None:
    """The cache remembers the checksum of each file that has passed."""
    key = key_of("valid", contents.checksum)
    if not module_cache.fetch(key):
        namespace.load(namespace.OPERATORS)
        from lanewise.programs.validate import validate

        validate(contents.graph, interface, contents.weights)
        module_cache.store(key, True)


class _Function:
    """A saved graph as a function of tensors to trace. It does not keep its program alive."""

    def __init__(self, contents: Archive, interface: Interface) -> None:
        self._graph, self._weights, self._interface = contents.graph, contents.weights, interface
        self._by_device: dict[str, Mapping[str, Any]] = {"cpu": self._weights}

    def _weights_on(self, device: str) -> Mapping[str, Any]:
        if device not in self._by_device:
            copies = {name: gpu.get(device).upload(x) for name, x in self._weights.items()}
            for copy in copies.values():
                weakref.finalize(copy, _derived.forget, copy.address).atexit = False
            self._by_device[device] = copies
        return self._by_device[device]

    def __call__(self, *tensors: Tensor) -> tuple[dict[str, Tensor], list[Any]]:
        namespace.load(namespace.OPERATORS)
        from lanewise.programs.function import record

        return record(self._graph, self._interface, self._weights_on, _derived, tensors)


def _as_tensor(name: str, item: Any) -> Any:
    if isinstance(item, Tensor):
        return item
    item = lossless.from_python(item)
    if not is_array(item):
        raise DTypeError(f"{name} must be an array or a tensor, not {type(item).__name__}")
    with _prefixed(name):
        source = np.asarray(item) if isinstance(item, np.generic) else item
        array = readable(convert.shared_array(source))
        return array if type(array) is np.ndarray else Tensor._wrap(array, (None,) * array.ndim)


@contextlib.contextmanager
def _prefixed(name: str) -> Iterator[None]:
    try:
        yield
    except LanewiseError as error:
        error.args = (f"{name}: {error}",)
        raise


def _forget(addresses: list[int]) -> None:
    for address in addresses:
        _derived.forget(address)


def _unpickled(checksum: str, contents: bytes) -> Program:
    """A worker that is sent a program with every task compiles and packs it once."""
    if known := _by_checksum.get(checksum):
        return known
    with archive.reading(io.BytesIO(contents), len(contents)) as copy:
        return Program(copy)
