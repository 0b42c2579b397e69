"""`lanewise ops`, `info` and `cache clear`, and what all commands share."""

import io
import os
import time
from pathlib import Path

import pytest

import lanewise as lw
from lanewise.cli import progress
from lanewise.explain.coverage import Support, coverage
from lanewise.ir import dtypes
from lanewise.ir.algorithms import Matmul
from lanewise.kernels import choice
from lanewise.runtime import disk_cache
from lanewise.targets.cpu import isa


def table_of(text):
    (_, _, *columns), *rows = (line.split() for line in text.partition("\n\n")[0].splitlines())
    return {(name, device): dict(zip(columns, cells)) for name, device, *cells in rows}


def test_ops_lists_every_operator_with_a_dtype_that_it_takes(cli):
    table = table_of(cli("ops --device cpu").out)
    assert {("median", "cpu"), ("convolution", "cpu"), ("median_filter", "cpu")} <= table.keys()
    assert [key for key, cells in table.items() if "yes" not in cells.values()] == []
    assert [table["gelu", "cpu"][dtype] for dtype in ("i32", "bf16")] == ["-", "yes"]


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("bitwise_not", lambda x: ~x),
        ("mean", lambda x: x.mean(0)),
        ("where", lambda x: lw.where(lw.asarray([True, False]), x, x)),
        ("arange", lambda x: lw.arange(2, dtype=x.dtype)),
    ],
)
def test_coverage_is_what_a_call_finds(name, call):
    def outcome(dtype):
        try:
            call(lw.asarray([1, 0], dtype=dtype))
        except lw.DTypeError:
            return Support.REFUSED
        return Support.RUNS

    assert coverage(name, "cpu") == {dtype: outcome(dtype) for dtype in dtypes.ALL}


def test_an_operator_without_a_gpu_kernel_falls_back(cli, monkeypatch):
    assert table_of(cli("ops mm --device cuda").out)["mm", "cuda"]["f32"] == "yes"
    monkeypatch.delitem(choice.ON_GPU, Matmul)
    table = table_of(cli("ops mm").out)
    assert [table["mm", device]["f32"] for device in ("cpu", "gpu")] == ["yes", "cpu"]
    assert table["mm", "gpu"]["bool"] == "-"


def test_info_and_cache_clear(cli, monkeypatch, set_threads):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", "cache")
    set_threads(3)
    for key in ("a" * 64, "b" * 64):
        disk_cache.write(key, bytes(968))
    others = [Path(name) for name in ("cache/mine", "cache/kernels/aa/mine", f"mine/{'c' * 64}")]
    os.mkdir("mine"), os.symlink(Path("mine").absolute(), "cache/kernels/cc")
    for path in others:
        path.touch()
    rows = dict(line.split(maxsplit=1) for line in cli("info").out.splitlines())
    assert rows["threads"].startswith("3 ") and f"using {isa.host().machine.name}" in rows["cpu"]
    assert {"opencl", "cuda"} <= rows.keys() and rows["cache"].endswith(": 2 kernels, 2 kB")
    assert cli("cache clear").out.startswith("removed 2 kernels, 2 kB from cache")
    assert disk_cache.read("a" * 64) is None and all(path.exists() for path in others)
    monkeypatch.setenv("LANEWISE_CACHE_DIR", "cache/mine")
    assert "not in use: " in cli("info").out
    assert cli("cache clear").out.startswith("removed 0 kernels")


def test_usage(cli, refuses):
    assert cli("--version") == (0, f"lanewise {lw.__version__}\n", "")
    assert cli("").code == 2 and "explain" in cli("--help").out
    refuses("rnu", "Did you mean 'run'?", code=2)
    refuses("ops --device tpu", "see `lanewise ops --help`", code=2)
    refuses("ops meidan", "did you mean median")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_redrawn_on_a_terminal_and_in_lines_in_a_log(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "_TERMINAL_SECONDS" if is_terminal else "_LOG_SECONDS", 0.001)
    with progress.Progress("warming") as work:
        work.advance(1, 4)
        deadline = time.monotonic() + 60
        while "warming [#####---------------] 1/4: " not in stream.getvalue():
            assert time.monotonic() < deadline
            time.sleep(0.001)
    printed = stream.getvalue()
    assert ("\r" in printed, "\n" in printed) == (is_terminal, not is_terminal)
    assert printed.endswith(" \r" if is_terminal else " s\n")
