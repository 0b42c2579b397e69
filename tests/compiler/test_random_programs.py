import pytest

from checks import random_programs


@pytest.mark.parametrize("seeds", range(0, 20, 10))
def test_jit_equals_eager_and_agrees_with_pytorch(each_isa, seeds):
    first = 1000 * len(each_isa) + seeds
    for seed in range(first, first + 10):
        random_programs.check(seed)
