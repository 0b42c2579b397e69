"""The PyTorch door."""

import torch  # noqa: F401
