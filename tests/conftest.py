import gc
import os
import shutil
import tempfile

import pytest

# Set before Lanewise is imported, and inherited by the processes that tests start.
_CACHE = os.environ["LANEWISE_CACHE_DIR"] = tempfile.mkdtemp(prefix="lanewise-tests-")

# With PyTorch loaded, collecting at the usual rate takes a fifteenth of the suite's time.
gc.set_threshold(50_000)


def pytest_unconfigure():
    shutil.rmtree(_CACHE, ignore_errors=True)


def pytest_generate_tests(metafunc):
    if "each_isa" in metafunc.fixturenames:
        from lanewise.targets.cpu import isa

        metafunc.parametrize("each_isa", list(isa.available()), indirect=True)


@pytest.fixture
def each_isa(request):
    """Run the test under each instruction set that the host has."""
    from lanewise.targets.cpu import isa
    from tests.support import using_isa

    with using_isa(isa.available()[request.param]):
        yield request.param


@pytest.fixture
def set_threads():
    import lanewise as lw

    before = lw.get_num_threads()
    yield lw.set_num_threads
    lw.set_num_threads(before)
