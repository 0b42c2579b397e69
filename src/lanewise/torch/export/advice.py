"""Says what to do where PyTorch cannot export a model, for the reasons that are common."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

import torch

from lanewise.errors import UnsupportedError

_BY_MESSAGE = {
    r"Cache\w*'> in output": (
        "the model returns a cache object. Pass use_cache=False among its keyword arguments, or "
        "generate text with lanewise.torch.from_causal_lm"
    ),
    r"in output, which is not a known type": (
        "the model returns an object that PyTorch cannot take apart. Wrap it in a module that "
        "returns tensors in tuples, lists or dicts, or call torch.export.register_dataclass"
    ),
    r"_pack_padded_sequence|batch_sizes": (
        "PyTorch cannot export packed sequences. Run the padded batch, and mask or gather by length"
    ),
    r"Could not (guard on|extract specialized integer from) data-dependent": (
        "Python's own `if`, `while` or `range` looks at data. Use torch.cond, torch.while_loop or "
        "torch.where, or state what is always true with torch._check"
    ),
}


@contextlib.contextmanager
def advising(model: torch.nn.Module) -> Iterator[None]:
    """Around the export of a model. PyTorch's own error is kept as the cause."""
    for name, module in model.named_modules():
        if hasattr(module, "_packed_params") or hasattr(module, "_all_weight_values"):
            raise UnsupportedError(
                f"from_torch: {name or 'the model'} was quantised by PyTorch, as by "
                "quantize_dynamic, and its weights are opaque. Import the model in floats, and "
                "then call the program's quantize"
            )
    try:
        yield
    except Exception as error:
        for pattern, advice in _BY_MESSAGE.items():
            if re.search(pattern, str(error)):
                raise UnsupportedError(f"from_torch: {advice}") from error
        raise
