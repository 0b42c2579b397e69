"""Groups the nodes of a graph into kernels."""
