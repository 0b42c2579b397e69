"""What format version 1 promises. A failure here means that saved files would stop working."""

import functools
import operator
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import lanewise as lw
from checks.mutated_programs import try_seed
from lanewise.programs import vocabulary
from tests.support.saved_programs import (
    ROWS,
    VERSION_1,
    VERSION_2,
    controlled,
    dense_layers,
    dense_reference,
    floats,
    node,
    put_together,
    random_floats,
    take_apart,
)

HERE = Path(__file__).parent


def spelled(kinds):
    return " | ".join(kind.value for kind in kinds)


def test_saved_operators_keep_their_names_and_parameters():
    """A new operator gets a line in that file. No line may ever change or go."""
    lines = [
        f"{name}({', '.join(f'{key}: ' + spelled(kinds) for key, kinds in parameters.items())})"
        for name in sorted(vocabulary.OPERATORS)
        for parameters in [vocabulary.parameters_of(name)]
    ]
    assert lines == (HERE / "operators.txt").read_text().splitlines()


def test_a_version_1_file_gives_the_answers_that_pytorch_gave():
    program = lw.load(VERSION_1)
    with np.load(HERE / "version1.npz") as recorded:
        outputs = program.run({name: recorded[name] for name in program.inputs})
        assert list(outputs) == ["hidden", "logits", "extra.0.values", "extra.0.indices", "extra.1"]
        for name, output in outputs.items():
            np.testing.assert_allclose(output, recorded[name], rtol=1e-4, atol=1e-5, strict=True)


def test_it_is_a_safetensors_file_with_aligned_weights():
    weights = safetensors.numpy.load_file(VERSION_1)
    assert weights["head.weight"].shape == (11, 16)
    header, _, data = take_apart(contents := VERSION_1.read_bytes())
    assert (len(contents) - len(data)) % 64 == header["head.weight"]["data_offsets"][0] % 64 == 0


def refusal(tmp_path, contents):
    (tmp_path / "m.lw").write_bytes(contents)
    before = lw.counters()["compiles"]
    with pytest.raises(lw.FormatError, match=r"cannot load .*m\.lw: ") as caught:
        lw.load(tmp_path / "m.lw")
    assert lw.counters()["compiles"] == before
    return str(caught.value)


def parts():
    return dense_layers([random_floats(4, 6)])


def test_any_truncation_or_changed_byte_is_refused(tmp_path):
    contents = put_together(*parts())
    for place in range(len(contents)):
        refusal(tmp_path, contents[:place])
        refusal(tmp_path, contents[:place] + bytes([contents[place] ^ 1]) + contents[place + 1 :])
    assert "truncated or altered" in refusal(tmp_path, contents + b"\0")


def test_other_files_are_named_for_what_they_are(tmp_path):
    assert "version 3, and this Lanewise reads up to 2" in refusal(
        tmp_path, put_together(*parts(), version="3")
    )
    assert "from_torch imports a .pt2" in refusal(tmp_path, b"PK\3\4" + bytes(99))
    assert "does not read ONNX" in refusal(tmp_path, b"\x08\x0a\x12\x07pytorch" + bytes(99))
    plain = safetensors.numpy.save({"w": np.ones(3)})
    assert "not a saved Lanewise program" in refusal(tmp_path, plain)
    with pytest.raises(FileNotFoundError):
        lw.load(tmp_path / "absent.lw")


X = {"input": "x"}
HUGE = node("expand", floats(2**30, ROWS, 6), input=X, size=[2**30, ROWS, 6])
NESTED = 1
for _ in range(70):
    NESTED = {"neg": [NESTED]}
POOLING = {"kernel": [2], "stride": [], "padding": [0], "dilation": [1], "ceil_mode": False}
BAGS = {"bags": 1, "mode": "sum", "weights": None, "padding": -1}
INVALID_NODES = {
    "a kernel must have 1 to": [node("max_pool", input=X, rank=2**40, **POOLING)],
    "offsets of 1": [node("embedding_bag", table=X, indices=X, offsets=X, **BAGS)],
    "no operator 'launch'": [node("launch", input=X)],
    "no operator 'rand'": [node("rand", input=X)],
    "its arguments must be input": [node("exp", floats(ROWS, 6), input=X, fast=True)],
    "dim must be of kind Dim": [node("unsqueeze", floats(), input=X, dim="rows")],
    "no earlier node gives result 0": [node("exp", floats(ROWS, 6), input={"result": 0})],
    "no weight 'w9'": [node("exp", floats(ROWS, 6), input={"weight": "w9"})],
    "where the saved graph has float32(3, 7)": [node("exp", floats(ROWS, 7), input=X)],
    "do not fit dim 1": [node("narrow", floats(ROWS, 4), input=X, dim=1, start=3, length=4)],
    "past 2**40 elements": [node("zeros", floats(2**41), size=[2**41], dtype=None)],
    "the limit is 32": [node("zeros", floats(*[1] * 33), size=[1] * 33, dtype=None)],
    "more than 10000 results": [HUGE, node("unbind", input={"result": 0}, dim=0)],
    "nests more than 64": [node("mul", floats(ROWS, 6), input=X, other=NESTED)],
    "has no value": [node("mul", floats(ROWS, 6), input=X, other={"pow": [9, 9**9]})],
}


@pytest.mark.parametrize("message", INVALID_NODES)
def test_an_invalid_graph_is_refused_though_its_checksum_is_right(tmp_path, message):
    header, graph, data = parts()
    graph["nodes"] = INVALID_NODES[message]
    assert message in refusal(tmp_path, put_together(header, graph, data))


def test_a_version_2_file_gives_the_answers_that_pytorch_gave():
    """A Llama of one layer in int4, whose weights need no rounding. Its activations do."""
    session = lw.load(VERSION_2).start()
    with np.load(HERE / "version2.npz") as recorded:
        for start, end in [(0, 3), (3, 4), (4, 5)]:
            logits = session(recorded["ids"][:, start:end])
            np.testing.assert_allclose(logits, recorded["logits"][:, end - 1], atol=0.05)


TOTAL = floats(4, 6) | {"initial": "w0", "value": {"state": "total"}}
INVALID_STATES = {
    "'state' must be of type dict": [TOTAL],
    "the limit is 10000": dict.fromkeys(map(str, range(10_001)), TOTAL),
    "a size of the state must be of type int": {"total": TOTAL | floats(ROWS, 6)},
    "past 2**40 elements": {"total": TOTAL | floats(2**41)},
    "no weight 'w9'": {"total": TOTAL | {"initial": "w9"}},
    "starts as a weight of another type": {"total": TOTAL | floats(6, 4)},
    "no state 'total'": {"other": TOTAL},
    "'total' is not a tensor of its stated type": {"total": TOTAL | {"value": X}},
}


@pytest.mark.parametrize("message", INVALID_STATES)
def test_an_invalid_state_is_refused(tmp_path, message):
    header, graph, data = parts()
    graph["state"] = INVALID_STATES[message]
    assert message in refusal(tmp_path, put_together(header, graph, data, "2"))
    assert "format version 1 cannot hold" in refusal(tmp_path, put_together(header, graph, data))


def test_a_state_keeps_its_shape_at_every_size(tmp_path):
    header, graph, data = parts()
    graph["state"] = {"total": floats(3, 6) | {"initial": None, "value": X}}
    (tmp_path / "m.lw").write_bytes(put_together(header, graph, data, "2"))
    with pytest.raises(lw.ShapeError, match=r"total cannot take the shape \(5, 6\)"):
        lw.load(tmp_path / "m.lw").start()(random_floats(5, 6))


def test_weights_must_fill_the_data_exactly(tmp_path):
    header, graph, data = parts()
    assert "does not lie where" in refusal(tmp_path, put_together(header, graph, data[:-4]))
    assert "after its last weight" in refusal(tmp_path, put_together(header, graph, data * 2))
    assert "not valid JSON" in refusal(tmp_path, put_together(header, "[" * 10**5, data))


def test_mutated_files_are_refused_or_else_work(tmp_path):
    """`make fuzz-loader` tries many more."""
    outcomes = Counter(try_seed(seed, tmp_path, run=seed % 8 == 1) for seed in range(200))
    assert min(outcomes["refused"], outcomes["loaded"], outcomes["ran"]) >= 5


def test_loops_branches_and_sizes_from_data_as_the_page_describes_them(tmp_path):
    (tmp_path / "m.lw").write_bytes(put_together(*controlled(loops=True), version="2"))
    x = random_floats(5, 6, seed=1)
    expected = -dense_reference([random_floats(4, 6)], x).cumsum(0)
    np.testing.assert_allclose(lw.load(tmp_path / "m.lw")(x), expected, atol=1e-6)
    assert "format version 1 cannot hold" in refusal(tmp_path, put_together(*controlled(False)))


def nested(depth):
    inner = [nested(depth - 1)] if depth else []
    body = {"body": {"nodes": inner, "results": []}}
    empty = {"body": {"nodes": [], "results": []}}
    return node(
        "cond", predicate={"result": 0}, operands=[{"result": 0}], then=body, otherwise=empty
    )


BODY_OF_SCAN = ("nodes", 3, "arguments", "body", "body")
INVALID_CONTROL = {
    "where float32(4,) is needed": ((*BODY_OF_SCAN, "results"), []),
    "no input 'x'": ((*BODY_OF_SCAN, "results", 0), X),
    "sequences of one length": (("nodes", 3, "arguments", "sequences"), []),
    "must be a 0-d bool": (("nodes", 5, "arguments", "predicate"), X),
    "must be of kind Body": (("nodes", 5, "arguments", "then"), X),
    "must be a 0-d int64": (("nodes", 7, "arguments", "input"), X),
    "a dim 'rows' already": (("nodes", 7, "dim"), "rows"),
    "must carry its condition": (("nodes", 9, "arguments", "carried"), []),
    "more than 8 deep": (("nodes", 9), nested(9)),
}


@pytest.mark.parametrize("message", INVALID_CONTROL)
def test_invalid_loops_and_branches_are_refused(tmp_path, message):
    header, graph, data = controlled(loops=True)
    (*path, key), replacement = INVALID_CONTROL[message]
    functools.reduce(operator.getitem, path, graph)[key] = replacement
    if "deep" in message:
        replacement["arguments"] |= {"predicate": {"result": 5}, "operands": [{"result": 5}]}
    assert message in refusal(tmp_path, put_together(header, graph, data, "2"))
