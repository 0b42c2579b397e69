from benchmarks.operators import regressions
from lanewise.explain.trials import calls
from lanewise.ops import TABLE


def test_every_operator_can_be_called_from_its_signature():
    assert [name for name in TABLE if not list(calls(name, side=16))] == []


def test_a_regression_must_exceed_the_noise():
    before = [{"steady": 1.0, "noisy": 1.0, "gone": 1.0}, {"steady": 1.02, "noisy": 1.6}]
    after = [{"steady": 1.3, "noisy": 1.5, "new": 9.0}, {"steady": 1.3, "noisy": 1.5}]
    assert regressions(before, after) == {"steady": (1.01, 1.3)}
