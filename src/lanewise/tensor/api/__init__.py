"""The public functions and methods of `Tensor`."""
