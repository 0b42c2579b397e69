"""What the tests of loops and branches share."""

from contextlib import contextmanager

import pytest

import lanewise as lw
from tests.support import counting

both_ways = pytest.mark.parametrize("way", [lambda f: f, lw.jit], ids=["eager", "jit"])


@contextmanager
def native():
    """Nothing may fall back to Python."""
    with counting() as grown:
        yield
    assert grown["fallbacks"] == 0
