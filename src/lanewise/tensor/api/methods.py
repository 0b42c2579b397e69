"""Where editors find `Tensor`'s operator methods: in `methods.pyi`. `surface.py` installs them."""

from lanewise.tracing.tensor_base import TensorBase as Methods

__all__ = ["Methods"]
