"""`from_torch`, against eager PyTorch."""

import dataclasses
import pickle

import numpy as np
import pytest
import safetensors.numpy
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.utils import _pytree as pytree

import lanewise as lw
from lanewise.torch import register_conversion
from lanewise.torch.aten.conversions.table import CONVERSIONS
from lanewise.torch.aten.decompositions import decompositions


class Mixed(nn.Module):
    """A transformer block beside a residual convolution. version1.lw was made from this."""

    def __init__(self):
        super().__init__()
        self.embedding, self.places = nn.Embedding(11, 16), nn.Embedding(40, 16)
        self.norm, self.qkv = nn.LayerNorm(16), nn.Linear(16, 48)
        self.head = nn.Linear(16, 11, bias=False)
        self.head.weight = self.embedding.weight
        self.conv, self.batch_norm = nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16)
        for tensor in (*self.norm.parameters(), *self.batch_norm.state_dict().values()):
            if tensor.ndim:
                tensor.detach().uniform_(0.5, 1.5)

    def forward(self, ids, *, mask, image, scale=1.0):
        batch, length = ids.shape
        x = self.norm(self.embedding(ids) + self.places(torch.arange(length)))
        q, k, v = self.qkv(x).view(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        seen = F.scaled_dot_product_attention(q, k, v, mask[:, None, None, :])
        x = x + F.gelu(seen.transpose(1, 2).reshape(batch, length, 16)) * scale
        features = F.max_pool2d(self.batch_norm(self.conv(image)).relu(), 3, 2, 1).mean((2, 3))
        logits = self.head(x + features[:, None])
        shifted = torch.full_like(x, -torch.inf)
        shifted[..., 1::2] = x[..., :8] / length**0.5
        return {"hidden": x, "logits": logits, "extra": (logits.max(-1), shifted, length + 1, None)}


def mixed_inputs(batch, length):
    torch.manual_seed(length)
    mask = torch.rand(batch, length) < 0.7
    mask[:, 0] = True
    keywords = {"image": torch.randn(batch, 3, 8, 8), "mask": mask, "scale": 0.5}
    return (torch.randint(11, (batch, length)),), keywords


def import_mixed():
    torch.manual_seed(0)
    batch, length, model = Dim("batch"), Dim("length", max=40), Mixed().eval()
    sequence = {0: batch, 1: length}
    shapes = {"ids": sequence, "mask": sequence, "image": {0: batch}, "scale": None}
    return model, lw.from_torch(model, *mixed_inputs(2, 5), shapes)


@pytest.fixture(scope="module")
def mixed():
    return import_mixed()


def same(got, want):
    def as_torch(x):
        return torch.from_dlpack(x) if isinstance(x, lw.Tensor) else x

    ours, theirs = ([*map(as_torch, pytree.tree_leaves(item))] for item in (got, want))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


@pytest.mark.parametrize("size", [(3, 7), (1, 1)])
def test_a_model_matches_eager_at_other_sizes(mixed, size):
    model, program = mixed
    args, kwargs = mixed_inputs(*size)
    result = program(*args, **kwargs)
    same(result, model(*args, **kwargs))
    assert list(result) == ["hidden", "logits", "extra"]
    assert pickle.loads(pickle.dumps(result))["extra"][0].indices.shape == size
    assert np.asarray(result["hidden"]).flags.c_contiguous


def test_tied_weights_are_stored_once_and_no_source_is(mixed, tmp_path):
    mixed[1].save(tmp_path / "m.lw")
    weights = safetensors.numpy.load_file(tmp_path / "m.lw")
    assert [weight.shape for weight in weights.values()].count((11, 16)) == 1
    contents = (tmp_path / "m.lw").read_bytes()
    assert b"self.conv" not in contents and b"/test_import.py" not in contents


def test_arguments_are_checked_by_name(mixed):
    _, program = mixed
    (ids,), keywords = mixed_inputs(3, 7)
    assert program.inputs["mask"] == (lw.bool, ("batch", "length"))
    with pytest.raises(lw.ShapeError, match=r"mask must .* not \(3, 6\); .*length is 7 in ids"):
        program(ids, **keywords | {"mask": keywords["mask"][:, :6]})
    with pytest.raises(lw.ArgumentError, match=r"scale was fixed as 0\.5"):
        program(ids, **keywords | {"scale": 2.0})
    with pytest.raises(lw.DTypeError, match=r"takes \(ids, \*, image, mask, scale\)"):
        program(ids, keywords["mask"], keywords["image"])
    with pytest.raises(lw.BoundsError):
        program(ids + 11, **keywords)


@dataclasses.dataclass
class Answer:
    total: torch.Tensor
    first: torch.Tensor
    cache: None = None


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.arange(6.0).view(2, 3))
        self.transposed = nn.Parameter(self.weight.detach().T)

    def forward(self, data):
        x, y = data["pair"]
        total = x[::2] * self.weight.sum(0) + y * self.transposed[:, 0]
        return Answer(total + 1 if y.shape[0] % 3 else total - 1, x)


def test_a_pt2_file_keeps_its_structure_and_its_assumptions(tmp_path):
    def data(rows):
        return {"pair": [torch.rand(2 * rows, 3), torch.rand(rows, 3)]}

    model, shapes = Nested(), [{"pair": [{0: Dim.AUTO}, {0: Dim.AUTO}]}]
    torch.export.register_dataclass(Answer, serialized_type_name="tests.Answer")
    torch.export.save(
        torch.export.export(model, (data(4),), dynamic_shapes=shapes), tmp_path / "m.pt2"
    )
    pytree._deregister_pytree_node(Answer)  # as in a process that never imports the model's code
    program = lw.from_torch(tmp_path / "m.pt2")
    given = data(5)
    result, expected = program(given), model(given)
    same(
        [result.total, result["first"], result[0]], [expected.total, expected.first, expected.total]
    )
    assert result.cache is None
    assert not np.shares_memory(result.first, given["pair"][0].numpy())
    assert list(program.inputs) == ["data.pair.0", "data.pair.1"]
    assert len(program._archive.weights) == 1
    with pytest.raises(lw.ShapeError, match=r"imported for sizes with .*% 3"):
        program(data(6))
    with pytest.raises(lw.DTypeError, match=r"data\.pair must be a tuple or list of 2"):
        program({"pair": given["pair"][:1]})


def test_derived_dims_and_sizes_computed_with_floats():
    def function(x, y):
        stretched = F.interpolate(x[None, None], scale_factor=1.5, mode="linear")
        return stretched, y[1:] + torch.arange(0.0, x.shape[0], 0.5)

    n, model = Dim("n", min=4, max=99), Calls(function)
    exported = torch.export.export(
        model, (torch.rand(6), torch.rand(13)), dynamic_shapes=[({0: Dim.AUTO},) * 2]
    )
    args = torch.rand(9), torch.rand(19)
    same(lw.from_torch(exported)(*args), function(*args))
    program = lw.from_torch(
        Calls(lambda y, x: y[1:].view(-1, 2).sum(1) * x),
        args[::-1],
        dynamic_shapes={"args": ({0: 2 * n + 1}, {0: n})},
    )
    same(program(torch.ones(9), torch.ones(4)), torch.full((4,), 2.0))
    for rows in (7, 10):
        with pytest.raises(lw.ShapeError, match="args_0 must have shape"):
            program(torch.ones(rows), torch.ones(rows // 2))


def test_interpolation_is_eagers_whether_or_not_a_size_changes():
    def function(x):
        return F.interpolate(x, scale_factor=1.1, mode="bilinear")

    x, dims = torch.rand(1, 2, 8, 20), {"args": ({2: Dim.AUTO},)}
    exported = torch.export.export(Calls(function), (x,), dynamic_shapes=dims)
    code, program = exported.graph_module.code, lw.from_torch(exported)
    assert exported.graph_module.code == code
    for image in (x, torch.rand(1, 2, 13, 20)):
        same(program(image), function(image))
    same(lw.from_torch(Calls(function), (image,), dynamic_shapes=dims)(x), function(x))
    pixels = (image * 255).byte()
    same(lw.from_torch(Calls(function), pixels)(pixels), function(pixels))


def with_dynamic_dims(function, example):
    dims = {0: Dim("batch"), 1: Dim("length")}
    model = function if isinstance(function, nn.Module) else Calls(function)
    return lw.from_torch(model, (example,), dynamic_shapes={"args": (dims,)})


@pytest.mark.parametrize("by_name", [False, True])
def test_dims_of_star_args_keep_their_names(by_name):
    shapes = ({0: Dim("rows")}, {0: Dim("columns")})
    program = lw.from_torch(
        Calls(torch.outer),
        (torch.ones(3), torch.ones(4)),
        dynamic_shapes={"args": shapes} if by_name else (shapes,),
    )
    assert [x.shape for x in program.inputs.values()] == [("rows",), ("columns",)]


def asserting(x):
    assert x.shape[1] > 1
    return x + 1


def pretending(x):
    return (x if x.shape[0] == 1 else x + 1) * (2 if torch.compiler.is_exporting() else 3)


BRANCHES = {
    "centring": (lambda x: x + 0 if x.shape[0] == 1 else x - x.mean(0), [(1, 3), (1, 1)]),
    "on both": (lambda x: x.abs() + 1 if x.numel() == 1 else x + 0, [(1, 1)]),
    "on large data": (lambda x: x + 0 if x.shape[1] > 1 else x.clamp(-99, 99), [(2, 1), (1, 1)]),
    "on nothing": (lambda x: x.sum() / max(x.shape[0], 1), [(0, 3)]),
    "raising": (asserting, [(2, 1), (1, 1)]),
    "to save work": (lambda x: x / x if x.shape[1] == 1 else x / x.mean(1, True), []),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_a_size_of_0_or_1_is_refused_only_where_the_model_gives_another_answer(name):
    function, refused = BRANCHES[name]
    program = with_dynamic_dims(function, torch.zeros(4, 2))
    for shape in [(2, 3), (1, 3), (2, 1), (1, 1), (0, 3)]:
        x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        if shape in refused:
            with pytest.raises(lw.ShapeError, match=r"imported for sizes with .* != [01]"):
                program(x)
        else:
            same(program(x), function(x))


def test_a_model_that_knows_it_is_exported_is_compared_with_another_export():
    program = with_dynamic_dims(pretending, torch.ones(4, 2))
    same(program(torch.ones(2, 1)), torch.full((2, 1), 4.0))
    with pytest.raises(lw.ShapeError, match="!= 1"):
        program(torch.ones(1, 2))


def test_checking_small_sizes_changes_neither_the_model_nor_the_random_state():
    class Remembering(nn.Module):
        def __init__(self):
            super().__init__()
            self.last, self.seen = None, []
            self.register_buffer("count", torch.zeros(()))

        def forward(self, *args):
            if args[0].shape[0] == 1:
                self.last = args[0].add_(1)
                self.seen.append(self.count.add_(1))
            return args[0] * 2

    model, example, state = Remembering(), torch.zeros(4, 2), torch.get_rng_state()
    with_dynamic_dims(model, example)
    assert (model.last, model.seen, model.count.item()) == (None, [], 0)
    assert not example.any() and torch.equal(torch.get_rng_state(), state)


def test_changing_the_model_changes_no_program():
    model, x = nn.Linear(3, 2), torch.rand(4, 3)
    program, expected = lw.from_torch(model, x), model(x)
    model.weight.detach().zero_()
    model.bias.untyped_storage().resize_(0)
    same(program(x), expected)


def test_all_that_is_missing_is_in_one_error():
    layers = Calls(torch.special.i0e), nn.BatchNorm1d(3), nn.Dropout(), Calls(torch.rand_like)
    with pytest.raises(lw.UnsupportedError) as caught:
        lw.from_torch(nn.Sequential(*layers), torch.rand(4, 3))
    caught.match(r"aten\.special_i0e\.default, at test_import\.py:\d+ in 0")
    caught.match(r"rand_like\.default, at test_import\.py:\d+ in 3")
    caught.match(r"(?s)dropout.*statistics: 1\.running_mean.*model\.eval\(\)")


class DynamicCache:
    pass


@pytest.mark.filterwarnings("ignore")
def test_known_failures_of_the_export_say_what_to_do():
    quantised = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(3, 2)))
    for model, advice in [
        (Calls(lambda x: (x, DynamicCache())), "use_cache=False"),
        (Calls(lambda x: (x, object())), "tuples, lists or dicts"),
        (Calls(lambda x: x if x.sum() > 0 else -x), "torch.cond"),
        (quantised, "0 was quantised by PyTorch.* in floats"),
    ]:
        with pytest.raises(lw.UnsupportedError, match=advice):
            lw.from_torch(model, torch.ones(2, 3))


def test_what_is_not_a_model_is_refused(tmp_path):
    with pytest.raises(lw.DTypeError, match="not function"):
        lw.from_torch(lambda x: x, torch.ones(1))
    (tmp_path / "m.pt2").write_bytes(b"no zip")
    with pytest.raises(lw.FormatError, match=r"cannot read .*m\.pt2"):
        lw.from_torch(tmp_path / "m.pt2")
    (tmp_path / "m.onnx").write_bytes(b"\x08\x0a\x12\x07pytorch")
    with pytest.raises(lw.FormatError, match="does not read ONNX"):
        lw.from_torch(tmp_path / "m.onnx")
    with pytest.raises(lw.ArgumentError, match="has its own inputs"):
        lw.from_torch(tmp_path / "m.pt2", torch.ones(1))


@torch.library.custom_op("lanewise_tests::centre", mutates_args=())
def centre(x: torch.Tensor, gain: float = 2.0) -> torch.Tensor:
    return (x - x.mean(0)) * gain


centre.register_fake(lambda x, gain=2.0: torch.empty_like(x))


def test_users_register_conversions_for_both_doors():
    model, x = Calls(centre), torch.rand(5, 3)
    exported = torch.export.export(model, (x[:4],), dynamic_shapes=[({0: Dim("rows")},)])
    register_conversion(centre)(lambda x, gain: (x - x.sum(0) / x.shape[0]) * gain)
    same(lw.from_torch(exported)(x), model(x))
    same(torch.compile(model, backend="lanewise", options={"strict": True})(x), model(x))
    for conversion, message in [
        (lambda x, gain: x * len(range(x.shape[0])), "would fix that dim"),
        (lambda x, gain: x * np.ones(3, np.float32), "an array of its own"),
    ]:
        register_conversion(centre)(conversion)
        with pytest.raises(lw.UnsupportedError, match=message):
            lw.from_torch(exported)


def test_a_users_conversion_replaces_a_rewrite_too():
    x = torch.rand(2, 2)
    register_conversion(torch.ops.aten.addbmm.default)(lambda x, *_, **__: x + 1)
    try:
        same(lw.from_torch(Calls(lambda x: x.addbmm(x[None], x[None])), x)(x), x + 1)
    finally:
        del CONVERSIONS["addbmm.default"]
        decompositions.cache_clear()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_one_row_of_a_half_type_has_the_bits_that_it_has_among_others(dtype):
    torch.manual_seed(0)
    model, x = nn.Linear(300, 75).to(dtype), torch.randn(7, 300).to(dtype)
    program = lw.from_torch(model, x, None, ({0: Dim("rows")},))
    torch.testing.assert_close(torch.from_dlpack(program(x[:1])), model(x[:1]))
    assert program(x[:1]).tolist() == program(x).tolist()[:1]
