"""The CPU back end, through LLVM."""
