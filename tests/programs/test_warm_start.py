"""A second process runs a saved program with what the first has left in the cache."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import lanewise as lw
from lanewise.tensor.tensor import DEFERRED
from tests.support.saved_programs import (
    ROWS,
    dense_layers,
    dense_reference,
    floats,
    node,
    put_together,
    random_floats,
)

WEIGHTS = [random_floats(8, 8, seed=seed) for seed in range(2)]
START = """
import sys
import numpy as np
import lanewise as lw

def imported(*parts):
    return [name for name in sys.modules if name.startswith(tuple("lanewise." + x for x in parts))]

program, x = lw.load("m.lw"), np.load("x.npy")
"""
TRACER = '"ops", "kernels", "compiler.passes", "tracing.trace", "programs.validate"'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm")
    (folder / "m.lw").write_bytes(put_together(*dense_layers(WEIGHTS)))
    np.save(folder / "x.npy", random_floats(9, 8, seed=5))
    run(folder, "program(x[:5]), program(x[:1])")
    return folder


def run(folder, code):
    environment = os.environ | {"LANEWISE_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-c", START + textwrap.dedent(code)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


def test_it_neither_traces_nor_imports_the_operators(folder):
    code = f"""
        np.save("y.npy", np.concatenate([program(x[:8]).numpy(), np.asarray(program(x[8:]))]))
        assert not imported({TRACER}), imported({TRACER})
        assert lw.counters()["compiles"] == 0
    """
    run(folder, code)
    want = dense_reference(WEIGHTS, np.load(folder / "x.npy"))
    np.testing.assert_allclose(np.load(folder / "y.npy"), want, atol=1e-5)


@pytest.mark.parametrize(
    "use",
    [
        "np.isclose(y.sum().item(), y.numpy().sum())",
        "(2 * y).shape == (5, 8)",
        "'median' in dir(y)",
    ],
)
def test_its_results_are_whole_tensors(folder, use):
    run(folder, f"y = program(x[:5])\nassert {use} and type(y) is lw.Tensor")


def test_no_method_stays_deferred():
    names = [getattr(lw.Tensor, name).__qualname__ for name in DEFERRED]
    assert not any("_deferred" in name for name in names) and not hasattr(lw.Tensor, "__getattr__")


def test_it_still_refuses_other_sizes_and_can_be_explained(folder):
    code = """
        program(x)
        print(lw.explain(program, x))
        try:
            program(np.zeros((101, 8), np.float32))
        except lw.ShapeError as error:
            print(error)
    """
    printed = run(folder, code)
    assert "tanh" in printed and "rows must be from 0 to 100" in printed


def test_a_file_that_has_passed_is_still_checked_for_damage(tmp_path):
    contents = put_together(*dense_layers(WEIGHTS))
    (tmp_path / "m.lw").write_bytes(contents)
    lw.load(tmp_path / "m.lw")
    (tmp_path / "m.lw").write_bytes(contents[:-1] + bytes([contents[-1] ^ 1]))
    with pytest.raises(lw.FormatError, match="checksum"):
        lw.load(tmp_path / "m.lw")


def test_an_operators_own_arithmetic_on_sizes_is_kept(tmp_path):
    header, graph, data = dense_layers(WEIGHTS[:1])
    arguments = {"dim": 0, "unbiased": True, "keepdim": True, "correction": None}
    graph["nodes"] += [
        node("var", floats(1, 8), input={"result": 1}, **arguments),
        node("mul", floats(ROWS, 8), input={"result": 1}, other={"result": 2}),
    ]
    graph["outputs"]["y"]["value"] = {"result": 3}
    (tmp_path / "m.lw").write_bytes(put_together(header, graph, data))
    np.save(tmp_path / "x.npy", x := random_floats(9, 8))
    run(tmp_path, "program(x[:5])")
    run(tmp_path, 'np.save("y.npy", program(x))\nassert not imported("programs.function")')
    y = dense_reference(WEIGHTS[:1], x)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), y * y.var(0, ddof=1), atol=1e-7)
