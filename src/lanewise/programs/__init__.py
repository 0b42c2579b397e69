"""Programs that stand alone: a graph of table operators and its weights, in one file."""

from lanewise.programs.program import Program, load

__all__ = ["Program", "load"]
