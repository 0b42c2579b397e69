"""A clock that jumps whenever it is read, which makes tests of signals independent of speed."""

import ctypes
import signal
from contextlib import contextmanager

from lanewise.ir import lang
from lanewise.ir.dtypes import int32, int64
from lanewise.runtime import interrupts, kernel_cache
from lanewise.runtime.records import Interpreter, c_function
from lanewise.targets.cpu import isa


@contextmanager
def signals(handler, jump=1):
    """Send SIGINT whenever native code reads the time. Yields the count of those readings."""
    readings = ctypes.c_int64()
    with lang.function("clock", isa.host().machine) as clock:
        time = lang.pointer_argument(int64)
        count = lang.pointer_to(lang.const(ctypes.addressof(readings)), int64)
        count[0] += 1
        time[0], time[1] = 1 + count[0] * jump, 0
        with lang.when(count[0] % 3 == 2):  # just before a look, and never just after one
            lang.call(lang.const(c_function("PyErr_SetInterrupt")), returns=int32)
    words = (ctypes.c_int64 * Interpreter.WORDS).from_address(interrupts.interpreter_address())
    real = words[Interpreter.CLOCK]
    library = kernel_cache.link(kernel_cache.compile_kernel(clock, isa.host()))
    words[Interpreter.CLOCK], before = library.address, signal.signal(signal.SIGINT, handler)
    try:
        yield readings
    finally:
        words[Interpreter.CLOCK] = real
        signal.signal(signal.SIGINT, before)
