import pytest
import torch

from lanewise.torch import accelerate
from tests.support import counting
from tests.support.backend import assert_like_eager, compiled, randint, randn

Q = torch.tensor([0.1, 0.5, 1.0])
CALLS = {
    "mode": lambda x: x.round().mode(0).values.detach(),
    "median": lambda x: x.median(),
    "median of a dim": lambda x: x.median(1, keepdim=True),
    "nanmedian": lambda x: x.nanmedian(),
    "nanmedian of a dim": lambda x: x.nanmedian(0),
    "kthvalue": lambda x: x.kthvalue(7, 0),
    "topk": lambda x: x.topk(5, largest=False),
    "sort": lambda x: x.sort(0, descending=True),
    "argsort": lambda x: x.argsort(stable=True),
    "quantile": lambda x: x.quantile(0.3, 1, interpolation="higher"),
    "nanquantile": lambda x: x.nanquantile(Q, 0, keepdim=True),
}


def accelerated(function, launches=True):
    def run(*args):
        with accelerate(), counting() as grown:
            results = function(*args)
        assert (grown["launches"] > 0, grown["fallbacks"] > 0) == (launches, not launches)
        return results

    return run


@pytest.mark.parametrize("name", CALLS)
def test_values_strides_and_gradients(name):
    for x in (randn(67, 501), randn(67, 501).t().requires_grad_()):
        needs_no_sort = "quantile" in name and x.requires_grad and torch.__version__ >= "2.16"
        assert_like_eager(CALLS[name], x, run=accelerated(CALLS[name], not needs_no_sort))


def test_the_gradient_of_mode_goes_to_its_index():
    x = randint(0, 5, 50, 100).float().requires_grad_()
    values, indices = accelerated(torch.mode)(x)
    values.sum().backward()
    assert torch.equal(x.grad, torch.nn.functional.one_hot(indices, 100).float())


@pytest.mark.filterwarnings("error")
def test_out_forms():
    def f(x, values, indices, scaled):
        torch.mode(x.round(), 1, out=(values, torch.empty_like(indices)))
        torch.quantile(x, 0.5, 1, out=scaled)
        torch.sort(x, out=(x, torch.empty(0, dtype=torch.int64)))
        return torch.median(x, 1, out=(torch.empty(0), indices))

    args = randn(67, 71), torch.zeros(134)[::2], torch.zeros(67, dtype=torch.int64), torch.zeros(67)
    assert_like_eager(f, *args, run=accelerated(f))


def test_sort_keeps_the_order_of_dims():
    def f(x):
        return *x[:, ::2].sort(), *torch.sort(x, out=(torch.empty(0), torch.empty(0).long()))

    assert_like_eager(f, randn(134, 71).t(), run=accelerated(f))


def test_small_tensors_stay_with_pytorch():
    assert_like_eager(torch.sort, randn(9), run=accelerated(torch.sort, launches=False))
    with accelerate(), counting() as grown:
        randn(9).median(0)
    assert grown["fallbacks"] == 1


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x.kthvalue(72),
        lambda x: x.topk(3, 2),
        lambda x: x.t().sort(2),
        lambda x: x.quantile(1.5),
        lambda x: x.int().quantile(0.5),
        lambda x: x.bool().median(),
        lambda x: torch.mode(x, out=(torch.empty(0).double(), torch.empty(0).long())),
    ],
)
def test_mistakes_raise_pytorchs_errors(mistake):
    with pytest.raises((RuntimeError, IndexError)) as eager:
        mistake(randn(67, 71))
    with accelerate(), pytest.raises(eager.type) as ours:
        mistake(randn(67, 71))
    assert str(ours.value) == str(eager.value)


def test_it_lasts_until_every_request_is_undone():
    def launches():
        with counting() as grown:
            randn(67, 71).median(1)
        return grown["launches"]

    outer = accelerate()
    with accelerate():
        assert launches()
    assert launches()
    outer.undo()
    outer.undo()
    assert not launches()


def test_beside_pytorchs_other_machinery():
    def f(x):
        return x.quantile(0.25, -1) + x.median(-1).values

    x = randn(2, 67, 71)
    want, slope = f(x), torch.func.jvp(f, (x,), (x,))[1]
    with accelerate():
        for got in (compiled(f)(x), torch.vmap(f)(x), torch.inference_mode()(f)(x)):
            torch.testing.assert_close(got, want)
        torch.testing.assert_close(torch.func.jvp(f, (x,), (x,))[1], slope)
        assert f(x.to("meta")).shape == want.shape


def test_compiled_gradients_survive_undoing():
    def f(x):
        return x.quantile(0.25, -1) + x.median(-1).values

    x = randn(5, 7).requires_grad_()
    with accelerate():
        assert_like_eager(f, x)
    assert_like_eager(f, x)
