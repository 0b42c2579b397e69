"""Small reproductions of publicly reported tensor-compiler bugs.

Each builder returns (function, args). The right answer is what eager PyTorch
gives for function(*args), including input mutation, or the exception it raises.

- Call the builder once per run: cloning args would lose strides and aliasing.
- Tiny-value cases need atol=0. Signed zeros are made visible with signbit or 1/x.
- Cases named strides_* also need output strides compared.
- Cases named *_raises raise in eager; no other case does.
- If an arg requires grad, backpropagate the sum of the outputs.
- function.dynamic = True asks for compilation with dynamic shapes.
"""

import torch
import torch.nn.functional as F

CASES = {}  # name -> builder
N = 67  # a vector body and a tail at every vector width
NAN, INF = float("nan"), float("inf")


def case(f):
    CASES[f.__name__] = f
    return f


def _gen(seed):
    return torch.Generator().manual_seed(seed)


def _randn(*shape, seed=0):
    return torch.randn(shape, generator=_gen(seed))


def _ints(low, high, *shape, seed=0, dtype=torch.int64):
    return torch.randint(low, high, shape, generator=_gen(seed), dtype=dtype)


def _cycle(values, dtype=torch.float32, n=N):
    """Repeat values up to length n. Put the hardest first: the tail gets only a few."""
    body = [values[i % len(values)] for i in range(n - 3)]
    return torch.tensor(body + [values[i % len(values)] for i in range(3)], dtype=dtype)


# ---- kind: NaN in max/min


@case
def maximum_minimum_nan_either_side():
    """A NaN in either operand of maximum/minimum gives NaN; relu and clamp keep it."""

    def f(a, b):
        return torch.maximum(a, b), torch.minimum(a, b), a.relu(), a.clamp(-1.0, 1.0)

    return f, (_cycle([NAN, 2.0, NAN, -3.0, INF]), _cycle([4.0, NAN, NAN, 0.5, -INF]))


@case
def amax_amin_nan_at_every_position():
    """One NaN anywhere in a row makes its amax and amin NaN."""
    return (lambda x: (x.amax(1), x.amin(1))), (_randn(N + 1, N).fill_diagonal_(NAN),)


@case
def amax_amin_of_all_infinite_rows():
    """A row of -inf has maximum -inf, not the lowest finite float."""
    x = torch.full((2, N), INF)
    x[0] = -INF
    return (lambda x: (x.amax(1), x.amin(1), x.argmax(1), x.argmin(1))), (x,)


# ---- kind: signed zero and unsafe algebra


@case
def adding_zero_clears_negative_zero():
    """-0.0 + 0.0 is +0.0, so the addition may not be dropped."""

    def f(x):
        t = x.trunc()
        return 1.0 / (t + torch.zeros_like(t)), 1.0 / t

    return f, (_cycle([-0.25, -0.0, 0.75, -2.5]),)


@case
def float_identities_keep_nan_and_overflow():
    """x*0, x-x and log(exp(x)) may not be simplified for floats."""
    return (lambda x: (x * 0.0, x - x, x.exp().log())), (_cycle([INF, 95.0, NAN, -120.0, 2.0]),)


# ---- kind: order statistics


@case
def sort_sign_bit_nan_goes_last():
    """NaN sorts above +inf whatever its sign bit, in sort and in topk."""
    x = _randn(N)
    x[3], x[9], x[20] = INF, -INF, NAN
    x.view(torch.int32)[[5, 66]] = -(1 << 22)  # quiet NaN with the sign bit set

    def f(x):
        values, indices = x.sort(stable=True)
        return values, indices, x.topk(5).values, x.topk(5, largest=False).values

    return f, (x,)


@case
def median_propagates_nan():
    """median is NaN for any slice that holds a NaN."""
    x = _randn(4, N)
    x[0, 0] = x[1, 30] = x[2, 66] = NAN
    return (lambda x: (x.median(1).values, x.median(0).values, x.median())), (x,)


@case
def nanmedian_counts_only_numbers():
    """nanmedian skips NaNs, counts infinities, and is NaN for an all-NaN row."""
    x = _randn(5, 131).double()
    x[0, ::2] = x[1, 1:-1] = x[2] = NAN
    x[3, :70], x[3, 70:90] = INF, NAN
    return (lambda x: (x.nanmedian(1).values, x.float().nanmedian(1).values)), (x,)


@case
def mode_tie_takes_smallest_value():
    """Among equally frequent values mode gives the smallest."""
    x = torch.arange(N, dtype=torch.float32).flip(0).repeat(3, 1) - 30
    x[0, 40], x[0, 66] = x[0, 2], x[0, 50]
    x[1, 10], x[1, 11] = x[1, 0], x[1, 65]
    return (lambda x: x.mode(1).values), (x,)


# ---- kind: remainder and division


@case
def remainder_infinite_divisor_and_big_quotient():
    """Float remainder is exact for big quotients, and an infinite divisor is allowed."""
    a = _cycle([2.25, 7e18, -9.5, -3e12, 4.0, 2.25])
    b = _cycle([INF, 11.0, -INF, 0.3, 0.2, -INF])
    return (lambda a, b: (torch.remainder(a, b), torch.fmod(a, b))), (a, b)


@case
def remainder_negative_zero_and_float_zero_divisor():
    """remainder(-0.0, b) is zero, not b; a float zero divisor gives NaN."""
    return (lambda a, b: a % b), (_cycle([-0.0, 6.0, -0.0, 0.0]), _cycle([5.0, 0.0, 0.125, 0.0]))


@case
def int_division_all_sign_pairs():
    """// and % round down, trunc and fmod round to zero, for every sign pair."""

    def f(a, b):
        return a // b, a % b, torch.fmod(a, b), torch.div(a, b, rounding_mode="trunc")

    return f, (torch.arange(N) - 33, _cycle([4, -4, 7, -1, -9], torch.int64))


@case
def int_min_by_minus_one():
    """INT_MIN // -1 wraps and INT_MIN % -1 is 0; the process survives."""

    def f(a, b, c):
        return a // c, a % c, torch.fmod(a, c), b // c, b % c, torch.fmod(b, c)

    a = _cycle([-(2**31), 9], torch.int32)
    b = _cycle([-(2**63), 9], torch.int64)
    return f, (a, b, _cycle([-1], torch.int32))


@case
def int_remainder_by_zero_raises():
    """One zero integer divisor raises a catchable error."""
    b = _ints(1, 9, N)
    b[37] = 0
    return (lambda a, b: a % b), (torch.arange(N), b)


# ---- kind: transcendental accuracy


@case
def expm1_tiny_keeps_relative_accuracy():
    """expm1 and elu stay relatively accurate near zero."""
    x = _cycle([3e-9, -2e-8, 5e-6, -1e-30, -4e-4])
    return (lambda x: (x.expm1(), F.elu(x), x.expm1() / x)), (x,)


@case
def erf_atanh_tiny_keep_relative_accuracy():
    """erf and atanh of tiny inputs are not rounded to zero."""
    x = _cycle([4e-9, -6e-8, 3e-5, -1e-20, 2e-3])
    return (lambda x: (x.erf() / x, x.atanh() / x)), (x,)


@case
def tanh_gelu_sigmoid_saturate():
    """tanh, tanh-GELU and sigmoid saturate on large inputs without NaN."""

    def f(x):
        return x.tanh(), F.gelu(x, approximate="tanh"), x.sigmoid()

    return f, (_cycle([50.0, -1e10, 12.0, 1e10, -95.0, 300.0]),)


@case
def asinh_acosh_huge_inputs_stay_finite():
    """asinh and acosh neither overflow nor cancel on large inputs."""
    return (lambda x: (x.asinh(), x.abs().acosh())), (_cycle([4e24, -25000.5, -2e30, 1.5]),)


# ---- kind: integer overflow and narrow ints


@case
def uint8_negation_wraps_inside_fusion():
    """Negated uint8 is still unsigned when compared, summed or added to floats."""

    def f(u, x):
        v = u.abs().neg()
        return v < 10, torch.cat((v, v)).sum(), v + x

    return f, (_cycle([9, 180, 0, 250], torch.uint8), _randn(N))


@case
def int64_beyond_32_and_53_bits():
    """abs, neg and sign are exact over the whole int64 range."""
    x = _cycle([2**62 + 1, -(2**40), -(2**53) - 1, 2**32, 0], torch.int64)
    return (lambda x: (x.abs(), x.neg(), x.sign())), (x,)


# ---- kind: bool


@case
def bool_mask_cast_to_float_is_one():
    """A true comparison cast to float is 1.0, not an all-ones bit pattern."""

    def f(x):
        return x * (x > 0).float(), ((x > -1) & (x < 1)).float()

    return f, (_randn(N),)


@case
def sum_and_prod_with_bool_dtype():
    """sum and prod with dtype=bool act as any and all."""
    x = _ints(0, 3, 4, N).half()
    x[0], x[1] = 0, 0.5
    return (lambda x: (x.sum(1, dtype=torch.bool), x.float().prod(1, dtype=torch.bool))), (x,)


# ---- kind: type promotion


@case
def bfloat16_with_zero_dim_float64():
    """A 0-d float64 operand does not widen bfloat16, and is rounded as in eager."""
    return (lambda x, s: x + s), (
        _cycle([0.3, 2.0, -0.7], torch.bfloat16),
        torch.tensor(-0.3, dtype=torch.float64),
    )


@case
def bfloat16_compared_with_python_float():
    """A Python float is rounded to the tensor's dtype before a comparison."""
    return (lambda x: (x == 2.7, x > 2.7, x < 2.7)), (_cycle([2.7, 2.5, 3.0], torch.bfloat16),)


@case
def clamp_int8_bound_out_of_range_raises():
    """Bounds that do not fit int8 raise (torch 2.13) and are never wrapped."""
    return (lambda x: x.clamp(-500, 500)), (_cycle([-100, 0, 120], torch.int8),)


# ---- kind: half and bfloat16 rounding


@case
def explicit_narrowing_cast_rounds():
    """A round trip through half or bfloat16 loses the low bits."""
    return (lambda x: (x.half().float() - x, x.bfloat16().float() - x)), (_randn(N) * 100,)


@case
def bfloat16_value_equals_its_own_max():
    """Every row of a computed bfloat16 tensor has an element equal to its max."""

    def f(x):
        y = x / 3.3
        return (y == y.amax(1, keepdim=True)).sum(1)

    return f, (_randn(6, N).bfloat16(),)


# ---- kind: vector tails


@case
def int8_min_max_ignore_unused_lanes():
    """Unused vector lanes do not leak a zero into 8-bit reductions."""

    def f(u, s):
        return u.amin(), u.argmin(), s.amax(), s.argmax(), u[:19].amin(), s[:19].amax()

    return f, (_ints(3, 200, N, dtype=torch.uint8), _ints(-120, -2, N, dtype=torch.int8))


@case
def tiled_reduction_tail_stays_in_its_row():
    """A reduction over mixed layouts writes only the valid lanes of its last block."""

    def f(a, b):
        return (a.permute(2, 1, 0) * b).sum(2)

    return f, (_ints(-4, 5, 35, 5, N).float(), _ints(-4, 5, N, 5, 35, seed=1).float())


# ---- kind: input strides


@case
def flat_argmin_of_transposed_value():
    """A flat argmin/argmax counts in logical order, not memory order."""

    def f(x):
        y = x.t() * 2.0
        return y.argmin(), y.argmax()

    return f, (_randn(5, N),)


@case
def index_ops_on_expanded_input():
    """Out-of-place index ops on a stride-0 tensor change only the chosen rows."""

    def f(row, i, src):
        x = row.expand(5, N)
        return x.index_fill(0, i, 8.0), x.index_add(0, i, src), x.index_copy(0, i, src)

    return f, (_randn(1, N), torch.tensor([3, 1]), _randn(2, N, seed=1))


@case
def index_fill_in_place_channels_last():
    """index_fill_ updates a channels_last input where it lies."""
    x = _randn(3, 4, 5, 6).contiguous(memory_format=torch.channels_last)
    return (lambda x, i: x.index_fill_(0, i, -2.5)), (x, torch.tensor([2, 0]))


# ---- kind: in-place and aliasing


@case
def in_place_update_reads_mirrored_self():
    """An in-place update that reads other positions sees the old values."""

    def f(x, i, src):
        x[i] = src
        x.sub_(x.flip(0))
        return x

    return f, (_randn(6, N), torch.tensor([4, 0]), _randn(2, N, seed=1))


@case
def neutral_op_returns_fresh_tensor():
    """x*1 and x+0 are new tensors: writing to them later leaves x alone."""

    def f(x):
        a, b = x * 1.0, x + 0
        torch._dynamo.graph_break()  # makes a and b graph outputs; no fullgraph here
        a.fill_(5.0)
        b.neg_()
        return a, b

    return f, (_randn(N),)


# ---- kind: indices


@case
def negative_indices_count_from_end():
    """Negative indices wrap in indexing, index_put and index_fill."""

    def f(x, i):
        put = x.index_put((i,), torch.ones(()))
        return x[i], x[:, [-2]], put, x.index_fill(0, i, 0.0)

    return f, (_randn(7, N), torch.tensor([-1, 2, -7]))


@case
def index_select_negative_raises():
    """index_select rejects a negative index."""
    return (lambda x, i: x.index_select(0, i)), (_randn(7, N), torch.tensor([1, -3]))


@case
def scatter_one_past_end_raises():
    """scatter rejects an index equal to the size."""
    i = torch.arange(N)
    i[66] = N
    return (lambda x, i, s: x.scatter(0, i, s)), (torch.zeros(N), i, _randn(N))


# ---- kind: empty and 0-d


@case
def zero_dim_reductions_accept_a_dim():
    """0-d inputs and constants accept dim 0 and -1 in reductions and scans."""

    def f(x):
        return x.mean(0), x.amax(-1), x.cumsum(0), torch.full((), 2.5).cumsum(-1) + x

    return f, (torch.tensor(-1.75),)


# ---- kind: long sums and variance


@case
def long_float32_sum_does_not_drift():
    """Sum and mean of two million float32 values stay within about 1e-6."""
    return (lambda x: (x.sum(), x.mean())), (torch.full((2_000_003,), 0.1),)


@case
def low_precision_sum_does_not_stall():
    """half and bfloat16 reductions accumulate in a wider type."""

    def f(h, b):
        return h.sum(), h.mean(), b.sum(), b.mean()

    return f, (torch.ones(30_011, dtype=torch.float16), torch.ones(30_011, dtype=torch.bfloat16))


@case
def variance_correction_exceeds_count():
    """With no degrees of freedom left the variance is inf or NaN, never negative."""
    return (lambda x, s: (x.var(1, correction=5.5), s.var(correction=2))), (
        _randn(4, 3),
        torch.tensor(0.4),
    )


# ---- kind: dynamic shapes


@case
def dynamic_flip_of_repeated_flatten():
    """Index arithmetic with symbolic sizes stays right when terms go negative."""

    def f(x):
        return (x.t() + 1.0).flatten().repeat_interleave(2).flip(0)

    f.dynamic = True
    return f, (_randn(5, 5),)


# ---- kind: output strides


@case
def strides_reflect_pad_channels_last():
    """Reflection padding keeps channels_last."""
    x = _randn(2, 4, 6, 7).contiguous(memory_format=torch.channels_last)
    return (lambda x: F.pad(x, (3, 1, 0, 2), mode="reflect")), (x,)


@case
def strides_follow_transposed_first_operand():
    """copysign and floor_divide take the layout of their first operand."""
    return (lambda a, b: (a.copysign(b), a // b)), (
        _randn(N, 3).t(),
        _cycle([2.0, -0.5]).repeat(3, 1),
    )


# ---- kind: gradients


@case
def grad_median_at_ties():
    """A full median shares its gradient equally among tied elements."""
    return (lambda x: x.median()), (_cycle([1.0, 2.0, 2.0, 3.0]).requires_grad_(),)


@case
def grad_clamp_and_maximum_at_ties():
    """At a tie clamp, hardtanh and maximum each keep eager's own subgradient."""

    def f(a, b, c, d):
        return a.clamp(-2.0, 2.0), F.hardtanh(b, -2.0, 2.0), torch.maximum(c, d)

    a, b, c = (_cycle([2.0, -2.0, 0.5, 3.0]).requires_grad_() for _ in range(3))
    return f, (a, b, c, _cycle([2.0]).requires_grad_())


@case
def grad_diagonal_scatter():
    """The base gets gradient 1 everywhere but on the replaced diagonal."""
    x, d = _randn(9, 9).requires_grad_(), _randn(9, seed=1).requires_grad_()
    return (lambda x, d: x.diagonal_scatter(d).sum()), (x, d)
