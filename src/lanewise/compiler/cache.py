"""Gives a graph its machine code. Only a graph that no cache has seen imports the passes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from lanewise import namespace
from lanewise.ir import sizes
from lanewise.runtime import gpu, interrupts, kernel_cache, module_cache, pool_code, runner, threads
from lanewise.runtime.cache_keys import key_of
from lanewise.runtime.executable import Executable
from lanewise.runtime.module import Choice, Derivation, Module
from lanewise.runtime.module_cache import Family, Numbers
from lanewise.runtime.plan import Plan, bind
from lanewise.targets.cpu import isa
from lanewise.targets.target import Target

if TYPE_CHECKING:
    from lanewise.ir.fingerprint import Parameter
    from lanewise.ir.graph import Graph


def target_of(device: str) -> Target:
    if device == "cpu":
        return Target(isa.host())
    return Target(isa.host(), gpu.get(device).machine, device.partition(":")[0])


def _compile_case(target: Target, choice: Choice, examples: Numbers) -> Module:
    with namespace.LOCK:
        from lanewise.compiler.pipeline import compile_case

        return compile_case(choice, examples, target)


def load(module: Module, device: str) -> Executable:
    return module_cache.load(module, device, partial(_compile_case, target_of(device)))


def _family(key: str, device: str, foreign: Sequence[Any] = ()) -> Family:
    family: Family = Family.of(key, device, foreign, partial(_compile_case, target_of(device)))
    return family


class CompiledGraph:
    """`source` gives the graph again. Only `explain` asks for it.

    `key` finds the module in any process, or is None if the graph holds a user's own function.
    """

    def __init__(self, family: Family, executable: Executable, source: Callable[[], Graph]) -> None:
        self._family, self._executable, self._source = family, executable, source
        self.key = family.key if family.is_portable else None
        self.device, self.derivations = executable.device, executable.module.derivations

    def bind(self, numbers: Numbers, to_host: Collection[int] = ()) -> Plan | None:
        """None if a guard of the compiler's fails. A new size class is compiled, and is no failure.

        `to_host` are the outputs to bring back from a GPU.
        """
        plan = bind(self._executable, numbers, to_host)
        if plan is not None:
            plan.source = self._source
        return plan

    def plan_of(self, derivation: Derivation) -> Plan:
        family = _family(derivation.key, self._executable.device)
        plan = bind(family.member_for(derivation.module), ())
        assert plan is not None
        return plan


def _routines_for(graph: Graph) -> list[kernel_cache.Routine]:
    """Those that its first run is likely to need."""
    if not (graph.outputs or graph.writes):
        return []
    elements = sum(sizes.hint(sizes.product(value.shape)) for value in graph.inputs)
    shares = elements >= runner.WORTH_SHARING and threads.get_num_threads() > 1
    return [runner.build, interrupts.attend, *[pool_code.share, pool_code.serve] * shares]


def executable_for(graph: Graph) -> tuple[CompiledGraph, list[Parameter]]:
    """Also returns the numbers of the graph's scope that `bind` takes the values of."""
    with namespace.LOCK:
        from lanewise.ir.control import has_effects, primitives_of
        from lanewise.ir.fingerprint import fingerprint

    if not (graph.outputs or graph.writes or any(map(has_effects, primitives_of(graph.nodes)))):
        graph = type(graph)()  # it only takes views, and all such graphs share one module
    found, target = fingerprint(graph), target_of(graph.device)
    family = _family(key_of(target, found.digest), graph.device, found.foreign)
    executable = family.find([parameter.hint for parameter in found.parameters])
    if executable is None:
        # The passes import kernels as they go.
        with kernel_cache.compiling_beside(_routines_for(graph)), namespace.LOCK:
            from lanewise.compiler.pipeline import compile_graph

            module = compile_graph(graph, target, found.parameters)
        executable = family.add(module)
    return CompiledGraph(family, executable, lambda: graph), found.parameters


def cached_executable(
    key: str, device: str, numbers: Numbers, source: Callable[[], Graph]
) -> CompiledGraph | None:
    """What another process has compiled under a `CompiledGraph.key`, for these parameters."""
    family = _family(key, device)
    executable = family.find(numbers)
    return None if executable is None else CompiledGraph(family, executable, source)
