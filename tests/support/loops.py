"""Builds graphs of loops and branches by hand, in the forms that Python's own loops take."""

import numpy as np

from lanewise.compiler.cache import executable_for
from lanewise.errors import BoundsError
from lanewise.ir import control, dtypes, layout
from lanewise.ir.graph import Graph, current_graph
from lanewise.ops import control as nodes
from lanewise.ops import primitives
from lanewise.ops.bodies import Block, close
from lanewise.ops.dims import require_size
from lanewise.ops.promotion import as_value


def number(x):
    return as_value(x, dtypes.float64 if isinstance(x, float) else dtypes.int64)


def loop(count, body, *carried, condition=None):
    """`carried = body(i, *carried)`, `count` times or while `condition(*carried)` holds."""
    index, block = current_graph().scope.late_symbol(0), Block()
    block.parameters = [*map(block.stand_in, carried)]
    blocks = [block, Block(parameters=block.parameters)][: 1 + bool(condition)]
    with block.recording():
        block.results = [*body(index, *block.parameters)]
    if condition:
        with blocks[1].recording():
            blocks[1].results = [condition(*block.parameters)]
    (graph, *test), constants = close(blocks)
    op = control.Loop(graph, len(carried), index, count, *test)
    types = [(x.dtype, x.shape, x.strides) for x in carried]
    return primitives.add_node(op, [*carried, *constants], *types)


def branch(predicate, then, otherwise, *carried):
    blocks = Block(), Block()
    for block, function in zip(blocks, (then, otherwise)):
        block.parameters = [*map(block.stand_in, carried)]
        with block.recording():
            block.results = [*function(*block.parameters)]
    return nodes.branch(predicate, blocks, carried)


def same(*carried):
    return carried


def measured(value):
    symbol = current_graph().scope.late_symbol(0, low=dtypes.int64.lowest)
    nodes.measure(value, symbol)
    return symbol


def _checked(x, index):
    for i, size in zip(index, x.shape):
        for margin in (i, size - 1 - i):
            require_size(margin, BoundsError, "index %d is out of bounds for size %d", i, size)


def get(x, *index):
    """`x[index]`, at sizes, with bounds checks."""
    _checked(x, index)
    rest = range(len(index), x.ndim)
    steps = [*([] for _ in index), *([(k, 1)] for k in range(len(rest)))]
    return primitives.view(x, x.shape[len(index) :], [*index, *[0] * len(rest)], steps, rest)


def put(x, *index, to):
    _checked(x, index)
    patch = primitives.rearrange(to, [*[None] * len(index), *range(to.ndim)])
    return primitives.embed(x, patch, (*index, *[0] * to.ndim))


class Compiled:
    """`function` takes values, and returns its outputs and the final contents of some inputs."""

    def __init__(self, function, *examples, device="cpu"):
        self.graph = graph = Graph(device=device)
        with graph.recording():
            inputs = []
            for array in examples:
                shape = tuple(graph.scope.symbol(n, low=0) for n in array.shape)
                dtype = dtypes.as_dtype(array.dtype)
                inputs.append(primitives.add_input(dtype, shape, layout.dense_strides(shape)))
            results = function(*inputs)
            graph.writes = results[-1] if isinstance(results[-1], dict) else {}
            graph.outputs = [primitives.copy(x) for x in results if not isinstance(x, dict)]
        self._compiled, self._parameters = executable_for(graph)

    def bind(self, *arrays):
        evaluate = self.graph.scope.bind([n for array in arrays for n in array.shape])
        on_host = range(len(self.graph.outputs))
        return self._compiled.bind([*map(evaluate, self._parameters)], on_host)

    def __call__(self, *arrays):
        memory = [*arrays]
        self.bind(*arrays).run(memory)
        return [*map(np.asarray, memory[len(arrays) :])]
