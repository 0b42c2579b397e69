"""Fused kernels on 2**20 elements, beside eager PyTorch, Inductor and XLA."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numexpr
import numpy as np
import torch
from torch.nn import functional

import lanewise as lw
from benchmarks.harness import Row, race, report

SIDE = 1024
jax.config.update("jax_enable_x64", True)


def _jax_layer_norm(x: Any, shape: Any, weight: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * weight + bias


TORCH = SimpleNamespace(**vars(torch) | {"gelu": functional.gelu})
JAX = SimpleNamespace(
    **vars(jnp),
    gelu=lambda x: jax.nn.gelu(x, approximate=False),
    softmax=jax.nn.softmax,
    layer_norm=_jax_layer_norm,
)


def _mish(xp: Any, a: Any) -> Any:
    return a * xp.tanh(xp.log1p(xp.exp(a)))


def workloads() -> dict[str, tuple[Callable[..., Any], list[Any]]]:
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((SIDE, SIDE), np.float32) for _ in range(2))
    whole = rng.integers(-(10**6), 10**6, a.shape, np.int32)
    divisors = rng.integers(1, 1000, a.shape, np.int32)
    halves = [x.astype(jnp.bfloat16) for x in (a, b)]
    return {
        "`expm1`": (lambda xp, a: xp.expm1(a), [a]),
        "`log1p`": (lambda xp, a: xp.log1p(a), [abs(a)]),
        "`remainder(minimum(maximum(a, b), 3b), 0.7b)`": (
            lambda xp, a, b: xp.remainder(xp.minimum(xp.maximum(a, b), 3 * b), 0.7 * b),
            [a, b],
        ),
        "int32 `remainder`": (lambda xp, a, b: xp.remainder(a, b), [whole, divisors]),
        "`a * tanh(log1p(exp(a)))`": (_mish, [a]),
        "exact `gelu`": (lambda xp, a: xp.gelu(a), [a]),
        "`softmax`, last dim": (lambda xp, a: xp.softmax(a, -1), [a]),
        "`layer_norm`, last dim": (
            lambda xp, a, weight, bias: xp.layer_norm(a, (SIDE,), weight, bias),
            [a, b[0], b[1]],
        ),
        "column sum": (lambda xp, a: a.sum(0), [a]),
        "`a * b.T + 1`": (lambda xp, a, b: a * b.T + 1, [a, b]),
        "bfloat16 `a * b + exp(a)`": (lambda xp, a, b: a * b + xp.exp(a), halves),
        "float64 `a * tanh(log1p(exp(a)))`": (_mish, [a.astype(np.float64)]),
    }


@numba.njit(parallel=True)
def _numba_mish(a: Any) -> Any:
    return a * np.tanh(np.log1p(np.exp(a)))


def _row(name: str, formula: Callable[..., Any], arrays: list[Any]) -> Row:
    ours = [lw.asarray(array, copy=True) for array in arrays]  # aligned, as the peers' copies are
    tensors = [torch.from_dlpack(tensor).clone() for tensor in ours]
    on_device = [jnp.asarray(array) for array in arrays]
    compiled = lw.jit(lambda *args: formula(lw, *args), strict=True)
    torch.compiler.reset()
    inductor = torch.compile(lambda *args: formula(TORCH, *args))
    xla = jax.jit(lambda *args: formula(JAX, *args))
    peers = {
        "eager": lambda: formula(TORCH, *tensors),
        "Inductor": lambda: inductor(*tensors),
        "XLA": lambda: xla(*on_device).block_until_ready(),
    }
    if arrays[0].dtype == np.float64:
        peers["numexpr"] = lambda: numexpr.evaluate("a * tanh(log1p(exp(a)))", {"a": arrays[0]})
        peers["Numba"] = lambda: _numba_mish(arrays[0])

    def check(result: lw.Tensor) -> None:
        tolerance = {"rtol": 1e-5, "atol": 1e-4} if result.dtype == lw.float32 else {}
        torch.testing.assert_close(torch.from_dlpack(result), peers["eager"](), **tolerance)

    return race(name, lambda: compiled(*ours), peers, check, limit=ours[0].clone)


def rows() -> Iterator[Row]:
    for name, (formula, arrays) in workloads().items():
        yield _row(name, formula, arrays)


def main() -> None:
    report("Fused kernels", rows())
