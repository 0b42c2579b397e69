"""The Python door: `jit` reads a function's bytecode, and compiles what it can of it."""
