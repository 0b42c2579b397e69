"""The math functions' exact values, promised error bounds and test inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from mpmath import mp, mpf


def _sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def _softplus(x):
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def _saturating(function, limit):
    """mpmath takes very long over arguments that are far past where the result stops changing."""
    return lambda x: function(min(max(x, -limit), limit))


def _gelu_tanh(x):
    return x * _sigmoid(mp.sqrt(8 / mp.pi) * (x + mpf("0.044715") * x**3))


def _pow(x, y):
    size = y * mp.log(abs(x))
    return mp.exp(min(max(size, -2000), 2000)) * (1 if x > 0 else mp.cospi(y) if y % 1 == 0 else 1j)


@dataclass(frozen=True)
class Case:
    name: str
    exact: Callable
    bound: float  # in ULP
    spans: tuple = ((-4, 4), (-100, 100), (-750, 750))  # sampled evenly, besides random bits
    # Below this argument terms cancel, and errors count in ULP of the terms if those are larger.
    cancels_below: float = -math.inf
    term_size: Callable = lambda xp, x: xp.ones_like(x)
    arity: int = 1
    options: dict = field(default_factory=dict)

    def __str__(self):
        return self.name + "".join(f"_{value}" for value in self.options.values())

    def call(self, namespace, *xs):
        return getattr(namespace, self.name)(*xs, **self.options)


_UNIT, _POSITIVE = ((-1, 1), (0.99, 1)), ((0, 2), (0, 100))
_ANGLES = ((-7, 7), (-1e3, 1e3), (-2e5, 2e5), (-2e12, 2e12))
_GAMMA = ((0, 3), (0, 12), (-12, 0), (-1e3, 1e3))
_exp, _expm1 = _saturating(mp.exp, 2000), _saturating(mp.expm1, 2000)
_NEAR = ((-2, 2), (-7, 7), (-30, 30))
CASES = [
    Case("exp", _exp, 1),
    Case("expm1", _expm1, 1, ((-1, 1), (-40, 40), (-100, 100), (0, 750))),
    Case("log", mp.log, 1, _POSITIVE),
    Case("log1p", mp.log1p, 1, ((-1, 2), (0, 100))),
    Case("exp2", _saturating(lambda x: 2**x, 2000), 1, ((-2, 2), (-160, 160), (-1100, 1100))),
    Case("log2", lambda x: mp.log(x, 2), 2, _POSITIVE),
    Case("log10", mp.log10, 2, _POSITIVE),
    Case("sqrt", mp.sqrt, 0.5, _POSITIVE),
    Case("rsqrt", lambda x: 1 / mp.sqrt(x), 1.5, _POSITIVE),
    Case("sin", mp.sin, 2, _ANGLES),
    Case("cos", mp.cos, 2, _ANGLES),
    Case("tan", mp.tan, 2, _ANGLES),
    Case("asin", _saturating(mp.asin, 2), 2, _UNIT),
    Case("acos", _saturating(mp.acos, 2), 2, _UNIT),
    Case("atan", mp.atan, 2, _NEAR),
    Case("sinh", _saturating(mp.sinh, 2000), 2),
    Case("cosh", _saturating(mp.cosh, 2000), 2),
    Case("tanh", _saturating(mp.tanh, 2000), 2, _NEAR),
    Case("asinh", mp.asinh, 2, (*_NEAR, (-1e-3, 1e-3))),
    Case("acosh", mp.acosh, 2, ((1, 1.001), (1, 3), (1, 1e4))),
    Case("atanh", mp.atanh, 2, _UNIT),
    Case("erf", _saturating(mp.erf, 40), 2, _NEAR),
    Case("erfc", _saturating(mp.erfc, 40), 2, (*_NEAR, (0, 11))),
    Case("erfinv", lambda x: mp.erfinv(x) if abs(x) <= 1 else mp.nan, 2, _UNIT),
    Case("lgamma", lambda x: mp.loggamma(x).real, 1, _GAMMA, 0),
    Case("digamma", mp.digamma, 4, _GAMMA, 0, lambda xp, x: 1 + xp.log1p(abs(x))),
    Case("sigmoid", _saturating(_sigmoid, 2000), 2),
    Case("logit", lambda x: mp.log(x / (1 - x)), 2, ((0, 1), (0.4999, 0.5001))),
    Case("silu", lambda x: x / (1 + _exp(-x)), 2, (*_NEAR, (-80, 80)), -87),
    Case("gelu", lambda x: x * _saturating(mp.ncdf, 60)(x), 3, _NEAR, -1),
    Case(
        "gelu", lambda x: _gelu_tanh(x) if abs(x) < 60 else max(x, 0), 3, _NEAR, -1,
        options={"approximate": "tanh"},
    ),
    Case("mish", lambda x: x * mp.tanh(mp.log1p(_exp(x))), 2, (*_NEAR, (-80, 80)), -87),
    Case("softplus", lambda x: x if x > 20 else _softplus(max(x, -2000)), 2, _NEAR),
    Case("logsigmoid", lambda x: min(x, 0) - mp.log1p(_exp(-abs(x))), 2, _NEAR),
    Case("elu", lambda x: x if x > 0 else _expm1(x), 1, _NEAR),
    Case("pow", _pow, 2, ((0, 2), (-30, 30), (0, 150)), arity=2),
    Case("atan2", mp.atan2, 2, _NEAR, arity=2),
    Case("hypot", mp.hypot, 2, _NEAR, arity=2),
    Case(
        "logaddexp", lambda x, y: max(x, y) + mp.log1p(_exp(-abs(x - y))), 2, _NEAR, math.inf,
        arity=2,
    ),
]  # fmt: skip


def inputs(case, dtype, count, seed=0):
    """About `count` finite, nonzero arguments: any bits, any size near 1, and the case's spans."""
    rng, info, share = np.random.default_rng(seed), np.finfo(dtype), count // (len(case.spans) + 2)

    def column():
        bits = np.frombuffer(rng.bytes(share * info.bits // 8), dtype)
        sizes = rng.choice([-1, 1], share) * 2 ** rng.uniform(-info.nmant - 4, 30, share)
        parts = [sizes, *(rng.uniform(*span, share) for span in case.spans)]
        return np.concatenate([bits, np.concatenate(parts).astype(dtype)])

    columns = [column() for _ in range(case.arity)]
    if case.name == "pow":  # results across the whole range, from bases near 1 too
        x = rng.uniform(0.6, 1.6, 2 * share).astype(dtype)
        y = rng.uniform(-1.1, 1.1, 2 * share) * np.log(info.max) / np.log(x)
        columns = [np.concatenate([a, b.astype(dtype)]) for a, b in zip(columns, (x, y))]
    keep = np.all([np.isfinite(x) & (x != 0) for x in columns], axis=0)
    return [x[keep] for x in columns]


def exact_values(case, columns):
    """mpmath's results, with NaN outside the domain and None at a pole."""

    def exact(*xs):
        try:
            value = mp.mpmathify(case.exact(*map(mpf, xs)))
        except (ValueError, ZeroDivisionError):
            return None
        return None if mp.isinf(value) else mp.nan if value.imag else value.real

    with mp.workprec(120):
        return [exact(*xs) for xs in zip(*(x.tolist() for x in columns))]


def errors(case, columns, exact, got):
    """Distances in ULP of the exact value. Infinity counts as the power of two past the largest."""
    info = np.finfo(got.dtype)
    top, x = mp.ldexp(1, info.maxexp), columns[0]
    floors = np.where(x < case.cancels_below, case.term_size(np, x), info.smallest_normal)

    def error(floor, want, value):
        if want is None:
            return math.inf if math.isfinite(value) else 0
        if mp.isnan(want) or math.isnan(value):
            return 0 if mp.isnan(want) and math.isnan(value) else math.inf
        want, value = (min(max(v, -top), top) for v in (want, mpf(value)))
        size = max(abs(want), floor)
        return float(mp.ldexp(abs(value - want), info.nmant + 1 - mp.frexp(size)[1]))

    with mp.workprec(120):
        return np.array([error(*row) for row in zip(floors.tolist(), exact, got.tolist())])


def eager(case, columns):
    import torch

    namespace = torch if hasattr(torch, case.name) else torch.nn.functional
    return case.call(namespace, *map(torch.from_numpy, columns)).numpy()
