"""Starting up loads nothing slow or optional."""

import pickle
from types import ModuleType

import pytest

import lanewise as lw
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


def test_each_part_is_imported_when_it_is_first_used():
    printed = run_python("""
        import sys

        def parts():
            print(*sorted({n.split(".")[1] for n in sys.modules if n.startswith("lanewise.")}))

        import lanewise as lw

        assert not hasattr(lw, "__wrapped__") and lw.__version__ and "llvmlite" not in sys.modules
        parts()
        lw.float32, lw.ShapeError
        parts()
        lw.ones(3).sum()
        parts()
    """)
    at_first, with_dtypes, at_work = (set(line.split()) for line in printed.splitlines())
    assert at_first == {"namespace", "runtime"} and with_dtypes - at_first == {"errors", "ir"}
    assert "ops" in at_work and not at_work & {"explain", "programs", "numpy"}


@pytest.mark.parametrize(
    "entry",
    [
        "import lanewise.tensor.tensor, lanewise.explain.page",
        "import lanewise.numpy",
        "from lanewise import *; assert jit(exp)(zeros(1, dtype=float64)).item() == 1",
        f"import pickle; assert pickle.loads({pickle.dumps(lw.ones(2))!r}).exp().shape == (2,)",
        f"import pickle; assert pickle.loads({pickle.dumps(lw.ones)!r})(2).shape == (2,)",
        "import lanewise as lw; assert lw.jit(lambda: lw.rand(2))().shape == (2,)",
        "import lanewise as lw, numpy as np; assert lw.jit(lambda a: a.amax())(np.ones(2)) == 1",
    ],
    ids=[
        "packages",
        "door",
        "star",
        "pickled tensor",
        "pickled operator",
        "inside a trace",
        "a method",
    ],
)
def test_any_way_in_finds_everything(entry):
    printed = run_python(f"""
        {entry}
        import numpy as np
        import lanewise as lw

        x = lw.tensor([1.0, 2.0])
        assert type(np.cumsum(x)) is lw.Tensor and lw.numpy.median(x) == 1.5
        assert callable(lw.explain)
        print(*dir(lw))
    """)
    assert {*lw.__all__, "half", "numpy"} <= set(printed.split())


def test_every_name_is_there_and_the_module_can_be_pickled():
    assert [name for name in lw.__all__ if isinstance(getattr(lw, name), ModuleType)] == []
    assert len(set(lw.__all__)) == len(lw.__all__) and lw.long is lw.int64
    assert pickle.loads(pickle.dumps(lw)) is lw
    with pytest.raises(AttributeError, match="module 'lanewise' has no attribute 'summ'"):
        lw.summ  # noqa: B018


def test_threads_may_be_the_first_to_use_different_parts():
    printed = run_python("""
        from concurrent.futures import ThreadPoolExecutor
        import lanewise as lw

        def use(name):
            return getattr(lw, name) and (lw.ones(2) + 1).sum().item()

        print(*ThreadPoolExecutor(5).map(use, ["explain", "load", "grad", "numpy", "rand"]))
    """)
    assert printed.split() == ["4.0"] * 5
