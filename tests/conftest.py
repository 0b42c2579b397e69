import gc
import os
import shutil
import tempfile
import zlib
from unittest import mock

import pytest

# Set before Lanewise is imported, and inherited by the processes that tests start.
_CACHE = os.environ["LANEWISE_CACHE_DIR"] = tempfile.mkdtemp(prefix="lanewise-tests-")

# With PyTorch loaded, collecting at the usual rate takes a fifteenth of the suite's time.
gc.set_threshold(50_000)


def pytest_addoption(parser):
    parser.addoption("--avx512", choices=["skylake", "zen4"], help="simulate it with AVX2")
    parser.addoption("--every-isa", action="store_true", help="and not a sample of the lesser ones")


def pytest_configure(config):
    if name := config.getoption("avx512"):
        from tests.support import simulated_avx512

        simulated_avx512.install(name)


def pytest_unconfigure():
    shutil.rmtree(_CACHE, ignore_errors=True)


def pytest_generate_tests(metafunc):
    if "each_isa" in metafunc.fixturenames:
        from lanewise.targets.cpu import isa

        metafunc.parametrize("each_isa", list(isa.available()), indirect=True)


def pytest_collection_modifyitems(config, items):
    """Each lesser instruction set gets a fixed third of the cases, which saves minutes."""
    from lanewise.targets.cpu import isa

    best = next(iter(isa.available()))

    def is_sampled(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        name = given.get("each_isa") or given.get("each_target") or best
        return name == best or zlib.crc32(item.name.encode()) % 3 == 0

    if not (config.getoption("every_isa") or os.environ.get("EVERY_CASE")):
        config.hook.pytest_deselected(items=[item for item in items if not is_sampled(item)])
        items[:] = filter(is_sampled, items)


@pytest.fixture(autouse=True)
def jit_compiles(request):
    """Python's own answer would pass any test of `jit`, so falling back needs a `falls_back` mark.

    A call that raises needs none, since `jit` leaves it to Python to say what is wrong.
    """
    from lanewise.python import jit, running

    fall_back, reasons = running.fall_back, []

    def noting(name, reason, *args, **kwargs):
        result = fall_back(name, reason, *args, **kwargs)
        reasons.append(f"{name}: {reason}")
        return result

    with mock.patch.object(running, "fall_back", noting):
        with mock.patch.object(jit, "fall_back", noting):
            yield
    assert request.node.get_closest_marker("falls_back") or not reasons, reasons[:3]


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
