"""`Program`."""

from __future__ import annotations

import contextlib
import io
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from lanewise import namespace
from lanewise.errors import ArgumentError, BoundsError, ShapeError
from lanewise.programs import archive, memory, state, warming
from lanewise.programs.archive import Archive
from lanewise.programs.calling import Outputs, Runnable, prefixed
from lanewise.programs.fields import field
from lanewise.programs.interface import Dim, Interface, SavedType, TensorType
from lanewise.programs.saved_variants import SavedVariants
from lanewise.programs.session import Session
from lanewise.runtime import gpu, module_cache, spare_blocks, threads
from lanewise.runtime.buffers import address_of
from lanewise.runtime.cache_keys import key_of
from lanewise.runtime.frozen import DerivedValues
from lanewise.runtime.runner import runner
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.tensor_base import active_trace

_BITS = {"int8": 8, "int4": 4}

# One for all programs, so that a jitted function which calls several shares their packed weights.
_derived = DerivedValues(memory.release, together=True)
_by_checksum: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()


class Program(Runnable):
    """A model with its weights, from `from_torch` or `load`. Call it as you would the model.

    It takes arrays or tensors, and returns `Tensor`s in the model's output structure. It never
    changes, so threads can share it, and it can be pickled or called under `jit`. If the model
    writes to its buffers, call a session from `start` instead.
    """

    def __init__(self, contents: Archive) -> None:
        self._archive = contents
        self.__name__ = field(contents.graph, "name", str)
        self._interface = Interface(contents.graph)
        self._variables = state.variables_of(contents.graph, contents.weights)
        self._has_steps = False
        _validate_once(contents, self._interface)
        function = _Function(contents, self._interface)
        compiled = partial(
            Compiled, function, self.__name__, Tensor, is_operator=False, owns_destinations=True
        )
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

    @property
    def state(self) -> dict[str, TensorType]:
        """The same for each buffer that the model writes. A session has these to itself."""
        return {name: TensorType(x.dtype, x.shape) for name, x in self._variables.items()}

    def start(self) -> Session:
        """Return a new session, whose state is what the model's buffers held at import."""
        with prefixed(self.__name__):
            return Session(self)

    def _call(self, tensors: tuple[Any, ...]) -> Outputs:
        if self._variables:
            raise ArgumentError(
                "this program keeps state between calls, so call a session of it: "
                "session = program.start()"
            )
        outputs, numbers = self._compiled.call(tensors, {})
        return outputs, numbers

    def input_shapes(self, /, **sizes: int) -> dict[str, tuple[int, ...]]:
        """The shape of each input for these sizes of dims. Other dims are as in the example."""
        with prefixed(self.__name__):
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
        with prefixed(self.__name__):
            for name, listed in chosen.items():
                for size in listed:
                    self._interface.check_size(name, size)
        tries, refusals = warming.sizes_to_try(self._interface.dims, chosen), []
        for done, dims in enumerate(tries, 1):
            try:
                self._compile_for(dims)
            except (ShapeError, BoundsError) as error:  # the model does not take these sizes
                refusals.append(error)
            if progress is not None:
                progress(done, len(tries))
        if len(refusals) == len(tries) > 0:
            raise refusals[0]
        threads.ready()
        runner()
        spare_blocks.routine()

    def _compile_for(self, dims: Mapping[str, int]) -> None:
        shapes, inputs = self.input_shapes(**dims), self._interface.inputs
        make = warming.maker_for(self._archive.graph)
        arrays = [make(inputs[name].dtype, shapes[name]) for name in inputs]
        arrays += [make(x.dtype, x.shape) for x in self._variables.values()]
        self._compiled.compile_for(tuple(arrays))

    def _prepare_steps(self) -> None:
        """Have the first call compile for those that follow, as single tokens follow a prompt."""
        if not self._has_steps and self._variables and active_trace.get() is None:
            for dims in warming.sizes_of_steps(self._interface.dims):
                with contextlib.suppress(ShapeError, BoundsError):
                    self._compile_for(dims)
            self._has_steps = True

    def quantize(self, to: str, progress: Callable[[int, int], None] | None = None) -> Program:
        """Return a program whose linear layers and embeddings have "int8" or "int4" weights.

        It is smaller and faster, and its answers differ a little. `progress(done, total)` is
        called after each matrix.
        """
        from lanewise.transforms.quantise import quantise

        def advance(done: int, total: int) -> None:
            memory.release(self._archive.contents)
            if progress is not None:
                progress(done, total)

        with prefixed(self.__name__):
            if not isinstance(to, str) or to not in _BITS:
                raise ArgumentError(f'quantize takes "int8" or "int4", not {to!r}')
            parts = quantise(self._archive.graph, self._archive.weights, _BITS[to], advance)
            return Program(archive.pack(*parts))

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

    def __call__(self, *tensors: Tensor) -> Outputs:
        namespace.load(namespace.OPERATORS)
        from lanewise.programs.function import record
        from lanewise.tracing.immediate import Immediate

        if active_trace.get() is None:  # a loop could not be compiled, so Python takes its rounds
            return Immediate(self, "a program", Tensor, is_operator=False).unrolled(tensors, {})  # type: ignore[no-any-return]
        return record(self._graph, self._interface, self._weights_on, _derived, tensors)


def _forget(addresses: list[int]) -> None:
    for address in addresses:
        _derived.forget(address)


def _unpickled(checksum: str, contents: bytes) -> Program:
    """A worker that is sent a program with every task compiles and packs it once."""
    if known := _by_checksum.get(checksum):
        return known
    with archive.reading(io.BytesIO(contents), len(contents)) as copy:
        return Program(copy)
