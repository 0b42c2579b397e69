import runpy
import sys
from pathlib import Path

import skimage

EXAMPLE = Path(__file__).parents[2] / "examples/photograph.py"


def test_the_example_matches_scipy_and_saves_its_picture(tmp_path, monkeypatch, capsys):
    corner = skimage.data.astronaut()[:100, :76]
    monkeypatch.setattr(skimage.data, "astronaut", lambda: corner)
    monkeypatch.setattr(sys, "argv", ["photograph.py", "-o", str(tmp_path / "new/picture.png")])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "All three match" in capsys.readouterr().out
    assert skimage.io.imread(tmp_path / "new/picture.png").shape == (200, 152, 3)
