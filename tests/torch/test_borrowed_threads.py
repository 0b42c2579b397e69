"""Kernels on PyTorch's own OpenMP threads."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from lanewise.runtime import borrowing, process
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
        loan[Loan.BARRED_UNTIL] = loan[Pool.JOB] = 0
        assert torch.equal(run(x, divisors), calls // divisors) and loan[Pool.JOB]
    loan[Loan.BARRED_UNTIL] = divisors[-5] = 0
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run(x, divisors)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_its_parents_threads(loan):
    run, x = compiled(lambda x: x * 3), randint(0, 9, 500_000)
    want = (x * 3).numpy()
    run(x)
    loan[Loan.BARRED_UNTIL] = 0
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            is_right = (run(x).numpy() == want).all()
            os._exit(not (is_right and process.saw_fork) or bool(borrowing._loans[private.LIBRARY]))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_openmps_threads_compute_in_the_default_mode_and_keep_their_own(loan):
    double, tiny = compiled(lambda x: x + x), torch.ones(1 << 22).int().view(torch.float32)

    def flushing():
        assert torch.set_flush_denormal(True)  # this thread's new team inherits it
        for _ in range(5):
            loan[Loan.BARRED_UNTIL] = 0
            assert (double(tiny).view(torch.int32) == 2).all()
        assert not (tiny + tiny).view(torch.int32).any()

    double(tiny)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(flushing).result()


def test_ctrl_c_stops_borrowed_threads(loan):
    run, x = compiled(lambda x: x.sin().sum(), dynamic=True), torch.rand(1 << 20)
    run(x.expand(2, -1))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    loan[Loan.BARRED_UNTIL] = loan[Pool.JOB] = 0
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            run(x.expand(1 << 30, -1))
    finally:
        signal.signal(signal.SIGALRM, before)
    assert loan[Pool.JOB] and not loan[Pool.PENDING]


@pytest.mark.parametrize(
    ("flags", "parents_addresses", "saw_fork", "is_forked"),
    [
        (0x400040, b"other", False, True),
        (0x400000, b"own", False, False),
        (0, b"other", False, False),
        (0, b"other", True, True),
        (0, b"own", False, True),
    ],
)
def test_a_fork_is_noticed_even_where_processes_have_no_flags(
    flags, parents_addresses, saw_fork, is_forked, tmp_path, monkeypatch
):
    for name, addresses in (("self", b"own"), (str(os.getppid()), parents_addresses)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "auxv").write_bytes(addresses)
    (tmp_path / "self/stat").write_text(f"7 (a) b) R 1 7 7 0 0 {flags} 0 0")
    monkeypatch.setattr(process, "saw_fork", saw_fork)
    assert borrowing._is_forked(tmp_path) == is_forked


def test_barred_threads_are_left_alone(loan):
    run, x = compiled(lambda x: x * 3), randint(0, 9, 500_000)
    before, loan[Loan.BARRED_UNTIL], loan[Pool.JOB] = loan[Loan.BARRED_UNTIL], 2**63 - 1, 0
    assert torch.equal(run(x), x * 3) and not loan[Pool.JOB]
    loan[Loan.BARRED_UNTIL] = before
