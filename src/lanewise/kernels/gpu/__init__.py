"""The schedules of GPUs, on the loop bodies and the math that the CPU runs too."""
