"""Order statistics of a window that moves over an array. No kernel here builds the windows."""
