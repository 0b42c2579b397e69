"""Random programs, run under jit, eagerly and on PyTorch. `make fuzz` runs this file.

A program is Python source, so a failure prints its own reproduction. Under jit it must equal the
eager run bit for bit, at the sizes it was made for and at others. Each step is also compared with
PyTorch on the same operands, so that rounding differences cannot build up.
"""

import argparse
import math
import random
import re
import sys
import traceback
import warnings
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np
import torch

import lanewise as lw
from tests.support import ALL, FLOATS, assert_same, from_torch, sample, to_torch

SIZES = [1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33, 67, 130]
DTYPES = ALL + [np.dtype(name) for name in ["float32"] * 9 + ["float64", "int32", "int64", "uint8"]]
MAX_ELEMENTS = 60_000

# {x} and {y} are tensors, {d} and {e} dims of x, {k} a small count, {c} a number, {t} a dtype.
OPERATORS = ["+", "-", "*", "/", "//", "%", "<", ">=", "==", "&", "|"]
BINARY = ["maximum", "minimum", "fmax", "fmin", "fmod", "copysign"]
UNARY = ["abs", "neg", "exp", "log", "expm1", "log1p", "sqrt", "floor", "relu", "sign"]
ELEMENTWISE = [
    *(f"{{x}} {symbol} {{{other}}}" for symbol in OPERATORS for other in "yyc"),
    *(f"xp.{name}({{x}}, {{y}})" for name in BINARY),
    *(f"{{x}}.{name}()" for name in [*UNARY, "tanh", "sigmoid", "sin", "erf"]),
    "{c} - {x}",
    "xp.where({x} > {c}, {x}, {y})",
    "{x}.clamp(0, 100).nan_to_num().to(xp.{t})",
    "{x} + {x}.shape[{d}]",
]
VIEWS = [
    "{x}.transpose({d}, {e})",
    "{x}.unsqueeze({d})",
    "{x}.squeeze()",
    "{x}[{k}:]",
    "{x}[..., :-{k}]",
    "{x}[..., ::{k}]",
    "{x}[::-1]",
    "{x}[..., {k}::-2]",
    "{x}.select({d}, -1)",
    "{x}.narrow({d}, 1, {x}.shape[{d}] - 1)",
    "{x}.flip({d})",
    "{x}.reshape(-1)",
    "{x}.reshape({x}.shape[-1], -1)",
    "{x}.reshape(-1, {k})",
    "{x}[None].expand({k}, *{x}.shape)",
    "{x}.unfold({d}, {k}, 1)",
    "{x}.unfold({d}, 2, {k})",
    "{x}.contiguous()",
    "{x}.clone()",
]
MOVES = [
    "pad({x}, ({k}, 1), value=1)",
    "pad({x}, (-1, {k}, 2, 0))",
    *(f"pad({{x}}, (1, {{k}}), '{mode}')" for mode in ["reflect", "replicate", "circular"]),
    "pad({x}, ({k}, 0, 1, 1), 'reflect')",
    "xp.cat([{x}, {y}], {d})",
    "xp.cat([{x}, {x} * 2, {x}], {d})",
    "xp.cat([{x}, {y}] * 5, {d})",
    "xp.stack([{x}, {y}], {d})",
    "{x}.roll({k}, {d})",
    "{x}.gather({d}, ({y} > 1).long().expand({x}.shape) * ({x}.shape[{d}] - 1))",
    "{x}.gather({d}, {x}.argsort(dim={d}, stable=True))",
    "{x}.index_fill({d}, xp.asarray([0, -1]), 1)",
    "{x}.index_select({d}, xp.asarray([0, 1, 0]))",
]
# Sums of small integers are exact in any order, so what follows them can be compared exactly.
_WHOLE = "{x}.clamp(0, 3).nan_to_num().round()"
REDUCTIONS = [
    *(
        f"{{x}}.{name}({{d}}, {keep})"
        for name in ["amax", "amin", "argmax", "any", "all"]
        for keep in (True, False)
    ),
    *(f"{_WHOLE}.{call}" for call in ["sum({d})", "sum({d}, True)", "sum()", "mean(({d}, {e}))"]),
    f"{_WHOLE}.cumsum({{d}})",
    "{x} - {x}.amax({d}, True)",
    "{x}.amin(({d}, {e}))",
    "{x}.argmin()",
    "{x}.min({d})[{i}]",
    "{x}.cummax({d})[{i}]",
]
ORDER = [
    "{x}.median()",
    "{x}.median({d})[{i}]",
    "{x}.median({d}, True)[{i}]",
    "{x}.nanmedian({d})[{i}]",
    "{x}.mode({d})[{i}]",
    "{x}.kthvalue({k}, {d})[{i}]",
    "{x}.topk({k}, {d})[{i}]",
    "{x}.sort(dim={d}, stable=True)[{i}]",
    "{x}.quantile(0.3, {d}, interpolation='lower')",
]
WRITES = [
    "{x}.add_({y})",
    "{x}.mul_(2)",
    "{x}.copy_({y})",
    "{x}[1:].zero_()",
    "{x}[..., ::2].neg_()",
]
SELECTIONS = [
    "{x}[{x} > {c}]",
    "{x}[{y} > {c}]",
    "{x}[{x}.flatten(1).any(1).bool()]",
    "({x} > {c}).nonzero()",
    "{x}.nan_to_num().unique()",
    "{x}.repeat_interleave(xp.arange({x}.shape[{d}]) % 3, {d})",
    "{x}[({y} > {c}).sum() % 5 :]",
    "{x}[..., : ({y} > {c}).sum() % 7 - 3]",
    "{x}.index_put_(({x} > {c},), {x}[{x} > {c}] * 2)",
]
# PyTorch runs these as Python's own loops. `put(x, key, value)` assigns, and returns x.
CONTROL = [
    "cond(({y} > {c}).sum() % 2 == 0, lambda: {x} * 2, lambda: {x}.flip({d}) * 1)",
    "cond(({y} > {c}).sum() % 2 == 0, lambda a: a.mul_(2), lambda a: a, ({x},))",
    "cond(({y} > {c}).any(), lambda: put({x}, 0, 1), lambda: put({x}, -1, {x}[0] * 2))",
    "scan(lambda s, row: (xp.maximum(s, row), s * row), {x}.select({d}, 0), {x}, dim={d})[{i}]",
    "scan(lambda s, row: (s - row, row.amax()), {x}[0], {x}, reverse=True)[{i}]",
    "scan(lambda s, row: (s, row.mul_(2) + 1), {y}.clone(), {x}, dim={d})[1]",
    "scan(lambda n, row: (n + row[row > {c}].numel(), row * 1), xp.asarray(0), {x})[{i}]",
    "loop({k}, lambda i, a: a.roll(1, {d}) - a, {x})",
    "loop(({y} > 1).sum() % 3, lambda i, a: cond(i > 0, lambda: a * a, lambda: a + a), {x} * 1)",
    "loop({x}.shape[0] - 1, lambda i, a: put(a, i + 1, a[i] - a[i + 1]), {x})",
    "loop({k}, lambda i, a: put(a, (..., slice(i, None, 2)), a[..., i::2] * 2), {x})",
    "loop({k}, lambda i, a: loop(i, lambda j, b: put(b, slice(j), b[:j] + b[0]), a), {x})",
]
# These round in an order that fusion may change, so they only end a program.
ROUNDED = [
    *(f"{{x}}.{name}({{d}})" for name in ["sum", "mean", "std", "cumsum", "logsumexp", "softmax"]),
    "{x}.norm(2, {d})",
]
FAMILIES = [ELEMENTWISE] * 7 + [VIEWS] * 5 + [MOVES] * 2 + [REDUCTIONS] * 3 + [ORDER, WRITES]
FAMILIES += [SELECTIONS, CONTROL, CONTROL]

# Where PyTorch's answer is arbitrary, and the rules of arithmetic fix one.
ANY_INDEX = ("median", "mode", "kthvalue", "topk")


def put(x, key, value):
    x[key] = value
    return x


def loop(count, step, start):
    return lw.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, step(i, x)), (0, start))[1]


def python_loop(count, step, x):
    for i in range(count):
        x = step(i, x)
    return x


def python_cond(pred, true_fn, false_fn, operands=()):
    return (true_fn if pred else false_fn)(*operands)


def python_scan(step, carry, xs, dim=0, reverse=False):
    dim, order, ys = dim % xs.ndim, -1 if reverse else 1, []
    for x in xs.unbind(dim)[::order]:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, torch.stack(ys[::order], dim if ys and dim <= ys[0].ndim else 0)


NAMESPACES = {
    "lanewise": {"xp": lw, "pad": lw.pad, "put": put},
    "torch": {"xp": torch, "pad": torch.nn.functional.pad, "put": put},
}
NAMESPACES["lanewise"] |= {"loop": loop, "cond": lw.cond, "scan": lw.scan}
NAMESPACES["torch"] |= {"loop": python_loop, "cond": python_cond, "scan": python_scan}


@dataclass
class Input:
    """An array's recipe: its sizes are positions in a list, so that they can change together."""

    dtype: np.dtype
    dims: list[int]
    order: list[int]
    step: int

    def make(self, sizes, seed):
        shape = [sizes[dim] for dim in self.dims]
        rng = np.random.default_rng(seed)
        stored = [shape[k] * abs(self.step if k == 0 else 1) for k in self.order]
        array = sample(rng, stored, self.dtype, edges=rng.choice([0, 0.05]))
        array = array.transpose(np.argsort(self.order).astype(int))
        return lw.asarray(array[:: self.step] if shape else array)


@dataclass
class Program:
    seed: int
    inputs: list[Input]
    lines: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    ends_rounded: bool = False
    has_control: bool = False

    @property
    def source(self):
        arguments = ", ".join(f"v{k}" for k in range(len(self.inputs)))
        body = [*self.lines, f"return [{', '.join(self.results)}]"]
        return "\n    ".join([f"def program({arguments}):", *body])

    def arguments(self, sizes):
        return [recipe.make(sizes, [self.seed, k]) for k, recipe in enumerate(self.inputs)]


def draw_sizes(rng):
    while True:
        sizes = [rng.choice(SIZES) if rng.random() > 0.01 else 0 for _ in range(3)]
        if rng.random() < 0.1:
            sizes[rng.randrange(3)] = rng.choice([257, 1031, 5000])
        if np.prod(sizes) <= MAX_ELEMENTS // 2:
            return sizes


def draw_input(rng, rank):
    dims = list(range(3 - rank, 3))
    dims = dims[rng.randrange(rank + 1) :] if rng.random() < 0.25 else dims
    order = list(range(len(dims)))
    if rng.random() < 0.25:
        rng.shuffle(order)
    return Input(rng.choice(DTYPES), dims, order, rng.choice([1] * 8 + [2, -1]))


def check_against_torch(expression, operands, got):
    """`operands` are copies from before the step. Steps that PyTorch refuses are let through."""
    if expression.endswith("[1]") and any(name in expression for name in ANY_INDEX):
        return
    if "mode" in expression and any(x.isnan().any() for x in operands.values()):
        return
    if re.fullmatch(r"v\d+ (<|>=|==) v\d+", expression):
        # Lanewise compares integers exactly, where PyTorch would wrap a wider 0-d operand.
        x, y = (from_torch(operands[name]) for name in re.findall(r"v\d+", expression))
        if x.dtype.kind in "iu" and y.dtype.kind in "iu":
            return assert_same(
                got, eval(expression, {k: from_torch(v) for k, v in operands.items()})
            )
    try:
        want = eval(expression, NAMESPACES["torch"] | operands)
    except (RuntimeError, ValueError, IndexError, TypeError):
        return
    got = to_torch(got)
    if want.dtype is torch.int64 and got.dtype is torch.uint64:
        got = got.view(torch.int64)  # a sum of uint64 stays unsigned
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (got.dtype, want.dtype, got.shape)
    if not want.is_floating_point():
        return assert_same(from_torch(got), from_torch(want))
    info = torch.finfo(want.dtype)
    if expression.endswith(".erf()"):  # on half types, PyTorch's rounds tiny results to zero
        wide = {name: x.double() for name, x in operands.items()}
        want = eval(expression, wide).to(want.dtype)
    if any(sign in expression for sign in ("%", "//", "fmod")):
        # PyTorch's are exact only while the quotient is small.
        got = torch.where(
            want.abs() < (0.25 / info.eps if "//" in expression else math.inf), got, want
        )
    torch.testing.assert_close(got, want, rtol=4 * info.eps, atol=info.tiny, equal_nan=True)


def add_step(rng, program, values, template):
    """Try a template on the values so far, and keep it if it is valid for them."""
    names = list(values)
    x, y = rng.choice(names + names[-2:] * 3), rng.choice(names)
    rank = max(values[x].ndim, 1)
    expression = template.format(
        x=x,
        y=y,
        d=rng.randrange(-rank, rank),
        e=rng.randrange(rank),
        k=rng.choice([1, 2, 3]),
        c=rng.choice([1, 2, 7, 0.5, -2.5]),
        t=rng.choice(DTYPES).name,
        i=rng.choice([0, 0, 1]),
    )
    paired = zip_longest(values[x].shape[::-1], values[y].shape[::-1], fillvalue=1)
    if math.prod(map(max, paired)) > 4 * MAX_ELEMENTS:
        return
    before = {name: to_torch(values[name]) for name in (x, y)}
    if template in CONTROL and x != y and np.may_share_memory(values[x], values[y]):
        return  # PyTorch's copies would not
    try:
        result = eval(expression, NAMESPACES["lanewise"] | values)
    except (lw.LanewiseError, IndexError):  # the latter from the shape of a 0-d tensor
        return
    if result.numel() > MAX_ELEMENTS and template not in WRITES + SELECTIONS + CONTROL:
        return
    name = f"v{len(values)}"
    program.lines.append(f"{name} = {expression}")
    values[name] = result
    program.has_control |= template in CONTROL
    check_against_torch(expression, before, result)


def generate(rng, program, sizes):
    values = {f"v{k}": tensor for k, tensor in enumerate(program.arguments(sizes))}
    length = rng.randint(2, 9)
    for _ in range(10 * length):
        if len(program.lines) < length:
            add_step(rng, program, values, rng.choice(rng.choice(FAMILIES)))
    last = values[f"v{len(values) - 1}"]
    if rng.random() < 0.3 and last.dtype.dtype in FLOATS:
        tame = f"v{len(values) - 1}.nan_to_num().clamp(0, 9)"
        expression = rng.choice(ROUNDED).format(x=tame, d=rng.choice([0, -1]))
        program.lines.append(f"v{len(values)} = {expression}")
        values[f"v{len(values)}"], program.ends_rounded = None, True
    names = list(values)
    program.results = [
        *rng.sample(names[:-1], min(rng.choice([0, 0, 1, 2]), len(names) - 1)),
        names[-1],
    ]


def observe(function, arguments):
    try:
        return [*arguments, *function(*arguments)]
    except lw.LanewiseError as error:
        return error


def compare_runs(program, function, compiled, sizes):
    want, got = (observe(f, program.arguments(sizes)) for f in (function, compiled))
    if isinstance(got, lw.UnsupportedError) and "cannot write through" in str(got):
        return  # Python makes writes through any window or broadcast, even one without overlap
    if isinstance(want, Exception) or isinstance(got, Exception):
        assert isinstance(want, Exception) and isinstance(got, Exception), (want, got)
        return
    if program.ends_rounded:
        ours, theirs = to_torch(got.pop()), to_torch(want.pop())
        tolerance = 4 * torch.finfo(theirs.dtype).eps * (1 if theirs.itemsize == 2 else 16)
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
    for ours, theirs in zip(got, want, strict=True):
        assert_same(ours, theirs)


def check(seed):
    rng = random.Random(seed)
    rank = rng.choice([1, 2, 2, 2, 3, 3])
    program = Program(seed, [draw_input(rng, rank) for _ in range(rng.randint(1, 3))])
    sizes = draw_sizes(rng)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            generate(rng, program, sizes)
            namespace = dict(NAMESPACES["lanewise"])
            exec(program.source, namespace)
            function = namespace["program"]
            compiled = lw.jit(function, strict=not program.has_control)  # which may need Python
            compare_runs(program, function, compiled, sizes)
            sizes = [size + rng.choice([0, 1, 6, 12]) if 1 < size < 200 else size for size in sizes]
            compare_runs(program, function, compiled, sizes)
    except Exception as error:
        error.add_note(f"seed {seed}, sizes {sizes}, {program.inputs}\n{program.source}")
        raise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    torch.set_num_threads(1)
    failures = 0
    for done, seed in enumerate(range(options.first, options.first + options.count), 1):
        try:
            check(seed)
        except Exception:
            failures += 1
            traceback.print_exc(limit=-2)
        if done % 500 == 0 or done == options.count:
            print(f"{done} programs, {failures} failed", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
