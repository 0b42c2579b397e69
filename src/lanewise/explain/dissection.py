"""Compiles a call's graph again, this time keeping what each step is for, and runs it step by step.

A module has no trace of its graph, since it serves every graph with the same fingerprint.
"""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lanewise.compiler import cache, pipeline
from lanewise.compiler.lower.choose import choose_case
from lanewise.compiler.lower.steps import BySizeClass, Launches, flattened
from lanewise.explain.anatomy import Part
from lanewise.explain.code import KernelCode
from lanewise.ir.fingerprint import fingerprint
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import Evaluator, late_symbols
from lanewise.ir.sizes import Sym
from lanewise.runtime.counters import totals
from lanewise.runtime.executable import Executable
from lanewise.runtime.module import Launched, OnHost, Site
from lanewise.runtime.plan import Plan, bind
from lanewise.runtime.records import State
from lanewise.runtime.run import Run, first_frame

Launch: TypeAlias = tuple[Part, Executable, int]  # with the module that has it, and its site there

_MAX_SAMPLES = 256  # of a kernel's rounds whose bytes are counted one by one
_compiling = threading.Lock()  # a graph's scope serves one compilation at a time


@dataclass
class Work:
    """What one part did in one call."""

    runs: int = 0
    samples: int = 0
    read: Counter[Buffer] = field(default_factory=Counter)  # bytes, in the samples
    written: Counter[Buffer] = field(default_factory=Counter)

    def total(self, counted: Counter[Buffer]) -> int:
        return counted.total() * self.runs // self.samples


class Dissection:
    def __init__(self, plan: Plan) -> None:
        graph, self.device = plan.source(), plan.executable.device
        self._target, self._parameters = cache.target_of(self.device), fingerprint(graph).parameters
        with _compiling:
            hits = totals.cache_hits  # which are no part of what the call does
            module, assembler = pipeline.assemble(graph, self._target, self._parameters)
            totals.cache_hits = hits
        self._executable, self.schedule = cache.load(module, self.device), assembler.schedule
        self.graph, self._symbols = graph, assembler.symbols
        steps = [step for step in flattened(self.schedule.steps) if step in assembler.sites]
        self.parts = [Part(step) for step in steps if isinstance(step, Launches | BySizeClass)]
        self._parts = {site: part for part in self.parts for site in assembler.sites[part.step]}
        self._cases: dict[Executable, Launches] = {}

    def evaluator(self, plan: Plan) -> Evaluator:
        """Late sizes have their nominal values, until `survey` has seen the true ones."""
        keys = (each.atom if isinstance(each, Sym) else each for each in self._parameters)
        late = {atom: atom.hint for atom in self.schedule.scope.atoms if atom.kind == "late"}
        return Evaluator(dict(zip(keys, plan.numbers)) | late)

    def _step_through(
        self,
        plan: Plan,
        arrays: list[Any],
        threads: int,
        after: Callable[[Run, Launch, Site, float], None],
    ) -> None:
        def note(run: Run, owner: Executable, site: Site, seconds: float) -> None:
            if isinstance(site, Launched | OnHost):
                number = run.state[State.SITE]
                outer = number if owner is self._executable else run.state[State.ENTERED]
                after(run, (self._parts[outer], owner, number), site, seconds)

        own = bind(self._executable, plan.numbers, range(len(self.schedule.outputs)))
        assert own is not None
        own.step_through(arrays.copy(), threads, note)

    def survey(self, plan: Plan, arrays: list[Any], evaluate: Evaluator) -> dict[Part, Work]:
        """Run once, and see which parts run, how often and on how much."""
        found: defaultdict[Part, Work] = defaultdict(Work)
        given, frame = evaluate.known.copy(), first_frame(self._executable.module)
        previous: list[Any] = [None, 0]

        def count(run: Run, launch: Launch, site: Site, seconds: float) -> None:
            part, number = launch[0], site.number if isinstance(site, Launched) else 0
            continues, previous[:] = previous[0] is part and previous[1] < number, (part, number)
            work = found[part]
            work.runs += not continues
            if not continues and work.samples < _MAX_SAMPLES:
                late = late_symbols(*(size for x in part.step.buffers for size in x.shape))
                given.update((x.atom, run.state[frame + self._symbols[x]]) for x in late)
                evaluate.known = given.copy()
                work.samples += 1
                work.read.update(part.read(evaluate))
                work.written.update(part.written(evaluate))

        self._step_through(plan, arrays, 1, count)
        return {part: found[part] for part in self.parts if part in found}

    def timed(self, plan: Plan, arrays: list[Any], threads: int) -> dict[Launch, float]:
        """Run once, and give each launch that ran with its seconds."""
        seconds: defaultdict[Launch, float] = defaultdict(float)

        def stop(run: Run, launch: Launch, site: Site, taken: float) -> None:
            seconds[launch] += taken

        self._step_through(plan, arrays, threads, stop)
        return seconds

    def launches_of(self, launch: Launch) -> Launches:
        part, owner, _ = launch
        if isinstance(part.step, BySizeClass) and owner not in self._cases:
            (step,) = choose_case(part.step.task, owner.module.examples, self._target).steps
            assert isinstance(step, Launches)
            self._cases[owner] = step
        return self._cases[owner] if isinstance(part.step, BySizeClass) else part.step

    def code_of(self, launch: Launch, known: dict[Any, KernelCode]) -> KernelCode:
        """A fallback stands under its first kernel. `known` has the code of earlier launches."""
        module = launch[1].module
        site = module.sites[launch[2]]
        if isinstance(site, OnHost):
            number, kernel = 0, site.module.kernels[0]
        else:
            assert isinstance(site, Launched)
            number, kernel = site.number, module.kernels[site.kernel]
        function = self.launches_of(launch).launches[number].kernel
        source = kernel.code.decode() if kernel.group_size else None
        return known.setdefault(kernel, KernelCode(function, source))
