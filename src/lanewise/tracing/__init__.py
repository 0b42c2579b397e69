"""Function to graph: the one trace, guards, the call cache."""
