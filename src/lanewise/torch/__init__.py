"""The PyTorch door: `torch.compile(model, backend="lanewise")`."""

from lanewise.torch.dynamo import backend

__all__ = ["backend"]
