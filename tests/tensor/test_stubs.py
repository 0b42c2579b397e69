import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import lanewise as lw

ROOT = Path(__file__).parents[2]

# Under --strict an unused `type: ignore` is an error, so each of those lines must be refused.
PROGRAM = """
from typing import assert_type

import numpy as np

import lanewise as lw

x = lw.zeros(2, 3, names=("N", "C")) + lw.tensor([1, 2, 3]) * lw.randn(3)
assert_type(x, lw.Tensor)
assert_type(2 * x @ np.ones((3, 4)), lw.Tensor)
assert_type(x.median(), lw.Tensor)
assert_type(x.median("C").indices, lw.Tensor)
assert_type(x.rename(N="B").align_to(..., "B").flatten(("C", "B"), "F"), lw.Tensor)
assert_type(x.unflatten("C", [("P", 3), ("Q", -1)]).view(lw.int32).view(3, 2), lw.Tensor)
assert_type(x.split(1, "N"), tuple[lw.Tensor, ...])
assert_type(x.nonzero(as_tuple=True), tuple[lw.Tensor, ...])
assert_type(lw.einsum("ij,kj", x, x)[0, [1]], lw.Tensor)
assert_type(lw.sum(x, ("N", 1), dtype=np.float64).float(), lw.Tensor)
assert_type(x.size("N"), int)
assert_type(lw.jit(lambda y: lw.exp(y))(x), lw.Tensor)
x[x > 0] = 1
x += 1

x.sum(1.5)  # type: ignore[arg-type]
x.sum(axis=0)  # type: ignore[call-arg]
x.summ()  # type: ignore[attr-defined]
x.align_as("N")  # type: ignore[arg-type]
"""


@pytest.fixture
def generated(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return runpy.run_path(str(ROOT / "scripts/write_stubs.py"))["GENERATED"]


def test_generated_files_are_current(generated):
    stale = [path.name for path, text in generated.items() if path.read_text("utf-8") != text()]
    assert not stale, "run `make stubs`"


def test_the_reference_documents_everything_public(generated):
    text = generated[ROOT / "docs/api.md"]()
    assert [name for name in lw.__all__ if f"`lw.{name}" not in text] == []
    methods = [name for name in dir(lw.Tensor) if not name.startswith("_")]
    assert [name for name in methods if not getattr(lw.Tensor, name).__doc__] == []


def test_mypy_accepts_a_program_and_finds_its_mistakes(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", str(tmp_path / "program.py")],
        cwd=ROOT,
        env=os.environ | {"MYPYPATH": str(ROOT / "src")},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr
