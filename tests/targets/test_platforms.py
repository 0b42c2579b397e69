"""Choosing an instruction set, and code for the systems that this host is not."""

import re
from dataclasses import replace

import pytest

from lanewise.ir import lang
from lanewise.ir.dtypes import float32
from lanewise.runtime import interrupts, pool_code, runner
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from tests.support import run_python


@pytest.mark.parametrize(
    ("target", "symbols"),
    [
        (isa.AARCH64, set()),
        (replace(isa.AARCH64, triple="arm64-apple-darwin"), set()),
        (isa.baseline_x86("x86_64-apple-darwin"), set()),
        (isa.baseline_x86("x86_64-pc-windows-msvc-elf"), {"__chkstk"}),
    ],
    ids=lambda item: getattr(item, "triple", ""),
)
def test_the_runtime_needs_only_symbols_that_the_system_has(target, symbols):
    called = set()
    for build in (runner.build, interrupts.attend, pool_code.share, pool_code.serve):
        text = native.assembly(print_module(build(target.machine), target), target, optimise=False)
        called.update(re.findall(r"^\s+(?:callq|bl)\s+([^*\s]+)", text, re.MULTILINE))
        called.update(re.findall(r"movabsq\s+\$([A-Za-z_]\w*)", text))  # in the large code model
    assert called == symbols


def test_the_instruction_set_comes_from_the_environment():
    code = """
        import lanewise as lw
        from lanewise.targets.cpu import isa
        try:
            print(lw.ones(40).sum().item(), isa.host().machine.name)
        except lw.ArgumentError as error:
            print(error)
    """
    assert run_python(code, LANEWISE_ISA="generic").split() == ["40.0", "generic"]
    assert re.search("LANEWISE_ISA.*mmx.*generic", run_python(code, LANEWISE_ISA="mmx"))


def test_arm_uses_the_bfloat16_dot_product_except_on_apples_cores():
    target = isa.aarch64("aarch64-unknown-linux-gnu", ("bf16",))
    with lang.function("dot", target.machine) as function:
        words = lang.pointer_argument(float32)
        words.store(lang.dot_pairs(*((words + 4 * k).load(4) for k in range(3))))
    assert "bfdot" in native.assembly(print_module(function, target), target)
    assert target.machine.has_bfloat16_dot
    assert not isa.aarch64("arm64-apple-darwin", ("bf16",)).machine.has_bfloat16_dot
