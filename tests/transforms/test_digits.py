"""The training example."""

import runpy
from pathlib import Path


def test_held_out_accuracy():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/digits.py"))
    accuracy, _, _ = example["train"](*example["lanewise_model"]())
    assert accuracy > 0.95
