"""Starting up loads nothing slow or optional."""

from tests.support import run_python


def test_work_without_bfloat16_imports_nothing_slow():
    printed = run_python("""
        import sys
        import numpy as np
        import lanewise as lw

        x = lw.asarray([1.0, 2.0]).half() * 3 + np.ones(2, np.float32)
        np.from_dlpack(x), repr(x), lw.full((2,), 1.5)
        print(*sorted({"ml_dtypes", "numpy.ma", "scipy", "torch"} & sys.modules.keys()))
    """)
    assert printed.split() == []


def test_bfloat16_works_when_the_user_imports_it_later():
    printed = run_python("""
        import pickle
        import numpy as np
        import lanewise as lw

        assert pickle.loads(pickle.dumps(lw.bfloat16)) is lw.bfloat16
        import ml_dtypes

        array = np.ones(3, ml_dtypes.bfloat16)
        assert lw.asarray(array).add_(1).dtype is lw.bfloat16
        print(array.tolist())
    """)
    assert printed.strip() == "[2.0, 2.0, 2.0]"
