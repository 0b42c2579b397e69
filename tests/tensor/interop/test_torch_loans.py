"""Whatever PyTorch does to a tensor, the memory that Lanewise shares stays valid."""

import contextlib

import numpy as np
import pytest
import torch

import lanewise as lw

SIZE = 1000
CAN_LEND = hasattr(torch.UntypedStorage, "_swap_data_ptr_")
CHANGES = {
    "resize_": lambda t: t.resize_(100 * SIZE),
    "resize_as_": lambda t: t.resize_as_(torch.empty(100 * SIZE)),
    "out": lambda t: torch.ones(100 * SIZE, out=t.resize_(0)),
    "set_": lambda t: t.set_(torch.zeros(3)),
    "data": lambda t: setattr(t, "data", torch.zeros(3)),
    "storage": lambda t: t.untyped_storage().resize_(0),
    "share_memory_": lambda t: t.share_memory_(),
    "swap_tensors": lambda t: torch.utils.swap_tensors(t, torch.zeros(3)),
}
HOLDERS = {
    "asarray": lambda t: lw.asarray(t).sum,
    "an operator's view": lambda t: lw.unsqueeze(t, 0).sum,
    "an array of it": lambda t: np.asarray(lw.asarray(t))[::-1].sum,
    "jit's view": lambda t: lw.jit(lambda x: x[None])(t).sum,
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("change", CHANGES)
def test_freed_memory_is_not_read(change, holder):
    if change == "share_memory_" and not CAN_LEND:
        pytest.skip("this PyTorch cannot lend its memory")
    source = torch.ones(SIZE)
    total = HOLDERS[holder](source)
    with contextlib.suppress(RuntimeError):  # as after `source.numpy()`
        CHANGES[change](source)
    reusing = [torch.full((SIZE,), 7.0) for _ in range(50)]
    assert total().item() == SIZE, reusing[0][0]


@pytest.mark.skipif(not CAN_LEND, reason="this PyTorch cannot lend its memory")
def test_a_tensor_can_grow_again_once_nothing_shares_it():
    source = torch.ones(SIZE, dtype=torch.bfloat16)
    first, second = lw.asarray(source), lw.asarray(source[:5])
    second.add_(1)
    assert lw.sum(source[:10]).item() == 15
    del first
    with pytest.raises(RuntimeError, match="not resizable"):
        source.untyped_storage().resize_(0)
    del second
    assert source.resize_(100 * SIZE)[:10].sum() == 15


def test_pytorchs_own_protection_of_numpy_arrays_outlasts_a_loan():
    source = torch.ones(SIZE)
    shared = lw.asarray(source)
    array = source.numpy()
    del shared
    with pytest.raises(RuntimeError, match="not resizable"):
        source.resize_(100 * SIZE)
    assert array.sum() == SIZE


def test_shared_memory_stays_shared():
    source = torch.ones(SIZE).share_memory_()
    shared = lw.asarray(source).add_(1)
    assert source.is_shared() and source[0] == 2
    assert shared.sum().item() == 2 * SIZE


def test_a_tensor_whose_storage_is_gone_is_refused():
    source = torch.ones(SIZE)
    source.untyped_storage().resize_(0)
    with pytest.raises(lw.DTypeError, match="storage"):
        lw.asarray(source)
