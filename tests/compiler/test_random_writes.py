import pytest

from checks import random_writes


@pytest.mark.parametrize("seed", [*range(14), 282])
def test_writes_loops_and_failures_leave_what_numpy_does(seed):
    assert random_writes.check(seed), "it ran in Python"
