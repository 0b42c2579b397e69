"""What a writer leaves behind when it is killed, and what another writer may remove."""

import os
import subprocess
import sys

import pytest

from lanewise.programs import atomic

_KILLED = """
import os, pathlib, sys
from lanewise.programs import atomic
if sys.argv[2] == "named":
    atomic._unnamed_file = lambda folder: None
os.fsync = lambda _: os._exit(9)
with atomic.replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"lost")
"""


def write(path, contents):
    with atomic.replacing(path) as file:
        file.write(contents)


def kill_a_writer(path, drafts):
    assert subprocess.run([sys.executable, "-c", _KILLED, path, drafts]).returncode == 9


def test_a_killed_writer_leaves_nothing_where_drafts_need_no_name(tmp_path):
    if (probe := atomic._unnamed_file(tmp_path)) is None:
        pytest.skip("this file system has no unnamed files")
    probe.close()
    write(tmp_path / "m.lw", b"old")
    kill_a_writer(tmp_path / "m.lw", "unnamed")
    assert os.listdir(tmp_path) == ["m.lw"] and (tmp_path / "m.lw").read_bytes() == b"old"


def test_a_later_write_removes_what_a_killed_one_left(tmp_path):
    kill_a_writer(tmp_path / "m.lw", "named")
    (left,) = tmp_path.iterdir()
    write(tmp_path / "other.lw", b"other")
    assert left.exists()
    write(tmp_path / "m.lw", b"new")
    assert not left.exists()
    (ancient := tmp_path / f".lanewise-{'0' * 16}.tmp").write_bytes(b"lost")
    os.utime(ancient, (0, 0))
    write(tmp_path / "m.lw", b"new")
    assert sorted(os.listdir(tmp_path)) == ["m.lw", "other.lw"]


def test_a_draft_that_is_being_written_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_unnamed_file", lambda folder: None)
    with atomic.replacing(tmp_path / "m.lw") as file:
        file.write(b"slow")
        file.flush()
        write(tmp_path / "m.lw", b"quick")
    assert os.listdir(tmp_path) == ["m.lw"] and (tmp_path / "m.lw").read_bytes() == b"slow"
