"""The comparator networks, by the zero-one principle: a bit of an integer is one input's lane."""

from unittest import mock

import numpy as np
import pytest

from lanewise.kernels.order import networks


def on_numbers(a, b):
    return np.minimum(a, b), np.maximum(a, b)


@pytest.mark.parametrize("length", range(1, 17))
def test_sort_orders_every_sequence_of_bits(length):
    bits = (np.arange(1 << length) >> np.arange(length)[:, None] & 1).astype(np.uint8)
    np.testing.assert_array_equal(networks.sort(list(bits), on_numbers), np.sort(bits, 0))


def test_merge_joins_every_pair_of_sorted_bit_sequences():
    for m in range(12):
        for n in range(1, 12):
            zeros_a, zeros_b = np.indices((m + 1, n + 1)).reshape(2, -1)
            a, b = np.arange(m)[:, None] >= zeros_a, np.arange(n)[:, None] >= zeros_b
            merged = networks.merge(list(a), list(b), on_numbers)
            np.testing.assert_array_equal(merged, np.sort(np.concatenate([a, b]), 0))


@pytest.mark.parametrize("length", [2, 9, 25, 31, 64, 100])
def test_longer_networks_sort_at_their_stated_cost(length):
    data = np.random.default_rng(length).integers(0, 99, (length, 500))
    exchange = mock.Mock(wraps=on_numbers)
    np.testing.assert_array_equal(networks.sort(list(data), exchange), np.sort(data, 0))
    assert exchange.call_count == networks.cost(length)


def test_networks_are_as_small_as_batchers():
    assert [networks.cost(n) for n in (4, 8, 9, 16, 32)] == [5, 19, 26, 63, 191]
