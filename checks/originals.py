"""The tests that NumPy, SciPy, Astropy and Bottleneck ship, with `lanewise.numpy` swapped in.

`python -m checks.originals [LIBRARY...]` runs them. Further arguments go to pytest.
"""

import importlib
import re
import sys
import warnings
from pathlib import Path

import pytest

import lanewise.numpy as lnp

# For each module whose functions are replaced: its files of tests, and a pattern for the tests.
LIBRARIES = {
    "numpy": {
        "lib/tests/test_function_base.py": "Test(Median|Percentile|Quantile|Unique)",
        "lib/tests/test_nanfunctions.py": "TestNanFunctions_(Median|Percentile|Quantile)",
        "lib/tests/test_arraysetops.py": "TestUnique",
        "_core/tests/test_multiarray.py": "TestMethods::test_(arg)?(partition|sort$)",
    },
    "scipy.stats": {
        "tests/test_stats.py": "Test(Mode|MedianAbsDeviation|IQR|TrimMean)::",
        "tests/test_rank.py": "TestRankData",
    },
    "scipy.ndimage": {"tests/test_filters.py": "rank|median|percentile|minimum|maximum|minmax"},
    "astropy.stats": {"tests/test_sigma_clipping.py": ""},
    "bottleneck": {"tests/move_test.py": "move_median"},
}
DIFFERENCES = {
    "it counts warnings": r"Test(NanFunctions_)?(Median|Percentile)::test_(empty|allnans)",
    "it expects a subclass's own `mean` to be called": r"TestMedian::test_subclass$",
    "it expects a big-endian result": r"test_move\[",
    "it expects NumPy's order between the ranks": r"test_partition_iterative",
    "it expects a name for an axis to be a TypeError": r"test_arg_parse_raises",
    "it expects other words in the error": r"TestMode::test_(gh16955|raise_non_numeric)",
}


def _may_warn(*_, **__):
    """Lanewise does not warn of empty slices, and the rest of such a test should still run."""
    return warnings.catch_warnings(record=True, action="always")


class Swapping:
    """A plugin that replaces the functions in their library, in tests' modules and parameters."""

    def __init__(self, name):
        self._library, self._patterns = importlib.import_module(name), LIBRARIES[name]
        self._names = [x for x in lnp.__all__ if callable(getattr(self._library, x, None))]
        self._ours = {id(getattr(self._library, x)): getattr(lnp, x) for x in self._names}
        self.folder = Path(self._library.__file__).parent

    def _is_chosen(self, item):
        pattern = self._patterns[item.path.relative_to(self.folder).as_posix()]
        return re.search(pattern, item.nodeid.partition("::")[2])

    def pytest_collection_modifyitems(self, items):
        items[:] = filter(self._is_chosen, items)
        for item in items:
            parameters = item.callspec.params if hasattr(item, "callspec") else {}
            parameters.update({key: self._ours.get(id(x), x) for key, x in parameters.items()})
            for reason, pattern in DIFFERENCES.items():
                if re.search(pattern, item.nodeid):
                    item.add_marker(pytest.mark.xfail(reason=reason))

    @pytest.fixture(autouse=True)
    def swap(self, request, monkeypatch):
        monkeypatch.setattr(pytest, "warns", _may_warn)
        for module in self._library, request.module:
            for name in self._names:
                if id(getattr(module, name, None)) in self._ours:
                    monkeypatch.setattr(module, name, getattr(lnp, name))


def run(name, options):
    plugin = Swapping(name)
    files = [str(plugin.folder / file) for file in LIBRARIES[name]]
    root = plugin.folder.parents[name.count(".")]
    settings = ["-q", "-c", "/dev/null", "--rootdir", str(root), "-p", "no:cacheprovider"]
    return pytest.main([*settings, *files, *options], [plugin])


if __name__ == "__main__":
    names = [word for word in sys.argv[1:] if word in LIBRARIES]
    options = [word for word in sys.argv[1:] if word not in LIBRARIES]
    sys.exit(max(run(name, options) for name in names or LIBRARIES))
