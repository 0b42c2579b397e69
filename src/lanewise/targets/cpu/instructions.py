"""Prints the kernel language's straight-line instructions as LLVM IR."""

from __future__ import annotations

from collections.abc import Iterable

from lanewise.ir.dtypes import float16, float32, int32
from lanewise.ir.kernel import COMPARISONS, UNIFORM, Instruction, Type
from lanewise.targets.cpu import syntax
from lanewise.targets.cpu.isa import Isa
from lanewise.targets.cpu.syntax import mangled, type_name, vector_of

# Spellings for float, signed and unsigned operands. "@" marks an intrinsic.
_SPELLINGS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
    "neg": ("fneg", "", ""),
    "min": ("fcmp olt", "@smin", "@umin"),
    "max": ("fcmp ogt", "@smax", "@umax"),
    "abs": ("@fabs", "@abs", ""),
    "sqrt": ("@sqrt", "", ""),
    "fma": ("@fma", "", ""),
    "floor": ("@floor", "", ""),
    "ceil": ("@ceil", "", ""),
    "trunc": ("@trunc", "", ""),
    "round": ("@nearbyint", "", ""),  # roundeven's libm fallback is missing on Windows and macOS
    "copysign": ("@copysign", "", ""),
    "popcount": ("", "@ctpop", "@ctpop"),
    "leading_zeros": ("", "@ctlz", "@ctlz"),
    "trailing_zeros": ("", "@cttz", "@cttz"),
}
_DEFAULT_MXCSR, _MXCSR_CONTROLS = 0x1F80, 0xFFC0  # the lowest bits only record what has happened
_TAKES_POISON_FLAG = ("@abs", "@ctlz", "@cttz")
_ONE_TABLE_SUFFIXES = {8: "qi", 16: "hi", 32: "si", 64: "di"}
_TWO_TABLE_SUFFIXES = {8: "qi", 16: "hi", 32: "d", 64: "q"}

_MULTIPLY_PAIRS = {  # by the bits of a result, and of the register
    16: {128: "ssse3.pmadd.ub.sw.128", 256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"},
    32: {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"},
}


class InstructionPrinter:
    """Has a method `print_<op>` for each instruction, which returns the name of its result."""

    def __init__(self, isa: Isa, declarations: dict[str, str]) -> None:
        self.isa = isa
        self.declarations = declarations  # the module's intrinsics and tables, by name
        self.lines: list[str] = []
        self.allocas: list[str] = []
        self.names: dict[int, str] = {}
        self._count = 0

    def fresh(self, prefix: str = "%t") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def define(self, text: str) -> str:
        name = self.fresh()
        self.lines.append(f"  {name} = {text}")
        return name

    def ref(self, value: Instruction) -> str:
        if value.number not in self.names:
            self.names[value.number] = syntax.constant(value.attr, value.type)
        return self.names[value.number]

    def typed(self, *values: Instruction) -> str:
        return ", ".join([f"{type_name(value.type)} {self.ref(value)}" for value in values])

    def intrinsic(self, name: str, result: str, *args: tuple[str, str]) -> str:
        """Call an intrinsic with (type, value) arguments."""
        types = ", ".join(type for type, _ in args)
        self.declarations[name] = f"declare {result} @llvm.{name}({types})"
        text = f"call {result} @llvm.{name}({', '.join(map(' '.join, args))})"
        if result != "void":
            return self.define(text)
        self.lines.append(f"  {text}")
        return ""

    def pair(self, value: Instruction) -> tuple[str, str]:
        return type_name(value.type), self.ref(value)

    def print(self, i: Instruction) -> None:
        arithmetic = i.op in UNIFORM or i.op in COMPARISONS
        printer = self.print_arithmetic if arithmetic else getattr(self, f"print_{i.op}")
        self.names[i.number] = printer(i)

    def print_arithmetic(self, i: Instruction) -> str:
        type = i.args[0].type
        spelling = _SPELLINGS[i.op][{"float": 0, "int": 1}.get(type.dtype.kind, 2)]
        if spelling[0] == "@":
            flag = [("i1", "false")] * (spelling in _TAKES_POISON_FLAG)
            name = f"{spelling[1:]}.{mangled(type)}"
            return self.intrinsic(name, type_name(type), *map(self.pair, i.args), *flag)
        result = self.define(f"{spelling} {type_name(type)} {', '.join(map(self.ref, i.args))}")
        if i.op in ("min", "max"):
            mask = vector_of("i1", type.lanes)
            return self.define(f"select {mask} {result}, {self.typed(*i.args)}")
        return result

    def print_select(self, i: Instruction) -> str:
        return self.define(f"select {self.typed(*i.args)}")

    def print_convert(self, i: Instruction) -> str:
        (source, lanes, _), target = i.args[0].type, i.type.dtype
        value, result, half = self.typed(i.args[0]), type_name(i.type), vector_of("half", lanes)
        if source.is_half or target.is_half:
            assert {source, target} == {float16, float32}, "see kernels.math.casts"
            widen = source is float16
            middle = self.define(f"{'bitcast' if widen else 'fptrunc'} {value} to {half}")
            return self.define(f"{'fpext' if widen else 'bitcast'} {half} {middle} to {result}")
        if source.is_floating_point and target.is_floating_point:
            op = "fpext" if target.bits > source.bits else "fptrunc"
        elif source.is_floating_point:
            op = "fptosi" if target.kind == "int" else "fptoui"
            return self.define(f"freeze {result} {self.define(f'{op} {value} to {result}')}")
        elif target.is_floating_point:
            op = "sitofp" if source.kind == "int" else "uitofp"
        elif type_name(i.args[0].type) == result:
            return self.ref(i.args[0])
        elif target.bits < source.bits:
            op = "trunc"
        else:
            op = "sext" if source.kind == "int" else "zext"
        return self.define(f"{op} {value} to {result}")

    def print_bitcast(self, i: Instruction) -> str:
        if type_name(i.type) == type_name(i.args[0].type):
            return self.ref(i.args[0])
        return self.define(f"bitcast {self.typed(i.args[0])} to {type_name(i.type)}")

    def _splat(self, element: str, value: str, lanes: int) -> str:
        vector = vector_of(element, lanes)
        first = self.define(f"insertelement {vector} poison, {element} {value}, i32 0")
        zeros = f"<{lanes} x i32> zeroinitializer"
        return self.define(f"shufflevector {vector} {first}, {vector} poison, {zeros}")

    def print_splat(self, i: Instruction) -> str:
        return self._splat(*self.pair(i.args[0]), i.type.lanes)

    def _shuffle(self, a: Instruction, b: Instruction, order: tuple[int, ...]) -> str:
        type = Type(int32, len(order))
        sources = f"{type_name(type)} {syntax.constant(order, type)}"
        return self.define(f"shufflevector {self.typed(a, b)}, {sources}")

    def print_shuffle(self, i: Instruction) -> str:
        return self._shuffle(i.args[0], i.args[1], i.attr)

    def print_permute(self, i: Instruction) -> str:
        """A table of 16 bytes, of one register, or with AVX-512 of two."""
        source, positions = i.args
        (dtype, lanes, _), result = i.type, type_name(i.type)
        bits, table_bytes = lanes * dtype.bits, source.type.lanes * dtype.itemsize

        def part(order: Iterable[int]) -> tuple[str, str]:
            return result, self._shuffle(source, source, tuple(order))

        if not self.isa.is_x86:
            name, tables = "aarch64.neon.tbl1.v16i8", [self.pair(source)]
        elif table_bytes == 16:
            family = {128: "ssse3.pshuf.b.128", 256: "avx2.pshuf.b", 512: "avx512.pshuf.b.512"}
            name, tables = f"x86.{family[bits]}", [part(lane % 16 for lane in range(lanes))]
        elif source.type.lanes > lanes:
            name = f"x86.avx512.vpermi2var.{_TWO_TABLE_SUFFIXES[dtype.bits]}.512"
            low, high = part(range(lanes)), part(range(lanes, 2 * lanes))
            return self.intrinsic(name, result, low, self.pair(positions), high)
        else:
            wide = f"avx512.permvar.{_ONE_TABLE_SUFFIXES[dtype.bits]}.512"
            name, tables = f"x86.{wide if bits == 512 else 'avx2.permd'}", [self.pair(source)]
        return self.intrinsic(name, result, *tables, self.pair(positions))

    def print_compress(self, i: Instruction) -> str:
        # Merging into the source avoids the zeroing form's false dependency on AMD.
        value, mask = map(self.pair, i.args)
        name = f"x86.avx512.mask.compress.{mangled(i.type)}"
        return self.intrinsic(name, type_name(i.type), value, value, mask)

    def print_scale(self, i: Instruction) -> str:
        x, power = map(self.pair, i.args)
        name = f"x86.avx512.mask.scalef.{'ps' if i.type.dtype is float32 else 'pd'}.512"
        every_lane, usual_rounding = (f"i{i.type.lanes}", "-1"), ("i32", "4")
        return self.intrinsic(name, type_name(i.type), x, power, x, every_lane, usual_rounding)

    def print_dot_pairs(self, i: Instruction) -> str:
        *factors, total = i.args
        halves = vector_of("bfloat", 2 * i.type.lanes)
        pairs = [(halves, self.define(f"bitcast {self.typed(x)} to {halves}")) for x in factors]
        name = (
            "x86.avx512bf16.dpbf16ps.512" if self.isa.is_x86 else "aarch64.neon.bfdot.v4f32.v8bf16"
        )
        return self.intrinsic(name, type_name(i.type), self.pair(total), *pairs)

    def print_dot_bytes(self, i: Instruction) -> str:
        x, y, total = map(self.pair, i.args)
        on_x86 = f"x86.avx512.vpdpbusd.{32 * i.type.lanes}"
        name = on_x86 if self.isa.is_x86 else "aarch64.neon.sdot.v4i32.v16i8"
        return self.intrinsic(name, type_name(i.type), total, x, y)

    def print_multiply_pairs(self, i: Instruction) -> str:
        name = _MULTIPLY_PAIRS[i.type.dtype.bits][i.type.lanes * i.type.dtype.bits]
        return self.intrinsic(f"x86.{name}", type_name(i.type), *map(self.pair, i.args))

    def print_in_order(self, i: Instruction) -> str:
        """No instruction at all, but one with an effect that nothing may overtake."""
        register = "v" if self.isa.is_x86 else "w"
        call = f'call {type_name(i.type)} asm sideeffect "", "={register},0"'
        return self.define(f"{call}({self.typed(*i.args)})")

    def print_lane(self, i: Instruction) -> str:
        return self.define(f"extractelement {self.typed(*i.args)}")

    def print_mask_bits(self, i: Instruction) -> str:
        lanes = i.args[0].type.lanes
        bits = self.define(f"bitcast {self.typed(i.args[0])} to i{lanes}")
        return bits if lanes == 64 else self.define(f"zext i{lanes} {bits} to i64")

    def print_first_lanes(self, i: Instruction) -> str:
        lanes = i.type.lanes
        count = self.intrinsic("smax.i64", "i64", self.pair(i.args[0]), ("i64", "0"))
        count = self.intrinsic("smin.i64", "i64", ("i64", count), ("i64", str(lanes)))
        if self.isa.machine.has_mask_registers and lanes <= 64:
            bits = self.intrinsic("x86.bmi.bzhi.64", "i64", ("i64", "-1"), ("i64", count))
            bits = bits if lanes == 64 else self.define(f"trunc i64 {bits} to i{lanes}")
            return self.define(f"bitcast i{lanes} {bits} to {type_name(i.type)}")
        # Comparing at the width that fills a register spares LLVM from packing the mask.
        element = f"i{min(max(8 * self.isa.machine.vector_bytes // lanes, 8), 32)}"
        limit = self._splat(element, self.define(f"trunc i64 {count} to {element}"), lanes)
        steps = ", ".join(f"{element} {lane}" for lane in range(lanes))
        compare = "slt" if lanes <= 64 else "ult"
        return self.define(f"icmp {compare} {vector_of(element, lanes)} <{steps}>, {limit}")

    def print_offset(self, i: Instruction) -> str:
        element = syntax.memory_type(i.type.dtype)
        return self.define(f"getelementptr {element}, {self.typed(*i.args)}")

    def print_retype(self, i: Instruction) -> str:
        return self.ref(i.args[0])

    def print_address(self, i: Instruction) -> str:
        return self.define(f"ptrtoint {self.typed(i.args[0])} to i64")

    def print_pointer(self, i: Instruction) -> str:
        return self.define(f"inttoptr {self.typed(i.args[0])} to ptr")

    def print_local(self, i: Instruction) -> str:
        name, dtype = self.fresh(), i.type.dtype
        align = min(self.isa.machine.vector_bytes, 1 << (i.attr * dtype.itemsize).bit_length())
        array = f"[{i.attr} x {syntax.memory_type(dtype)}]"
        self.allocas.append(f"  {name} = alloca {array}, align {align}")
        return name

    def print_table(self, i: Instruction) -> str:
        name, dtype = f"@table{len(self.declarations)}", i.type.dtype
        array = f"[{len(i.attr)} x {syntax.scalar_type(dtype)}] [{syntax.numbers(i.attr, dtype)}]"
        self.declarations[name] = f"{name} = private constant {array}, align 64"
        return name

    def print_load(self, i: Instruction) -> str:
        type = type_name(i.type)
        if len(i.args) == 1:
            return self.define(f"load {type}, {self.typed(i.args[0])}, align 1")
        name = f"masked.load.{mangled(i.type)}.p0"
        return self.intrinsic(name, type, *map(self.pair, i.args), (type, "zeroinitializer"))

    def print_store(self, i: Instruction) -> str:
        pointer, value, *mask = i.args
        if not mask:
            self.lines.append(f"  store {self.typed(value, pointer)}, align 1")
            return ""
        name = f"masked.store.{mangled(value.type)}.p0"
        return self.intrinsic(name, "void", *map(self.pair, (value, pointer, *mask)))

    def print_stream(self, i: Instruction) -> str:
        operands = self.typed(*i.args[::-1])
        self.lines.append(f"  store {operands}, align {i.attr}, !nontemporal !{{i32 1}}")
        return ""

    def print_gather(self, i: Instruction) -> str:
        pointer, offsets, mask = i.args
        type, lanes = type_name(i.type), i.type.lanes
        element = syntax.scalar_type(i.type.dtype)
        addresses = self.define(f"getelementptr {element}, {self.typed(pointer, offsets)}")
        name = f"masked.gather.{mangled(i.type)}.v{lanes}p0"
        args = (vector_of("ptr", lanes), addresses), self.pair(mask), (type, "zeroinitializer")
        return self.intrinsic(name, type, *args)

    def print_prefetch(self, i: Instruction) -> str:
        data_to_read = ("i32", "0"), ("i32", str(4 - i.attr)), ("i32", "1")
        return self.intrinsic("prefetch.p0", "void", self.pair(i.args[0]), *data_to_read)

    def print_atomic(self, i: Instruction) -> str:
        type, operands = type_name(i.type), self.typed(*i.args)
        if i.attr == "load":
            align = i.type.dtype.itemsize
            return self.define(f"load atomic {type}, {operands} seq_cst, align {align}")
        if i.attr == "compare_exchange":
            outcome = self.define(f"cmpxchg {operands} seq_cst seq_cst")
            return self.define(f"extractvalue {{{type}, i1}} {outcome}, 0")
        largest = "max" if i.type.dtype.kind == "int" else "umax"
        action = {"exchange": "xchg", "add": "add", "max": largest}[i.attr]
        return self.define(f"atomicrmw {action} {operands} seq_cst")

    def print_call(self, i: Instruction) -> str:
        callee = self.define(f"inttoptr {self.typed(i.args[0])} to ptr")
        return self.define(f"call {type_name(i.type)} {callee}({self.typed(*i.args[1:])})")

    def _mxcsr_slot(self) -> str:
        name = self.fresh()
        self.allocas.append(f"  {name} = alloca i32")
        return name

    def print_float_mode(self, i: Instruction) -> str:
        if not self.isa.is_x86:
            return self.intrinsic("aarch64.get.fpcr", "i64")
        self.intrinsic("x86.sse.stmxcsr", "void", ("ptr", slot := self._mxcsr_slot()))
        controls = self.define(f"and i32 {self.define(f'load i32, ptr {slot}')}, {_MXCSR_CONTROLS}")
        mode = self.define(f"xor i32 {controls}, {_DEFAULT_MXCSR}")
        return self.define(f"zext i32 {mode} to i64")

    def print_set_float_mode(self, i: Instruction) -> str:
        if not self.isa.is_x86:
            return self.intrinsic("aarch64.set.fpcr", "void", self.pair(i.args[0]))
        mode, slot = self.define(f"trunc {self.typed(i.args[0])} to i32"), self._mxcsr_slot()
        controls = self.define(f"xor i32 {mode}, {_DEFAULT_MXCSR}")
        self.lines.append(f"  store i32 {controls}, ptr {slot}")
        return self.intrinsic("x86.sse.ldmxcsr", "void", ("ptr", slot))

    def print_fetch_anew(self, i: Instruction) -> str:
        return "" if self.isa.is_x86 else self.intrinsic("aarch64.isb", "void", ("i32", "15"))

    def print_pause(self, i: Instruction) -> str:
        if self.isa.is_x86:
            return self.intrinsic("x86.sse2.pause", "void")
        return self.intrinsic("aarch64.isb", "void", ("i32", "15"))
