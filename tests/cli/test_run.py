"""`lanewise run`: the files that it takes, and those that it refuses."""

import errno
import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from tests.support.saved_programs import (
    ROWS,
    dense_layers,
    dense_reference,
    floats,
    node,
    put_together,
    random_floats,
)

WEIGHTS = [random_floats(6, 8)]
X = random_floats(5, 8, seed=1)


@pytest.fixture(autouse=True)
def files(cli):
    Path("dense.lw").write_bytes(put_together(*dense_layers(WEIGHTS)))
    np.save("x.npy", X)


def write_pair(dtype="float32"):
    """A program from `a` and `b` to their difference, called "file", and their sum."""
    _, graph, _ = dense_layers(WEIGHTS)
    entry, a, b = floats(ROWS) | {"dtype": dtype}, {"input": "a"}, {"input": "b"}
    graph |= {
        "inputs": {"a": entry, "b": entry},
        "positional": {"a": a, "b": b},
        "nodes": [node(name, entry, input=a, other=b, alpha=1) for name in ("sub", "add")],
        "outputs": {n: {"value": {"result": k}, **entry} for k, n in enumerate(["file", "sum"])},
        "returns": {"tuple": [{"output": "file"}, {"output": "sum"}]},
    }
    Path("pair.lw").write_bytes(put_together({}, graph, b""))


@pytest.mark.parametrize("stored", [X, np.asfortranarray(X), X.astype(">f4"), X[:0]])
def test_npy_in_and_out(cli, stored):
    np.save("x.npy", stored)
    assert cli("run dense.lw x.npy -o y.npy") == (0, "", "")
    np.testing.assert_allclose(np.load("y.npy"), dense_reference(WEIGHTS, stored), atol=1e-6)
    assert sorted(os.listdir()) == ["dense.lw", "x.npy", "y.npy"]


@pytest.mark.parametrize(
    "inputs",
    [
        *("named.npz", "unnamed.npz", "b.npz first.npy", "first.npy second.npy"),
        *("b.npy a.npy", "second.npy a.npy", "test_B.npy test_A.npy", "b_1.npy b_2.npy"),
    ],
)
def test_inputs_go_by_name_or_else_in_order(cli, inputs):
    write_pair()
    a, b = X[0], X[1]
    np.savez_compressed("named.npz", b=b, a=a), np.savez("unnamed.npz", a, b)
    np.savez("b.npz", b=b)
    for for_a, for_b in [("a", "b"), ("first", "second"), ("test_A", "test_B"), ("b_1", "b_2")]:
        np.save(for_a, a), np.save(for_b, b)
    assert cli(f"run pair.lw {inputs} -o out.npz").code == 0
    with np.load("out.npz") as outputs:
        np.testing.assert_equal(dict(outputs), {"file": a - b, "sum": a + b})


def test_bfloat16_is_read_as_numpy_saves_it_and_written_as_float32(cli):
    write_pair("bfloat16")
    a = np.array([1.5, -3], lw.bfloat16.dtype)
    np.savez("in.npz", a=a, b=a)
    assert cli("run pair.lw in.npz -o out.npz").code == 0
    with np.load("out.npz") as outputs:
        np.testing.assert_array_equal(outputs["sum"], np.float32([3, -6]), strict=True)


def test_inputs_that_do_not_fit_are_refused_by_name(refuses):
    write_pair()
    np.save("wide.npy", X.astype(np.float64)), np.save("narrow.npy", X[:, :3])
    np.savez("typo.npz", z=X), np.savez("b.npz", b=X[0]), np.save("text.npy", ["a"])
    refuses("run dense.lw wide.npy -o y.npy", "x must have dtype float32, not float64")
    refuses("run dense.lw narrow.npy -o y.npy", "x must have shape (rows, 8)")
    refuses("run dense.lw text.npy -o y.npy", "x: ")
    refuses("run dense.lw typo.npz -o y.npy", "typo.npz holds 'z'; the program's inputs are: x")
    refuses("run dense.lw x.npy narrow.npy -o y.npy", "too many arrays")
    refuses("run dense.lw x.npy x.npy -o y.npy", "x is given twice")
    refuses("run pair.lw b.npz -o y.npz", "no array for a;")
    refuses("run pair.lw b.npz b.npz -o y.npz", "b is given twice")
    refuses("run pair.lw b.npz -o y.npy", "the outputs are: file, sum")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled(refuses):
    np.save("objects.npy", np.array([Trap()])), np.savez("objects.npz", x=np.array([Trap()]))
    np.array([Trap()]).dump("pickle.npy")
    for name in ("objects.npy", "objects.npz", "pickle.npy"):
        refuses(f"run dense.lw {name} -o y.npy", f"cannot read {name}")
    assert not Path("unpickled").exists()


def test_damaged_files(refuses):
    np.savez("x.npz", x=X)
    npy, npz, program = (Path(name).read_bytes() for name in ("x.npy", "x.npz", "dense.lw"))
    altered = npz.replace(X.tobytes(), (-X).tobytes())
    huge = npy.replace(b"(5, 8), }" + b" " * 15, b"(5000000000000000, 8), }")
    with zipfile.ZipFile(other := io.BytesIO(), "w") as members:
        members.writestr("x.npy", "text")
    for contents in (b"", npy[:-1], npy[:20], npy * 2, huge, npz[:-30], altered, other.getvalue()):
        Path("bad").write_bytes(contents)
        refuses("run dense.lw bad -o y.npy", "cannot read bad as a .npy or .npz file")
    Path("bad").write_bytes(program[:-1])
    refuses("run bad x.npy -o y.npy", "truncated")
    refuses("run absent.lw x.npy -o y.npy", "absent.lw: No such file")
    refuses("run dense.lw 'two\nlines\x1b[2J' -o y.npy", r"lines\x1b[2J")


def test_an_input_is_never_the_output(refuses):
    os.link("x.npy", "hard.npy"), os.symlink("dense.lw", "soft.npz")
    # Wine makes no symbolic links, and says nothing.
    for output in filter(os.path.exists, ("x.npy", "./x.npy", "hard.npy", "soft.npz")):
        refuses(f"run dense.lw x.npy -o {output}", "is an input")


def test_an_unusable_output_is_refused_before_the_work(refuses):
    os.mkdir("folder.npz")
    refuses("run absent.lw x.npy -o y.csv", "must end in .npz or .npy")
    refuses("run absent.lw x.npy -o folder.npz", "not a regular file")
    refuses("run absent.lw x.npy -o absent/y.npz", "its folder is missing")
    refuses("run dense.lw x.npy", "Missing option '--output'", code=2)


def test_a_write_that_fails_or_is_interrupted_keeps_the_old_output(cli, refuses, monkeypatch):
    def failing(error):
        def write_array(file, *args, **kwargs):
            file.write(b"half")
            raise error

        monkeypatch.setattr(np.lib.format, "write_array", write_array)

    Path("y.npz").write_bytes(b"old")
    failing(OSError(errno.ENOSPC, "No space left on device"))
    refuses("run dense.lw x.npy -o y.npz", "y.npz: No space left on device")
    failing(KeyboardInterrupt())
    assert cli("run dense.lw x.npy -o y.npz").code == 130
    assert Path("y.npz").read_bytes() == b"old" and len(os.listdir()) == 3
