"""What each translated function gives: scalar or array, view or copy, writable or not."""

import copy

import numpy as np
import pytest

from lanewise.errors import UnsupportedError
from lanewise.numpy import calls
from lanewise.numpy.functions import FUNCTIONS
from lanewise.numpy.operands import NumpyValue, is_array
from lanewise.numpy.traced import Traced
from lanewise.tracing import tree
from tests.support.stand_ins import MISTAKES, while_tracing

pytestmark = pytest.mark.filterwarnings("ignore")

ARGUMENTS = [
    lambda x: (x,),
    lambda x: (x, x),
    lambda x: (x, x, x),
    lambda x: ([x],),
    lambda x: (x, 0),
    lambda x: (x, 1),
    lambda x: (x, ()),
    lambda x: (x, np.shape(x)),
    lambda x: (x, 0, 0),
    lambda x: (x, np.float64),
    lambda x: (np.shape(x), 1),
    lambda x: ([x > 0], [x]),
    lambda x: ("...", x),
]
INPUTS = [np.ones((2, 2)), np.ones(2, int), np.ones(()), np.float64(1), 1.0]


def shares_memory(a, b):
    if isinstance(a, Traced) and isinstance(b, Traced):
        return is_array(a) and a.tensor._alias.storage is b.tensor._alias.storage
    while a is not None and a is not b:  # an empty view shares no element
        a = getattr(a, "base", None)
    return a is b


def nature(item, given):
    kind = item.kind if isinstance(item, Traced) else item.__class__
    if not issubclass(kind, np.ndarray | np.generic):
        return kind
    if kind is not np.ndarray:
        return np.generic, item.dtype
    is_read_only = item.is_read_only if isinstance(item, NumpyValue) else not item.flags.writeable
    return item.dtype, item.ndim, shares_memory(item, given), is_read_only


def natures(call, given):
    """None for a call that raises. A translation may leave its refusal to a check of the data."""
    found = []
    for arguments in ARGUMENTS:
        try:
            leaves = []
            structure = tree.flatten(call(arguments(given)), leaves)
            found.append((structure, [nature(leaf, given) for leaf in leaves]))
        except (*MISTAKES, UnsupportedError):
            found.append(None)
    return found


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_results_have_numpys_nature(function):
    for x in INPUTS:
        wanted = natures(lambda args: function(*args), copy.copy(x))
        found = while_tracing(lambda y: natures(lambda xs: calls.call(function, xs, {}), y), x)
        for place, (got, want) in enumerate(zip(found, wanted)):
            assert got == want or got is None or want is None, (x, place)
