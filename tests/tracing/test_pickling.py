"""Jitted functions travel by pickle and by cloudpickle, before and after they have run."""

import functools
import inspect
import pickle
import sys
import types

import cloudpickle
import numpy as np
import pytest

import lanewise as lw
from tests.support import readings

SOURCE = """
import lanewise as lw

def plain(x, k=2):
    return x * k

fast = lw.jit(plain)

@lw.jit
def decorated(x):
    return x * 2

@lw.jit
def recursive(x, again=True):
    return recursive(x, False) if again else x * 2

class Doubler:
    @lw.jit
    def method(x):
        return x * 2
"""
X = np.arange(3)


def load(name, monkeypatch):
    module = types.ModuleType(name)
    monkeypatch.setitem(sys.modules, name, module)
    exec(SOURCE, vars(module))
    return module


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
@pytest.mark.parametrize("name", ["library", "__main__"])
def test_functions_of_a_module(name, dumps, monkeypatch):
    module = load(name, monkeypatch)
    partial = lw.jit(functools.partial(module.plain, k=2))
    for function in module.fast, module.decorated, module.recursive, module.Doubler.method, partial:
        for _ in range(2):
            assert pickle.loads(dumps(function))(X).tolist() == function(X).tolist() == [0, 2, 4]


def test_a_script_sends_its_functions_to_a_process_that_lacks_them(monkeypatch):
    with monkeypatch.context() as script:
        module = load("__main__", script)
        sent = cloudpickle.dumps([module.fast, module.decorated, module.recursive])
    assert [function(X).tolist() for function in pickle.loads(sent)] == [[0, 2, 4]] * 3


def test_a_function_that_arrives_by_name_is_traced_once(monkeypatch):
    module = load("library", monkeypatch)
    with readings() as read:
        for _ in range(3):
            pickle.loads(pickle.dumps(module.decorated))(X)
    assert read.call_count == 1


def test_a_closure_is_sent_with_what_it_holds_then():
    offset = np.zeros(3)
    function = lw.jit(lw.grad(lambda x: (x * x * offset).sum()))
    for value in 1, 2:
        offset[:] = value
        assert function(X * 1.0).tolist() == [0, 2 * value, 4 * value]
        assert pickle.loads(cloudpickle.dumps(function))(X * 1.0).tolist() == [
            0,
            2 * value,
            4 * value,
        ]


@pytest.mark.falls_back
def test_it_passes_for_a_function():
    @lw.jit
    def twice(self, function):
        """Applies it twice."""
        return function(function(self))

    assert twice(self=X, function=lw.jit(lambda x: x + 1)).tolist() == [2, 3, 4]
    assert (twice.__name__, twice.__doc__) == ("twice", "Applies it twice.")
    assert inspect.isroutine(twice) and str(inspect.signature(twice)) == "(self, function)"

    class Pair(tuple):
        total = lw.jit(lambda pair: pair[0] + pair[1])

    assert Pair([X, X]).total().tolist() == [0, 2, 4]
