"""Compiles CUDA C++ with NVRTC, which needs neither a GPU nor its driver."""

from __future__ import annotations

from typing import Any

from cuda.bindings import nvrtc

from lanewise.errors import CompilerBugError, DeviceError

# Division and square root round correctly by default, and subnormals are kept.
OPTIONS = ("--fmad=false", "--std=c++17", "--disable-warnings")


def _checked(returned: tuple[Any, ...]) -> Any:
    status, *results = returned
    if status:
        raise DeviceError(f"NVRTC failed with {status.name}")
    return results[0] if len(results) == 1 else results


def version() -> tuple[int, int]:
    try:
        major, minor = _checked(nvrtc.nvrtcVersion())
    except RuntimeError as error:  # the bindings load the library on their first call
        raise DeviceError(f"NVRTC is missing; run `pip install lanewise[cuda]` ({error})") from None
    return major, minor


def architecture(capability: int) -> str:
    """Machine code serves a whole major version. A newer GPU gets PTX, for its driver to finish."""
    supported = _checked(nvrtc.nvrtcGetSupportedArchs())
    if capability < min(supported):
        raise DeviceError(
            f"this GPU has compute capability {capability / 10}, and NVRTC {version()[0]} needs "
            f"{min(supported) / 10}; install cuda-bindings and NVRTC for an earlier CUDA"
        )
    latest = max(each for each in supported if each <= capability)
    return f"{'sm' if latest // 10 == capability // 10 else 'compute'}_{latest}"


def compile_source(source: str, target: str) -> bytes:
    """A cubin for an `sm_` target, and PTX, with its terminating zero, for a `compute_` one."""
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))

    def fetch(product: str) -> bytes:
        data = bytearray(_checked(getattr(nvrtc, f"nvrtcGet{product}Size")(program)))
        _checked(getattr(nvrtc, f"nvrtcGet{product}")(program, data))
        return bytes(data)

    try:
        options = [option.encode() for option in (f"--gpu-architecture={target}", *OPTIONS)]
        compiled = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if compiled[0] == nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION:
            log = fetch("ProgramLog").decode(errors="replace")
            raise CompilerBugError(f"NVRTC refused a kernel: {log}\n{source}")
        _checked(compiled)
        return fetch("CUBIN" if target.startswith("sm_") else "PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(program)
