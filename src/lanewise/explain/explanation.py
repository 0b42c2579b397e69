"""`explain`, and what it returns."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from lanewise.errors import DTypeError, TracingError
from lanewise.explain import page, state
from lanewise.explain.recorder import Recorder
from lanewise.explain.steps import Fallback, GraphBreak, Kernel
from lanewise.explain.summary import Summary, counted
from lanewise.explain.text import as_text
from lanewise.runtime import gpu
from lanewise.runtime.watching import watched_by
from lanewise.targets.cpu import isa
from lanewise.tensor import names
from lanewise.tracing.tensor_base import TensorBase, active_trace, is_array

_MAX_ARGUMENTS = 8  # in a title


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Call `function(*args, **kwargs)`, and return an account of the kernels that it ran.

    The function may be jitted, a saved program, a model from `torch.compile`, or any code that
    calls these or eager operators. It is called once, and its kernels are run again to time them.
    What compiled code writes to existing tensors is undone, and random generators are put back.
    """
    if not callable(function):
        raise DTypeError(f"explain: expected a function, not {type(function).__name__}")
    if active_trace.get() is not None:
        raise TracingError("explain: nothing runs while a function is traced; call it outside")
    stand_ins = state.StandIns()
    given = args, kwargs
    own_args, own_kwargs = stand_ins.of(given)
    with ExitStack() as undo:
        recorder = Recorder(undo)
        for array in stand_ins.arrays:
            recorder.preserve_array(array)
        undo.enter_context(watched_by(recorder))
        function(*own_args, **own_kwargs)
    devices = dict.fromkeys(step.device for step in recorder.steps if isinstance(step, Kernel))
    hardware = " and ".join(_hardware(device, recorder.threads) for device in devices or ["cpu"])
    return Explanation(Summary(_title(function, args, kwargs), hardware, recorder.steps))


def _hardware(device: str, threads: int) -> str:
    if device == "cpu":
        return f"cpu ({isa.host().machine.name}, {counted(threads, 'thread')})"
    return f"{device} ({gpu.get(device).driver.hardware})"


def _title(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    shown = [*map(_argument, args), *(f"{key}={_argument(item)}" for key, item in kwargs.items())]
    shown[_MAX_ARGUMENTS:] = ["..."] * (len(shown) > _MAX_ARGUMENTS)
    function = getattr(function, "_orig_mod", function)  # the model inside a compiled one
    return f"{getattr(function, '__name__', type(function).__name__)}({', '.join(shown)})"


def _argument(item: Any) -> str:
    if isinstance(item, int | float | None) or (isinstance(item, str) and len(item) <= 40):
        return repr(item)
    if not (is_array(item) and hasattr(item, "dtype") and hasattr(item, "shape")):
        return type(item).__name__
    labels = item._signature[3] if isinstance(item, TensorBase) else (None,) * len(item.shape)
    return names.describe(str(item.dtype).removeprefix("torch."), item.shape, labels)


class Explanation:
    """What `explain` returns. Printing it gives text, and a notebook shows its page."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    @property
    def kernels(self) -> list[Kernel]:
        """In the order that they ran. Each has `name`, `operators`, `reason`, `calls`, `seconds`,
        `bytes_read`, `bytes_written` and `code`."""
        return self._summary.kernels

    @property
    def fallbacks(self) -> list[Fallback | Kernel]:
        """The operators that PyTorch ran, and the kernels that a GPU left to the CPU. Each has
        `name`, `calls` and `seconds`."""
        return self._summary.fallbacks

    @property
    def graph_breaks(self) -> list[GraphBreak]:
        """Where `torch.compile` went back to Python. Each has a `reason`."""
        return self._summary.graph_breaks

    def text(self, *, code: bool = False) -> str:
        """Return the explanation as text, with each kernel's generated code if asked."""
        return as_text(self._summary, code=code)

    def html(self) -> str:
        """Return the explanation as one HTML page, with no script and nothing to fetch."""
        return page.whole(self._summary)

    def _repr_html_(self) -> str:
        return page.framed(self._summary)

    def __repr__(self) -> str:
        return self.text()
