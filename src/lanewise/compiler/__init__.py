"""From a graph to a runnable program. `pipeline` lists the passes."""
