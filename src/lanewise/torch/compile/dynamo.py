"""The backend that `torch.compile` calls."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from lanewise.errors import ArgumentError
from lanewise.torch import private, watched
from lanewise.torch.aten import resizing
from lanewise.torch.aten.decompositions import decompositions
from lanewise.torch.compile import overlaps, quantiles
from lanewise.torch.compile.partition import compile_aten

_OPTIONS = ("strict", "freeze")


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compile a graph for `torch.compile(model, backend="lanewise", options=...)`.

    With the option `strict`, an operator that would run in PyTorch is an `UnsupportedError`.
    The option `freeze` keeps what depends on parameters and buffers alone, until they change.
    """
    if mode is not None:
        raise ArgumentError(f"the lanewise backend has no modes, so it cannot take mode={mode!r}")
    options = options or {}
    for name, value in options.items():
        if name not in _OPTIONS or not isinstance(value, bool):
            raise ArgumentError(
                f"the lanewise backend's options are {' and '.join(_OPTIONS)}, each True or "
                f"False; it cannot take {name}={value!r}"
            )
    quantiles.keep_whole(module)
    resizing.follow_eager(module)
    strict, written = options.get("strict", False), private.written_inputs(module)
    weights = private.weight_inputs(module, example_inputs) if options.get("freeze") else set()
    compiler = functools.partial(compile_aten, strict=strict, frozen=weights - written)
    compiled = private.lower_to_aten(module, example_inputs, compiler, decompositions())
    if written and len(example_inputs) > 1:
        compiled = overlaps.guarded(compiled, module, example_inputs, written, strict=strict)
    return watched.graph(compiled, module, written)
