"""PyTorch's CUDA tensors.

Without a GPU, graphs are traced on fake tensors, and run on the stand-in driver. Its memory is the
host's, so a CPU tensor can play a CUDA one.
"""

import os
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import lanewise as lw
from lanewise.runtime import gpu
from lanewise.torch import accelerate, eager
from lanewise.torch.aten.decompositions import decompositions
from lanewise.torch.compile import partition
from tests.support.fake_cuda import fallbacks_on_cuda

aten = torch.ops.aten
CHOSEN = os.environ.get("LANEWISE_TEST_DEVICE", "")
emulated = pytest.mark.skipif(CHOSEN != "emulated-cuda", reason="plays a GPU")
on_a_gpu = pytest.mark.skipif(
    not (CHOSEN.startswith("cuda") and torch.cuda.is_available()), reason="needs PyTorch on a GPU"
)


def traced(function, tensors, devices):
    def flattened(*args):
        results = function(*args)
        return results if isinstance(results, tuple) else (results,)

    with FakeTensorMode():
        fakes = [torch.empty(x.shape, dtype=x.dtype, device=d) for x, d in zip(tensors, devices)]
        return make_fx(flattened, decompositions(), tracing_mode="fake")(*fakes)


def steps(function, *devices, shape=(4, 4), strict=False):
    """The device of each region of a graph, and the names of what PyTorch runs."""
    module = traced(function, [torch.empty(shape)] * len(devices), devices)
    split = partition._Partition(module.graph, strict, set())
    partition.compile_aten(module, strict=strict)
    return [
        str(partition.device_of(step[0])) if isinstance(step, list) else step.target.__name__
        for step in split._steps
        if isinstance(step, list) or step.op == "call_function"
    ]


def test_products_and_convolutions_are_left_to_the_libraries_even_if_strict():
    def layers(x, w):
        return aten.relu(aten.convolution(aten.exp(x), w, None, [1], [0], [1], False, [0], 1))

    found = steps(layers, "cuda", "cuda", shape=(4, 4, 4), strict=True)
    assert found == ["cuda:0", "convolution.default", "cuda:0"]
    assert steps(layers, "cpu", "cpu", shape=(4, 4, 4)) == ["cpu"]
    assert steps(lambda x: aten.mm(x * 2, x) + 1, "cuda:1") == ["cuda:1", "mm.default", "cuda:1"]


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_with_a_last_offset_keep_their_region(mode):
    bags = nn.EmbeddingBag(5, 4, mode=mode, include_last_offset=True)
    found = fallbacks_on_cuda(bags, torch.arange(4), torch.tensor([0, 1, 4]))
    assert found == ["aten._embedding_bag_backward.default"]


def test_layers_have_no_fallbacks_of_their_own_on_cuda():
    layers = nn.Conv1d(3, 3, 1), nn.BatchNorm1d(3), nn.LogSigmoid(), nn.Flatten(), nn.RMSNorm(6)
    model = nn.Sequential(*layers, nn.LSTMCell(6, 2))
    assert fallbacks_on_cuda(model, torch.ones(4, 3, 2)) == []


def test_the_rewrites_of_cudas_own_operators():
    """A PyTorch without CUDA lacks their kernels, so the layers on the CPU are the reference."""
    torch.manual_seed(0)
    rewrite, cell = decompositions().__getitem__, nn.LSTMCell(3, 3)
    x, h, c, of_h, of_c = (torch.randn(2, 3, requires_grad=True) for _ in range(5))
    normed, _ = rewrite(aten._fused_rms_norm.default)(x, [3], h[0], None)
    torch.testing.assert_close(normed, F.rms_norm(x, [3], h[0]))
    sums, wanted = (x @ cell.weight_ih.T, h @ cell.weight_hh.T), cell(x, (h, c))
    *found, gates = rewrite(aten._thnn_fused_lstm_cell.default)(
        *sums, c, cell.bias_ih, cell.bias_hh
    )
    torch.testing.assert_close(found, wanted)
    backward = rewrite(aten._thnn_fused_lstm_cell_backward_impl.default)
    of_sums, *others = backward(of_h, of_c, c, found[1], gates, True)
    slopes = torch.autograd.grad(wanted, (x, c, cell.bias_ih), (of_h, of_c))
    torch.testing.assert_close((of_sums @ cell.weight_ih, *others), slopes)


def test_a_region_keeps_to_one_device():
    def both(x, y):
        return x.exp(), y.exp(), aten._to_copy(x.sin(), device=y.device) + y

    assert steps(both, "cpu", "cuda") == ["cpu", "cuda:0", "cpu", "_to_copy.default", "cuda:0"]
    with pytest.raises(lw.UnsupportedError, match="between devices"):
        steps(both, "cpu", "cuda", strict=True)
    assert steps(lambda x, y: y * x.sum(), "cpu", "cuda", strict=True) == ["cpu", "cuda:0"]


def test_other_gpus_stay_on_their_own_kernels():
    assert steps(lambda x: x.exp().sin(), "xpu") == ["exp.default", "sin.default"]
    with mock.patch.object(torch.version, "hip", "7.0"):
        with pytest.raises(lw.UnsupportedError, match="rocm"):
            steps(torch.exp, "cuda", strict=True)
    with FakeTensorMode(), pytest.raises(lw.DeviceError, match="xpu"):
        with mock.patch("lanewise.tensor.interop.torch_loans.refuse_indirect"):  # as it is fake
            lw.asarray(torch.empty(3, device="xpu"))


@contextmanager
def playing_cuda(stream=0, capturing=False):
    allocate = torch.empty_strided
    patches = [
        (torch.Tensor, "is_cuda", property(lambda x: x.ndim > 0)),
        (torch, "empty_strided", lambda *args, dtype, device: allocate(*args, dtype=dtype)),
        (torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=stream)),
        (torch.cuda, "is_current_stream_capturing", lambda: capturing),
    ]
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        yield


@emulated
@pytest.mark.parametrize("stream", [0, 77])
def test_a_region_runs_in_the_order_of_the_current_stream(device, stream):
    from tests.support import emulated_cuda

    def step(x, total, scale):
        return aten.copy_(total, total + x * scale), x.t() * scale

    data, x, total, scale = torch.arange(12.0).view(3, 4), *torch.zeros(2, 3, 4), torch.tensor(3.0)
    module = traced(step, [x, total, scale], ["cuda", "cuda", "cpu"])
    emulated_cuda.enqueue(stream, lambda: x.copy_(data))
    with playing_cuda(stream):
        _, scaled = partition.compile_aten(module, strict=True)(x, total, scale)
    emulated_cuda.drain(stream)
    assert torch.equal(total, data * 3) and torch.equal(scaled, data.T * 3)
    assert scaled.stride() == (1, 4)


@emulated
def test_layers_that_differ_on_cuda(device):
    def layers(x, mean, variance):
        y, *kept = aten._native_batch_norm_legit_no_training(x, None, None, mean, variance, 0, 0.5)
        return aten._softmax(y, 1, True), *kept

    x, mean, variance = torch.arange(6.0).view(2, 3).half(), torch.ones(3), torch.full((3,), 3.5)
    module = traced(layers, [x, mean, variance], ["cuda"] * 3)
    with playing_cuda():
        results = partition.compile_aten(module, strict=True)(x, mean, variance)
    gpu.get(device).finish()
    torch.testing.assert_close(results, ((x.float() / 2).softmax(1), mean, mean / 2))


@emulated
def test_an_empty_bag_has_no_row_for_its_maximum(device):
    def bags(table, indices, offsets):
        return tuple(aten._embedding_bag(table, indices, offsets, False, 2, False, None, True, 2))

    table = torch.tensor([[1.0, 8], [3, 4], [9, 9]])
    args = table, torch.tensor([0, 1, 2]), torch.tensor([0, 0, 2, 3])  # the last bag is padding
    module = traced(bags, args, ["cuda"] * 3)
    with playing_cuda():
        result, _, sizes, rows = partition.compile_aten(module, strict=True)(*args)
    gpu.get(device).finish()
    assert result.tolist() == [[0, 0], [3, 8], [0, 0]] and sizes[:3].tolist() == [0, 2, 0]
    assert rows.tolist() == [[-1, -1], [1, 0], [-1, -1]]


@emulated
def test_accelerate_runs_on_the_tensors_device_except_in_a_capture(device):
    x = torch.randperm(36, generator=torch.Generator().manual_seed(0)).view(4, 9)
    median = eager._statistic("median.dim", 1, (1, False), torch.device("cuda", 0))
    with playing_cuda(77, capturing=True):
        assert median(x) is None
    with playing_cuda():
        found = median(x)
    gpu.get(device).finish()
    torch.testing.assert_close(found, list(x.median(1)))


@pytest.fixture(params=["default", "side"])
def in_a_stream(request, device):
    with torch.cuda.device(torch.empty(0, device=device).device):
        with torch.cuda.stream(torch.cuda.Stream() if request.param == "side" else None):
            torch.manual_seed(0)
            yield


@on_a_gpu
def test_dlpack_with_pytorch(device, in_a_stream):
    base = torch.randn(2048, 2048, device=device)
    for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.bool):
        theirs = (base @ base).to(dtype).T
        assert torch.from_dlpack(lw.asarray(theirs)).data_ptr() == theirs.data_ptr()
        ours = lw.asarray(theirs.clone()).sort(1).values
        torch.zeros_like(theirs)  # takes the clone's memory
        assert torch.equal(torch.from_dlpack(ours).double(), theirs.double().sort(1).values)


@on_a_gpu
def test_training_through_torch_compile(device, in_a_stream):
    def model(x, kernel, weight):
        features = F.layer_norm(F.gelu(F.conv2d(x, kernel)).flatten(1), (144,))
        return (features @ weight).softmax(1).median(1).values.sum()

    shapes = (5, 3, 8, 8), (4, 3, 3, 3), (144, 7)
    inputs = [torch.randn(s, dtype=torch.float64, device=device).requires_grad_() for s in shapes]
    compiled = torch.compile(model, backend="lanewise", options={"strict": True})
    got, want = (torch.autograd.grad(f(*inputs), inputs) for f in (compiled, model))
    torch.testing.assert_close(got, want)


@on_a_gpu
def test_accelerate(device, in_a_stream):
    x = torch.randint(0, 50, (8, 5000), device=device).float()
    calls = [
        lambda: x.mode(1).values,
        lambda: x.median(1).values,
        lambda: x.kthvalue(9, 1).values,
        lambda: x.topk(9, 1).values,
        lambda: x.sort(dim=1, stable=True).indices,
        lambda: x.quantile(0.5, 1, interpolation="lower"),
    ]
    for call in calls:
        before = lw.counters()["launches"]
        with accelerate():
            got = call()
        assert lw.counters()["launches"] > before
        assert torch.equal(got, call())
