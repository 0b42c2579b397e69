"""Random programs of writes in place, loops, branches and failing checks, against NumPy.

One source text runs in both libraries. Its arrays hold integers, so the answers are equal.
"""

import argparse
import random
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np

import lanewise as lw
from lanewise.compiler.fusion import fuse, small_loops

ARGUMENTS, LOCALS = ("a", "b"), ("p", "q")  # square; `k` has indices, and `h`, `g`, `s` are carried


class Writer:
    def __init__(self, seed):
        self.rng, self.lines, self.names = random.Random(seed), [], 0
        self.indices, self.stores = [], False
        self.targets = self.rng.choice([ARGUMENTS, LOCALS, ARGUMENTS + LOCALS, ("a", "p")])

    def pick(self, *choices):
        return self.rng.choice(choices)

    def index(self):
        i = self.pick(*self.indices, *self.indices, "0", "1")
        return self.pick(i, i, f"n - 1 - {i}", f"k[{i}]")

    def view(self, name, kind):
        """Views of one kind have one shape."""
        i, j = self.index(), self.index()
        whole = self.pick(name, name, name, f"{name}.T")
        match kind:
            case "whole":
                return whole
            case "inner":
                return self.pick(*(f"{whole}[{x}]" for x in ("1:, 1:", ":-1, 1:", "1:, :-1")))
            case "middle":
                return self.pick(*(f"{name}[{x}]" for x in ("1:-1, 1:-1", "2:, 1:-1", "1:-1, :-2")))
            case "row":
                return self.pick(
                    f"{whole}[{i}]", f"{name}[:, {i}]", f"{name}.reshape(-1)[1 : n + 1]"
                )
            case "every other":
                return self.pick(f"{name}[{i}, ::2]", f"{name}[::2, {i}]")
            case "head":
                return f"{whole}[{i}, : {self.indices[-1] if self.indices else 2}]"
        return self.pick(f"{name}[{i}, {j}]", f"{name}.reshape(-1)[{i}]")

    def expression(self, kind, depth=2):
        name = self.pick(*ARGUMENTS, *LOCALS, *self.targets, "h", "g")
        if not depth or self.rng.random() < 0.3:
            return self.view(name, kind)
        x, y = (self.expression(kind, depth - 1) for _ in range(2))
        choices = [f"({x} + {y})", f"({x} * 3 - {y})", f"({x} ^ s)"]
        choices.append(f"({x} + {self.expression(self.pick('row', 'head', 'whole'), 0)}.sum())")
        if kind == "whole":
            choices += [f"({x} @ {y} + 1)", f"{x}[k]", f"({x} - {y}.sum(0))", f"{x}.cumsum(1)"]
        return self.pick(*choices)

    def kind(self):
        return self.pick("whole", "inner", "middle", "row", "every other", "head", "one", "one")

    def write(self):
        target, kind = self.pick(*self.targets), self.kind()
        self.stores |= bool(self.indices) and target in ARGUMENTS
        match self.rng.randrange(8):
            case 0:
                return [f"{target}[k] = {self.expression('whole')}"]
            case 1:
                x, y = self.view(target, kind), self.view(self.pick(*self.targets), kind)
                self.stores |= bool(self.indices) and y[0] in ARGUMENTS
                return [f"t = {x} + 0", f"{self.place(x)} = {y} + 0", f"{self.place(y)} = t"]
        sign = self.pick("=", "=", "+=")
        copy = " + 0" * (kind in ("row", "every other", "head"))  # NumPy misses their overlaps
        return [f"{self.place(self.view(target, kind))} {sign} {self.expression(kind)}{copy}"]

    def place(self, view):
        return view if view.endswith("]") else f"{view}[...]"

    def function(self, parameters, depth):
        self.names += 1
        name, body = f"f{self.names}", self.block(depth)
        return name, [
            f"def {name}({parameters}):",
            *(f"    {x}" for x in [*body, "return h, g, s"]),
        ]

    def statement(self, depth):
        match self.rng.randrange(12 if depth else 8):
            case 0:
                return [f"h, g = {self.expression('whole')} + 0, {self.pick('g', 'h')}"]
            case 1:
                return [f"s = s + {self.expression(self.kind())}.sum()"]
            case 2:
                return ["xp.tick(ticks, fuse)"]
            case 8 | 9 | 10:
                count = self.pick("n", "2", "3 % n", "k[0]", *self.indices)
                self.indices.append(index := f"i{len(self.indices)}")
                name, lines = self.function(f"{index}, h, g, s", depth - 1)
                self.indices.pop()
                return [*lines, f"h, g, s = xp.repeat({count}, {name}, h, g, s)"]
            case 11:
                (f, then), (g, otherwise) = (self.function("h, g, s", depth - 1) for _ in range(2))
                test = f"{self.expression('one', 1)} % 2 == 0"
                return [*then, *otherwise, f"h, g, s = xp.cond({test}, {f}, {g}, (h, g, s))"]
        return self.write()

    def block(self, depth):
        return [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(depth)]

    def program(self):
        lines = [
            "n, p, q, h, g = a.shape[0], a + 1, b * 2, a - b, a ^ b",
            "ticks, s = fuse * 0, fuse * 0",
        ]
        for _ in range(self.rng.randint(2, 5)):
            self.stores = False
            statement = self.statement(2)
            lines += ["xp.begin()", *statement, "xp.end(a, b)"] if self.stores else statement
        results = [name for name in (*LOCALS, "h", "g", "s") if self.rng.random() < 0.7]
        lines.append(f"return [{', '.join(results)}]")
        return "\n    ".join(["def program(xp, a, b, k, fuse):", *lines])


class Plain:
    """Python's meaning. `kept` is what a failure must leave, unless that is all Python has done."""

    def __init__(self, a, b):
        self.end(a, b)
        self.ticks = 0

    def begin(self):
        self.kept = None

    def end(self, a, b):
        self.kept = a.copy(), b.copy()

    def tick(self, _, fuse):
        self.ticks += 1
        if self.ticks == fuse:
            raise ZeroDivisionError

    def repeat(self, count, body, *carried):
        for i in range(count):
            carried = body(i, *carried)
        return carried

    def cond(self, predicate, then, otherwise, operands):
        return (then if predicate else otherwise)(*operands)


def _tick(ticks, fuse):
    ticks += 1
    1 // (fuse - ticks)


def repeat(count, body, *carried):
    def step(i, *carried):
        return i + 1, *body(i, *carried)

    return lw.while_loop(lambda i, *_: i < count, step, (0, *carried))[1:]


COMPILED = SimpleNamespace(
    tick=_tick, repeat=repeat, cond=lw.cond, begin=lambda: None, end=lambda a, b: None
)


@contextmanager
def as_if_large():
    """Have small arrays take the steps of large ones."""
    with mock.patch.object(small_loops, "_SMALL", 0), mock.patch.object(fuse, "_MANY", 0):
        yield


def _outcome(function, arrays):
    try:
        return [np.asarray(result).tolist() for result in function(*arrays)]
    except ZeroDivisionError:
        return None


def check(seed, device="cpu"):
    source, rng = Writer(seed).program(), np.random.default_rng(seed)
    exec(compile(source, f"<seed {seed}>", "exec"), names := {})
    compiled = lw.jit(lambda *arrays: names["program"](COMPILED, *arrays))
    n, fuse_at = int(rng.choice([3, 4, 5, 9])), 0
    for _ in range(3):
        k = rng.permutation(n)
        given = [*rng.integers(-9, 9, (2, n, n)), k, np.array(fuse_at)]
        theirs, ours = [x.copy() for x in given], [lw.asarray(x.copy()).to(device) for x in given]
        plain, fallbacks = Plain(*theirs[:2]), lw.counters()["fallbacks"]
        with np.errstate(over="ignore"):
            wanted = _outcome(lambda *arrays, xp=plain: names["program"](xp, *arrays), theirs)
        with as_if_large() if seed % 2 else ExitStack():
            got = _outcome(compiled, ours)
        assert got == wanted, f"seed {seed}: the results differ\n{source}"
        is_native = lw.counters()["fallbacks"] == fallbacks
        left = plain.kept if wanted is None and plain.kept and is_native else theirs[:2]
        for array, expected in zip(ours, left):
            assert array.tolist() == expected.tolist(), f"seed {seed}: a write differs\n{source}"
        fuse_at = int(rng.integers(1, max(plain.ticks, 1) + 1))
    return is_native


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    native = sum(check(seed, options.device) for seed in seeds)
    print(f"{options.count} programs agree with NumPy, of which {native} ran natively")
