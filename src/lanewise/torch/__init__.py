"""The PyTorch door: `torch.compile(model, backend="lanewise")`, and `accelerate()`."""

from lanewise.torch.aten.custom import register_conversion
from lanewise.torch.compile.dynamo import backend
from lanewise.torch.eager import accelerate
from lanewise.torch.generation import from_causal_lm

__all__ = ["accelerate", "backend", "from_causal_lm", "register_conversion"]
