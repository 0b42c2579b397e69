"""The passes, in order."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from lanewise.compiler.fusion.epilogues import fuse_epilogues
from lanewise.compiler.fusion.fuse import Fusion, fuse
from lanewise.compiler.fusion.small_loops import fuse_small_loops
from lanewise.compiler.fusion.swaps import swap_carries
from lanewise.compiler.lower.assemble import Assembler
from lanewise.compiler.lower.choose import choose_case, choose_kernels
from lanewise.compiler.lower.memory import plan_memory
from lanewise.compiler.lower.steps import Schedule
from lanewise.compiler.passes.carries import trim_carries
from lanewise.compiler.passes.decompose import decompose
from lanewise.compiler.passes.fills import drop_dead_fills
from lanewise.compiler.passes.freeze import freeze
from lanewise.compiler.passes.hoist import hoist_invariants
from lanewise.compiler.passes.pairs import pair_terms
from lanewise.compiler.passes.scans import expand_scans
from lanewise.compiler.passes.selections import select_for_branches
from lanewise.compiler.passes.short_dims import fix_short_dims, fold_reductions
from lanewise.compiler.passes.simplify import simplify
from lanewise.compiler.passes.weights import pack_weights
from lanewise.compiler.passes.writes import place_writes
from lanewise.errors import CompilerBugError
from lanewise.ir import sizes
from lanewise.ir.control import Ordered
from lanewise.ir.fingerprint import fingerprint
from lanewise.ir.graph import Graph, format_graph, verify
from lanewise.runtime import kernel_cache
from lanewise.runtime.cache_keys import key_of
from lanewise.runtime.float_mode import default_float_mode
from lanewise.runtime.module import Choice, Derivation, Header, Module
from lanewise.targets.target import Target

Pass = Callable[[Any, Target], Any]


def _in_bodies_too(graph_pass: Callable[[Graph, Target], Graph]) -> Pass:
    """The pass must give nodes of its own, or follow one that does."""

    @functools.wraps(graph_pass)
    def run(graph: Graph, target: Target) -> Graph:
        graph = graph_pass(graph, target)
        for node in graph.nodes:
            if isinstance(node.op, Ordered):
                node.op = node.op.map_bodies(lambda x: run(replace(x, device=graph.device), target))
        return graph

    return run


PASSES: tuple[Pass, ...] = (
    # From graph to graph
    _in_bodies_too(decompose),
    _in_bodies_too(pair_terms),
    _in_bodies_too(expand_scans),
    fix_short_dims,
    _in_bodies_too(simplify),
    trim_carries,
    select_for_branches,
    pack_weights,
    hoist_invariants,  # takes the packing out of bodies
    trim_carries,  # and the operands that only that needed
    freeze,  # cuts out the packing
    _in_bodies_too(drop_dead_fills),
    _in_bodies_too(fold_reductions),
    place_writes,  # nothing may merge or drop nodes after it
    # To groups of nodes that share a kernel
    fuse,
    fuse_epilogues,
    swap_carries,
    fuse_small_loops,
    # To a schedule of steps
    choose_kernels,
    plan_memory,
)


def schedule_of(graph: Graph, target: Target) -> Schedule:
    form: Any = graph
    for each in PASSES:
        form = each(form, target)
        if isinstance(form, Graph):
            verify(form)
        if kernel_cache.DEBUG and isinstance(form, Graph | Fusion):
            shown = format_graph(form) if isinstance(form, Graph) else form
            print(f"after {each.__name__}:\n{shown}", file=sys.stderr)
    assert isinstance(form, Schedule)
    return form


@default_float_mode()
def assemble(graph: Graph, target: Target, parameters: Sequence[Any]) -> tuple[Module, Assembler]:
    """The module, and what knows the part of the graph that each of its sites serves."""
    with graph.scope.compiling():
        schedule = schedule_of(graph, target)
        assembler = Assembler(schedule, target, parameters, graph.scope.compiler_guards())
        modules: dict[str, Module] = {}
        derivations = []
        for buffer, (own, sources) in schedule.derived.items():
            key = key_of(target, fingerprint(own).digest)
            if key not in modules:
                modules[key] = compile_graph(own, target, ())
            size = sizes.hint(sizes.product(buffer.shape)) * buffer.dtype.itemsize
            derivations.append(Derivation(modules[key], key, sources, size))
        return assembler.module(derivations), assembler


def compile_graph(graph: Graph, target: Target, parameters: Sequence[Any] | None = None) -> Module:
    """`parameters` are those of the graph's fingerprint."""
    parameters = fingerprint(graph).parameters if parameters is None else parameters
    return assemble(graph, target, parameters)[0]


@default_float_mode()
def compile_case(choice: Choice, examples: Sequence[int | float], target: Target) -> Module:
    """The size class of one step that serves these parameters."""
    schedule = plan_memory(choose_case(choice.task, examples, target), target)
    scope = schedule.scope
    parameters = [
        scope.syms[x.number] if isinstance(x, sizes.Atom) else x for x in scope.parameters
    ]
    module = Assembler(schedule, target, parameters, scope.compiler_guards()).module()
    if module.registers > Header.CASE_WORDS:
        raise CompilerBugError(f"a size class needs {module.registers} registers")
    return module
