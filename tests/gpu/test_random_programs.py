"""Random programs of views, writes, reductions and indexing, on the device and on the CPU."""

import os
import random
import warnings

import pytest

import lanewise as lw
from lanewise.runtime import gpu
from tests.support import assert_same

SEEDS = range(int(os.environ.get("PROGRAMS", "300")) if os.environ.get("EVERY_CASE") else 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(device, seed):
    pytest.importorskip("torch")
    import random_programs as fuzz

    rng = random.Random(seed)
    rank = rng.choice([1, 2, 2, 3])
    program = fuzz.Program(seed, [fuzz.draw_input(rng, rank) for _ in range(rng.randint(1, 3))])
    sizes, namespace = fuzz.draw_sizes(rng), dict(fuzz.NAMESPACES["lanewise"])
    with warnings.catch_warnings(action="ignore"):
        fuzz.generate(rng, program, sizes)
    if program.ends_rounded:
        program.results.pop()
    exec(program.source, namespace)
    print(program.source, program.inputs, sizes)

    upload = gpu.get(device).upload  # unlike `to`, it keeps gaps and reversals
    moved = [lw.Tensor._wrap(upload(x._array), x.names) for x in program.arguments(sizes)]
    function = lw.jit(namespace["program"])
    got, want = fuzz.observe(function, moved), fuzz.observe(function, program.arguments(sizes))
    if isinstance(want, Exception):
        assert isinstance(got, lw.LanewiseError) and not isinstance(got, lw.DeviceError)
    else:
        for ours, theirs in zip(got, want, strict=True):
            assert_same(ours, theirs)
