"""The algorithms "sort", "select" and "mode" on a GPU, with the keys and rules of the CPU's."""

from lanewise.kernels.gpu.order import mode, selection, sorting  # noqa: F401
