import numpy as np
import pytest
from scipy import stats

import lanewise as lw
from tests.support import assert_same, fenced


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("length", [5, 40, 256, 257])
def test_slices_between_rows_and_a_few_channels(dtype, length):
    array = fenced(np.random.default_rng(0).integers(0, 9, (70, length, 3)).astype(dtype), "end")
    middle = np.argsort(array, 1, kind="stable")[:, (length - 1) // 2]
    assert_same(lw.median(array, 1).indices, middle)
    assert_same(lw.mode(array, 1).values, stats.mode(array, 1).mode)
