"""Loops, branches and sizes that depend on data: imported, saved, and run at other sizes."""

import pytest
import torch
from torch import nn
from torch._higher_order_ops import scan
from torch.export import Dim
from torch.utils import _pytree as pytree

import lanewise as lw
from tests.programs.test_import import Calls, same
from tests.support.backend import assert_like_eager, compiled, randn


def reloaded(model, args, shapes, folder):
    lw.from_torch(model.eval(), args, dynamic_shapes=shapes).save(folder / "m.lw")
    return lw.load(folder / "m.lw")


def by_rows(function, folder, *args):
    return reloaded(Calls(function), args or (randn(6, 4),), [({0: Dim.DYNAMIC},)], folder)


def branching(x):
    def halve(x):
        return torch.cond(x.shape[0] > 4, lambda x: x / 2, lambda x: x.cumsum(0), (x,))

    return torch.cond(x.sum() > 0, lambda x: (x @ x.t() @ x).relu(), halve, (x,))


def looping(x):
    def step(count, total):
        return count + 1, total * 0.5 + x.sum(0)

    start = torch.zeros((), dtype=torch.int64), torch.zeros(4)
    return torch.while_loop(lambda count, total: count < x.shape[0], step, start)


def scanning(x):
    return scan(lambda h, row: ((h + row).tanh(), h * row), torch.zeros(4), x, reverse=True)


def uneven(x):
    return torch.cond(x.sum() > 0, lambda x: x[x[:, 0] > 0] * 2, lambda x: x[1:] + 1, (x,)).exp()


@pytest.mark.parametrize("function", [branching, looping, scanning, uneven])
def test_loops_and_branches_are_saved(function, tmp_path):
    program = by_rows(function, tmp_path)
    for x in (randn(3, 4) + 1, randn(3, 4) - 1, randn(9, 4) - 1):
        same(program(x), function(x))


@pytest.mark.filterwarnings("ignore:Pred is a Python constant")
@pytest.mark.parametrize("function", [branching, looping, scanning, uneven])
def test_loops_and_branches_compile(function):
    run = compiled(function, fullgraph=True)
    for x in (randn(5, 4) + 1, randn(5, 4) - 1):
        assert_like_eager(function, x, run=run)


def detections(x):
    """Thresholds, sorts and counts, as a detector's last steps do."""
    is_kept = x[:, 0] > 0
    boxes, scores = x[is_kept], x[:, 0][is_kept]
    best = boxes[scores.argsort(descending=True)[:3]] / x.abs().max().item()
    labels, inverse, counts = (boxes[:, 1] * 2).long().unique(True, True, True)
    repeated = labels.repeat_interleave(counts)
    runs = torch.unique_consecutive(x > 0, dim=0)
    spare = torch.arange((x[:, 1] > 0).sum().item())
    return best, inverse, repeated, runs, x.masked_select(x < -1), spare, boxes.shape[0]


def test_sizes_that_depend_on_data(tmp_path):
    program = by_rows(detections, tmp_path)
    assert program.outputs["output.4"].shape[0].startswith("u")
    lone = torch.cat([-randn(4, 4).abs(), torch.ones(1, 4)])
    for x in (randn(20, 4), lone, lone[:4]):
        same(program(x), detections(x))
    assert_like_eager(detections, randn(20, 4), run=compiled(detections, fullgraph=True))


def test_sizes_from_data_that_have_to_fit_each_other(tmp_path):
    def function(x):
        counts = torch.bincount((x > 0).long(), minlength=2)
        first, second = x.sort().values.split([counts[0].item(), counts[1].item()])
        return first, second.sum(), torch.bincount(x.abs().int(), x)

    program = by_rows(function, tmp_path, -torch.ones(5))
    for x in (randn(9), -torch.ones(2)):
        same(program(x), function(x))


def suppressing(x):
    """The count differs from round to round, and reaches zero."""

    def step(limit, total):
        return limit + 1, total + x[x > limit].softmax(0).square().sum()

    return torch.while_loop(lambda limit, _: limit < 3, step, (torch.zeros(()), torch.zeros(())))


def test_a_loop_whose_sizes_change(tmp_path):
    program = by_rows(suppressing, tmp_path, randn(6))
    program.warm({"s0": [5]})
    same(program(x := torch.tensor([0.5, 1.5, -1, 0.2, 1.2])), suppressing(x))


def test_an_assertion_on_data_is_checked_in_each_call(tmp_path):
    def function(x):
        count = (x > 0).sum().item()
        torch._check(count <= 3)
        return torch.zeros(count)

    program = by_rows(function, tmp_path, -torch.ones(5))
    assert program(torch.ones(3)).shape == (3,)
    with pytest.raises(lw.LanewiseError, match="<= 3"):
        program(torch.ones(4))


NETWORKS = {
    "lstm": lambda: nn.LSTM(5, 6, 2, bidirectional=True, proj_size=3),
    "gru": lambda: nn.GRU(5, 6, batch_first=True),
    "wide": lambda: nn.LSTM(5, 150, bias=False, dtype=torch.float64),  # its sums have two runs
    "rnn": lambda: nn.RNN(5, 6, nonlinearity="relu", bias=False),
}


@pytest.mark.filterwarnings("ignore:LSTM with projections", "ignore:The tensor attribute")
@pytest.mark.parametrize("name", NETWORKS)
def test_recurrent_networks_take_any_length(name, tmp_path):
    torch.manual_seed(0)
    model, dims = NETWORKS[name](), {0: Dim("outer"), 1: Dim("inner")}
    x, *others = (randn(*n, 5).to(model.weight_ih_l0) for n in [(4, 3), (9, 53), (3, 1)])
    program = reloaded(model, (x,), [dims], tmp_path)
    others[0][0, :3, 0] = torch.tensor([1e4, -1e4, torch.nan])
    for x in others:
        found = pytree.tree_map(torch.from_dlpack, program(x))
        torch.testing.assert_close(found, model(x), rtol=1e-5, atol=1e-5, equal_nan=True)
