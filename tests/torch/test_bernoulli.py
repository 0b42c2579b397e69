"""Dropout's masks, and what they leave of the generator, against PyTorch's own."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from lanewise.torch.compile import bernoulli


@pytest.fixture
def alone(monkeypatch):
    """The test runner has threads of its own."""
    monkeypatch.setattr(bernoulli, "_others_wait", lambda: True)


@pytest.mark.parametrize("used", [0, 1, 2, 623, 624, 625])
def test_masks_and_later_draws_are_eagers(used, alone):
    ours, theirs = (torch.Generator().manual_seed(used) for _ in range(2))
    for generator in (ours, theirs):
        torch.empty(used).uniform_(generator=generator)
    for count, chance in [(7 * 312, 0.9), (2049, 0.0), (2183, 1.0), (5, 0.5), (50_001, 1e-3)]:
        found, wanted = (torch.empty(count, 2, dtype=torch.bool).T for _ in range(2))
        bernoulli.fill(found, chance, ours)
        assert found.equal(wanted.bernoulli_(chance, generator=theirs))
        assert ours.get_state().equal(theirs.get_state())


def test_threads_never_draw_the_same_words():
    shared, serial = (torch.Generator().manual_seed(0) for _ in range(2))
    masks = torch.empty(9, 100_000, dtype=torch.bool)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda mask: bernoulli.fill(mask, 0.5, shared), masks))
    for mask in masks:
        mask.bernoulli_(0.5, generator=serial)
    assert shared.get_state().equal(serial.get_state())


def test_words_that_are_taken_during_a_draw_are_not_used_again(monkeypatch, alone):
    ours, theirs = (torch.Generator().manual_seed(0) for _ in range(2))
    found, wanted = torch.empty(2, 5000, dtype=torch.bool)
    kernel, interrupts = bernoulli._kernel(), bernoulli._agrees()

    def interrupted(*arguments):
        torch.rand(3, generator=ours)
        return kernel(*arguments)

    monkeypatch.setattr(bernoulli, "_kernel", lambda: interrupted)
    torch.rand(3 * interrupts, generator=theirs)
    assert bernoulli.fill(found, 0.5, ours).equal(wanted.bernoulli_(0.5, generator=theirs))


def test_it_is_used_wherever_pytorch_draws_from_two_words():
    mask, words = (torch.Generator().manual_seed(0) for _ in range(2))
    torch.empty(100, dtype=torch.bool).bernoulli_(0.5, generator=mask)
    torch.empty(200).uniform_(generator=words)
    assert bernoulli._agrees() == mask.get_state().equal(words.get_state())
