"""Runs the kernels for AVX-512 on a CPU with AVX2, whose registers LLVM splits each vector into.

The few instructions that have no portable spelling are replaced by their definitions. Each kernel
is also compiled for the real thing, and that code is dropped.
"""

import re
from dataclasses import replace

from lanewise.runtime import kernel_cache
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.instructions import InstructionPrinter
from lanewise.targets.cpu.printer import print_module

# The first CPUs with AVX-512, and those that also move bytes and multiply bfloat16.
MACHINES = {
    "skylake": isa.AVX512,
    "zen4": replace(isa.AVX512, compress_bytes=1, permute_bytes=1, has_bfloat16_dot=True),
}


def _parts(vector_type):
    lanes, element = re.fullmatch(r"<(\d+) x (\w+)>", vector_type).groups()
    return int(lanes), element


def _suffix(vector_type):
    lanes, element = _parts(vector_type)
    return f"v{lanes}" + {"float": "f32", "double": "f64"}.get(element, element)


def _shuffle(printer, kind, a, b, order):
    sources = ", ".join(f"i32 {lane}" for lane in order)
    return printer.define(f"shufflevector {kind} {a}, {kind} {b}, <{len(order)} x i32> <{sources}>")


def _look_up(printer, result, table, length, positions):
    lanes, element = _parts(result)
    places = printer.define(f"and {result} {positions}, splat ({element} {length - 1})")
    memory, found = printer.fresh(), "poison"
    printer.allocas.append(f"  {memory} = alloca {table[0]}")
    printer.lines.append(f"  store {' '.join(table)}, ptr {memory}")
    for lane in range(lanes):
        place = printer.define(f"extractelement {result} {places}, i32 {lane}")
        address = printer.define(f"getelementptr {element}, ptr {memory}, {element} {place}")
        x = printer.define(f"load {element}, ptr {address}")
        found = printer.define(f"insertelement {result} {found}, {element} {x}, i32 {lane}")
    return found


def _permute(printer, result, table, positions):
    return _look_up(printer, result, table, _parts(result)[0], positions[1])


def _permute_two(printer, result, low, positions, high):
    lanes, element = _parts(result)
    both = _shuffle(printer, result, low[1], high[1], range(2 * lanes))
    return _look_up(printer, result, (f"<{2 * lanes} x {element}>", both), 2 * lanes, positions[1])


def _by_halves(name):
    def definition(printer, result, *args):
        def half(kind, value, number):
            lanes, element = _parts(kind)
            order = range(number * lanes // 2, (number + 1) * lanes // 2)
            return f"<{lanes // 2} x {element}>", _shuffle(printer, kind, value, value, order)

        lanes, element = _parts(result)
        own = f"<{lanes // 2} x {element}>"
        found = [printer.intrinsic(name, own, *(half(*x, n) for x in args)) for n in (0, 1)]
        return _shuffle(printer, own, *found, range(lanes))

    return definition


def _compress(printer, result, value, rest, mask):
    name = f"experimental.vector.compress.{_suffix(result)}"
    return printer.intrinsic(name, result, value, mask, rest)


def _scale(printer, result, x, power, *_):
    lanes, suffix = _parts(result)[0], _suffix(result)
    whole = f"<{lanes} x i32>"
    n = printer.intrinsic(f"fptosi.sat.v{lanes}i32.{suffix}", whole, power)
    scaled = printer.intrinsic(f"ldexp.{suffix}.v{lanes}i32", result, x, (whole, n))
    is_nan = printer.define(f"fcmp uno {result} {power[1]}, {power[1]}")
    return printer.define(f"select <{lanes} x i1> {is_nan}, {' '.join(power)}, {result} {scaled}")


def _dot_pairs(printer, result, total, *factors):
    words = [printer.define(f"bitcast {' '.join(x)} to <16 x i32>") for x in factors]
    for half in ("and <16 x i32> {}, splat (i32 -65536)", "shl <16 x i32> {}, splat (i32 16)"):
        bits = [printer.define(half.format(x)) for x in words]
        terms = [(result, printer.define(f"bitcast <16 x i32> {x} to {result}")) for x in bits]
        total = result, printer.intrinsic("fma.v16f32", result, *terms, total)
    return total[1]


_DEFINITIONS = {
    "x86.avx512.permvar": _permute,
    "x86.avx512.vpermi2var": _permute_two,
    "x86.avx512.pshuf": _by_halves("x86.avx2.pshuf.b"),
    "x86.avx512.pmaddubs": _by_halves("x86.avx2.pmadd.ub.sw"),
    "x86.avx512.pmaddw": _by_halves("x86.avx2.pmadd.wd"),
    "x86.avx512.mask.compress": _compress,
    "x86.avx512.mask.scalef": _scale,
    "x86.avx512bf16.dpbf16ps": _dot_pairs,
}


def install(name):
    """From now on, this process takes one of `MACHINES` for the best that the host has."""
    found = isa.available()
    machine = replace(MACHINES[name], cache_bytes=found["avx2"].machine.cache_bytes)
    simulated = replace(found["avx2"], machine=machine)
    extras = ("avx512vbmi", "avx512vbmi2", "avx512bf16") if name == "zen4" else ()
    real = replace(simulated, features=(*isa._AVX512, *extras))
    intrinsic, compile_kernel = InstructionPrinter.intrinsic, kernel_cache.compile_kernel
    in_order = InstructionPrinter.print_in_order

    def by_definition(printer, name, result, *args):
        for prefix, definition in _DEFINITIONS.items():
            if printer.isa == simulated and name.startswith(prefix):
                return definition(printer, result, *args)
        return intrinsic(printer, name, result, *args)

    def in_any_order(printer, i):
        return printer.ref(i.args[0]) if printer.isa == simulated else in_order(printer, i)

    def compile_both(function, target):
        if target == simulated:
            native.object_code(print_module(function, real), real)
        return compile_kernel(function, target)

    InstructionPrinter.intrinsic, kernel_cache.compile_kernel = by_definition, compile_both
    InstructionPrinter.print_in_order = in_any_order
    isa.available = lambda: {"avx512": simulated}
    isa.host.cache_clear()
