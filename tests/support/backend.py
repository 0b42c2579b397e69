"""Runs a function eagerly and through the backend, and compares all that a caller can see."""

import torch


def compiled(function, *, strict=True, **settings):
    torch.compiler.reset()
    return torch.compile(function, backend="lanewise", options={"strict": strict}, **settings)


def randn(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def randint(low, high, *shape, seed=0, dtype=torch.int64):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(low, high, shape, generator=generator, dtype=dtype)


def twin(item):
    if not isinstance(item, torch.Tensor):
        return item
    storage = item.untyped_storage().clone()
    twin = item.new_empty(0).set_(storage, item.storage_offset(), item.shape, item.stride())
    return twin.requires_grad_(item.requires_grad)


def _observe(function, args):
    args = [twin(arg) for arg in args]
    results = function(*args)
    results = list(results) if isinstance(results, tuple | list) else [results]
    tracked = [r for r in results if isinstance(r, torch.Tensor) and r.requires_grad]
    if tracked:
        seeds = [randn(*r.shape, seed=k, dtype=r.dtype) for k, r in enumerate(tracked)]
        torch.autograd.backward(tracked, seeds)
    tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
    return results, tensors, [x.grad for x in tensors if x.requires_grad]


def assert_like_eager(function, *args, run=None, exact=False, **tolerances):
    """Results, their strides, the arguments afterwards and their gradients."""
    run = compiled(function) if run is None else run
    want, got = _observe(function, args), _observe(run, args)
    tolerances = {"rtol": 0, "atol": 0} if exact else tolerances
    torch.testing.assert_close(got, want, equal_nan=True, **tolerances)
    for ours, theirs in zip(got[0], want[0]):
        if isinstance(theirs, torch.Tensor):
            assert steps(ours) == steps(theirs)


def steps(x):
    return [step for step, size in zip(x.stride(), x.shape) if size > 1 and x.numel()]
