"""Runs PyTorch's operator database through the backend, in strict mode, against eager.

    python -m checks.conformance [--checks float32 gradients ...] [--only NAME ...] [--samples N]

Each verdict is appended to a file, so a run can be stopped and taken up again. `--docs` writes
the coverage table of docs/pytorch.md from that file.
"""

import argparse
import gc
import json
import logging
import sys
import textwrap
import types
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import torch
from torch.utils import _pytree as pytree

from tests.support.backend import randn, steps, twin

ROOT = Path(__file__).parents[1]
DTYPES = (
    "float32",
    "float64",
    "bfloat16",
    "float16",
    "int64",
    "int32",
    "int16",
    "int8",
    "uint8",
    "bool",
)
CHECKS = (*DTYPES, "gradients", "dynamic", "layouts", "errors")

_NAMESPACES = ("nn.functional.", "masked.", "signal.windows.", "special.", "torch.ops.aten.", "")

# From best to worst. An entry's verdict is that of its worst sample.
VERDICTS = ("no samples", "matches", "not traced", "falls back", "fails", "wrong strides", "wrong")

_LEFT_OUT = """
    linalg. cholesky geqrf lu logdet matrix_exp ormqr qr svd pca_lowrank pinverse triangular_solve
    norm.nuc fft. stft istft sparse. to_sparse bmm.triton jiterator
    rand bernoulli cauchy exponential geometric log_normal multinomial normal uniform
    nn.functional.dropout nn.functional.alpha_dropout nn.functional.feature_alpha_dropout.with_train
    nn.functional.rrelu
"""
_BATCH = 16  # samples in one graph
_UNINITIALISED = ("empty", "new_empty", "resize_")
# Eager picks any of the tied elements for these, so an index need only point at its value.
_ANY_TIE = ("mode", "kthvalue", "topk", "sort", "median", "nanmedian")
_TOLERANCE = {
    torch.float64: 1e-12,
    torch.float32: 1e-5,
    torch.float16: 2e-3,
    torch.bfloat16: 1.6e-2,
}


def entries():
    """The entries by name, outside linear algebra, FFT, sparse and random."""
    from torch.testing._internal.common_methods_invocations import op_db

    named = {entry.full_name: entry for entry in op_db}
    return {name: e for name, e in named.items() if not name.startswith(tuple(_LEFT_OUT.split()))}


def _operator(entry):
    """Without the wrapper that seeds the random generator, which Dynamo cannot trace."""
    if "wrapper_set_seed" not in getattr(getattr(entry.op, "__code__", None), "co_names", ()):
        return entry.op
    unwrapped = entry.op.__globals__ | {"wrapper_set_seed": _call}
    return types.FunctionType(entry.op.__code__, unwrapped, closure=entry.op.__closure__)


def _call(op, *args, **kwargs):
    return op(*args, **kwargs)


def _each(op):
    """One function of many calls, since Dynamo takes longer over a frame than over an operator."""

    def call(calls):
        return [op(*args, **kwargs) for args, kwargs in calls]

    call.__code__ = call.__code__.replace()  # Dynamo keeps its cache on the code object
    return call


def _compiled(op, backend="lanewise", dynamic=False, strict=True):
    options = {"strict": strict} if backend == "lanewise" else None
    return torch.compile(
        _each(op), backend=backend, options=options, fullgraph=True, dynamic=dynamic
    )


def _tensors(tree):
    return [x for x in pytree.tree_leaves(tree) if isinstance(x, torch.Tensor)]


def _observe(function, samples, convert=twin):
    """For each sample: the results, then the arguments afterwards, then their gradients."""
    calls = [pytree.tree_map(convert, ((s.input, *s.args), s.kwargs)) for s in samples]
    torch.manual_seed(0)
    results = function(calls)
    tracked = [
        (x, randn(*x.shape, seed=k).to(x.dtype))
        for result in results
        for k, x in enumerate(_tensors(result))
        if x.requires_grad
    ]
    if tracked:
        torch.autograd.backward(*zip(*tracked))
    return [
        (pytree.tree_leaves(result), tensors, [_gradient(x) for x in tensors if x.requires_grad])
        for result, tensors in zip(results, map(_tensors, calls))
    ]


def _gradient(x):
    return torch.zeros_like(x) if x.grad is None else x.grad.to_dense()


def _aliases(results, arguments):
    """Which results share memory with which arguments."""
    return [
        [x.numel() > 0 and x.untyped_storage() is y.untyped_storage() for y in arguments]
        for x in _tensors(results)
    ]


def _in_float64(item):
    if isinstance(item, torch.Tensor) and item.is_floating_point():
        return item.detach().double().clone().requires_grad_(item.requires_grad)
    return torch.float64 if isinstance(item, torch.dtype) and item.is_floating_point else twin(item)


def _pairs(z):
    return torch.view_as_real(z.resolve_conj())


def _compare(got, want, precise):
    """Floats must be close to eager's, or else as close to eager's float64 answer as eager is."""
    if torch.is_tensor(want) and want.is_complex() and got.dtype == want.dtype:
        return _compare(_pairs(got), _pairs(want), lambda: _pairs(precise()))
    tolerance = _TOLERANCE.get(getattr(want, "dtype", None), 0 if torch.is_tensor(want) else 1e-12)
    try:
        torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)
    except AssertionError:
        if not torch.is_tensor(want) or not tolerance or got.dtype != want.dtype:
            raise
        exact = precise().detach()
        slack = (want.double() - exact).abs().nan_to_num(0, 0).max().item()
        torch.testing.assert_close(
            got.double(), exact, rtol=tolerance, atol=tolerance + 2 * slack, equal_nan=True
        )


def _settle_ties(entry, sample, got, want):
    """Take eager's indices, and gradients, for ours if ours point at the same values."""
    if entry.name not in _ANY_TIE or len(want[0]) != 2 or sample.kwargs.get("stable"):
        return got
    values, indices = got[0]
    if torch.equal(indices, want[0][1]):
        return got
    position = 1 if entry.name in ("kthvalue", "topk") else 0
    dim = sample.kwargs.get("dim", sample.args[position] if len(sample.args) > position else -1)
    kept = indices if indices.ndim == sample.input.ndim else indices.unsqueeze(dim)
    pointed = sample.input.gather(dim, kept).view_as(values)
    torch.testing.assert_close(pointed, values, rtol=0, atol=0, equal_nan=True)
    return [values, want[0][1]], got[1], want[2]


def _summarised(error):
    return " ".join(str(error).split())[:300]


def _missing(error):
    return " ".join(str(error).split()).partition("Lanewise cannot compile ")[2].split(". With")[0]


def _verdict(entry, sample, got, want):
    def precise():
        return pytree.tree_leaves(_observe(_each(_operator(entry)), [sample], _in_float64))

    try:
        assert _aliases(*got[:2]) == _aliases(*want[:2]), "the results share other memory"
        if entry.name.startswith(_UNINITIALISED):
            got, want = ([[x.detach().zero_() for x in seen[0]]] for seen in (got, want))
        ours, theirs = map(pytree.tree_leaves, (_settle_ties(entry, sample, got, want), want))
        for k, pair in enumerate(zip(ours, theirs, strict=True)):
            _compare(*pair, lambda k=k: precise()[k])
    except Exception as error:
        return "wrong", _summarised(error)
    for a, b in zip(got[0], want[0]):
        if isinstance(b, torch.Tensor) and steps(a) != steps(b):
            return "wrong strides", f"{a.stride()} for {b.stride()}"
    return "matches", ""


def _succeeds(function, samples):
    try:
        _observe(function, samples)
    except Exception:
        return False
    return True


def judge(entry, samples, dynamic=False, strict=True):
    """A verdict for each sample. What strict mode refuses must still be right without it."""
    op, want = _operator(entry), None
    try:
        want = _observe(_each(op), samples)
        got = _observe(_compiled(op, dynamic=dynamic, strict=strict), samples)
    except Exception as error:
        if _missing(error):
            lenient = judge(entry, samples, dynamic, strict=False)
            return [("falls back", _missing(error)) if v[0] == "matches" else v for v in lenient]
        if len(samples) > 1:
            alone = [judge(entry, [sample], dynamic, strict)[0] for sample in samples]
            is_puzzling = all(verdict == "matches" for verdict, _ in alone)
            if not is_puzzling or not _succeeds(_compiled(op, "aot_eager", dynamic), samples):
                return alone
        elif want is None:
            return [("no samples", "")]
        elif not _succeeds(_compiled(op, "aot_eager", dynamic), samples):
            return [("not traced", _summarised(error))]
        return [("fails", f"{type(error).__name__}: {_summarised(error)}")] * len(samples)
    return [_verdict(entry, *seen) for seen in zip(samples, got, want)]


def _raised(function, sample):
    try:
        function([((sample.input, *sample.args), sample.kwargs)])
    except Exception as error:
        return error
    return None


def judge_error(entry, case):
    """A mistake must raise eager's class, unless PyTorch's tracing changes that for any backend."""
    op, sample = _operator(entry), case.sample_input
    want = _raised(_each(op), sample)
    if want is None:
        return "no samples", ""
    got = _raised(_compiled(op), sample)
    if _missing(got):
        return "falls back", _missing(got)
    if isinstance(got, type(want)):
        return "matches", ""
    is_ours = isinstance(_raised(_compiled(op, "aot_eager"), sample), type(want))
    return "wrong" if is_ours else "not traced", f"{type(got).__name__} for {want!r}"[:300]


def _spread(items, limit):
    """Evenly from the last, which tends to be the most demanding, to the first."""
    count = min(limit or len(items), len(items))
    return [items[-1 - k * len(items) // count] for k in range(count)]


def _rearranged(samples):
    """The samples with the most dims, their first tensor channels-last or else transposed."""

    def rank(sample):
        return sum(size > 1 for x in _tensors(sample.input)[:1] for size in x.shape)

    def rearrange(x):
        order = [0, *range(2, x.ndim), 1] if x.ndim in (4, 5) else [*reversed(range(x.ndim))]
        return torch.empty_permuted(x.shape, order, dtype=x.dtype).copy_(x)

    highest = max([2, *map(rank, samples)])
    chosen = [sample for sample in samples if rank(sample) == highest]
    for sample in chosen:
        sample.input = pytree.tree_map_only(torch.Tensor, rearrange, sample.input)
    return chosen


def run(entry, check, limit=None):
    """The worst verdict for an entry, what went wrong, and how many samples ran."""
    torch.manual_seed(0)
    dtype = getattr(torch, check if check in DTYPES else "float32")
    backward = check == "gradients"
    if check == "errors":
        cases = list(entry.error_inputs("cpu")) if entry.error_inputs_func else []
    elif dtype in entry.supported_dtypes("cpu") and (entry.supports_autograd or not backward):
        cases = list(entry.sample_inputs("cpu", dtype, requires_grad=backward))
    else:
        cases = []
    cases = _rearranged(cases) if check == "layouts" else cases
    worst, count = ("no samples", ""), 0
    chosen = _spread(list(enumerate(cases)), limit)
    for start in range(0, len(chosen), _BATCH):
        numbers, batch = zip(*chosen[start : start + _BATCH])
        if check == "errors":
            found = [judge_error(entry, case) for case in batch]
        else:
            found = judge(entry, batch, check == "dynamic", strict=worst[0] != "falls back")
        for number, (verdict, detail) in zip(numbers, found):
            count += verdict != "no samples"
            if VERDICTS.index(verdict) > VERDICTS.index(worst[0]):
                worst = verdict, detail and f"sample {number}: {detail}"
        if check != "errors" and all(verdict == "not traced" for verdict, _ in found):
            break
    torch.compiler.reset()
    return *worst, count


def _load(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {(name, check): rest for name, check, *rest in map(json.loads, lines)}


def _summary(results):
    rows = [
        "| Check | Entries | Samples | Match eager | Fall back | Not traced | Differ or fail |",
        "|---" * 7 + "|",
    ]
    for check in CHECKS:
        found = [r for (_, c), r in results.items() if c == check and r[0] != "no samples"]
        counts = Counter(verdict for verdict, _, _ in found)
        if found:
            good, bad = counts["matches"], sum(counts[verdict] for verdict in VERDICTS[4:])
            cells = [
                check,
                len(found),
                sum(r[2] for r in found),
                f"{good} ({good / len(found):.0%})",
            ]
            cells += [counts["falls back"], counts["not traced"], bad]
            rows.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(rows)


def _listed(names):
    """A line for each namespace, with each operator's variants in brackets after it."""
    namespaces = defaultdict(lambda: defaultdict(list))
    for name in sorted(names):
        namespace = next(prefix for prefix in _NAMESPACES if name.startswith(prefix))
        operator, _, variant = name.removeprefix(namespace).partition(".")
        namespaces[namespace][operator] += [variant or "default"]
    lines = []
    for namespace, operators in sorted(namespaces.items()):
        shown = (
            f"`{operator}`" + f" ({', '.join(variants)})" * (variants != ["default"])
            for operator, variants in operators.items()
        )
        title = f"torch.{namespace.removeprefix('torch.')}".rstrip(".")
        line = f"- **{title}**: {', '.join(shown)}"
        lines.append(textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False))
    return "\n".join(lines)


def _entries_by_verdict(verdicts):
    """Those that match are most of the database, so they are folded away."""
    parts = []
    for verdict in (*VERDICTS[2:], "matches"):
        if names := [name for name in verdicts if verdicts[name] == verdict]:
            listed = _listed(names)
            if verdict == "matches":
                summary = f"<summary>{len(names)} entries</summary>"
                listed = f"<details>{summary}\n\n{listed}\n\n</details>"
            parts += [f"### In float32: {verdict}", listed]
    return parts


def _write_docs(results):
    """A check that has no results keeps its row."""
    verdicts = {name: r[0] for (name, check), r in results.items() if check == "float32"}
    page = ROOT / "docs" / "pytorch.md"
    marker = "<!-- The rest is written by `make conformance`. -->"
    head, _, old = page.read_text().partition(marker)
    lines = (*old.splitlines(), *_summary(results).splitlines())
    rows = {line.split("|")[1]: line for line in lines if line.startswith("|")}
    parts = ["\n".join(rows.values()), *_entries_by_verdict(verdicts)]
    page.write_text("\n\n".join([head + marker, *parts]) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", nargs="*", choices=CHECKS, default=CHECKS)
    parser.add_argument("--only", nargs="+", help="entries to run, even if they have a verdict")
    parser.add_argument("--samples", type=int, help="at most this many for each entry and check")
    parser.add_argument("--again", action="store_true", help="rerun what does not match")
    parser.add_argument("--results", type=Path, default=ROOT / "build" / "conformance.jsonl")
    parser.add_argument("--docs", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    options.results.parent.mkdir(exist_ok=True)
    results, everything = _load(options.results), entries()
    torch.set_num_threads(1)  # the samples are tiny
    gc.freeze()  # or every full collection walks the database
    with options.results.open("a", buffering=1) as file:
        for check in options.checks:
            for name in options.only or everything:
                old, basis = (results.get((name, c), [None])[0] for c in (check, "float32"))
                is_due = old is None or (options.again and old not in VERDICTS[:3])
                if options.only or (is_due and (check == "float32" or basis not in VERDICTS[2:4])):
                    print(json.dumps([name, check, "fails", "the process died", 0]), file=file)
                    results[name, check] = result = run(everything[name], check, options.samples)
                    print(json.dumps([name, check, *result]), file=file)
                    if result[0] not in VERDICTS[:2]:
                        print(name, check, *result[:2], sep=" | ", flush=True)
    print(_summary(results))
    if options.docs:
        _write_docs(results)
    sys.exit(any(verdict in ("fails", "wrong") for verdict, _, _ in results.values()))


if __name__ == "__main__":
    main()
