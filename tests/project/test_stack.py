import re
import sys

import skimage

from examples import stack


def test_the_clipped_stack_has_only_the_noise_of_its_frames(tmp_path, monkeypatch, capsys):
    picture = tmp_path / "new/stack.png"
    monkeypatch.setattr(sys, "argv", ["stack.py", "--size", "60", "-o", str(picture)])
    stack.main()
    (error,) = re.findall(r"Error of clipped: ([\d.]+)", capsys.readouterr().out)
    assert float(error) < 1.2 * (stack.SKY / 19) ** 0.5
    assert skimage.io.imread(picture).shape == (60, 180)
