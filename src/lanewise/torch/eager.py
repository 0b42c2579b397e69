"""`accelerate`: eager PyTorch's order statistics on Lanewise's kernels."""

from __future__ import annotations

import functools
import itertools
import math
import threading
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import torch

from lanewise.ir import layout
from lanewise.ir.sizes import Shape
from lanewise.ops import primitives
from lanewise.ops.table import values_in
from lanewise.ops.value import Value
from lanewise.runtime.counters import totals
from lanewise.torch import fallbacks, private, watched
from lanewise.torch.aten import strides
from lanewise.torch.aten.conversions import CONVERSIONS
from lanewise.torch.aten.conversions.order import RANKS_IN_FLOAT64
from lanewise.torch.aten.interpret import named_arguments
from lanewise.torch.routine import Ints, Routine

# In elements. Below these, PyTorch's kernels finish about as soon as ours are reached.
_SMALLEST, _SMALLEST_TOPK = 4096, 32768
_LONGEST_QUANTILE = math.inf if RANKS_IN_FLOAT64 else 1 << 24  # PyTorch refuses longer slices
_DTYPES = {
    torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64,
    torch.float16, torch.bfloat16, torch.float32, torch.float64,
}  # fmt: skip

# The overloads that have kernels of their own, by the conversion that does their work. PyTorch
# builds the other forms, and autograd, on these.
_REPLACED = {
    "mode": "mode.default mode.values",
    "median.default": "median.default",
    "median.dim": "median.dim median.dim_values",
    "nanmedian.default": "nanmedian.default",
    "nanmedian.dim": "nanmedian.dim nanmedian.dim_values",
    "kthvalue": "kthvalue.default kthvalue.values",
    "topk": "topk.default topk.values",
    "sort.stable": "sort.stable sort.values_stable",
}
_QUANTILES = [
    f"{name}.{overload}"
    for name in ("quantile", "nanquantile")
    for overload in ("default", "scalar", "out", "scalar_out")
]
# PyTorch's kernels call their own `out=` forms, which is no second fallback.
_is_in_pytorch = ContextVar("is_in_pytorch", default=False)


def _order(rank: int, arguments: Sequence[Any]) -> list[int]:
    """Results are in C order, except that a vector of quantiles varies fastest."""
    has_points = getattr(arguments[-1], "ndim", 0) == len(arguments) - 1 == 1
    return [*range(1, rank), 0] if has_points else [*range(rank)]


class _StatisticCall(Routine):
    """A conversion with its settings, as a function of the input and of any `k` or `q`."""

    def __init__(
        self, name: str, tensor_count: int, settings: tuple[Any, ...], device: torch.device
    ) -> None:
        super().__init__(tensor_count, device)
        self._name, self._settings = name, settings

    def assume(self, shapes: list[Shape], numbers: list[Any]) -> None:
        """Nothing is known, so that a new size compiles nothing."""

    def trace(self, arguments: list[Any]) -> list[Value]:
        results = values_in(CONVERSIONS[self._name].function(*arguments, *self._settings))
        return [
            primitives.copy(x, layout.dense_strides(x.shape, _order(x.ndim, arguments)))
            for x in results
        ]

    def strides_of(self, position: int, shape: Ints, tensors: Sequence[Any]) -> Ints:
        return strides.dense(shape, _order(len(shape), tensors))

    def hand_over(self, args: Sequence[Any], problem: str) -> None:
        """None tells the caller to use PyTorch's kernel."""


@functools.lru_cache(maxsize=256)
def _statistic(
    name: str, tensor_count: int, settings: tuple[Any, ...], device: torch.device
) -> Callable[..., Any]:
    return _StatisticCall(name, tensor_count, settings, device).entry()


def _is_covered(x: torch.Tensor, smallest: int) -> bool:
    return private.is_plain(x) and x.numel() >= smallest and x.dtype in _DTYPES


def _compute(name: str, x: torch.Tensor, given: dict[str, Any]) -> Any:
    given.pop("stable", None)
    numbers = [given.pop("k")] if "k" in given else []
    if name != "sort.stable" or x.is_contiguous():
        return _statistic(name, 1, tuple(given.values()), x.device)(x, *numbers)
    # Of all these, only `sort` keeps its input's layout.
    order = torch.empty_like(x).dim_order()
    if not -x.ndim <= given["dim"] < x.ndim:
        return None
    settings = order.index(given["dim"] % x.ndim), given["descending"]
    results = _statistic(name, 1, settings, x.device)(x.permute(order))
    return results and [part.permute([*map(order.index, range(x.ndim))]) for part in results]


def _compute_quantile(name: str, x: torch.Tensor, given: dict[str, Any]) -> Any:
    """With a gradient to keep, PyTorch's own formula runs, and any `sort` in it is ours."""
    q = given.pop("q")
    tensors = [x, q] if isinstance(q, torch.Tensor) else [x]
    dim = given["dim"]
    length = x.shape[dim] if dim is not None and -x.ndim <= dim < x.ndim else x.numel()
    if x.dtype not in (torch.float32, torch.float64) or length > _LONGEST_QUANTILE:
        return None
    if not all(private.is_plain(t) and (t.dtype, t.device) == (x.dtype, x.device) for t in tensors):
        return None
    settings = (*given.values(), name.startswith("nan"))
    return _statistic("lanewise::quantile", len(tensors), settings, x.device)(x, q)


def _accepts(out: Sequence[torch.Tensor], results: Sequence[torch.Tensor]) -> bool:
    """What would raise, or warn about resizing, is left to PyTorch."""
    return all(
        private.is_plain(target)
        and (target.dtype, target.device) == (result.dtype, result.device)
        and (target.shape == result.shape or target.numel() == 0)
        for target, result in zip(out, results)
    )


def _store(target: torch.Tensor, result: torch.Tensor, in_c_order: bool) -> torch.Tensor:
    if target.shape != result.shape:
        target.resize_(result.shape)
        if not in_c_order:
            target.as_strided_(result.shape, result.stride())
    return target.copy_(result)


def _replacement(op: Any, compute: Callable[..., Any], original: Callable[..., Any]) -> Any:
    outputs = [p.name for p in private.parameters_of(op) if p.is_out]
    name = private.name_of(op)
    is_composite = name.removeprefix("aten.") in _QUANTILES
    smallest = _SMALLEST_TOPK if "topk" in name else _SMALLEST

    def kernel(keys: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if _is_in_pytorch.get():
            return original(keys, x, *args, **kwargs)
        if _is_covered(x, smallest) and not (
            is_composite and private.is_tracked(x, *args, *kwargs.values())
        ):
            given = named_arguments(op, (x, *args), kwargs)
            del given["self"]
            out = [given.pop(key) for key in outputs]
            results = compute(x, given)
            if results is not None and _accepts(out, results):
                if out:
                    results = [_store(*pair, is_composite) for pair in zip(out, results)]
                return tuple(results) if len(results) > 1 else results[0]
        if is_composite:  # where it calls `sort`, as not every release does, that is what counts
            before = totals.launches, totals.fallbacks
            results = original(keys, x, *args, **kwargs)
            fallbacks.count(before == (totals.launches, totals.fallbacks))
            return results
        fallbacks.count(1)
        token = _is_in_pytorch.set(True)
        try:
            return watched.handed_over(name, "", lambda: original(keys, x, *args, **kwargs))
        finally:
            _is_in_pytorch.reset(token)

    private.hide_from_dynamo(kernel)
    return kernel


def _overload(name: str) -> Any:
    return functools.reduce(getattr, name.split("."), torch.ops.aten)


def _install() -> Any:
    library = torch.library.Library("aten", "IMPL")
    backends = ["CPU", "CUDA"] if torch.version.cuda else ["CPU"]  # ROCm's builds have no version
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns that a kernel is being replaced
        for conversion, names in _REPLACED.items():
            for op, key in itertools.product(map(_overload, names.split()), backends):
                original = torch.library.get_kernel(op, key).call_boxed
                kernel = _replacement(op, functools.partial(_compute, conversion), original)
                library.impl(op, kernel, key, with_keyset=True)
        for name in _QUANTILES:
            op = _overload(name)
            compute = functools.partial(_compute_quantile, name)
            kernel = _replacement(op, compute, private.composite_kernel(op))
            for key in (*backends, *(f"Autograd{backend}" for backend in backends)):
                library.impl(op, kernel, key, with_keyset=True)
    _forget_kernels()
    return library


def _forget_kernels() -> None:
    for name in [*" ".join(_REPLACED.values()).split(), *_QUANTILES]:
        private.forget_kernels(_overload(name))


class Acceleration:
    """What `accelerate` returns. PyTorch's kernels are back once every one has been undone."""

    _lock = threading.Lock()
    _active: set[Acceleration] = set()  # noqa: RUF012
    _library: Any = None

    def __init__(self) -> None:
        with self._lock:
            if not self._active:
                Acceleration._library = _install()
            self._active.add(self)

    def undo(self) -> None:
        """End this acceleration. Doing so again does nothing."""
        with self._lock:
            self._active.discard(self)
            if not self._active and self._library is not None:
                private.unregister(self._library)
                Acceleration._library = None
                _forget_kernels()

    def __enter__(self) -> Acceleration:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def accelerate() -> Acceleration:
    """Make eager PyTorch's order statistics use Lanewise's kernels, in every thread.

    That is `mode`, `median`, `nanmedian`, `kthvalue`, `quantile`, `nanquantile`, `sort` and
    `topk`, on the CPU and on CUDA. It lasts until the result's `undo()`, or until the end of a
    `with` block on it.
    """
    return Acceleration()
