"""Programs that stand alone: a graph of table operators and its weights, in one file."""
