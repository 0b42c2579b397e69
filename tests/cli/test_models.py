"""`lanewise import`, `warm` and `explain`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support import run_python
from tests.support.saved_programs import (
    ROWS,
    VERSION_2,
    dense_layers,
    floats,
    node,
    put_together,
    random_floats,
)

WEIGHTS = [random_floats(6, 8), random_floats(4, 6)]


@pytest.fixture
def dense(cli):
    header, graph, data = dense_layers(WEIGHTS)
    graph["nodes"][0]["origin"] = "secret.py:1 in <layers>.0"
    Path("secret.py").write_text("password = 1\n")
    Path("dense.lw").write_bytes(put_together(header, graph, data))


def test_import_and_run(cli, refuses):
    model = torch.nn.Sequential(torch.nn.Linear(8, 3), torch.nn.ReLU())
    rows = {0: torch.export.Dim("rows", max=9)}
    exported = torch.export.export(model, (torch.ones(2, 8),), dynamic_shapes=[rows])
    torch.export.save(exported, "model.pt2")
    refuses("import model.pt2 -o model.pt2", "is an input")
    imported = cli("import model.pt2 -o model.lw")
    assert re.fullmatch(
        r"input  input: float32\[(\w+), 8]\noutput output: float32\[\1, 3]\ndim    \1: \d to 9\n",
        imported.out,
    )
    assert "= addmm(self.bias, input, t(self.weight))" in cli("explain model.lw").out
    np.save("x.npy", x := random_floats(7, 8))
    assert cli("run model.lw x.npy -o y.npy").code == 0
    np.testing.assert_allclose(np.load("y.npy"), model(torch.from_numpy(x)).detach(), atol=1e-6)


def test_import_refuses_in_one_line(refuses, dense, monkeypatch):
    class Unusual(torch.nn.Module):
        def forward(self, x):
            return torch.special.airy_ai(torch.special.i0e(x))

    torch.export.save(torch.export.export(Unusual(), (torch.ones(4),)), "unusual.pt2")
    refuses("import unusual.pt2 -o model.lw", "; aten.special_i0e")
    refuses("import dense.lw -o model.lw", "cannot read dense.lw as an exported model")
    refuses("import absent.pt2 -o model.lw", "absent.pt2: No such file")
    monkeypatch.setitem(sys.modules, "torch", None)
    refuses("import unusual.pt2 -o model.lw", "import needs PyTorch")


def test_after_warm_a_new_process_compiles_nothing(dense):
    cache = {"LANEWISE_CACHE_DIR": "cache"}
    command = [sys.executable, "-m", "lanewise", "warm", "dense.lw"]
    printed = subprocess.check_output(command, env=os.environ | cache, text=True)
    assert re.match(r"[1-9]\d* kernels compiled into cache", printed)
    before = set(Path("cache").rglob("*"))
    compiles = run_python(
        """
        import numpy as np, lanewise as lw
        program = lw.load("dense.lw")
        for rows in (1, 2, 7, 33, 100):
            program(np.ones((rows, 8), np.float32))
        print(lw.counters()["compiles"])
        """,
        **cache,
    )
    assert int(compiles) == 0 and set(Path("cache").rglob("*")) == before


def test_warm_fails_if_the_cache_cannot_be_written(refuses, dense, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", "dense.lw")
    refuses("warm dense.lw", "cannot write to the kernel cache")


def test_sizes_are_checked(refuses, dense):
    for command in ("warm", "explain"):
        refuses(f"{command} dense.lw --size rows=-1", "is not like batch=8", code=2)
        refuses(f"{command} dense.lw --size rows=101", "rows must be")
        refuses(f"{command} dense.lw --size columns=2", "columns")
    refuses("explain dense.lw --size rows=2,3", "one size", code=2)
    refuses("explain dense.lw x.npy --size rows=2", "their own sizes", code=2)


def test_explain_as_text_and_as_a_page(cli, refuses, dense):
    assert cli("explain dense.lw").out.startswith("layers(x=float32[3, 8])\n")
    text = cli("explain dense.lw --size rows=9 --code").out
    assert "secret.py:1 in <layers>.0\n" in text and "float32[9, 4]" in text and "code of" in text
    assert "%1 = linear(x, w0)" in text
    assert "password" not in text  # a saved program cannot have a local file shown
    np.save("x.npy", random_floats(5, 8))
    assert cli("explain dense.lw x.npy -o page.html") == (0, "", "")
    page = Path("page.html").read_text()
    assert "layers(x=float32[5, 8])" in page and "in &lt;layers&gt;.0" in page
    refuses("explain dense.lw -o dense.lw", "is an input")


def test_explain_finds_inputs_that_index_a_single_row(cli):
    header, graph, data = dense_layers([random_floats(1, 8)])
    table = {"input": {"weight": "w0"}, "dim": 0, "index": {"input": "x"}}
    graph |= {
        "inputs": {"x": {"dtype": "int64", "shape": [ROWS]}},
        "nodes": [node("index_select", floats(ROWS, 8), **table)],
        "outputs": {"y": {"value": {"result": 0}, **floats(ROWS, 8)}},
    }
    Path("table.lw").write_bytes(put_together(header, graph, data))
    assert "= index_select(" in cli("explain table.lw").out


def test_quantize_reports_the_size(cli, refuses):
    weights, x = [random_floats(64, 256)], random_floats(2, 256, seed=1)
    Path("wide.lw").write_bytes(put_together(*dense_layers(weights)))
    refuses("quantize wide.lw -o wide.lw --to int8", "is an input")
    refuses("quantize wide.lw -o small.lw --to int3", "int3", code=2)
    assert re.search(r"small.lw: .* MB, 2\d% of", cli("quantize wide.lw -o small.lw --to int8").out)
    refuses("quantize small.lw -o again.lw --to int4", "quantised already")
    np.save("x.npy", x)
    assert cli("run small.lw x.npy -o y.npy").code == 0
    np.testing.assert_allclose(np.load("y.npy"), np.tanh(x @ weights[0].T), atol=0.01)


def test_a_program_with_state_runs_from_its_start(cli):
    Path("m.lw").write_bytes(VERSION_2.read_bytes())
    with np.load(VERSION_2.with_suffix(".npz")) as recorded:
        np.save("ids.npy", recorded["ids"])
        assert cli("run m.lw ids.npy -o y.npy").code == 0
        np.testing.assert_allclose(np.load("y.npy"), recorded["logits"][:, -1], atol=0.05)
    assert "quantised_matmul" in cli("explain m.lw --size length=1").out
