"""Random Python programs on NumPy's arrays: `jit` against the plain function, over several calls.

Every number stays a small multiple of a half, so no operation rounds and results must be equal.

    python -m checks.python_programs [count] [--first seed]
"""

import argparse
import collections
import random
import re
import sys
import textwrap
import time
import traceback
from unittest import mock

import numpy as np

import lanewise as lw
from lanewise.python import regions, running
from tests.support.agreement import outcome

SURROUNDINGS = """
import functools, itertools, math, types
import numpy as np

GAIN, FLAG, TABLE = 2, True, np.array([3.0, -1.0, 0.5, 2.0])
OPTIONS, STEPS, log, ticket = {"shift": 1.5}, [1, 2], [], itertools.count().__next__

class Model:
    bias = 1
    def __init__(self): self.gain, self.weights = 0.5, np.array([1.0, 2.0, 3.0, 4.0])
    @property
    def level(self): return self.gain + GAIN
    def apply(self, x): return x - self.bias

def shifter(by):
    def shift(x, times=1): return x + by * times
    def move(to):
        nonlocal by
        by = to
    return shift, move

def overwrite(x): x[0] = ticket() % 5

model, (shift, move) = Model(), shifter(1)
opaque = functools.lru_cache(0)(lambda x: x)
overwrite = functools.lru_cache(0)(overwrite)
"""
CHANGES = [
    "GAIN += 1", "GAIN = 1.5", "FLAG = not FLAG", "TABLE[1] += 2", "TABLE = TABLE[::-1] + 1",
    "OPTIONS['shift'] -= 1", "OPTIONS = {'shift': 2}", "STEPS[0] = 3", "STEPS.append(1)",
    "model.gain += 1", "model.bias = 3", "Model.bias -= 2", "model.weights += 1", "move(-2)",
    "model = Model()", "Model.apply = lambda self, x: x + self.gain", "shift = lambda x: x - 1",
    "shift.__defaults__ = (2,)", "Model.level = 4", "del OPTIONS['shift']",
    "helper = lambda a, b, m, n, s: (b, n)",
]  # fmt: skip

# Each rule has what ends it, and then what goes deeper. All vectors have one length.
EXPRESSIONS = {
    "vector_name": ("a; b; u; u; v; v", ""),
    "scalar_name": ("s; t; t; k", ""),
    "small": ("0; 1; 2; 3; -1", ""),
    "index": ("0; 1; -1; <counter>; <counter>; <counter> - 1", "int(<scalar>) % len(a); n"),
    "view": ("<vector_name>; <vector_name>; <vector_name>[::-1]; m[<index>]; m[:, <index>]", ""),
    "vector": (
        "<view>",
        """<vector> + <vector>; <vector> - <scalar>; <scalar> + <vector>; -(<vector>);
        (<vector>) * ((<scalar>) // 1) % 11; np.maximum(<vector>, <scalar>); abs(<vector>);
        np.where(<vector> > <scalar>, <vector>, <scalar>); <view>.copy(); np.roll(<vector>, 1);
        np.cumsum(<vector>) % 9; m.sum(axis=0); m @ (<view> // 1) % 7; np.zeros(len(a));
        np.arange(len(a)); np.full_like(a, <small>); <view>.astype(np.int64); np.asarray(<view>);
        TABLE[<view>.astype(int) % 4]; model.apply(<vector>); shift(<vector>);
        (<vector> if <test> else <vector>)""",
    ),
    "scalar": (
        """<scalar_name>; <scalar_name>; <small>; 0.5; n; <counter>; <vector_name>[<index>];
        <vector_name>[<index>]; m[<index>, <index>]; <captured>""",
        """<scalar> + <scalar>; <scalar> - <scalar>; (<scalar>) * ((<scalar>) // 1) % 11;
        (<scalar>) // 2; (<scalar>) % 3; abs(<scalar>); min(<scalar>, <scalar>);
        max(<scalar>, <scalar>); float(<scalar>); int(<scalar>); int(<scalar>) / 2;
        round(<scalar>); math.floor(<scalar>); 6 // (<scalar>); (<test>) + 1; len(a); big % 5;
        (<vector>).sum() % 13; (<vector>).max(); <view>[:<counter>].sum() % 13; shift(<scalar>);
        <view>[<view> > 0].sum() % 13; (<scalar> if <test> else <scalar>); np.float32(<scalar>);
        sum(x + 1 for x in <view>) % 13; max(<view>); (<scalar> or <scalar>); int(<scalar>) & 6""",
    ),
    "captured": (
        """GAIN; TABLE[1]; OPTIONS['shift']; STEPS[-1]; len(STEPS); model.gain; model.bias;
        model.level; model.weights[0]""",
        "",
    ),
    "test": (
        "<scalar> > <scalar>; <scalar> < <small>; <scalar> == <scalar>; FLAG; <counter> % 2 == 0",
        """<test> and <test>; <test> or <test>; not <test>; (<vector> > 2).any();
        0 <= <scalar> < 3; isinstance(<scalar_name>, int); <vector_name> is <vector_name>;
        any(x > <small> for x in <view>); found is None""",
    ),
    "range": (
        """range(len(a)); range(len(a)); range(1, len(a)); range(len(a) - 1, -1, -1); range(n);
        range(<counter>); range(<counter> + 1, len(a)); range(2); range(0, len(a), 2); (0, 2);
        reversed(range(len(a))); range(int(<scalar>) % 3)""",
        "",
    ),
    "result": (
        "u, t; v, k; u, v, w, s; <vector_name>, <scalar>",
        "<vector>, <scalar>; <view>, big; box[0], pair[1]; state, u",
    ),
}
STATEMENTS = """
    <scalar_name> = (<scalar>) % 17; <scalar_name> = <scalar_name>; <scalar_name> = <small>;
    <scalar_name> += (<scalar>) % 7; <scalar_name> += <vector_name>[<index>] % 7; s, t = t, s;
    found = <counter> if <test> else None; t = found if found is not None else 2;
    u = (<vector>) % 17; v = (<vector>) % 17; u = <view>; v = <view>; u, v = v, u;
    <vector_name> += (<vector>) % 7; <vector_name> -= <small>; <view>[:] = (<vector>) % 17;
    <view>[<index>] = (<scalar>) % 17; <vector_name>[<index>] += (<scalar>) % 7;
    m[<index>, <index>] = (<scalar>) % 17; a[1:] = a[:-1]; <view>[:<counter>] += 1;
    <view>[<view> > <small>] = <small>; a[0], a[<index>] = a[<index>], a[0];
    np.minimum(<view>[:-1], 3, out=<view>[1:]); big = big * 1000003 + int(<scalar>);
    model.weights += 1; TABLE[2] = (<scalar>) % 17; t = sum([x * 3 % 5 for x in STEPS]);
    m[<counter>:, :2] -= <small>; m[:] = m.T % 5; <view>[<counter>:] = <small>; u = v = <view> + 1;
    pair = <view>, <scalar_name>; u, t = pair; box[0] = <view>; v = box[0]; box[0] += 1;
    u, v = (v, u) if <test> else (<view>, u); <scalar_name> = (lambda x: x + t)(<small>) % 17;
    box[0] = (<vector>) % 17; state["x"] = <view>; state["s"] = (<scalar>) % 17; state["x"] += 1;
    u, t = state["x"], state["s"]; rows.append(<scalar>); rows.append((<counter>, <scalar>));
    m[[0, <index>], [1, 2]] += 1; np.add.at(<view>, <view>.astype(int) % 4, 1); <view>.sort()
"""
ROUND_ENDINGS = [""] * 9 + [
    "\n    rows.append(<scalar>)", "\n    rows.append(<vector>)", "\n    u, v = v, u",
    "\n    u = (<vector>) % 17\n    rows.append(u)", "\n    u, v, w = v, w, u",
    "\n    if <test>:\n        rows.append(<vector>)",
    "\n    w[:] = (<vector>) % 17\n    u, v, w = v, w, u",
]  # fmt: skip
UNKNOWN_STATEMENTS = """
    log.append(<scalar>); log.append(<view>); overwrite(<view>); u = opaque(<view>);
    t = opaque(t); k = ticket() % 5; model.gain = float(<scalar>) % 5; move(<small>);
    OPTIONS['shift'] = (<scalar>) % 5; assert <test>
"""


def choices(text):
    return [part.strip() for part in text.split(";") if part.strip()]


class Writer:
    """Writes one function. `counters` are the indices of the loops that it is in."""

    def __init__(self, rng, *, has_helper, has_unknowns):
        self.rng, self.counters = rng, []
        # Where there are few kinds of statement, they meet each other more often.
        aliasing = [
            x for x in choices(STATEMENTS) if re.match(r"[uv]\b|box|state|<v.*(-=|:\] =)", x)
        ]
        self.statements = rng.choice([aliasing, rng.sample(choices(STATEMENTS), 8)])
        self.statements += rng.sample(choices(UNKNOWN_STATEMENTS), 3) * has_unknowns
        self.statements += ["u, t = helper(<view>, <view>, m, n, t)[:2]"] * 2 * has_helper

    def expanded(self, template, depth=2):
        return re.sub(r"<(\w+)>", lambda match: self.expression(match[1], depth), template)

    def expression(self, rule, depth):
        if rule == "counter":
            return self.rng.choice(self.counters or ["1"])
        endings, deeper = map(choices, EXPRESSIONS[rule])
        goes_deeper = deeper and self.rng.random() < 0.25 * depth
        return self.expanded(self.rng.choice(deeper if goes_deeper else endings), depth - 1)

    def block(self, depth, most=2):
        count = self.rng.randint((most + 1) // 2, most)
        return textwrap.indent("\n".join(self.statement(depth) for _ in range(count)), "    ")

    def statement(self, depth):
        kinds = [self.simple] * 10 + [self.jump] * (1 + bool(self.counters))
        if depth:
            kinds += [self.branch, self.for_loop] * (1 + depth) + [self.while_loop, self.attempt]
        return self.rng.choice(kinds)(depth - 1)

    def simple(self, depth):
        return self.expanded(self.rng.choice(self.statements))

    def jump(self, depth):
        jumps = ["return <result>"] + ["break", "continue"] * 2 * bool(self.counters)
        return self.expanded(f"if <test>:\n    {self.rng.choice(jumps)}")

    def otherwise(self, depth, chance):
        return f"\nelse:\n{self.block(depth)}" if self.rng.random() < chance else ""

    def branch(self, depth):
        return self.expanded("if <test>:\n") + self.block(depth) + self.otherwise(depth, 0.5)

    def loop(self, head, depth):
        counter = f"i{len(self.counters)}"
        head = self.expanded(head.replace("#", counter))
        self.counters.append(counter)
        body = self.block(depth) + self.expanded(self.rng.choice(ROUND_ENDINGS))
        self.counters.pop()
        return f"{head}\n{body}{self.otherwise(0, 0.1)}"

    def for_loop(self, depth):
        heads = ["for # in <range>:"] * 4 + ["for #, s in enumerate(<view>):"]
        return self.loop(self.rng.choice([*heads, "for #, t in zip(<range>, <view>):"]), depth)

    def while_loop(self, depth):
        head = self.rng.choice(["while # < len(a) - 1 and (<test>):", "while # < n:"])
        return self.loop(f"# = 0\n{head}\n    # += 1", depth)

    def attempt(self, depth):
        clause = self.rng.choice(["except (IndexError, ZeroDivisionError)", "finally"])
        return f"try:\n{self.block(depth)}\n{clause}:\n    {self.simple(0)}"

    def function(self, name, depth, most):
        start = self.rng.choice(["a, b", "a.copy(), b", "a + 1, np.zeros(len(a))", "[a + b] * 2"])
        return (
            f"def {name}(a, b, m, n, s):\n    (u, v), t, k, big = ({start}), 0, 1, 1\n"
            "    pair, box, found, rows, w = (b, s), [u], None, [], b + 1\n"
            "    state = dict(x=a - 1, s=s)\n"
            f"{self.block(depth, most)}\n    return {self.expanded('<result>')}, rows\n"
        )


def source_of(rng):
    options = {"has_unknowns": rng.random() < 0.3}
    has_helper = rng.random() < 0.25
    helper = Writer(rng, has_helper=False, **options).function("helper", 1, 2) * has_helper
    return helper + Writer(rng, has_helper=has_helper, **options).function("program", 2, 3)


def arguments(seed, dtypes, size, sharing):
    rng = np.random.default_rng(seed)
    shapes = size + 1, size, (size, size)
    long, b, m = ((rng.integers(-6, 9, x) / 2).astype(y) for x, y in zip(shapes, dtypes))
    a = long[:-1]
    b = {"same": a, "overlap": long[1:], "row": m[0], "reversed": b[::-1]}.get(sharing, b)
    b.flags.writeable = sharing != "read-only"
    return a, b, m, int(rng.integers(2, size)), float(rng.integers(-4, 5) / 2)


def calls_of(rng):
    """What changes before each call, and what its arguments are made from."""
    dtypes = rng.choice([["f8"] * 3] * 5 + [["i8"] * 3] * 2 + [["f4", "f8", "i4"]])
    sharing = rng.choice([None] * 5 + ["same", "overlap", "row", "reversed", "read-only"])
    changes = [[], rng.sample(CHANGES, 1), rng.sample(CHANGES, 4), []]
    layouts = [(5, None), (5, None), (6, None), (5, sharing)]
    return [(x, (rng.getrandbits(32), dtypes, *y)) for x, y in zip(changes, layouts)]


def observe(namespace, function, changes, recipe):
    for change in changes:
        try:
            exec(change, namespace)
        except KeyError:  # an earlier change has deleted the item
            continue
    state = [namespace[name] for name in ("TABLE", "OPTIONS", "log")] + [vars(namespace["model"])]
    return outcome(function, arguments(*recipe), state)


def check(seed):
    """Returns how each call ran."""
    rng = random.Random(seed)
    source, ways = source_of(rng), []
    ours, theirs = {"__name__": "generated"}, {"__name__": "generated"}
    for namespace in ours, theirs:
        exec(SURROUNDINGS, namespace)
        exec(compile(source, f"<seed {seed}>", "exec"), namespace)
    jitted = lw.jit(ours["program"])
    for call in calls_of(rng):
        want, before = observe(theirs, theirs["program"], *call), lw.counters()
        with (
            mock.patch.object(running, "_OVERHEAD", 0),  # or such small regions would not pay
            mock.patch.object(regions, "COMPILER_FAULTS", ()),  # which Python would make up for
        ):
            got, after = observe(ours, jitted, *call), lw.counters()
        if got != want:
            pairs = "".join(f"\njit:   {x}\nplain: {y}" for x, y in zip(got, want) if x != y)
            raise AssertionError(f"seed {seed}, call {len(ways)}: {call}\n{source}{pairs}")
        if issubclass(want[-2][0], Exception):
            ways.append("raised")
        elif after["fallbacks"] == before["fallbacks"]:
            ways.append("compiled whole")
        else:
            ways.append("compiled in part" if after["launches"] > before["launches"] else "plain")
    return ways


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    lw.set_num_threads(1)
    failures, ways = 0, collections.Counter()
    for done, seed in enumerate(range(options.first, options.first + options.count), 1):
        try:
            ways.update(check(seed))
        except Exception:
            failures += 1
            traceback.print_exc(limit=-2)
        if done % 100 == 0 or done == options.count:
            shares = ", ".join(f"{n / ways.total():.0%} {way}" for way, n in ways.most_common())
            cost = f"{time.process_time() / done:.2f} s each"
            print(f"{done} programs, {failures} failed, {cost}; calls: {shares}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
