"""Runs the Python blocks of each page as a newcomer would: as one script, with an empty cache."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
_FUTURE = "from __future__ import annotations"
PAGES = [
    page
    for page in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]


def script_of(text):
    """Each line keeps its number, so that a traceback points into the page."""
    blocks, script = list(_BLOCK.finditer(text)), ""
    assert len(blocks) == text.count("```python")
    for block in blocks:
        script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n"))
        script += textwrap.dedent(block[2])
    # A block may show the top of a module, and a script allows this only at its own.
    return _FUTURE + script.replace(_FUTURE, "") if _FUTURE in script else script


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    if page.name == "gpu.md" and sys.platform != "linux":
        pytest.skip("only Linux gets an OpenCL driver for the tests")
    script = tmp_path / "example.py"
    script.write_text(script_of(page.read_text(encoding="utf-8")), encoding="utf-8")
    environment = os.environ | {"LANEWISE_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, timeout=600
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
