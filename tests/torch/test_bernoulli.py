"""Dropout's masks, and what they leave of the generator, against PyTorch's own."""

import pytest
import torch

from lanewise.torch.compile import bernoulli


@pytest.mark.parametrize("used", [0, 1, 2, 623, 624, 625])
def test_masks_and_later_draws_are_eagers(used):
    ours, theirs = (torch.Generator().manual_seed(used) for _ in range(2))
    for generator in (ours, theirs):
        torch.empty(used).uniform_(generator=generator)
    for count, chance in [(7 * 312, 0.9), (2049, 0.0), (2183, 1.0), (5, 0.5), (50_001, 1e-3)]:
        found, wanted = (torch.empty(count, 2, dtype=torch.bool).T for _ in range(2))
        bernoulli.fill(found, chance, ours)
        assert found.equal(wanted.bernoulli_(chance, generator=theirs))
        assert ours.get_state().equal(theirs.get_state())


def test_it_is_used_wherever_pytorch_draws_from_two_words():
    mask, words = (torch.Generator().manual_seed(0) for _ in range(2))
    torch.empty(100, dtype=torch.bool).bernoulli_(0.5, generator=mask)
    torch.empty(200).uniform_(generator=words)
    assert bernoulli._agrees() == mask.get_state().equal(words.get_state())
