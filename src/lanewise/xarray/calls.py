"""A call of the user's function that lacks only its arrays, and can be sent to where they are."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr

from lanewise.errors import DTypeError, NamingError
from lanewise.runtime.buffers import Array
from lanewise.tensor.tensor import Tensor, asarray


@dataclass(frozen=True, eq=False)
class PartialCall:
    function: Callable[..., Any]
    arguments: Sequence[Any]  # with None for each array
    dims: dict[int, tuple[str, ...]]  # of the arrays, by their places among the arguments

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: Sequence[Any]) -> PartialCall:
        dims: Any = {k: x.dims for k, x in enumerate(arguments) if isinstance(x, xr.Variable)}
        return cls(function, [None if k in dims else x for k, x in enumerate(arguments)], dims)

    def on_tensors(self, tensors: Sequence[Tensor]) -> tuple[Sequence[Tensor], bool]:
        """The results, and whether they came as a tuple."""
        given = dict(zip(self.dims, tensors))
        returned = self.function(*(given.get(k, item) for k, item in enumerate(self.arguments)))
        results = returned if isinstance(returned, tuple) else (returned,)
        for result in results:
            if not isinstance(result, Tensor):
                raise DTypeError(
                    "apply: the function must return a tensor or a tuple of tensors, "
                    f"not {type(result).__name__}"
                )
            if not all(result.names):
                raise NamingError(
                    f"apply: the function returned a tensor with the names {result.names}; "
                    "name every dim, as with refine_names"
                )
        return results, isinstance(returned, tuple)

    def on_arrays(self, arrays: Sequence[Array]) -> tuple[Sequence[Tensor], bool]:
        """The function cannot write to them: other objects, and other tasks, may share them."""
        views = [array.view() for array in arrays]
        for view in views:
            view.flags.writeable = False
        return self.on_tensors([asarray(x, names=n) for x, n in zip(views, self.dims.values())])

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker unpickles each task anew. Equal calls share a function, and so its programs."""
        import cloudpickle

        return _restore, (cloudpickle.dumps((self.function, self.arguments, self.dims)),)


@functools.lru_cache(maxsize=8)
def _restore(sent: bytes) -> PartialCall:
    return PartialCall(*pickle.loads(sent))
