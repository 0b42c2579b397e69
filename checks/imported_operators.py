"""Imports PyTorch's operator database with every dim dynamic, and compares it with eager.

    python -m checks.imported_operators [NAME ...]

Each program runs at its example's sizes, and at larger ones and at 1 where it takes those.
"""

import logging
import sys
import warnings
from collections import Counter

import numpy as np
import torch
from torch.utils import _pytree as pytree

import lanewise as lw
from checks.conformance import entries

_UNINITIALISED = ("empty", "new_empty", "resize")
_ANY_TIE = ("mode", "kthvalue", "topk", "sort", "median", "nanmedian", "argsort")


class Sample(torch.nn.Module):
    def __init__(self, op, sample):
        super().__init__()
        self.op = op
        self.leaves, self.spec = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))

    def forward(self, tensors):
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(x) else x for x in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.spec)
        return pytree.tree_leaves(self.op(*args, **kwargs))


def _resized(program, tensors, change):
    sizes = {name: change(dim.example) for name, dim in program.dims.items()}
    shapes = program.input_shapes(**sizes).values()
    return [torch.from_numpy(np.resize(x.numpy(), shape)) for x, shape in zip(tensors, shapes)]


def judge(name, model):
    tensors = [x.contiguous() for x in model.leaves if torch.is_tensor(x)]
    shapes = [[dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO) for x in tensors]]
    try:
        exported = torch.export.export(model, (tensors,), dynamic_shapes=shapes)
    except Exception:
        return "not exported", ""
    try:
        program = lw.from_torch(exported)
    except lw.UnsupportedError as error:
        return "refused", str(error)
    for change in (lambda n: n, lambda n: n + 3, lambda n: 2 * n, lambda n: 1):
        try:
            given = _resized(program, tensors, change)
            expected = model(given)
        except (RuntimeError, IndexError, ValueError, AssertionError):
            continue  # the program or the operator does not take these sizes
        if name.startswith("squeeze") and 1 in given[0].shape:
            continue  # the rank would differ from the saved one, which the program refuses
        found = [torch.from_dlpack(x) if isinstance(x, lw.Tensor) else x for x in program(given)]
        count = 1 if name.endswith(_ANY_TIE) else None
        if name == "argsort":  # resizing repeats elements, which eager puts in any order
            found, expected = ([given[0].gather(-1, x[0])] for x in (found, expected))
        if not name.startswith(_UNINITIALISED):
            torch.testing.assert_close(
                found[:count], expected[:count], rtol=1e-3, atol=1e-3, equal_nan=True
            )
    return "matches", ""


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    everything, verdicts = entries(), Counter()
    for name in sys.argv[1:] or everything:
        torch.manual_seed(0)
        entry = everything[name]
        # PyTorch itself fails an assertion when it decomposes an export of resize_as_.
        if torch.float32 not in entry.supported_dtypes("cpu") or name == "resize_as_":
            continue
        samples = entry.sample_inputs("cpu", torch.float32)
        sample = max(
            samples, key=lambda s: min(getattr(s.input, "numel", int)(), 100), default=None
        )
        try:
            verdict, detail = judge(name, Sample(entry.op, sample))
        except Exception as error:
            verdict, detail = "fails", f"{type(error).__name__}: {error}"
        verdicts[verdict] += 1
        if detail:
            print(name, verdict, " ".join(detail.split())[:300], sep=" | ", flush=True)
    print(dict(verdicts))
    sys.exit(verdicts["fails"] > 0)


if __name__ == "__main__":
    main()
