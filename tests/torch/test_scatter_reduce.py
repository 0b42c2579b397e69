import pytest
import torch

from lanewise.tensor.api.internal import internal
from tests.support import tensor_jit
from tests.support.backend import randint, randn

REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


@pytest.mark.parametrize("dim", [0, 1])
def test_every_reduction_with_and_without_the_input(dim):
    cases = [{"reduce": how, "include_self": own} for how in REDUCTIONS for own in (True, False)]

    @tensor_jit
    def ours(input, index, src):
        return [internal("scatter_reduce")(input, dim, index, src, **case) for case in cases]

    x, index, src = randn(21, 19), randint(0, 12, 20, 19), randn(20, 19, seed=1)
    src[3, 4] = torch.nan
    for case, got in zip(cases, ours(x, index, src)):
        want = x.scatter_reduce(dim, index, src, **case)
        torch.testing.assert_close(torch.from_dlpack(got), want, equal_nan=True)
