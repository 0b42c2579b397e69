"""Every algorithm has a kernel, which costs nothing until it is chosen."""

import inspect
import subprocess
import sys

from lanewise.ir import algorithms
from lanewise.ir.primitives import Algorithm
from lanewise.kernels import choice

FAMILIES = ("order", "windows", "matmul", "convolution", "attention", "gpu", "scan", "compact")


def test_every_algorithm_has_a_kernel_on_the_cpu():
    kinds = [kind for kind in vars(algorithms).values() if inspect.isclass(kind)]
    concrete = {k for k in kinds if issubclass(k, Algorithm) and not k.__subclasses__()}
    assert concrete <= choice.ON_CPU.keys()


def test_a_family_is_imported_only_when_it_is_chosen():
    script = """
import sys, lanewise as lw
def families():
    print(*{name.split(".")[2] for name in sys.modules if name.startswith("lanewise.kernels.")})
x = lw.ones(5, 5).exp().sum(0)
families()
x.median()
families()
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert [set(line.split()).intersection(FAMILIES) for line in lines] == [set(), {"order"}]
