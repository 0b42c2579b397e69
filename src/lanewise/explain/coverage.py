"""Which dtypes an operator takes, and where it runs. Found by tracing it, so it cannot be stale."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.compiler.passes.decompose import decompose
from lanewise.errors import LanewiseError
from lanewise.explain.trials import valid_arguments
from lanewise.ir import dtypes
from lanewise.ir.dtypes import DType
from lanewise.ir.graph import Graph
from lanewise.ir.primitives import Algorithm
from lanewise.kernels.choice import has_kernel
from lanewise.ops import TABLE
from lanewise.targets.cpu import isa
from lanewise.targets.target import Target
from lanewise.tensor.api.derive import derive
from lanewise.tensor.tensor import Tensor, asarray
from lanewise.tracing import tree
from lanewise.tracing.trace import Trace, trace

_SIDE = 16


class Support(enum.Enum):
    RUNS, FALLS_BACK, REFUSED = range(3)


def coverage(name: str, device: str) -> dict[DType, Support]:
    """By the dtype of the operator's data. Nothing is compiled, and no device is opened."""
    function, _ = _example(name)
    found = dict.fromkeys(dtypes.ALL, Support.REFUSED)
    for dtype in found:
        try:
            graph = _traced(function, device, **arguments_for(name, dtype))
        except LanewiseError:
            continue
        if _has_kernels(graph):
            found[dtype] = Support.RUNS
        elif device != "cpu":
            graph.device = "cpu"
            found[dtype] = Support.FALLS_BACK if _has_kernels(graph) else Support.REFUSED
    return found


def arguments_for(name: str, dtype: DType) -> dict[str, Any]:
    """A valid call, with this dtype for its data. Indices and masks keep their own."""
    _, arguments = _example(name)
    parameters = TABLE[name].signature.parameters
    leaves: list[Any] = []
    tree.flatten(arguments, leaves)
    present = [leaf.dtype for leaf in leaves if isinstance(leaf, Tensor)]
    if "dtype" in parameters and "input" not in parameters:
        return arguments | {"dtype": dtype}
    data = dtypes.float32 if dtypes.float32 in present else present[0]

    def converted(leaf: Any) -> Any:
        is_data = isinstance(leaf, Tensor) and leaf.dtype is data
        return asarray(np.ones(leaf.shape, dtype.dtype), names=leaf.names) if is_data else leaf

    return dict(tree.map_leaves(converted, arguments))


@functools.cache
def _example(name: str) -> tuple[Callable[..., Any], dict[str, Any]]:
    function = derive(Tensor, TABLE[name])
    (_, arguments), *_ = valid_arguments(name, functools.partial(_traced, function, "cpu"), _SIDE)
    return function, arguments


def _traced(function: Callable[..., Any], device: str, /, **arguments: Any) -> Graph:
    recording = Trace(function.__name__, Graph(device=device))
    return trace(recording, lambda: function(**arguments)).graph


def _has_kernels(graph: Graph) -> bool:
    """Every device has loops, so only algorithms can be missing."""
    return all(
        has_kernel(node.op, node.inputs[0].dtype, is_gpu=graph.device != "cpu")
        for node in decompose(graph, Target(isa.host())).nodes
        if isinstance(node.op, Algorithm)
    )
