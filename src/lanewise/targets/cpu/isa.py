"""The instruction sets that kernels are compiled for, and which one this host uses."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass, replace
from pathlib import Path

import llvmlite.binding as llvm

from lanewise.errors import ArgumentError
from lanewise.ir.kernel import Machine
from lanewise.targets.cpu import arm


@dataclass(frozen=True)
class Isa:
    machine: Machine
    triple: str
    cpu: str
    features: tuple[str, ...]
    tune: str = "generic"

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")


AVX512 = Machine(
    "avx512", 64, 32, 1, 4, 4, has_mask_registers=True, has_float16=True, permute_bytes=2,
    has_scale=True, byte_dot="pairs",
)  # fmt: skip
AVX2 = Machine(
    "avx2", 32, 16, 4, 4, None, has_mask_registers=False, has_float16=True, permute_bytes=4,
    byte_dot="pairs",
)  # fmt: skip
GENERIC = Machine("generic", 16, 16, None, None, None, has_mask_registers=False, has_float16=True)
NEON = replace(GENERIC, registers=32, has_popcount=False)

_USUAL_CACHE_BYTES = 32 << 20

_GENERIC_X86 = ("sse4.2", "popcnt", "avx", "fma", "f16c")
_AVX2 = (*_GENERIC_X86, "avx2", "bmi", "bmi2", "lzcnt")
_AVX512 = (*_AVX2, "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd")
_AVX512_EXTRAS = (
    "avx512vbmi", "avx512vbmi2", "avx512vpopcntdq", "avx512bitalg", "avx512bf16", "avx512vnni",
)  # fmt: skip

# Targets that tests compile for whatever the host is.
ZEN4 = Isa(
    replace(AVX512, has_bfloat16_dot=True, byte_dot="mixed"),
    "x86_64-unknown-linux-gnu",
    "x86-64",
    (*_AVX512, "avx512bf16", "avx512vnni"),
)


def aarch64(triple: str, features: tuple[str, ...] = ()) -> Isa:
    """Apple's bfloat16 dot product is no faster than its multiply-adds."""
    has_dot = "bf16" in features and "apple" not in triple
    byte_dot = "signed" if "dotprod" in features else None
    machine = replace(NEON, has_bfloat16_dot=has_dot, byte_dot=byte_dot)
    return Isa(machine, triple, "generic", ("neon", *features))


AARCH64 = aarch64("aarch64-unknown-linux-gnu")


def baseline_x86(triple: str) -> Isa:
    """For x86 CPUs without FMA and F16C: the same answers, with FMA and rounding done by libm."""
    return Isa(
        replace(GENERIC, has_float16=False, permute_bytes=None, has_popcount=False),
        triple,
        "x86-64",
        (),
    )


def cache_bytes(cpu: Path = Path("/sys/devices/system/cpu/cpu0")) -> int:
    """Of all the third-level caches. Only Linux tells, so elsewhere it is a guess."""
    try:
        size, users = ((cpu / "cache/index3" / x).read_text() for x in ("size", "shared_cpu_map"))
        caches = -(-(os.cpu_count() or 1) // int(users.replace(",", ""), 16).bit_count())
        return caches * int(size.strip().removesuffix("K")) << 10
    except (OSError, ValueError, ZeroDivisionError):
        return _USUAL_CACHE_BYTES


@functools.cache
def available() -> dict[str, Isa]:
    """The instruction sets that this host can run, best first."""
    triple = llvm.get_process_triple()
    if not triple.startswith("x86_64"):
        best, plain = aarch64(triple, arm.features()), aarch64(triple)
        named = replace(best, machine=replace(best.machine, name="neon"))
        return {"generic": plain} if best == plain else {"neon": named, "generic": plain}
    present = {name for name, on in llvm.get_host_cpu_features().items() if on}
    extras = tuple(name for name in _AVX512_EXTRAS if name in present)
    moves_bytes = present.issuperset(("avx512vbmi", "avx512vbmi2"))
    avx512 = replace(AVX512, compress_bytes=1, permute_bytes=1) if moves_bytes else AVX512
    # Only AMD has SSE4a. On Intel's CPUs the dot product is slower than two multiply-adds.
    avx512 = replace(avx512, has_bfloat16_dot=present.issuperset(("avx512bf16", "sse4a")))
    avx512 = replace(avx512, byte_dot="mixed") if "avx512vnni" in present else avx512
    has_vnni = "avxvnni" in present
    candidates = [
        (avx512, _AVX512 + extras),
        (replace(AVX2, byte_dot="mixed"), (*_AVX2, "avxvnni")) if has_vnni else (AVX2, _AVX2),
        (replace(GENERIC, byte_dot="pairs"), _GENERIC_X86),
    ]
    cache = cache_bytes()
    found = {
        machine.name: Isa(replace(machine, cache_bytes=cache), triple, "x86-64", features)
        for machine, features in candidates
        if present.issuperset(features)
    }
    return found or {"generic": baseline_x86(triple)}


@functools.cache
def host() -> Isa:
    """The best instruction set of this host, or the one that `LANEWISE_ISA` names."""
    choices = available()
    name = os.environ.get("LANEWISE_ISA") or next(iter(choices))
    if name not in choices:
        raise ArgumentError(f"LANEWISE_ISA is {name!r}, but this CPU runs: {', '.join(choices)}")
    return choices[name]
