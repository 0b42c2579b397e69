"""Back ends: each prints the kernel language as code and loads it."""
