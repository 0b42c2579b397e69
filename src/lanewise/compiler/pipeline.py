"""The passes, in order."""

from __future__ import annotations

import sys

from lanewise.compiler.fusion.epilogues import fuse_epilogues
from lanewise.compiler.fusion.fuse import fuse
from lanewise.compiler.lower.choose import choose_kernels
from lanewise.compiler.lower.memory import plan_memory
from lanewise.compiler.passes.decompose import decompose
from lanewise.compiler.passes.freeze import freeze
from lanewise.compiler.passes.pairs import pair_terms
from lanewise.compiler.passes.simplify import simplify
from lanewise.compiler.passes.weights import pack_weights
from lanewise.ir.graph import Graph, format_graph, verify
from lanewise.runtime import gpu as gpus
from lanewise.runtime import kernel_cache
from lanewise.runtime.float_mode import default_float_mode
from lanewise.runtime.program import Program
from lanewise.targets.cpu import isa

GRAPH_PASSES = (decompose, pair_terms, simplify, pack_weights)


@default_float_mode()
def compile_graph(graph: Graph) -> Program:
    gpu = None if graph.device == "cpu" else gpus.get(graph.device)
    machine = (gpu or isa.host()).machine
    for graph_pass in GRAPH_PASSES:
        graph = graph_pass(graph, machine)
        verify(graph)
        if kernel_cache.DEBUG:
            print(f"after {graph_pass.__name__}:\n{format_graph(graph)}", file=sys.stderr)
    graph, derived = freeze(graph, compile_graph)
    fusion = fuse(graph)
    fuse_epilogues(fusion)
    if kernel_cache.DEBUG:
        print(f"after fuse:\n{fusion}", file=sys.stderr)
    launches = choose_kernels(fusion, machine)
    regions = plan_memory(launches, {*fusion.inputs, *fusion.outputs})
    code = {
        kernel: (gpu if gpu and kernel.group_size else kernel_cache).load(kernel)
        for kernel in dict.fromkeys(x.kernel for x in launches)
    }
    libraries = [code[launch.kernel] for launch in launches]
    return Program(
        fusion.inputs, fusion.outputs, regions, launches, libraries, derived, graph.device
    )
