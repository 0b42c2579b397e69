"""Tensors on a device: moving them, mixing them, and all that does not depend on a kernel."""

import copy
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from tests.support import ALL, assert_same, counting, laid_out, sample, tensor_jit
from tests.support.devices import on

pytestmark = pytest.mark.usefixtures("unoptimised")

NUMBERS = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def x(device):
    return lw.asarray(NUMBERS, names=("row", "column"), device=device)


def test_any_dtype_and_layout_survives_the_trip(device):
    rng = np.random.default_rng(0)
    with counting() as counts:
        for dtype in ALL:
            for shape in [(), (0, 3), (5,), (3, 1, 4, 2)]:
                array = laid_out(rng, sample(rng, shape, dtype, edges=0.2))
                moved = lw.asarray(array).to(device)
                assert (moved.device, moved.cpu().device) == (device, "cpu")
                assert_same(moved.cpu(), array)
    assert counts["launches"] == 0


def test_moving_copies_and_keeps_names_and_order(device, x):
    assert x.to(device) is x and x.to(f"{device.partition(':')[0]}:{x.__dlpack_device__()[1]}") is x
    back = x.T.cpu()
    assert (back.names, back.stride()) == (("column", "row"), (1, 4))
    back.zero_()
    assert_same(x, NUMBERS)
    assert lw.asarray(np.broadcast_to(NUMBERS, (5, 3, 4)), device=device).is_contiguous()
    other = lw.zeros(2, dtype=lw.float64).to(x)
    assert (other.device, other.dtype) == (device, lw.float32)


def test_views_share_the_devices_memory(x):
    x[1:, ::-1][:, 1:].copy_(7)
    want = NUMBERS.copy()
    want[1:, :3] = 7
    assert_same(x, want)
    assert_same(x[::-1, 1::2], want[::-1, 1::2])
    assert_same(x.view(lw.int16)[1], want.view(np.int16)[1])
    with pytest.raises(lw.ShapeError, match="aligned"):
        x.view(lw.int16)[0, 1:3].view(lw.int32)


@pytest.mark.falls_back
def test_overlapping_operands_are_read_before_they_are_written(any_device):
    line = lw.asarray(np.arange(2000, dtype=np.float32), device=any_device)
    line[1:].add_(line[:-1])
    assert_same(line[1:], np.arange(1, 3998, 2, dtype=np.float32))
    before = np.asarray(line)
    with counting() as grown:
        lw.jit(lambda a, b: a.add_(b))(line[1:], line[:-1])
    assert_same(line[1:], before[1:] + before[:-1])
    assert grown["fallbacks"] == 1


def test_python_gets_copies_that_refuse_writes(device, x):
    assert (x.tolist(), x[1, 2].item(), bool(x[0, 0])) == (NUMBERS.tolist(), 6, False)
    assert repr(x[0]).endswith(f"on {device})")
    with pytest.raises(ValueError, match="read-only"):
        x.numpy()[0] = 1
    with pytest.raises(lw.ArgumentError, match="only as a copy"):
        np.asarray(x, copy=False)
    with pytest.raises(lw.ArgumentError, match="without a copy"):
        lw.asarray(NUMBERS, device=device, copy=False)
    with pytest.raises(BufferError):
        np.from_dlpack(x)
    assert_same(np.from_dlpack(x, device="cpu"), NUMBERS)


def test_pickles_and_copies_stay_on_the_device(device, x):
    twins = [pickle.loads(pickle.dumps(x, protocol)) for protocol in (4, 5)]
    for twin in [*twins, copy.deepcopy(x)]:
        assert (twin.device, twin.names) == (device, x.names)
        assert_same(twin.add_(twin.clone()), NUMBERS * 2)
    assert_same(x, NUMBERS)
    copy.copy(x).add_(x.clone())
    assert_same(x, NUMBERS * 2)


def test_factories_take_a_device_or_follow_their_input(device, x):
    made = [lw.zeros(3, 4, device=device), lw.zeros_like(x), x.new_zeros(3, 4), x.new_tensor(0)]
    made += [lw.zeros_like(NUMBERS, device=device), lw.tensor([0.0], device=device)]
    assert [(each.device, np.asarray(each).any()) for each in made] == [(device, False)] * 6
    assert lw.zeros_like(x, device="cpu").device == "cpu"


def test_a_generator_gives_the_same_numbers_on_any_device(device, x):
    ours, theirs = lw.Generator(5), lw.Generator(5)
    for _ in range(2):
        drawn = lw.randn_like(x, generator=ours)
        assert drawn.device == device
        assert_same(drawn, lw.randn(3, 4, generator=theirs))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x, host: x + host,
        lambda x, host: NUMBERS * x,
        lambda x, host: lw.cat([x, host]),
        lambda x, host: host.add_(x),
        lambda x, host: host[0, 0].add_(x[0, 0]),
        lambda x, host: lw.neg(x, out=host),
        lambda x, host: lw.neg(host, out=x),
        lambda x, host: host[x.new_tensor([0], dtype=lw.int64)],
        lambda x, host: lw.jit(lambda a, b: a.exp() * b.exp())(x, host),
        lambda x, host: lw.jit(lambda a: a * host)(x),
        lambda x, host: lw.grad(lambda a, b: (a * b).sum())(x, host),
    ],
)
def test_mixed_devices_are_refused(any_device, mistake):
    device, x, host = any_device, on(any_device, NUMBERS), lw.tensor(NUMBERS)
    with pytest.raises(lw.DeviceError, match=rf"on {device}.*on cpu|on cpu.*on {device}"):
        mistake(x, host)
    assert_same(x, NUMBERS)
    assert_same(host, NUMBERS)


def test_an_empty_out_must_be_on_the_device(device, x):
    with pytest.raises(lw.DeviceError, match=f"must be on {device}"):
        lw.add(x, x, out=lw.empty(0))


def test_numbers_indices_and_copies_may_come_from_the_host(device, x):
    host = lw.zeros(4, 3).T
    host.copy_(x)
    assert_same(host, NUMBERS)
    x[[2, 0]] = NUMBERS[:2] * 2
    x[1] = NUMBERS[0]
    assert_same(x * lw.asarray(0.5), np.stack([NUMBERS[1], NUMBERS[0] / 2, NUMBERS[0]]))


def test_a_jitted_function_may_move_tensors_and_make_its_own(device):
    weights = on(device, NUMBERS)

    @tensor_jit
    def step(host, count):
        count += 1
        there = host.to(device) * weights + lw.arange(4) + lw.asarray([1.0, 2, 3, 4])
        assert (host.device, there.device) == ("cpu", device)
        return there, there.cpu()[1:], host[0]

    host, count = NUMBERS.copy(), np.zeros((), np.int64)
    for _ in range(2):
        there, back, view = step(host, count)
        assert [each.device for each in (there, back, view)] == [device, "cpu", "cpu"]
        assert_same(back, (host * NUMBERS + np.arange(1, 8, 2, dtype="f"))[1:])
        host += 1
    assert count == 2 and np.shares_memory(np.asarray(view), host)


def test_a_gradient_is_where_its_tensor_is(device, x):
    def loss(x, host):
        assert x.detach()[0, 1].item() == 1
        return (x * x * host.to(x.device)).sum()

    by_x, by_host = lw.grad(loss, (0, 1))(x, NUMBERS)
    assert (by_x.device, by_x.names, by_host.device) == (device, x.names, "cpu")
    assert_same(by_x, 2 * NUMBERS**2)
    assert_same(by_host, NUMBERS**2)


@pytest.mark.skipif(not os.environ.get("EVERY_CASE"), reason="it has many kernels")
def test_a_saved_program_runs_where_its_inputs_are(device):
    saved = Path(__file__).parents[1] / "programs" / "version1"
    program = lw.load(saved.with_suffix(".lw"))
    with np.load(saved.with_suffix(".npz")) as recorded:
        inputs = {name: recorded[name] for name in program.inputs}
        for where in (device, "cpu", device):
            for name, output in program.run(on(where, inputs)).items():
                assert output.device == where
                np.testing.assert_allclose(output, recorded[name], rtol=1e-4, atol=1e-5)
