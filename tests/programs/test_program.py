"""Loaded programs. Nothing here needs PyTorch."""

import copy
import errno
import gc
import io
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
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

WEIGHTS = [random_floats(512, 512, seed=seed) for seed in range(2)]  # enough to be mapped
X = random_floats(5, 512, seed=9)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "m.lw").write_bytes(put_together(*dense_layers(WEIGHTS)))
    return tmp_path / "m.lw"


def check(result, x=X, weights=WEIGHTS):
    assert isinstance(result, lw.Tensor)
    np.testing.assert_allclose(result, dense_reference(weights, x), atol=1e-4)


def test_it_describes_itself(path):
    program = lw.load(path)
    assert program.inputs == {"x": (lw.float32, ("rows", 512))}
    assert program.outputs["y"].shape == ("rows", 512)
    assert program.dims == {"rows": (0, 100, 3)}
    assert repr(program) == "<Program layers(x: float32[rows, 512]) -> (y: float32[rows, 512])>"


def test_it_takes_any_kind_of_array(path):
    program = lw.load(path)
    for x in (X, lw.asarray(X, names=("a", "b")), X.astype(">f4"), np.asfortranarray(X)):
        check(program(x))
    check(program(x=X))
    check(program.run({"x": X})["y"])
    check(program(X[:0]), X[:0])


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (X.astype(np.float64), lw.DTypeError, "x must have dtype float32, not float64"),
        (X[0], lw.ShapeError, r"x must have shape \(rows, 512\), not \(512,\)"),
        (X[:, :7], lw.ShapeError, r"x must have shape \(rows, 512\), not \(5, 7\)"),
        (X.repeat(21, 0), lw.ShapeError, "x must .* rows must be from 0 to 100"),
        (X.tolist(), lw.DTypeError, "x must be an array or a tensor, not list"),
        (X.astype(str), lw.DTypeError, "x: "),
        (np.ma.masked_less(X, 0), lw.DTypeError, "x: a masked array"),
    ],
    ids=range(7),
)
def test_a_wrong_input_is_refused_by_name(path, x, error, message):
    program = lw.load(path)
    check(program(X))  # so that the checks have to hold as guards too
    with pytest.raises(error, match=f"layers: {message}"):
        program(x)


def identity(path, dtype):
    _, graph, _ = dense_layers(WEIGHTS)
    entry = {"dtype": dtype, "shape": [ROWS]}
    outputs = {"y": {"value": {"input": "x"}, **entry}}
    graph |= {"inputs": {"x": entry}, "nodes": [], "outputs": outputs}
    path.write_bytes(put_together({}, graph, b""))
    return lw.load(path)


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        (np.int32([-(2**31), 2**31 - 1]), "int64"),
        (np.int64([-(2**31), 2**31 - 1]), "int32"),
        (np.uint64([2**63 - 1, 0]), "int64"),
        (np.int64([1, 0]), "bool"),
        (np.array([True, False]), "float32"),
        (np.int64([-(2**24), 2**24]), "float32"),
        (np.float16([0.1, np.inf]), "float32"),
        (np.array([0.1, 1e30], lw.bfloat16.dtype), "float64"),
        (np.int64([]), "uint8"),
    ],
)
def test_an_input_is_converted_where_nothing_is_lost(path, x, dtype):
    program = identity(path, dtype)
    for result in (program(x), program(lw.asarray(x)), lw.jit(program)(x)):
        np.testing.assert_array_equal(np.asarray(result), x.astype(dtype), strict=True)


def test_lists_of_integers_are_inputs(path):
    assert identity(path, "int32")([3, 2**31 - 1]).tolist() == [3, 2**31 - 1]


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        (np.int64([0, 2**31]), "int32"),
        (np.int8([-1, 0]), "uint64"),
        (np.int64([1, 2]), "bool"),
        (np.int64([0, 2**53 + 1]), "float64"),
        (np.float16([1, 2]), "bfloat16"),
        (np.float32([1, 2]), "int64"),
    ],
)
def test_an_input_is_never_rounded_or_wrapped(path, x, dtype):
    program = identity(path, dtype)
    for call, given in [(program, x), (program, lw.asarray(x)), (lw.jit(program), x)]:
        with pytest.raises(lw.DTypeError, match=f"x must have dtype {dtype}, not {x.dtype}"):
            call(given)


def test_wrong_arguments_are_refused(path):
    program = lw.load(path)
    for call in (program, lambda: program(X, X), lambda: program(X, x=X), lambda: program(y=X)):
        with pytest.raises(lw.DTypeError, match=r"it takes \(x\)"):
            call()
    with pytest.raises(lw.DTypeError, match=r"a dict of \['x'\], not \['y'\]"):
        program.run({"y": X})


def test_changing_the_file_changes_no_program(path, tmp_path):
    original, program = path.read_bytes(), lw.load(path)
    with path.open("r+b") as file:
        file.write(bytes(len(original)))
    check(program(X))
    os.truncate(path, 0)
    check(program(X[:1]), X[:1])
    program.save(path)
    assert path.read_bytes() == original and list(tmp_path.iterdir()) == [path]


def test_a_save_that_fails_leaves_the_old_file(path, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    program = lw.load(path)
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=r"No space.*m\.lw"):
        program.save(path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and permission bits")
def test_saving_keeps_a_private_file_private_and_a_pipe_a_pipe(path, tmp_path):
    program = lw.load(path)
    path.chmod(0o600)
    program.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(lw.ArgumentError, match="not a regular file"):
        program.save(pipe)
    assert pipe.is_fifo()


def test_programs_never_share_weights_and_are_freed(path):
    for seed in range(4):  # a new program tends to get the addresses of the last one
        weights = [random_floats(512, 512, seed=10 * seed + k) for k in range(2)]
        path.write_bytes(put_together(*dense_layers(weights)))
        program = lw.load(path)
        check(program(X), weights=weights)
        contents = weakref.ref(program._archive.contents)
        del program
        gc.collect()
        assert contents() is None


def test_it_pickles_without_its_file(path):
    program = lw.load(path)
    pickled = pickle.dumps(program)
    assert copy.deepcopy(program) is program
    path.unlink()
    del program
    gc.collect()
    first = pickle.loads(pickled)
    check(first(X))
    assert pickle.loads(pickled) is first


def test_threads_share_it_from_the_first_call(path):
    program, batches = lw.load(path), [X[: 1 + k % 5] for k in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for x, result in zip(batches, pool.map(program, batches)):
            check(result, x)


def test_it_works_under_jit_grad_and_explain(path):
    program = lw.load(path)
    check(lw.jit(lambda x: program(program(x)))(X), weights=WEIGHTS * 2)
    hidden, output = dense_reference(WEIGHTS[:1], X), dense_reference(WEIGHTS, X)
    slope = (((1 - output**2) @ WEIGHTS[1]) * (1 - hidden**2)) @ WEIGHTS[0]
    np.testing.assert_allclose(lw.grad(lambda x: program(x).sum())(X), slope, atol=2e-3)
    assert "tanh" in lw.explain(program, X).text()


def test_after_warming_no_size_compiles(path):
    program, steps = lw.load(path), []
    assert program.input_shapes() == {"x": (3, 512)} and program.input_shapes(rows=9)["x"][0] == 9
    launches = lw.counters()["launches"]
    program.warm(progress=lambda *step: steps.append(step))
    assert steps[-1] == (len(steps), len(steps))
    before = lw.counters()
    assert before["launches"] - launches <= 2 * len(WEIGHTS)  # to pack them, and nothing else
    for rows in range(1, 101):
        program(np.zeros((rows, 512), np.float32))
    assert [lw.counters()[key] - before[key] for key in ("compiles", "cache_hits")] == [0, 0]
    with pytest.raises(lw.ShapeError, match="rows must be from 0 to 100, not 101"):
        program.warm({"rows": [1, 101]})
    with pytest.raises(lw.ArgumentError, match="no dynamic dim 'row'"):
        program.warm({"row": [1]})


def test_outputs_have_memory_of_their_own(path):
    header, graph, data = dense_layers(WEIGHTS)
    graph["nodes"] = [node("neg", floats(512, 512), input={"weight": "w0"})]
    sources = {"a": {"result": 0}, "b": {"result": 0}, "c": {"weight": "w1"}}
    graph["outputs"] = {name: {"value": x, **floats(512, 512)} for name, x in sources.items()}
    graph["returns"] = {"list": [{"output": name} for name in sources]}
    path.write_bytes(put_together(header, graph, data))
    program = lw.load(path)
    for _ in range(2):
        for result, expected in zip(program(X), (-WEIGHTS[0], -WEIGHTS[0], WEIGHTS[1])):
            np.testing.assert_array_equal(result, expected)
            np.asarray(result)[...] = 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_weights_leave_memory_once_they_are_packed(path):
    program = lw.load(path)
    check(program(X))
    start = program._archive.contents.ctypes.data
    mapping = Path("/proc/self/smaps").read_text().partition(f"\n{start:08x}-")[2]
    assert re.search(r"Rss: +(\d+)", mapping)[1] == "0"


def test_it_loads_with_no_temporary_folder(path, monkeypatch, caplog):
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", list)
    check(lw.load(path)(X))
    assert "weights stay in memory" in caplog.text


@pytest.mark.parametrize("room", [0, 700_000])
def test_it_loads_when_the_temporary_folder_is_full(path, monkeypatch, caplog, room):
    class Filling(io.FileIO):
        def write(self, data):
            if self.tell() == room:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[: room - self.tell()])

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Filling(f"{path}.copy", "w+"))
    program = lw.load(path)
    check(program(X))
    assert program._archive.contents.tobytes() == path.read_bytes()
    assert "No space left" in caplog.text


@pytest.mark.parametrize("place", [300, 1_500_000, -1])
def test_damage_anywhere_in_a_mapped_file_is_found(path, monkeypatch, place):
    monkeypatch.setattr("lanewise.programs.checksum._PIECE", 100_000)
    contents, threads = bytearray(path.read_bytes()), threading.active_count()
    assert lw.load(path).inputs
    contents[place] ^= 1
    for damaged in (contents, contents[:place]):
        path.write_bytes(damaged)
        with pytest.raises(lw.FormatError, match="do not match its checksum"):
            lw.load(path)
    assert threading.active_count() <= threads


def test_a_new_process_runs_it_without_pytorch(path):
    code = """if True:
        import sys
        sys.modules["torch"] = sys.modules["safetensors"] = None
        import numpy, lanewise
        print(lanewise.load(sys.argv[1])(numpy.ones((5, 512), "f")).sum().item())
    """
    total = float(subprocess.check_output([sys.executable, "-c", code, path]))
    assert total == pytest.approx(dense_reference(WEIGHTS, np.ones((5, 512))).sum(), abs=1e-2)
