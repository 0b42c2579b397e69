import re

import pytest

from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from tests.support import kernels_built, using_isa

TARGETS = dict(isa.available())
if isa.host().is_x86:
    TARGETS["baseline"] = isa.baseline_x86(isa.host().triple)


@pytest.fixture(params=list(TARGETS))
def each_target(request):
    """Run under each instruction set, old x86 included. Generic kernels also compile for Arm."""
    with using_isa(TARGETS[request.param]), kernels_built() as kernels:
        yield
    for kernel in kernels if request.param == "generic" else ():
        text = native.assembly(print_module(kernel, isa.AARCH64), isa.AARCH64)
        targets = re.findall(r"^\s+bl?\s+(\w+)", text, re.MULTILINE)
        assert not [name for name in targets if f"\n{name}:" not in text]
