"""The `freeze` option: what is computed once, who shares it, and what is never stale."""

import gc
import tracemalloc

import pytest
import torch
from torch import nn

import lanewise as lw
from lanewise.torch import frozen


class Scaled(nn.Module):
    """Has a reduction over weights alone, which takes a launch of its own."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(6, 5))
        self.register_buffer("shift", torch.randn(5))

    def forward(self, x):
        return x * (self.weight.exp().sum(0) + self.shift)


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    gc.collect()
    with torch.no_grad():
        yield


def compiled(model, freeze=True, **settings):
    options = {"strict": True, "freeze": freeze}
    return torch.compile(model, backend="lanewise", fullgraph=True, options=options, **settings)


def launches(function, model, x):
    before = lw.counters()["launches"]
    torch.testing.assert_close(function(x), model(x))
    return lw.counters()["launches"] - before


def kept():
    return len(frozen._values._arrays)


def test_a_value_of_weights_alone_is_computed_once_for_all_shapes():
    model = Scaled()
    function = compiled(model)
    assert launches(function, model, torch.randn(3, 5)) > 1
    for shape in [(3, 5), (4, 5), (1, 5), (2, 7, 5)]:
        assert launches(function, model, torch.randn(shape)) == 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_weights_that_fill_several_panels(dtype):
    model, x = nn.Linear(24, 1100, dtype=dtype), torch.randn(7, 24, dtype=dtype)
    exact = x.double() @ model.weight.double().T + model.bias.double()
    torch.testing.assert_close(compiled(model)(x), exact.to(dtype))


def test_instances_share_a_compilation_and_no_weights():
    x, before = torch.randn(3, 5), kept()
    models = [Scaled() for _ in range(3)]
    functions = [compiled(model) for model in models]
    for expected_to_derive in (True, False):
        for function, model in zip(functions, models):
            assert (launches(function, model, x) > 1) == expected_to_derive
    assert kept() == before + 3


def test_deriving_values_leaves_no_temporaries_behind():
    class Totals(Scaled):
        def forward(self, x):
            return x * self.weight.cumsum(0).sort(0).values.sum(0)

    x, models = torch.randn(3, 5), [Totals() for _ in range(4)]
    for model in models:
        model.weight = nn.Parameter(torch.randn(200_000, 5))
    compiled(models[0])(x)
    lw.empty_cache()
    tracemalloc.start()
    try:
        for model in models[1:]:
            compiled(model)(x)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < model.weight.nbytes < peak


def test_derived_values_go_with_their_model():
    x, before = torch.randn(3, 5), kept()
    function = compiled(lambda model, x: model(x))
    function(first := Scaled(), x)  # PyTorch may hold on to the one that it traced
    for _ in range(5):  # later ones come to lie at the same addresses
        model = Scaled()
        torch.testing.assert_close(function(model, x), model(x))
        del model
        assert kept() == before + 1
    torch.testing.assert_close(function(first, x), first(x))


def test_without_freeze_even_a_hidden_write_is_seen():
    model, x = Scaled(), torch.randn(3, 5)
    function = compiled(model, freeze=False)
    function(x)
    model.weight.data.mul_(2)
    launches(function, model, x)


def test_values_are_computed_again_after_a_change_and_then_kept():
    model, x, before = Scaled(), torch.randn(3, 5), kept()
    function = compiled(model)
    function(x)
    model.load_state_dict(Scaled().state_dict())
    launches(function, model, x)
    model.shift = torch.randn(5)
    launches(function, model, x)
    assert launches(function, model, x) == 1
    assert kept() <= before + 2


def fused_step_on_one_element(model, x):
    weight = model[0].weight
    weight.grad = torch.zeros_like(weight)
    weight.grad[77, 101] = 50
    torch.optim.SGD([weight], lr=0.1, fused=True).step()


def compiled_step_on_one_element(model, x):
    weight = model[0].weight
    weight.grad = torch.zeros_like(weight)
    weight.grad[77, 101] = 50
    compiled(lambda: weight.sub_(weight.grad))()


def training_pass(model, x):
    model.train()(x * 3 + 1)
    model.eval()


CHANGES = {
    "fused optimiser": fused_step_on_one_element,
    "compiled step": compiled_step_on_one_element,
    "statistics": training_pass,
    "one element of a small tensor": lambda model, x: model[2].weight.data[3, 5].add_(9),
    "a large tensor": lambda model, x: model[0].weight.data.mul_(2),
    "the end of a large tensor": lambda model, x: model[0].weight.detach().numpy()[-1].fill(1),
    "one loaded element": lambda model, x: model[0].load_state_dict(edited(model[0].state_dict())),
}


def edited(state):
    state["weight"] = state["weight"].clone()
    state["weight"][77, 101] += 5
    return state


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_no_change_leaves_old_weights_in_use(mode):
    with mode():
        model = nn.Sequential(nn.Linear(128, 256), nn.BatchNorm1d(256), nn.Linear(256, 16)).eval()
        function, x = compiled(model), torch.randn(8, 128)
        for name, change in CHANGES.items():
            before = function(x)
            change(model, x)
            assert not torch.allclose(model(x), before, atol=1e-3), name
            torch.testing.assert_close(function(x), model(x), rtol=1e-4, atol=1e-4, msg=name)


def test_listening_to_optimisers_breaks_no_graph():
    model, x = Scaled(), torch.randn(3, 5)
    function, graphs = compiled(model), []
    function(x)
    model.weight.grad = torch.ones(6, 5)
    step = torch.optim.SGD(model.parameters(), lr=0.1).step
    torch.compile(step, backend=lambda graph, _: graphs.append(graph) or graph)()
    assert len(graphs) == 1
    launches(function, model, x)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_buffer_that_the_model_writes_is_not_frozen(mode):
    class Counting(Scaled):
        def forward(self, x):
            result = super().forward(x)
            self.shift += 1
            return result

    with mode():
        model, x = Counting(), torch.randn(3, 5)
        function, start = compiled(model), model.shift.clone()
        for step in range(3):
            expected = x * (model.weight.exp().sum(0) + start + step)
            torch.testing.assert_close(function(x), expected)


def test_tables_and_views_are_not_copied():
    class Lookup(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Parameter(torch.randn(50, 8, dtype=torch.bfloat16))

        def forward(self, ids):
            return nn.functional.embedding(ids, self.table * 2).float() + self.table[:3].float()

    model, before = Lookup(), kept()
    launches(compiled(model), model, torch.tensor([4, 0, 49]))
    assert kept() == before


def test_a_result_of_weights_alone_is_the_callers_own():
    model = Scaled()
    function = compiled(lambda: model.weight.exp())
    function().zero_()
    torch.testing.assert_close(function(), model.weight.exp())


def test_a_frozen_convolutional_network_compiles_nothing_for_a_new_image_size():
    model = nn.Sequential(
        *(nn.Conv2d(3, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU(), nn.AvgPool2d(3, 2, 1)),
        *(nn.Conv2d(32, 32, 3, 1, 1), nn.Conv2d(32, 32, 3, 2, 1, groups=32)),
    ).eval()
    function = compiled(model, dynamic=True)
    launches(function, model, torch.randn(2, 3, 40, 52))
    before = lw.counters()["compiles"]
    for shape in [(2, 3, 17, 131), (5, 3, 96, 30)]:
        launches(function, model, torch.randn(shape))
    assert lw.counters()["compiles"] == before
