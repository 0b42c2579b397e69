"""Holds the peers to the instruction set that `LANEWISE_ISA` names, if the CPU has a better one.

Each library reads its variables as it is loaded, so nothing here may import one.
"""

from __future__ import annotations

import os
from collections.abc import MutableMapping

import llvmlite.binding as llvm

_BETTER = {"avx2": "avx512f", "generic": "avx2"}
# For each of those. oneDNN's variable serves both PyTorch and OpenVINO.
_LIMITS = {
    "ATEN_CPU_CAPABILITY": ("avx2", "default"),
    "ONEDNN_MAX_CPU_ISA": ("AVX2", "SSE41"),
    "MKL_ENABLE_INSTRUCTIONS": ("AVX2", "SSE4_2"),
    "NPY_DISABLE_CPU_FEATURES": (
        "X86_V4 AVX512_ICL AVX512_SPR",
        "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    ),
    "OPENBLAS_CORETYPE": ("Haswell", "Nehalem"),
    "XLA_FLAGS": ("--xla_cpu_max_isa=AVX2", "--xla_cpu_max_isa=SSE4_2"),
    "NUMBA_CPU_NAME": ("haswell", "nehalem"),
    "NUMBA_CPU_FEATURES": ("", ""),
}


def level_peers(environment: MutableMapping[str, str] = os.environ) -> str:
    """Returns what a table of results has to say about it."""
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they make NumPy slower
        environment.pop(variable, None)
    name = environment.get("LANEWISE_ISA", "")
    if name not in _BETTER or not llvm.get_host_cpu_features().get(_BETTER[name]):
        return ""
    column = [*_BETTER].index(name)
    environment.update({variable: values[column] for variable, values in _LIMITS.items()})
    return (
        f"Lanewise is held to {name}, and so are PyTorch, NumPy, OpenVINO, XLA and Numba. ONNX "
        "Runtime could not be, nor any other peer, and MKL may heed its limit only on Intel's "
        "CPUs.\n\n"
    )
