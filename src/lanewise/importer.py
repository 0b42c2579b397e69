"""`from_torch`, which imports PyTorch only when it is called."""

from __future__ import annotations

from typing import Any

from lanewise.programs.program import Program


def from_torch(
    model: Any, args: Any = (), kwargs: dict[str, Any] | None = None, dynamic_shapes: Any = None
) -> Program:
    """Turn a PyTorch model into a `Program`, which has its own copy of the weights.

    `model` is a module, an `ExportedProgram` or the path of a `.pt2` file. A module needs example
    inputs, and takes `dynamic_shapes` as `torch.export.export` does. Operators that cannot be
    converted are all listed in one `UnsupportedError`.
    """
    from lanewise.torch.export.model import import_model

    return import_model(model, args, kwargs, dynamic_shapes)
