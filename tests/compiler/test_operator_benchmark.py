from functools import partial

import lanewise as lw
from benchmarks.operators import regressions
from lanewise.explain.trials import calls
from lanewise.ir.sizes import hint
from lanewise.ops import TABLE
from lanewise.tracing import tree
from lanewise.tracing.call_trace import CallTrace
from lanewise.tracing.symbolic import unwrap
from lanewise.tracing.trace import trace


def test_every_operator_can_be_called_from_its_signature():
    def check(name):
        results = []
        tree.flatten([call() for _, call in calls(name, side=16)], results)
        sizes = [hint(unwrap(x.numel())) for x in results if isinstance(x, lw.Tensor)]
        assert len(sizes) > 0 and max(sizes) < 16**3, name  # or the benchmark runs out of memory

    next(calls("add", side=16))  # makes the operands
    for name in TABLE:
        trace(CallTrace(name), partial(check, name))  # other tests compile each operator


def test_a_regression_must_exceed_the_noise():
    before = [{"steady": 1.0, "noisy": 1.0, "gone": 1.0}, {"steady": 1.02, "noisy": 1.6}]
    after = [{"steady": 1.3, "noisy": 1.5, "new": 9.0}, {"steady": 1.3, "noisy": 1.5}]
    assert regressions(before, after) == {"steady": (1.01, 1.3)}
