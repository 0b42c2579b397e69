"""Convolutions whose results have their channels last, and whose lanes run along those."""

from lanewise.kernels.convolution import depthwise, direct, winograd  # noqa: F401
