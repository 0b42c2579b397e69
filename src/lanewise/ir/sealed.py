"""Work as plain data, which can be opened in another process or at other sizes."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Monomial, Size

if TYPE_CHECKING:
    from lanewise.ir.launch import Buffer

Polynomial: TypeAlias = tuple[tuple[Monomial, int], ...]
AtomLine: TypeAlias = tuple[str, tuple[Any, ...], float, float]  # kind, arguments, low, high


class Sealed(NamedTuple):
    """Work as bytes, so that keeping it imports none of its classes."""

    pickled: bytes
    atoms: list[AtomLine]
    sizes: list[Polynomial]
    foreign: list[Any]
    kinds: list[type]  # of the parameters

    def open(self, examples: Sequence[int | float]) -> tuple[Any, Scope, list[Buffer]]:
        """The work and its buffers, in a new scope whose parameters have these values."""
        scope, remaining = Scope(), iter(examples)

        def size(polynomial: Polynomial) -> Size:
            return scope.polynomial(dict(polynomial))

        for kind, arguments, low, high in self.atoms:
            if kind == "symbol":
                scope.symbol(int(next(remaining)))
            elif kind == "variable":
                scope.variable(*map(size, arguments))
            else:
                scope.function(kind, tuple(map(size, arguments)), low, high)
            scope.atoms[-1].low, scope.atoms[-1].high = low, high
        found: dict[str, list[Any]] = {
            "size": [*map(size, self.sizes)],
            "real": [*map(scope.real, remaining)],
            "foreign": self.foreign,
        }
        unpickler = _Unpickler(io.BytesIO(self.pickled))
        unpickler.find = lambda kind, label: found[kind][label]
        work, buffers = unpickler.load()
        return work, scope, buffers


class _Unpickler(pickle.Unpickler):
    find: Callable[[str, int], Any]

    def persistent_load(self, reference: Any) -> Any:
        return self.find(*reference)
