"""Signals in mid-kernel."""

import _thread
import signal
import threading

import numpy as np
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from lanewise.compiler.lower.assemble import Assembler
from lanewise.compiler.lower.steps import Launches, Schedule
from lanewise.ir import lang
from lanewise.ir.dtypes import int64
from lanewise.ir.launch import Buffer
from lanewise.ir.scope import Scope
from lanewise.kernels.frame import kernel
from lanewise.runtime import interrupts
from lanewise.runtime.executable import Executable
from lanewise.runtime.plan import bind
from lanewise.targets.cpu import isa
from lanewise.targets.target import Target
from tests.support import assert_same, tensor_jit
from tests.support.signals import signals

LENGTH = 1 << 22
ROW = np.random.default_rng(0).random(LENGTH, np.float32)
ENDLESS = np.broadcast_to(ROW, (1 << 30, LENGTH))


def run_kernel(frame, items, cycles, buffer, array):
    schedule = Schedule(Scope(), [Launches([frame.launch(items, cycles)], [buffer], [])], [buffer])
    module = Assembler(schedule, Target(isa.host()), [], []).module()
    bind(Executable(module, "cpu"), []).launch([array])


ONE_ITEM = {
    "sum": lambda x: x.expand(8, -1).sum(),
    "softmax": lambda x: x[None].softmax(1),
    "cumsum": lambda x: x.cumsum(0),
    "sort": lambda x: x.sort().values,
    "median": lambda x: x.median(),
    "topk": lambda x: x.topk(LENGTH // 4).values,
    "mode": lambda x: x.mode().values,
    "scatter": lambda x: lw.zeros(4).scatter_add(0, (x * 4).long(), x),
    "product": lambda x: x.reshape(16, -1) @ x.reshape(-1, 16),
    "window": lambda x: lnp.move_median(x[: LENGTH // 8], 100_001),
}


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("name", ONE_ITEM)
def test_a_handler_that_returns_runs_in_mid_call_and_changes_nothing(name, count, set_threads):
    set_threads(count)
    function, small, sums = tensor_jit(ONE_ITEM[name]), np.ones(1 << 16, np.int32), []
    want, _ = function(ROW), lw.sum(small)
    with signals(lambda *_: sums.append(lw.sum(small).item())):
        got = function(ROW)
    assert_same(got, want)
    assert set(sums) <= {1 << 16} and (sums or count > 1)  # workers may do it all


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "work",
    [
        lambda x: x.sin().sum(),
        lambda x: (x - x.amax()).exp().sum(),
        lambda x: x.reshape(2, -1, LENGTH).var((1, 2)),
        lambda x: x[:, :64].sum(0),
        lambda x: lw.zeros(4).index_put([(x * 4).long()], x, accumulate=True),
    ],
    ids=["sum", "two passes", "two rows", "columns", "scatter"],
)
def test_a_handler_that_raises_ends_hours_of_work_and_nothing_is_written(work, count, set_threads):
    set_threads(count)
    function, target = tensor_jit(lambda x, y: (y.add_(1), work(x))), np.zeros(2, int)
    with signals(signal.default_int_handler) as readings, pytest.raises(KeyboardInterrupt):
        function(ENDLESS, target)
    assert readings.value == 3 and not target.any()
    assert lw.sum(np.ones(1 << 20, np.int32)).item() == 1 << 20


def test_a_signal_that_comes_between_two_looks_is_heard_before_anything_is_written(set_threads):
    set_threads(1)

    def step(x, cache, total):
        cache[1] = 5  # which is read next, and so has to be taken back
        total.add_((x + cache.cumsum(0)[2]).sin().sum())

    cache, total = np.zeros((2, 3), np.float32)
    with signals(signal.default_int_handler, jump=0), pytest.raises(KeyboardInterrupt):
        tensor_jit(step)(ROW, cache, total)
    assert not cache.any() and not total.any()


def test_writes_that_have_begun_are_finished(set_threads):
    set_threads(1)
    function, first, second = tensor_jit(lambda a, b: (a.sin_(), b.cos_())), ROW * 0 + 1, ROW * 0
    with signals(signal.default_int_handler) as readings:
        function(first, second)
    assert readings.value == 0 and first.max() < 1 and second.min() == 1


@pytest.mark.parametrize("shape", ["counted", "forever", "nested", "invoked"])
def test_any_loop_stops_within_a_few_allowances(shape):
    """The estimate of its cost is as wrong as can be, so it even starts with the GIL held."""

    def count_up(rounds):
        loops = {"counted": lambda: lang.loop(0, 1 << 62), "nested": lambda: lang.loop(0, 1 << 50)}
        with loops.get(shape, lang.forever)(), lang.loop(0, 5 if shape == "nested" else 1):
            rounds[0] += 1

    machine, buffer, array = isa.host().machine, Buffer(int64, (2,), (1,)), np.zeros(2, np.int64)
    with lang.function("count", machine) as routine:
        count_up(lang.pointer_argument(int64))
    with kernel("endless", machine) as frame:
        rounds = frame.pointer(buffer)
        lang.invoke(routine, rounds) if shape == "invoked" else count_up(rounds)
        rounds[1] = 1
    with signals(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        run_kernel(frame, 1, 1, buffer, array)
    assert 0 < array[0] < 2 * interrupts.ALLOWANCE and array[1] == 0


def test_a_caller_that_only_waits_for_a_worker_hears_ctrl_c(set_threads):
    set_threads(2)
    buffer, started = Buffer(int64, (1,), (1,)), np.zeros(1, np.int64)
    with kernel("lopsided", isa.host().machine) as frame, lang.forever():
        flag = frame.pointer(buffer)
        flag.atomic("max", frame.begin)
        lang.break_if((frame.begin == 0) & (flag.atomic("load") == 1))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, _thread.interrupt_main).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            run_kernel(frame, 2, 10**6, buffer, started)
    finally:
        signal.signal(signal.SIGINT, before)
    assert started[0] == 1


def test_the_earliest_fault_is_reported_and_ends_the_work(set_threads):
    set_threads(3)
    function = tensor_jit(lambda index, divisor: (lw.ones(3)[index] + 1 // divisor).sum())
    index, divisor = np.zeros((1 << 12, 1), int), np.ones((1, 1 << 22), int)
    index[-1], divisor[0, 5] = 7, 0
    with pytest.raises((lw.BoundsError, lw.ZeroDivisorError)) as shared:
        function(index, divisor)
    set_threads(1)
    with pytest.raises(shared.type):
        function(index, divisor)
