"""`Session`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.programs import memory, state
from lanewise.programs.calling import Outputs, Runnable
from lanewise.runtime.buffers import Array
from lanewise.tensor.tensor import Tensor

if TYPE_CHECKING:
    from lanewise.programs.program import Program

# Reading a row of a table maps its neighbours too, so a conversation would soon hold all of it,
# though a tied one is in memory already as the last layer's weight.
_CALLS_PER_RELEASE = 4


class Session(Runnable):
    """A program with state of its own, from `Program.start`. Call it as you would the model.

    A call that fails leaves the state as it was. Sessions share the program's weights and code,
    and may run in different threads. Threads that share one session take turns.
    """

    def __init__(self, program: Program, contents: Iterable[Array] = ()) -> None:
        self._program, self.__name__ = program, program.__name__
        self._archive, self._interface = program._archive, program._interface
        self._turn, self._calls = threading.RLock(), 0
        self._tables = memory.large_tables(self._archive.graph["nodes"], self._archive.weights)
        self.reset()
        for tensor, array in zip(self._state, contents):
            tensor._array[...] = array

    def _call(self, tensors: tuple[Any, ...]) -> Outputs:
        self._program._prepare_steps()
        with self._turn:
            outputs, numbers = self._program._compiled.call(
                (*map(_in_c_order, tensors), *self._state), {}
            )
            self._calls += 1
            for table in self._tables * (self._calls % _CALLS_PER_RELEASE == 0):
                memory.release(table, alone=True)
        return outputs, numbers

    def reset(self) -> None:
        """Go back to the state that `start` gives."""
        arrays = state.allocate(self._program._variables)
        with self._turn:
            self._state = [Tensor._wrap(array, (None,) * array.ndim) for array in arrays]

    def copy(self) -> Session:
        """Return a session with a copy of this one's state, to go on from here in another way."""
        with self._turn:
            return Session(self._program, [tensor._array for tensor in self._state])

    def warm(
        self,
        sizes: Mapping[str, Iterable[int]] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """`Program.warm`, which serves all of the program's sessions."""
        self._program.warm(sizes, progress)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._turn:
            return Session, (self._program, [tensor._array.copy() for tensor in self._state])

    def __repr__(self) -> str:
        return f"<Session of {self._program!r}>"


def _in_c_order(x: Any) -> Any:
    """A slice of a longer sequence would otherwise be another layout, and so stall a step."""
    is_on_host = type(x) is np.ndarray or (x._alias is None and x.device == "cpu")
    return np.asarray(x).ravel().reshape(x.shape) if is_on_host else x
