"""Statistics of a window that moves over a tensor. `lanewise.numpy` is their public face."""
