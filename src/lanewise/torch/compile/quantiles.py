"""Keeps `quantile` whole, where PyTorch's tracing would turn it into a sort."""

from __future__ import annotations

from typing import Any

import torch
from torch import fx

from lanewise.torch import private
from lanewise.torch.aten.dtypes import obstacle

_NAMES = ("quantile", "nanquantile")


def _in_pytorch(x: Any, q: Any, dim: Any, keepdim: bool, method: str, skip_nan: bool) -> Any:
    function = torch.nanquantile if skip_nan else torch.quantile
    return function(x, q, dim, keepdim, interpolation=method)


_library = torch.library.Library("lanewise", "FRAGMENT")
for _overload, _q in (("Tensor", "Tensor"), ("Scalar", "float")):
    _library.define(
        f"quantile.{_overload}(Tensor x, {_q} q, int? dim, bool keepdim, str method, bool skip_nan)"
        " -> Tensor"
    )
    for _key in ("CPU", "CUDA"):
        _library.impl(f"quantile.{_overload}", _in_pytorch, _key)
    torch.library.register_fake(f"lanewise::quantile.{_overload}", _in_pytorch, lib=_library)


def _whole(name: str) -> Any:
    """Gradients are left to PyTorch's own formula, whose sort is compiled too."""

    def quantile(
        input: Any,
        q: Any,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Any:
        arguments = input, q, dim, keepdim, interpolation, name == "nanquantile"
        if obstacle([input, q]) or private.is_tracked(input, q):
            return _in_pytorch(*arguments)
        overloads = torch.ops.lanewise.quantile
        return (overloads.Tensor if isinstance(q, torch.Tensor) else overloads.Scalar)(*arguments)

    return quantile


def keep_whole(module: fx.GraphModule) -> None:
    """Change a graph of PyTorch's Python functions, such as Dynamo's."""
    targets = {target: name for name in _NAMES for target in (name, getattr(torch, name))}
    calls = (node for node in module.graph.nodes if node.op in ("call_function", "call_method"))
    found = [node for node in calls if node.target in targets and "out" not in node.kwargs]
    for node in found:
        node.op, node.target = "call_function", _whole(targets[node.target])
    if found:
        module.recompile()
