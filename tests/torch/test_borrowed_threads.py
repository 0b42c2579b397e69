"""Kernels on PyTorch's own OpenMP threads."""

import os
import signal
import sys

import pytest
import torch

from lanewise.runtime import borrowing
from lanewise.runtime.records import Loan, Pool
from lanewise.torch import private
from tests.support.backend import compiled, randint

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux borrows")


@pytest.fixture
def loan(set_threads):
    before = torch.get_num_threads()
    set_threads(2)
    torch.set_num_threads(3)  # one more than may take part
    borrowing.ready(private.LIBRARY)
    yield borrowing._loans[private.LIBRARY].words
    torch.set_num_threads(before)


def test_every_chunk_runs_once_and_faults_arrive(loan):
    run = compiled(lambda x, d: x.add_(1) // d)
    x, divisors = torch.zeros(200_001, dtype=torch.int64), randint(1, 9, 200_001)
    for calls in range(1, 20):
        loan[Loan.IS_BORROWING], loan[Pool.JOB] = True, 0
        assert torch.equal(run(x, divisors), calls // divisors) and loan[Pool.JOB]
    loan[Loan.IS_BORROWING], divisors[-5] = True, 0
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run(x, divisors)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_its_parents_threads(loan):
    run, x = compiled(lambda x: x * 3), randint(0, 9, 500_000)
    want = (x * 3).numpy()
    run(x)
    loan[Loan.IS_BORROWING] = True
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            is_right = (run(x).numpy() == want).all()
            os._exit(not is_right or borrowing._loans[private.LIBRARY] is not None)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
