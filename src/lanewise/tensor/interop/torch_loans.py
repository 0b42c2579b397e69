"""Keeps a PyTorch tensor's memory where it is for as long as an array shares it.

DLPack holds only the tensor, whose memory `resize_`, `set_`, `share_memory_` and others free. So a
loan takes the memory over, and leaves the tensor a pointer to it, which PyTorch refuses to resize.
When the last array is gone, the tensor owns its memory again.
"""

from __future__ import annotations

import sys
import threading
import weakref
from functools import partial
from typing import Any, TypeAlias

from lanewise.errors import DTypeError

_Key: TypeAlias = tuple[int, int]  # the addresses of a storage, and of its memory

_lock = threading.RLock()  # the garbage collector may end a loan at any moment
_loans: dict[_Key, weakref.ref[_Loan]] = {}
_owners: dict[_Key, Any] = {}


class _Loan:
    """All the arrays on one storage share one."""

    def __init__(self, torch: Any, storage: Any, key: _Key) -> None:
        users = torch._C._storage_Use_Count(key[0])
        _loans[key] = weakref.ref(self, partial(_give_back, torch, storage, key, users))
        if key not in _owners:  # or else a loan that is just ending leaves it to this one
            borrowed = key[1], storage.device, storage.nbytes()
            _owners[key] = torch._C._construct_storage_from_data_pointer(*borrowed)
            storage._swap_data_ptr_(_owners[key])


def _give_back(torch: Any, storage: Any, key: _Key, users: int, ended: object) -> None:
    with _lock:
        if _loans.get(key) is not ended:
            return
        del _loans[key]
        owner = _owners.pop(key, None)
        if owner is None or storage.data_ptr() != key[1]:  # it has moved to shared memory
            return
        storage._swap_data_ptr_(owner)
        if torch._C._storage_Use_Count(key[0]) > users:
            _ban_resizing(torch, storage)  # a new one may be `numpy()`, whose ban the swap undid


def _ban_resizing(torch: Any, storage: Any) -> None:
    """For good. Only `numpy()` does that, and so only on the CPU."""
    if storage.device.type == "cpu" and storage.resizable():
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()


def _torch_of(source: Any) -> Any:
    """PyTorch, if this is one of its tensors."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(source, torch.Tensor) else None


def is_plain_torch(source: Any) -> bool:
    """Whether it is one of PyTorch's tensors, and of no subclass."""
    return type(source) is getattr(sys.modules.get("torch"), "Tensor", None)


def refuse_indirect(source: Any) -> None:
    """DLPack exports the memory of any tensor, even of one whose value is something else."""
    if (torch := _torch_of(source)) is None:
        return
    if type(source).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise DTypeError(
            f"a {type(source).__name__} computes in a way of its own, and its memory alone does "
            "not hold its value; pass a plain tensor"
        )
    if source.is_neg():
        raise DTypeError("the tensor has its negative bit set; pass `tensor.resolve_neg()`")


def secured(source: Any) -> Any:
    """What to export in place of a DLPack producer: for a PyTorch tensor, one that holds a loan."""
    if (torch := _torch_of(source)) is None:
        return source
    if source.requires_grad or source.layout is not torch.strided or source.is_meta:
        return source  # whose export says what is wrong
    alias = source.detach()  # which keeps this storage when `source` is given another
    storage = alias.untyped_storage()
    key = storage._cdata, storage.data_ptr()
    if source.numel() and not key[1]:
        raise DTypeError("the tensor's storage has been freed")
    if not hasattr(storage, "_swap_data_ptr_"):  # as in PyTorch 2.11
        _ban_resizing(torch, storage)
    elif key[1] and not (source.is_cpu and storage.is_shared()):  # that cannot move any more
        with _lock:
            known = _loans.get(key)
            alias._lanewise_loan = (known and known()) or _Loan(torch, storage, key)
    return alias
