"""Faults that other compilers have had."""

import pytest
import torch

from tests.support.backend import compiled
from tests.support.reported_cases import CASES

RTOL = {torch.float64: 2e-15, torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}


def observe(function, args):
    result = function(*args)
    outputs = list(result) if isinstance(result, tuple) else [result]
    if any(x.requires_grad for x in args):
        sum(x.sum() for x in outputs).backward()
    return [*outputs, *args, *(x.grad for x in args if x.grad is not None)]


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("name", CASES)
def test_reported(name):
    function, args = CASES[name]()
    run = compiled(function, dynamic=getattr(function, "dynamic", None))
    now_allowed = name.startswith("clamp_int8") and torch.__version__ >= "2.16"
    if name.endswith("_raises") and not now_allowed:
        with pytest.raises((RuntimeError, IndexError)) as eager:
            observe(*CASES[name]())
        with pytest.raises(eager.type) as ours:
            run(*args)
        assert (ours.type, str(ours.value)) == (eager.type, str(eager.value))
        return
    for got, want in zip(observe(run, args), observe(*CASES[name]()), strict=True):
        torch.testing.assert_close(
            got,
            want,
            equal_nan=True,
            check_stride=name.startswith("strides_"),
            rtol=RTOL.get(want.dtype, 0),
            atol=torch.finfo(want.dtype).tiny if want.is_floating_point() else 0,
        )
