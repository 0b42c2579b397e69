"""Kernels with a large stack frame."""

import re

import lanewise as lw
from lanewise.ir import lang
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module


def test_the_frame_is_made_before_any_value_is_live():
    """x86's probing loop overwrites r11, even where LLVM has moved it past a value in r11."""
    target = isa.baseline_x86("x86_64-unknown-linux-gnu")
    with lang.function("late", target.machine) as kernel:
        data, position = lang.pointer_argument(lw.int64), lang.argument()
        with lang.when(position > 0):
            memory = lang.local(lw.int64, 6000)
            memory[position] = data[0]
            data[1] = memory[data[2]]
    text = native.assembly(print_module(kernel, target), target)
    assert text.index("%r11") < re.search(r"^\s+j", text, re.MULTILINE).start()
