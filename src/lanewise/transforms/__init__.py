"""What users ask of a graph besides running it, such as its gradient."""
