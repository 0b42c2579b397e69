"""Keeps a program's variants on disk, so that another process need not trace it.

A variant is plain data: guards, recipes for its results, and the key of its module. It is found by
the checksum of the program's file, which has been verified, and by the layout class of the call.
"""

from __future__ import annotations

import io
import itertools
import marshal
import pickle
import types
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise import namespace
from lanewise.compiler.cache import CompiledGraph, cached_executable, target_of
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import hint
from lanewise.programs.archive import Archive
from lanewise.runtime import buffers, module_cache
from lanewise.runtime.cache_keys import key_of
from lanewise.runtime.frozen import DerivedValues
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.bound import Bound, Outcome
from lanewise.tracing.cache import Admission, CallCache, Variant
from lanewise.tracing.captures import Captures

if TYPE_CHECKING:
    from lanewise.ir.graph import Graph
    from lanewise.tracing.trace import Closed

_MAX_SAVED = 16  # of one layout class


class SavedVariants(CallCache[Outcome, Bound]):
    """`trace` is only for `explain`, which wants the graph of a variant that came from disk."""

    def __init__(
        self, contents: Archive, derived: DerivedValues, trace: Callable[[Any], Closed[Outcome]]
    ) -> None:
        super().__init__()
        self._contents, self._derived, self._trace = contents, derived, trace

    def _admit_new(
        self,
        kind: Hashable,
        numbers: Sequence[int | float],
        make: Callable[[], Variant[Outcome]],
        failed: Collection[Variant[Outcome]],
    ) -> Admission[Outcome]:
        key = key_of("variants", self._contents.checksum, target_of("cpu"), kind)
        saved: list[tuple[str, bytes]] = module_cache.fetch(key) or []
        unfit = {variant.compiled.key for variant in failed}
        for module, data in saved:
            if module not in unfit and (admission := self._opened(module, data, numbers)):
                return admission
        variant = make()
        if variant.compiled.key is not None and variant.compiled.device == "cpu":
            file = io.BytesIO()
            _Pickler(file).dump(replace(variant, captures=None))
            entry = variant.compiled.key, file.getvalue()
            module_cache.store(key, [*dict.fromkeys([entry, *saved])][:_MAX_SAVED])
        return variant.as_traced()

    def _opened(
        self, module: str, data: bytes, numbers: Sequence[int | float]
    ) -> Admission[Outcome] | None:
        variant: Variant[Outcome] = pickle.loads(data)
        if (evaluate := variant.scope.bind(numbers)) is None:
            return None
        parameters = [*map(evaluate, variant.parameters)]
        source = partial(_graph_of, self._trace, variant.arguments)
        if (compiled := cached_executable(module, "cpu", parameters, source)) is None:
            return None
        captures = Captures()
        for weight in self._contents.weights.values():
            captures.add_array(weight)
        variant.compiled, variant.captures = compiled, captures or None
        variant.results = replace(variant.results, derived=self._derived)
        return variant.admit(numbers)


def _graph_of(trace: Callable[[Any], Closed[Outcome]], arguments: list[Any]) -> Graph:
    """Trace again at the first sizes, on zeros, which take memory only if they are read."""
    tensors = []
    for dtype, shape, strides in arguments:
        layout = tuple(map(hint, shape)), tuple(hint(step) * dtype.itemsize for step in strides)
        reach = sum(max(hint(n) - 1, 0) * abs(hint(step)) for n, step in zip(shape, strides))
        array = buffers.view(np.zeros(2 * reach + 1, dtype.dtype)[reach:], *layout, 0)
        tensors.append(Tensor._wrap(array, (None,) * array.ndim))
    return trace((tuple(tensors), {})).graph


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, CompiledGraph | DerivedValues):  # these belong to a process
            return type(None), ()
        if type(item) is Scope:  # without what the compiler has added
            atoms = [*itertools.takewhile(lambda atom: not atom.variables, item.atoms)]
            kept = {"atoms": atoms, "parameters": item.parameters, "steps": item.steps}
            return Scope, (), kept | {"is_tracing": False}
        if type(item) is types.FunctionType and "<" in item.__qualname__:
            cells = [cell.cell_contents for cell in item.__closure__ or ()]
            return _function, (item.__module__, marshal.dumps(item.__code__), cells)
        return NotImplemented


def _function(module: str, code: bytes, cells: list[Any]) -> Callable[..., Any]:
    """An operator's own arithmetic on sizes. The entry's key covers its source, and Python's."""
    closure = tuple(map(types.CellType, cells))
    return types.FunctionType(marshal.loads(code), vars(namespace.load(module)), closure=closure)
