"""The tables in docs/numpy.md say what the code does."""

import operator
import re
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from lanewise.numpy.functions import FUNCTIONS, ON_TENSORS

PAGE = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text(encoding="utf-8")


def section(title):
    return PAGE.split(f"## {title}\n")[1].split("\n## ")[0]


DIFFERENCES = section("Where `Tensor` answers differently")
CASES = re.findall(r"\| `([^`]+)` \| `([^`]+)` (?=\|)", DIFFERENCES)


def test_every_row_has_two_cases():
    assert len(CASES) == 2 * (DIFFERENCES.count("\n| ") - 1) > 0


@pytest.mark.parametrize(("expression", "answer"), CASES)
def test_differences(expression, answer):
    scope = {"lw": lw, "lnp": lnp, "np": np}
    for name, definition in re.findall(r"`(\w)` is\s`([^`]+)`", DIFFERENCES):
        scope[name] = eval(definition, scope)
    try:
        result = eval(expression, scope)
        shown = f"{result.dtype} {result.tolist()}"
    except lw.LanewiseError as error:
        shown = type(error).__name__
    assert shown == answer


def test_the_translated_functions_are_the_listed_ones():
    table = section("NumPy's functions under `jit`").split("\n\n")[1]
    names = re.findall(r"`([\w.]+)`", table)
    assert {operator.attrgetter(name)(np) for name in names} == set(FUNCTIONS)


def test_the_functions_that_give_tensors_are_the_listed_ones():
    rows = section("NumPy's functions on a tensor").split("\n| Order")[1].split("\n\n")[0]
    assert {getattr(np, name) for name in re.findall(r"`(\w+)`", rows)} == ON_TENSORS
