"""Kernels round to the nearest and keep subnormals, whatever mode any thread is in."""

import pytest

from tests.support import run_python

CHECKS = """
    tiny = np.full(1 << 20, 1e-39, np.float32)
    thirds = np.arange(1 << 20, dtype=np.float32)
    wanted = [tiny * np.float32(1.5), tiny + np.float32(2e-39), thirds / np.float32(3)]

    def check():
        got = lw.mul(tiny, 1.5), lw.jit(lambda x: x + 2e-39)(tiny), lw.div(thirds, 3)
        print(all(np.asarray(a).tobytes() == b.tobytes() for a, b in zip(got, wanted)))
"""


@pytest.mark.parametrize("workers", ["before", "after"])
def test_flushing_changes_no_result_and_stays_on(workers):
    printed = run_python(f"""
    import numpy as np, lanewise as lw
    from lanewise.runtime import float_mode
    from lanewise.targets.cpu import isa
    {CHECKS}
    lw.set_num_threads(3)
    if {workers == "before"}:
        lw.neg(tiny)
    float_mode._swapper()(0x8040 if isa.host().is_x86 else 1 << 24)  # as set_flush_denormal does
    check(), check()
    print(not (tiny * np.float32(1.5)).view(np.int32).any())
    """)  # fmt: skip
    assert printed.split() == ["True"] * 3


def test_rounding_upward_changes_no_result_and_stays_on():
    printed = run_python(f"""
    import ctypes, platform, sys
    import numpy as np, lanewise as lw
    {CHECKS}
    c = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    upward = 0x200 if sys.platform == "win32" else 0x800 if "x86" in platform.machine() else 1 << 22
    exponentials = np.asarray(lw.exp(thirds[:80] - 40))
    c.fesetround(upward)
    check()
    print((np.asarray(lw.jit(lambda x: lw.exp(x - 40))(thirds[:80])) == exponentials).all())
    print(c.fegetround() == upward)
    """)  # fmt: skip
    assert printed.split() == ["True"] * 3
