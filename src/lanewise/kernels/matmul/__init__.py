"""Matrix products, and the parts that convolution and attention share with them."""

from lanewise.kernels.matmul import blocked, packing, thin  # noqa: F401  (registers the kernels)
