"""Lets a CPU with bfloat16 dot products multiply two terms of a sum at a time.

Neighbours along K share the bits of one float32, so that all but the innermost instruction sees
an ordinary product of half the length.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from lanewise.compiler.passes.rewriter import Rewriter
from lanewise.compiler.passes.weights import unwidened
from lanewise.ir.algorithms import Matmul
from lanewise.ir.dtypes import bfloat16, float32
from lanewise.ir.graph import Graph, Value
from lanewise.ir.scope import Undecided
from lanewise.kernels.choice import is_thin
from lanewise.kernels.math.casts import pair
from lanewise.ops import primitives
from lanewise.targets.target import Target


def pair_terms(graph: Graph, target: Target) -> Graph:
    if not target.machine.has_bfloat16_dot:
        return graph
    rewriter = Rewriter(graph)
    with rewriter.new.recording() as new:
        for node in graph.nodes:
            new.origin, paired = node.origin, None
            if isinstance(node.op, Matmul):
                a, b = (unwidened(rewriter.values[x]) for x in node.inputs)
                with suppress(Undecided):
                    paired = _operands(a, b)
            kept = rewriter.keep(node)
            if paired:
                assert isinstance(kept.op, Matmul)
                kept.inputs, kept.op = paired, replace(kept.op, in_pairs=True)
    return rewriter.finish()


def _operands(a: Value, b: Value) -> tuple[Value, Value] | None:
    rows, length = a.shape[-2:]
    if a.dtype is not bfloat16 or b.dtype is not bfloat16 or length % 2 != 0:
        return None
    if not b.frozen and is_thin(rows, length, b.shape[-1]):  # memory is its limit
        return None
    return _paired(a, a.ndim - 1), _paired(b, b.ndim - 2)


def _paired(x: Value, dim: int) -> Value:
    halves = (primitives.window(x, {dim: (start, x.shape[dim] // 2, 2)}) for start in (0, 1))
    return primitives.pointwise(pair, *halves, dtype=float32)
