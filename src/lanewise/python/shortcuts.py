"""Writes one straight function for a call that keeps being repeated.

On a small array, the way from the guards through the call cache to the plan takes longer than the
kernel. A shortcut knows where that way leads. It serves only a call that writes nothing, so
whatever is unusual can be left to the long way, which starts again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeAlias

from lanewise.python.sources import Guards, PythonText
from lanewise.runtime import threads
from lanewise.runtime.counters import totals
from lanewise.runtime.plan import Plan
from lanewise.runtime.run import Run
from lanewise.runtime.watching import watching
from lanewise.tracing.bound import Bound
from lanewise.tracing.recipes import Earlier, Other

# Gives the function's result for a region's values, or None.
Shortcut: TypeAlias = Callable[[Sequence[Any]], Any]


def shortcut_to(
    call: Bound, key: Sequence[Hashable], guards: Guards, context: Sequence[Callable[[], Any]]
) -> Shortcut | None:
    """`call` has this key, and ends the function. Each of `context` must go on giving the same."""
    if not (call.is_pure and call.is_plain and call.plan.is_one_native_call):
        return None
    code = guards.code.copy()
    for text, part in zip(guards.key_parts(), key):
        code.add(f"if {text} != {code.text(part)}: return")
    for get, seen in [(watching.get, None), *((get, get()) for get in context)]:
        code.add(f"if {code.text(get)}() is not {code.text(seen)}: return")
    code.stop_forgiving()

    outputs = [code.assign(f"{code.text(allocate)}()") for allocate in call.plan.allocators]
    arrays = "".join(f"{text}," for text in (*guards.arrays(), *outputs))
    _run(call.plan, arrays, code)
    results: list[str] = []
    for recipe, make in zip(call.variant.results.recipes, call.makers):
        if isinstance(recipe, Other):
            results.append(code.text(make([], [], [])))
        elif isinstance(recipe, Earlier):
            results.append(results[recipe.position])
        else:
            results.append(code.assign(f"{code.text(make)}(({arrays}), (), ())"))
    build = call.makers[0]([], [], []).build
    code.add(f"return {code.text(build)}(values, ({', '.join(results)}))")
    return code.function()


def _run(plan: Plan, arrays: str, code: PythonText) -> None:
    run, abandon = code.text(plan.executable.runner), code.text(partial(_abandon, plan))
    code.add(f"state = {code.text(plan.state.copy)}()")
    code.add(f"pool, count = {code.text(threads.ready)}()" if plan.shares else "pool, count = 0, 1")
    code.add(f"try: launches = {run}((state, {arrays}), pool, count)")
    code.add(f"except BaseException: {abandon}(state); raise")
    code.add(f"if launches < 0: return {abandon}(state)")
    code.add(f"{code.text(totals)}.launches += launches")


def _abandon(plan: Plan, state: Any) -> None:
    Run(plan.executable, state, [], 0, 1).abandon()
