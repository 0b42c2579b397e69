"""Plain NumPy functions. `PROGRAMS` has, by name, a function and a maker of its arguments.

They are written as their users would write them, and so have no annotations.
"""

from benchmarks.programs import bodies, grids, learning, science, signals, solvers, tables

FAMILIES = {
    module.__name__.rpartition(".")[2]: module.PROGRAMS
    for module in (science, grids, solvers, tables, bodies, learning, signals)
}
PROGRAMS = {name: program for family in FAMILIES.values() for name, program in family.items()}
