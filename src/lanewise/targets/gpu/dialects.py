"""All that differs between OpenCL C and CUDA C++. The printer writes the rest once."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Dialect:
    preamble: str
    extensions: dict[str, str]  # a line for each of `requirements.features` that needs one
    long: str  # the 64-bit integer
    entry: str  # what precedes a kernel's name, given its group size
    declarators: dict[str, str]  # of an array in each address space
    qualifiers: dict[str, str]  # of a pointer into each address space
    group: str
    thread: str
    barrier: str
    float_suffix: str  # of the float32 form of a math function
    functions: dict[str, str]
    atomics: dict[str, str]
    atomic_prefixes: dict[int, str]  # by the operand's width


OPENCL = Dialect(
    preamble="""\
#pragma OPENCL FP_CONTRACT OFF
float widen_half(ushort x) { return vload_half(0, (const half *)&x); }
ushort narrow_half(float x) { ushort y; vstore_half_rte(x, 0, (half *)&y); return y; }""",
    extensions={
        "float64": "#pragma OPENCL EXTENSION cl_khr_fp64 : enable",
        "64-bit atomics": "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n"
        "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable",
    },
    long="long",
    entry="__kernel __attribute__((reqd_work_group_size({0}, 1, 1))) void",
    declarators={"private": "", "shared": "__local ", "constant": "__constant "},
    qualifiers={
        "private": "",
        "shared": "__local ",
        "constant": "__constant ",
        "global": "__global ",
    },
    group="get_group_id(0)",
    thread="get_local_id(0)",
    barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    float_suffix="",
    functions={
        "to_float32": "as_float",
        "to_float64": "as_double",
        "from_float32": "as_uint",
        "from_float64": "as_ulong",
        "popcount32": "popcount",
        "popcount64": "popcount",
        "leading_zeros32": "clz",
        "leading_zeros64": "clz",
        "high_product": "mul_hi",
    },
    atomics={
        "add": "add",
        "min": "min",
        "max": "max",
        "or": "or",
        "exchange": "xchg",
        "compare_exchange": "cmpxchg",
    },
    atomic_prefixes={32: "atomic_", 64: "atom_"},
)

CUDA = Dialect(
    preamble="""\
__device__ float widen_half(unsigned short x) {
  float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y;
}
__device__ unsigned short narrow_half(float x) {
  unsigned short y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y;
}""",
    extensions={},
    long="long long",
    entry='extern "C" __global__ void __launch_bounds__({0})',
    declarators={"private": "", "shared": "__shared__ ", "constant": "__device__ "},
    qualifiers=dict.fromkeys(("private", "shared", "constant", "global"), ""),
    group="blockIdx.x",
    thread="threadIdx.x",
    barrier="__syncthreads()",
    float_suffix="f",
    functions={
        "to_float32": "__uint_as_float",
        "to_float64": "__longlong_as_double",
        "from_float32": "__float_as_uint",
        "from_float64": "__double_as_longlong",
        "popcount32": "__popc",
        "popcount64": "__popcll",
        "leading_zeros32": "__clz",
        "leading_zeros64": "__clzll",
        "high_product": "__umul64hi",
    },
    atomics={
        "add": "Add",
        "min": "Min",
        "max": "Max",
        "or": "Or",
        "exchange": "Exch",
        "compare_exchange": "CAS",
    },
    atomic_prefixes={32: "atomic", 64: "atomic"},
)
