"""Turns LLVM IR into object code, and object code into a callable address."""

from __future__ import annotations

import functools
import itertools
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm

from lanewise import namespace
from lanewise.targets.cpu.isa import Isa
from lanewise.targets.cpu.printer import ENTRY_POINT, NEEDS_OPTIMISER

VERSION = ".".join(map(str, llvm.llvm_version_info))

# llvmlite takes this around each of its calls. A child forked while another thread holds it could
# never compile, so a fork waits for it.
LOCK = llvm.ffi.lib._lock._lock
namespace.HELD_DURING_FORK.append(LOCK)

# JITLink maps a library's code and constants together, which the small code model needs. On
# Windows llvmlite only supports the older linker, with the large model.
_JIT_LINK = os.name != "nt"

# A linker keeps about 9 KB for each library it ever held, so each serves only so many.
_LIBRARIES_PER_LINKER = 128
_library_numbers = itertools.count()


@functools.cache
def _target_machine(isa: Isa, optimise: bool) -> Any:
    if isa.triple == llvm.get_process_triple():  # the other targets would take 9 MB
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(isa.triple).create_target_machine(
        cpu=isa.cpu,
        features=",".join(f"+{feature}" for feature in isa.features),
        opt=2 if optimise else 0,
        reloc="pic",
        codemodel="small" if _JIT_LINK else "jitdefault",
    )


@contextmanager
def _parsed(source: str, isa: Isa) -> Iterator[Any]:
    # A context of its own: the shared one would keep every constant it has seen.
    with LOCK, llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.verify()  # code generation aborts the process on IR that is not valid
        if source.startswith(NEEDS_OPTIMISER):
            _optimise(module, _target_machine(isa, True))
        yield module


def _optimise(module: Any, machine: Any) -> None:
    module.data_layout = str(machine.target_data)
    with llvm.create_pipeline_tuning_options(speed_level=2) as tuning:
        tuning.loop_vectorization = tuning.loop_interleaving = True
        tuning.loop_unrolling = tuning.slp_vectorization = False
        with llvm.create_pass_builder(machine, tuning) as builder:
            passes = builder.getModulePassManager()
            passes.run(module, builder)
            llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)  # its `close` frees nothing
            passes.detach()


def object_code(source: str, isa: Isa, *, optimise: bool = True) -> bytes:
    with _parsed(source, isa) as module:
        return bytes(_target_machine(isa, optimise).emit_object(module))


def assembly(source: str, isa: Isa, *, optimise: bool = True) -> str:
    with _parsed(source, isa) as module:
        return str(_target_machine(isa, optimise).emit_assembly(module))


@functools.lru_cache(maxsize=1)
def _linker(generation: int, isa: Isa) -> Any:
    return llvm.create_lljit_compiler(_target_machine(isa, True), use_jit_link=_JIT_LINK)


def _unload(tracker: Any, linker: Any) -> None:
    """Takes the linker only to keep it alive until its library is gone."""
    tracker.close()


class Library:
    """Object code mapped into this process, for as long as this object lives."""

    def __init__(self, code: bytes, isa: Isa) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        with LOCK:
            number = next(_library_numbers)
            linker = _linker(number // _LIBRARIES_PER_LINKER, isa)
            tracker = builder.export_symbol(ENTRY_POINT).link(linker, f"lanewise{number}")
        self.code = code
        self.address: int = tracker[ENTRY_POINT]
        # At exit, worker threads may still be running this code.
        weakref.finalize(self, _unload, tracker, linker).atexit = False
