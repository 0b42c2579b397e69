"""The optional features of this Arm CPU, by LLVM's names. LLVM's own detection lacks most."""

from __future__ import annotations

import ctypes
import sys

_HWCAP, _HWCAP2 = 16, 26  # Linux's auxiliary vector

# For each feature, its word and its bit on Linux, and its name on macOS.
_FEATURES = {
    "lse": (_HWCAP, 8, "FEAT_LSE"),
    "fullfp16": (_HWCAP, 10, "FEAT_FP16"),
    "dotprod": (_HWCAP, 20, "FEAT_DotProd"),
    "bf16": (_HWCAP2, 14, "FEAT_BF16"),
}


def features() -> tuple[str, ...]:
    return tuple(name for name, known_as in _FEATURES.items() if _is_present(*known_as))


def _is_present(word: int, bit: int, name: str) -> bool:
    if sys.platform == "linux":
        read = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
        return bool(read(word) >> bit & 1)
    if sys.platform == "darwin":
        answer, key = ctypes.c_int(0), f"hw.optional.arm.{name}".encode()
        size = ctypes.c_size_t(ctypes.sizeof(answer))
        ctypes.CDLL(None).sysctlbyname(key, ctypes.byref(answer), ctypes.byref(size), None, None)
        return bool(answer.value)
    return False
