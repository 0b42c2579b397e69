"""The text of docs/api.md, from the package's own signatures and docstrings."""

from __future__ import annotations

import inspect
import textwrap
import typing
from collections.abc import Iterator
from typing import Any

import lanewise as lw
from lanewise.ir import dtypes
from lanewise.ops import TABLE
from lanewise.ops.table import Naming
from lanewise.programs.calling import Runnable
from lanewise.tensor.api.spellings import ALIASES
from lanewise.tensor.api.surface import METHODS

INTRODUCTION = """\
<!-- Written by `make stubs` from the operator table and the docstrings. Do not edit. -->
# API reference

What this page lists is public, and so are the modules `lanewise.numpy`, `lanewise.xarray`,
`lanewise.pandas` and
`lanewise.torch` as their own pages describe them. Every other module, and every name that starts
with `_`, is internal.

- Names, arguments and results follow PyTorch. Wherever a tensor is expected, an array will do.
- Every `dim` takes a name or a position. Where it may be several dims, they can be mixed.
- `axis=` and `keepdims=` may stand for `dim=` and `keepdim=`.
- `lw.f` is a function, and `x.f` a method of a `lw.Tensor`. "Method" marks a function that is both,
  with the tensor as `input`, and "in place" one that also has the form `x.f_`.
- A shape or a list of dims that comes last may usually be spread out, as in `x.view(2, 3)`.
- "Keeps", "unifies", "removes" and "follows" are [naming rules](names.md#what-becomes-of-names).
"""

# By the last part of the defining module's name. Any other module gets a section of its own.
SECTIONS = {
    "Tensor": "surface",
    "Making tensors": "tensor creation",
    "Random numbers": "sampling",
    "Compiling and differentiating": "jit grad detaching explanation",
    "Models and saved programs": "importer programs.loading programs.program",
    "Naming, merging and splitting dims": "names.methods",
    "Views": "views",
    "Rearranging and joining": "rearranging concatenation padding",
    "Indexing": "indexing api.selection",
    "Arithmetic": "arithmetic blends powers rounding",
    "Comparisons and bits": "comparison bitwise equality",
    "Mathematical functions": "exponential trigonometric special activations",
    "Reductions and scans": "reductions extremes statistics normalisation scans",
    "Order statistics": "order.selection quantiles modes sorting",
    "Matrix products": "contractions",
    "Threads and counters": "threads counters",
}
_GENERAL_RULES = (Naming.KEEPS, Naming.UNIFIES, Naming.REMOVES, Naming.FOLLOWS)


def _section(name: str, item: Any) -> str:
    is_derived = name in TABLE and TABLE[name].public
    module: str = (TABLE[name].definition if is_derived else item).__module__
    for title, endings in SECTIONS.items():
        if module.endswith(tuple(f".{ending}" for ending in endings.split())):
            return title
    return module.rpartition(".")[2].replace("_", " ").capitalize()


def _call(function: Any, skip: int) -> str:
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def _entry(owner: str, name: str, item: Any, notes: list[str]) -> str:
    skip = int(owner != "lw")
    calls = [""] if isinstance(item, property) else [_call(item, skip)]
    if "(input, *args, **kwargs)" in calls:
        calls = [_call(form, skip) for form in typing.get_overloads(item)]
    heading = " or ".join(f"`{owner}.{name}{call}`" for call in calls)
    heading += f" ({', '.join(notes)})" if notes else ""
    return f"- {heading}\\\n{textwrap.indent(inspect.getdoc(item) or '', '  ')}\n"


def _notes(name: str) -> Iterator[str]:
    if callable(getattr(lw, name, None)) and hasattr(lw.Tensor, name):
        yield "method"
    if hasattr(lw.Tensor, f"{name}_"):
        yield "in place"
    yield from (f"also `lw.{alias}`" for alias, own in ALIASES.items() if own == name)
    if name in TABLE and TABLE[name].public and TABLE[name].naming in _GENERAL_RULES:
        yield TABLE[name].naming.value


def _members(cls: type) -> dict[str, Any]:
    inherited = vars(Runnable) if issubclass(cls, Runnable) else {}
    return {
        name: item
        for name, item in sorted({**inherited, **vars(cls)}.items())
        if not name.startswith("_")
    }


def reference() -> str:
    public = {name: getattr(lw, name) for name in sorted(lw.__all__)}
    errors = {n: x for n, x in public.items() if isinstance(x, type) and issubclass(x, Exception)}
    sections: dict[str, list[str]] = {title: [] for title in SECTIONS}
    for name, item in public.items():
        if callable(item) and name not in errors | ALIASES and item not in (lw.Tensor, lw.DType):
            entries = sections.setdefault(_section(name, item), [])
            entries.append(_entry("lw", name, item, [*_notes(name)]))
            if isinstance(item, type):
                entries += [_entry(name, *pair, []) for pair in _members(item).items()]
    methods = _members(lw.Tensor)
    for name, item in methods.items():
        if not callable(public.get(name)) and not (name.endswith("_") and name[:-1] in methods):
            title = _section(name, item) if name in METHODS else "Tensor"
            sections[title].append(_entry("x", name, item, [*_notes(name)]))
    sections["Dtypes"] = [
        ", ".join(f"`lw.{dtype.name}`" for dtype in dtypes.ALL) + ".\n\n",
        "Five are also `lw.half`, `lw.float`, `lw.double`, `lw.int` and `lw.long`.\n",
        f"Each is a `lw.DType`. {inspect.getdoc(lw.DType)}\n",
    ]
    sections["Errors"] = ["| Class | Is also | Meaning |\n|---|---|---|\n"] + [
        f"| `lw.{name}` | `{error.__bases__[-1].__name__}` | {error.__doc__} |\n"
        for name, error in errors.items()
    ]
    body = "".join(f"\n## {title}\n\n{''.join(entries)}" for title, entries in sections.items())
    return INTRODUCTION + body
