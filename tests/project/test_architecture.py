"""The contributors' pages name only what exists, and show every pass and every check."""

import re
from pathlib import Path

import pytest

from lanewise.compiler.pipeline import PASSES

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["architecture.md", "adding-an-operator.md"])
def test_every_path_exists(name):
    paths = set(re.findall(r"`(?!build/)([\w/]+(?:/|\.py))`", page(name)))
    bases = ROOT, ROOT / "src", ROOT / "src" / "lanewise"
    assert paths and {x for x in paths if not any((base / x).exists() for base in bases)} == set()


def test_the_diagram_has_the_passes_in_their_order():
    diagram = page("architecture.md").split("```")[1]
    assert re.findall(r"^   (\w+)  ", diagram, re.MULTILINE) == [each.__name__ for each in PASSES]


def test_the_table_has_every_check_that_make_runs():
    modules = re.findall(r"-m checks\.(\w+)", (ROOT / "Makefile").read_text(encoding="utf-8"))
    assert set(re.findall(r"`checks/(\w+)\.py`", page("architecture.md"))) == set(modules)
