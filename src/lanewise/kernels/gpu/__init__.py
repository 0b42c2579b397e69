"""The schedules of GPUs, on the loop bodies and the math that the CPU runs too.

It is imported with the first program for a GPU, and registers its algorithms then.
"""

from lanewise.ir.kernel import Machine
from lanewise.kernels.gpu import elementwise, matmul, order, reduction, scan, scatter  # noqa: F401
from lanewise.kernels.loops.body import Body
from lanewise.runtime.program import Launch


def schedule(body: Body, machine: Machine) -> list[Launch]:
    if body.ordered:
        return scatter.schedule(body, machine)
    return (reduction.schedule if body.reduced else elementwise.schedule)(body, machine)
