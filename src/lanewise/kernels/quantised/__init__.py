"""Products by quantised weights, in integers."""
