"""Writes one straight function for a call that keeps being repeated.

On a small array, the way from the guards through the call cache to the plan takes longer than the
kernel. A shortcut knows where that way leads. It serves only a call that writes nothing, so
whatever is unusual can be left to the long way, which starts again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from lanewise.python.exits import Exit
from lanewise.python.sources import Guards, PythonText
from lanewise.runtime import threads
from lanewise.runtime.counters import totals
from lanewise.runtime.plan import Plan
from lanewise.runtime.run import Run
from lanewise.runtime.watching import watching
from lanewise.tensor.tensor import Tensor
from lanewise.tracing.bound import Bound
from lanewise.tracing.recipes import Earlier, OnArray, Other

# Gives the function's result for a region's values, or None.
Shortcut: TypeAlias = Callable[[Sequence[Any]], Any]


def shortcut_to(
    call: Bound, key: Sequence[Hashable], guards: Guards, context: Sequence[Callable[[], Any]]
) -> Shortcut | None:
    """`call` has this key. Each of `context` must go on giving the same."""
    if not (call.is_pure and call.is_plain and call.plan.is_one_native_call):
        return None
    if _exit_of(call).stop is not None:
        return None
    code = guards.code.copy()
    for text, part in zip(guards.key_parts(), key):
        code.add(f"if {text} != {code.text(part)}: return")
    for get, seen in [(watching.get, None), *((get, get()) for get in context)]:
        code.add(f"if {code.text(get)}() is not {code.text(seen)}: return")
    code.stop_forgiving()

    outputs = [code.assign(f"{code.text(allocate)}()") for allocate in call.plan.allocators]
    arrays = [*guards.arrays(), *outputs]
    _run(call.plan, arrays, code)
    code.add(f"return {_result(call, arrays, code)}")
    return code.function()


def _exit_of(call: Bound) -> Exit:
    return cast(Exit, cast(Other, call.variant.results.recipes[0]).leaf)


def _result(call: Bound, arrays: list[str], code: PythonText) -> str:
    exit_, recipes, results = _exit_of(call), call.variant.results.recipes, list[str]()
    if exit_.lone is np.ndarray and isinstance(last := recipes[-1], OnArray) and not last.place:
        return arrays[last.slot]
    for recipe, make in zip(recipes, call.makers):
        if isinstance(recipe, Other):
            results.append(code.text(make([], [], [])))
        elif isinstance(recipe, Earlier):
            results.append(results[recipe.position])
        else:
            results.append(code.assign(f"{code.text(make)}({_tuple(arrays)}, (), ())"))
    if exit_.lone is Tensor:
        return results[-1]
    return f"{code.text(exit_.build)}(values, {_tuple(results)})"


def _tuple(texts: Sequence[str]) -> str:
    return f"({''.join(f'{text},' for text in texts)})"


def _run(plan: Plan, arrays: list[str], code: PythonText) -> None:
    run, abandon = code.text(plan.executable.runner), code.text(partial(_abandon, plan))
    code.add(f"state = {code.text(plan.state.copy)}()")
    code.add(f"pool, count = {code.text(threads.ready)}()" if plan.shares else "pool, count = 0, 1")
    code.add(f"try: launches = {run}({_tuple(['state', *arrays])}, pool, count)")
    code.add(f"except BaseException: {abandon}(state); raise")
    code.add(f"if launches < 0: return {abandon}(state)")
    code.add(f"{code.text(totals)}.launches += launches")


def _abandon(plan: Plan, state: Any) -> None:
    Run(plan.executable, state, [], 0, 1).abandon()
