"""Compiled kernels on disk."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from lanewise.runtime import disk_cache
from tests.support import run_python

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
KEY, CODE = "ab" * 32, b"object code" * 100
PROGRAM = """
import numpy as np
import lanewise as lw
assert lw.jit(lambda x: (x * 3 + 1).sum())(np.ones(1 << 20, int)).item() == 4 << 20
print(lw.counters()["compiles"], lw.counters()["cache_hits"])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "cache"))
    return disk_cache.directory()


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_processes_share_entries_and_replace_damaged_ones(folder):
    command = [sys.executable, "-c", PROGRAM]
    racers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0] * 3
    assert run_python(PROGRAM).split() == ["0", "1"]
    for path in entries(folder):
        data = bytearray(path.read_bytes())
        data[len(data) // 8] ^= 1
        path.write_bytes(data)
    assert run_python(PROGRAM).split() == ["1", "0"]
    assert run_python(PROGRAM).split() == ["0", "1"]


@pytest.mark.parametrize(
    "damage", [lambda d: b"", lambda d: d[:-1], lambda d: d + b"\0", lambda d: bytes(len(d))]
)
def test_a_damaged_entry_is_a_miss(damage, folder):
    disk_cache.write(KEY, CODE)
    assert disk_cache.read(KEY) == CODE
    (path,) = entries(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert disk_cache.read(KEY) is None


def test_an_entry_under_another_name_is_a_miss(folder):
    disk_cache.write(KEY, CODE)
    (path,) = entries(folder)
    path.rename(path.with_name("ab" + "0" * 62))
    assert disk_cache.read("ab" + "0" * 62) is None


def test_a_folder_that_cannot_be_written_costs_only_speed(tmp_path):
    (tmp_path / "file").touch()  # unlike permissions, this stops root too
    assert run_python(PROGRAM, LANEWISE_CACHE_DIR=tmp_path / "file" / "cache").split() == ["1", "0"]


def test_a_user_with_no_home_has_no_cache(monkeypatch):
    def fail(path):
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.setattr(Path, "expanduser", fail)
    disk_cache.write(KEY, CODE)
    assert disk_cache.read(KEY) is None


@posix_only
def test_it_is_private_whatever_the_umask(folder):
    before = os.umask(0)
    try:
        disk_cache.write(KEY, CODE)
    finally:
        os.umask(before)
    assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, *folder.rglob("*"))] == [
        0o700,
        0o700,
        0o600,
    ]


@posix_only
def test_code_that_others_could_have_written_is_not_loaded(folder, monkeypatch):
    disk_cache.write(KEY, CODE)
    for path in (folder, *entries(folder)):
        path.chmod(0o770)
        assert disk_cache.read(KEY) is None
        path.chmod(0o700)
    assert disk_cache.read(KEY) == CODE
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert disk_cache.read(KEY) is None


def test_it_is_bounded_and_keeps_what_was_used_last(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "SHARD_BYTES", 5 * len(CODE))
    disk_cache.write(KEY, CODE)
    for number in range(20):
        for path in entries(folder):  # file systems have coarse clocks
            os.utime(path, (path.stat().st_mtime - 10,) * 2)
        assert disk_cache.read(KEY) == CODE
        disk_cache.write(f"ab{number}", CODE * (9 if number == 7 else 1))
        assert sum(path.stat().st_size for path in entries(folder)) <= disk_cache.SHARD_BYTES
    assert [disk_cache.read(key) for key in ("ab19", "ab0")] == [CODE, None]


def test_readers_see_whole_entries_while_writers_race_and_are_killed(folder):
    code = CODE * 100
    writer = f"""if True:
        from lanewise.runtime import disk_cache
        print(flush=True)
        while True:
            disk_cache.write({KEY!r}, {CODE!r} * 100)
    """
    disk_cache.write(KEY, code)
    (path,) = entries(folder)
    whole = path.read_bytes()
    writers = [
        subprocess.Popen([sys.executable, "-c", writer], stdout=subprocess.PIPE) for _ in range(3)
    ]
    try:
        for process in writers:
            process.stdout.readline()
        for process in writers:
            assert {disk_cache.read(KEY) for _ in range(100)} <= {
                code,
                None if os.name == "nt" else code,
            }
            assert process.poll() is None
            process.kill()
    finally:
        for process in writers:
            process.kill()
            process.communicate()
    assert path.read_bytes() == whole


def test_a_warm_start_builds_no_native_code(tmp_path):
    code = """
        import lanewise as lw
        from lanewise.ir.lang import builder

        built, start = [], builder.Builder.__init__
        builder.Builder.__init__ = lambda *args: built.append(args[1]) or start(*args)
        lw.set_num_threads(2)
        print(lw.ones(1 << 20).sum().item(), *built)
    """
    cold, warm = (run_python(code, LANEWISE_CACHE_DIR=str(tmp_path)).split() for _ in range(2))
    assert {"run", "share", "serve", "attend"} <= set(cold) and warm == cold[:1] == ["1048576.0"]
