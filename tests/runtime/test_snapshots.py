"""Telling whether another library's memory has changed."""

import numpy as np
import pytest

from lanewise.runtime.snapshots import Comparison, Snapshot


@pytest.mark.parametrize(("count", "step", "length"), [(1, 0, 0), (1, 0, 203), (5, 37, 8)])
def test_each_byte_of_the_pieces_is_compared_and_no_other(count, step, length):
    memory, other = np.zeros(210, np.uint8), np.ones(9, np.uint8)
    pieces = (other.ctypes.data, 1, 0, 9), (memory.ctypes.data + 1, count, step, length)
    comparison = Comparison([Snapshot(*each) for each in pieces])
    noticed = []
    for place in range(len(memory)):
        memory[place] = 128
        noticed += [place] * comparison.differs()
        memory[place] = 0
    assert noticed == [1 + piece * step + k for piece in range(count) for k in range(length)]
