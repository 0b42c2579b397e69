import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from lanewise.cli.application import exit_code


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lanewise.cli.progress._LOG_SECONDS", 1e6)  # however slow the machine is

    def run(line):
        return Outcome(exit_code(shlex.split(line)), *capsys.readouterr())

    return run


@pytest.fixture
def refuses(cli):
    """Checks that a command fails in one line, and leaves every file as it was."""

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def check(line, message, code=1):
        before, outcome = contents(), cli(line)
        assert message in outcome.err and outcome.err.startswith("lanewise: ")
        assert (outcome.code, outcome.out, outcome.err.count("\n")) == (code, "", 1)
        assert contents() == before

    return check
