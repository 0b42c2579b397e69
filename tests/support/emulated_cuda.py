"""A stand-in for NVIDIA's driver library, so that the device "cuda" works without a GPU.

NVIDIA's real bindings call it, and the real NVRTC compiles each kernel. What then runs is the same
source, built by g++. Streams do their work as late as CUDA's documentation allows, so a missing
wait gives a wrong result. It shows that our calls are well formed and in order, and not that a GPU
agrees. Call `install()` before the bindings are first used, in a process of its own.
"""

import ctypes
import functools
import hashlib
import itertools
import os
import re
import struct
import subprocess
import tempfile
import threading
import traceback
from collections import defaultdict, deque
from ctypes import c_int, c_size_t, c_uint
from pathlib import Path

import numpy as np

from lanewise.targets.gpu import cuda, nvrtc

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, NOT_FOUND, UNKNOWN = 1, 2, 201, 500, 999
MEMORY_BYTES, DEVICES = 1 << 30, 2
ATTRIBUTES = {1: 1024, 8: 48 << 10, 75: 9, 76: 0}  # threads, shared memory, compute capability
_LOOKUP = """
void *(*find)(const char *);
extern "C" void set_lookup(void *(*lookup)(const char *)) { find = lookup; }
extern "C" int cuGetProcAddress_v2(const char *name, void **out, int, long, void *) {
  return *out = find(name), 0;
}
"""

calls = []  # the name of each
free_bytes = MEMORY_BYTES  # lower it to play another process
_functions, _memory, _modules, _events = {}, {}, {}, {}
_streams, _handles = defaultdict(deque), itertools.count(1000)
_contexts = defaultdict(list)  # each thread's stack


class _Refusal(Exception):
    pass


def _require(condition, code=INVALID_VALUE):
    if not condition:
        raise _Refusal(code)


def _api(*types, needs_context=True):
    def register(function):
        def call(*args):
            calls.append(function.__name__)
            try:
                _require(_contexts[threading.get_ident()] or not needs_context, INVALID_CONTEXT)
                function(*args)
            except _Refusal as refusal:
                return refusal.args[0]
            except BaseException:
                traceback.print_exc()
                return UNKNOWN
            return 0

        _functions[function.__name__] = ctypes.CFUNCTYPE(c_int, *types)(call)
        return function

    return register


_word, _int = c_size_t, c_int
_word_out, _int_out = ctypes.POINTER(c_size_t), ctypes.POINTER(c_int)
_query = functools.partial(_api, needs_context=False)


def enqueue(stream, work):
    """Streams other than the legacy one, 0 or 1, are non-blocking, as PyTorch's are."""
    _streams[stream or 1].append(work)


def drain(stream, until=None):
    queue = _streams[stream or 1]
    while queue and (until is None or until in queue):
        queue.popleft()()


def _check_range(address, size):
    _require(any(start <= address <= start + x.size - size for start, x in _memory.items()))


@_query(c_uint)
def cuInit(flags):
    _require(flags == 0)


@_query(_int_out)
def cuDriverGetVersion(out):
    out[0] = 13000


@_query(_int_out)
def cuDeviceGetCount(out):
    out[0] = DEVICES


@_query(_int_out, _int)
def cuDeviceGet(out, number):
    out[0] = number


@_query(_word, _int, _int)
def cuDeviceGetName(out, length, device):
    ctypes.memmove(out, b"Emulated GPU\0", 13)


@_query(_int_out, _int, _int)
def cuDeviceGetAttribute(out, attribute, device):
    out[0] = ATTRIBUTES[attribute]


@_query(_word_out, _int)
def cuDeviceTotalMem(out, device):
    out[0] = MEMORY_BYTES


@_query(_word_out, _int)
def cuDevicePrimaryCtxRetain(out, device):
    out[0] = 100 + device


@_query(_word)
def cuCtxPushCurrent(context):
    _contexts[threading.get_ident()].append(context)


@_api(_word_out)
def cuCtxPopCurrent(out):
    out[0] = _contexts[threading.get_ident()].pop()


@_api(_word_out, _word)
def cuMemAlloc(out, size):
    _require(size)
    _require(size + sum(x.size for x in _memory.values()) <= free_bytes, OUT_OF_MEMORY)
    memory = np.full(size, 0xA5, np.uint8)
    out[0] = memory.ctypes.data
    _memory[out[0]] = memory


@_api(_word)
def cuMemFree(address):
    _require(not _streams[1])
    del _memory[address]


@_api(_word, _word, _word)
def cuMemcpyHtoD(target, source, size):
    _check_range(target, size)
    drain(1)
    enqueue(1, functools.partial(ctypes.memmove, target, ctypes.string_at(source, size), size))


@_api(_word, _word, _word)
def cuMemcpyDtoH(target, source, size):
    drain(1)
    ctypes.memmove(target, source, size)


@_api(_word, _word, _word, _word)
def cuMemcpyDtoDAsync(target, source, size, stream):
    _check_range(target, size)
    enqueue(stream, lambda: ctypes.memmove(target, source, size))


@_api(_word, c_uint, _word, _word)
def cuMemsetD32Async(target, value, count, stream):
    _check_range(target, 4 * count)
    enqueue(stream, lambda: ctypes.memmove(target, struct.pack("I", value) * count, 4 * count))


@_api(_word)
def cuStreamSynchronize(stream):
    drain(stream)


@_api()
def cuCtxSynchronize():
    for stream in list(_streams):
        drain(stream)


@_api(_word_out, c_uint)
def cuEventCreate(out, flags):
    out[0] = next(_handles)


@_api(_word, _word)
def cuEventRecord(event, stream):
    _events[event] = stream, lambda: None
    enqueue(*_events[event])


@_api(_word, _word, c_uint)
def cuStreamWaitEvent(stream, event, flags):
    enqueue(stream, functools.partial(drain, *_events[event]))


@_api(_word)
def cuEventDestroy(event):
    _events.pop(event, None)


@_api(_word_out, _word)
def cuModuleLoadData(out, image):
    out[0] = next(_handles)
    _modules[out[0]] = ctypes.CDLL(_library_of(image)), _contexts[threading.get_ident()][-1]


@_api(_word_out, _word, ctypes.c_char_p)
def cuModuleGetFunction(out, module, name):
    _require(hasattr(_modules[module][0], name.decode()), NOT_FOUND)
    out[0] = module


@_api(_word)
def cuModuleUnload(module):
    _require(not _streams[1])
    del _modules[module]


@_api(_word, *[c_uint] * 7, _word, _word_out, _word)
def cuLaunchKernel(function, blocks, y, z, size, down, deep, shared, stream, pointers, extra):
    library, context = _modules[function]
    _require(context == _contexts[threading.get_ident()][-1], INVALID_CONTEXT)
    _require(0 < blocks < 2**31 and (y, z, down, deep, shared, extra) == (1, 1, 1, 1, 0, 0))
    _require(size <= c_int.in_dll(library, "bound").value)
    widths = itertools.takewhile(bool, (c_int * 512).in_dll(library, "widths"))
    arguments = b"".join(ctypes.string_at(pointers[k], width) for k, width in enumerate(widths))
    _require(len(arguments) <= 4096)

    def run():
        assert library.run(blocks, size, arguments) == 0, "threads disagree about a barrier"

    enqueue(stream, run)


def _library_of(image):
    """Named by the start of the cubin at an address: its headers, and most of its code."""
    (sections,) = struct.unpack("Q", ctypes.string_at(image + 40, 8))
    digest = hashlib.sha256(ctypes.string_at(image, sections)).hexdigest()
    return os.path.join(os.environ.get("LANEWISE_CACHE_DIR", tempfile.gettempdir()), f"{digest}.so")


def _build(source, path, *options):
    command = ["g++", "-shared", "-fPIC", "-w", "-xc++", "-", "-o", f"{path}.{os.getpid()}"]
    subprocess.run([*command, *options], input=source.encode(), check=True)
    os.replace(f"{path}.{os.getpid()}", path)


def _for_host(source):
    found = re.search(r'extern "C" .*\((\d+)\)\n(\w+)\((.*)\) \{', source)
    bound, name, parameters = found.groups()
    types = [re.sub(r"const |\w+$", "", parameter) for parameter in parameters.split(", ")]
    arguments = ", ".join(f"*({kind} *)(packed + {8 * k})" for k, kind in enumerate(types))
    widths = ", ".join(f"sizeof({kind})" for kind in types)
    body = source[found.end() :].replace("return;", "co_return;").removesuffix("}\n")
    body = re.sub(r"(f32 v\d+) = (\S+ [-+*/] \S+|(fma|sqrt)f.*);", r"\1 = one_nan(\2);", body)
    return f"""
        {source[: found.start()].removeprefix(cuda.Driver.dialect.preamble)}
        static Thread thread({parameters}) {{ {body} co_return; }}
        extern "C" {{
        int {name}, bound = {bound}, widths[512] = {{{widths}}};
        int run(unsigned blocks, unsigned size, char *packed) {{
            return run_grid(blocks, size, [=] {{ return thread({arguments}); }});
        }}
        }}"""


@functools.cache
def install():
    folder = os.environ.setdefault("LANEWISE_CACHE_DIR", tempfile.mkdtemp())
    os.makedirs(folder, exist_ok=True)
    _build(_LOOKUP, path := f"{folder}/libcuda.so.1", "-Wl,-soname,libcuda.so.1")
    compile_source = nvrtc.compile_source

    def compile_twice(source, target):
        cubin = compile_source(source, target)
        if not target.startswith("sm_"):
            return cubin
        header = str(Path(__file__).with_suffix(".h"))
        options = "-std=c++20", "-ffp-contract=off", "-include", header
        _build(_for_host(source), _library_of(np.frombuffer(cubin, np.uint8).ctypes.data), *options)
        return cubin

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
    def lookup(name):
        return ctypes.cast(_functions.get(name.decode()), ctypes.c_void_p).value

    nvrtc.compile_source = compile_twice
    ctypes.CDLL(path, ctypes.RTLD_GLOBAL).set_lookup(lookup)
    return lookup  # the cache keeps it alive
