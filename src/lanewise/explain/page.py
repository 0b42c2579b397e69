"""An explanation as one HTML page. It has no script, and its policy forbids fetching anything."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator
from importlib import resources
from itertools import groupby

from lanewise.explain import rails
from lanewise.explain import summary as words
from lanewise.explain.code import KernelCode
from lanewise.explain.markup import Content, Markup, joined, preformatted, tag
from lanewise.explain.sources import Line
from lanewise.explain.steps import Fallback, GraphBreak, Kernel, Step
from lanewise.explain.summary import AlikeSteps, Summary

_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_COLOURS = 6  # for the slowest kinds of kernel
_MAX_KINDS = 10  # that are shown without a click
_MAX_LINKS = 5
_MAX_HEIGHT = 640  # pixels, in a notebook


def whole(summary: Summary, *, head: str = "") -> str:
    """All ASCII, so that it can be written in any encoding."""
    style = resources.files(__package__).joinpath("page.css").read_text("ascii")
    parts = [tag("title", summary.title), tag("style", Markup(style)), _Page(summary).body()]
    return f"{_HEAD}{head}{joined(parts)}</html>\n".encode("ascii", "xmlcharrefreplace").decode()


def framed(summary: Summary) -> str:
    """For a notebook, whose styles and ids a frame keeps apart from the page's."""
    page = whole(summary, head='<base href="about:srcdoc">')  # or links would leave the frame
    rows = sum(5 + 2 * len(getattr(step, "operations", ())) for step in summary.steps)
    style = f"width:100%;height:{min(180 + 24 * rows, _MAX_HEIGHT)}px;border:0;resize:vertical"
    frame = f'<iframe sandbox title="Lanewise" style="{style}" srcdoc="{html.escape(page)}">'
    return f"<div>{frame}</iframe></div>"


class _Page:
    def __init__(self, summary: Summary) -> None:
        self._summary, self._kinds = summary, summary.kinds()
        self._slowest = max((step.seconds for step in summary.timed), default=0.0)
        self._ids: dict[Step, str] = {step: f"f{k}" for k, step in enumerate(summary.fallbacks, 1)}
        self._ids |= {kernel: f"k{kernel.number}" for kernel in summary.kernels}
        self._ids |= {step: f"b{k}" for k, step in enumerate(summary.graph_breaks, 1)}
        self._colours: dict[Step, str] = {
            step: "warning" if kind.name == "fallback" else f"c{min(rank, _COLOURS)}"
            for rank, kind in enumerate(self._kinds)
            for step in kind.steps
        }
        self._first_user: dict[KernelCode, Kernel] = {}

    def body(self) -> Markup:
        summary = self._summary
        return tag(
            "body",
            tag("h1", summary.title),
            tag("p.dim", summary.totals()),
            self._timeline() if len(summary.timed) > 1 else "",
            "" if summary.is_short else [self._where_time_goes(), self._outside()],
            self._graph() if summary.steps else "",
        )

    def _timeline(self) -> Markup:
        pieces = [
            tag(
                f"a.{self._colours[step]}",
                href=f"#{self._ids[step]}",
                title=f"{': '.join(words.heading(step))}, {self._summary.time_of(step)}",
                style=f"width:{self._summary.share(step.seconds):.3%}",
                tabindex=-1,
            )
            for step in self._summary.timed
        ]
        return tag("div.timeline", pieces)

    def _where_time_goes(self) -> Iterator[Content]:
        heads = [tag("th.number", name) for name in ("Time", "Share", "Count", "Bytes")]
        head = tag("tr", heads, tag("th", "Kernel"), tag("th.links", "Slowest first"))
        rows = [*map(self._kind, self._kinds)]
        yield tag("h2", "Where the time goes"), tag("table", head, rows[:_MAX_KINDS])
        if rest := rows[_MAX_KINDS:]:
            more = tag("summary.dim", words.counted(len(rest), "more kind"))
            yield tag("details", more, tag("table", rest))

    def _kind(self, kind: AlikeSteps) -> Markup:
        share, count = f"{self._summary.share(kind.seconds):.1%}", str(len(kind.steps))
        cells = words.duration(kind.seconds), share, count, words.moved(kind.steps)
        swatch = tag(f"i.swatch.{self._colours[kind.steps[0]]}")
        slowest = sorted(kind.steps, key=lambda step: -step.seconds)[:_MAX_LINKS]
        return tag(
            "tr",
            [tag("td.number", cell) for cell in cells],
            tag("td", swatch, tag("b", kind.name), " ", kind.operators),
            tag("td.links", self._links(slowest)),
        )

    def _links(self, steps: Iterable[Step]) -> Content:
        return [(tag("a", self._label(step), href=f"#{self._ids[step]}"), " ") for step in steps]

    def _label(self, step: Step) -> str:
        return self._ids[step].removeprefix("k").upper()

    def _outside(self) -> Iterator[Content]:
        """In a long graph these would be hard to find."""
        sections: dict[str, list[tuple[Step, str]]] = {
            "Fallbacks": [(x, words.heading(x)[1]) for x in self._summary.fallbacks],
            "Graph breaks": [(x, x.reason) for x in self._summary.graph_breaks],
        }
        for title, steps in sections.items():
            items = [
                tag("li", self._links([x]), what, _source(words.line_of(x))) for x, what in steps
            ]
            if items:
                heading = tag("summary", tag("h2", f"{title} ({len(items)})"))
                is_open = "" if len(items) <= _MAX_LINKS else None
                yield tag("details", heading, tag("ul", items), open=is_open)

    def _graph(self) -> Content:
        pictures, width = rails.draw(self._summary.steps)
        rows = [tag("div.step", x, self._step(s)) for x, s in zip(pictures, self._summary.steps)]
        hint = "In the order that they ran. Lines lead to the kernels nearby that read a result."
        heading = [] if self._summary.is_short else [tag("h2", "Kernels"), tag("p.dim", hint)]
        return heading, tag("div.graph", rows, style=f"--rails:{width}px")

    def _step(self, step: Step) -> Markup:
        line = words.line_of(step)
        inside: Content
        if isinstance(step, GraphBreak):
            name, what, cost = "graph break", step.reason, Markup()
            inside = tag("p", step.reason), _source(line)
        else:
            (name, what), cost = words.heading(step), self._cost(step)
            inside = self._kernel(step) if isinstance(step, Kernel) else self._fallback(step)
        return tag(
            "details" if isinstance(step, Kernel) and not step.fallback else "details.outside",
            tag(
                "summary",
                tag("span.label.dim", self._label(step)),
                tag("span.what", tag("b", name), " ", what, title=what),
                tag("span.place.dim", line.module or line.place, title=line.place),
                cost,
            ),
            tag("div.inside", inside, id=self._ids[step]),  # a link to here opens the step
            open="" if self._summary.is_short else None,
        )

    def _cost(self, step: Kernel | Fallback) -> Markup:
        width = step.seconds / (self._slowest or 1)
        bar = tag(f"i.{self._colours[step]}", style=f"width:{width:.1%}")
        cells = words.moved([step]), words.duration(step.seconds)
        return joined([[tag("span.number", cell) for cell in cells], tag("span.bar", bar)])

    def _fallback(self, step: Fallback) -> Content:
        return tag("p", f"PyTorch runs {step.name}: {self._summary.time_of(step)}"), _source(
            step.line
        )

    def _kernel(self, kernel: Kernel) -> Iterator[Content]:
        facts: list[Content] = [f"{self._summary.time_of(kernel)}, {words.traffic(kernel)}. "]
        if kernel.reads:
            sources = [self._summary.kernels[number - 1] for number in kernel.reads]
            facts += ["Reads from ", self._links(sources)]
        yield tag("p.dim", facts)
        if kernel.fallback:
            yield tag("p", f"Copied to the CPU, because {kernel.fallback}.")
        if kernel.reason:
            yield tag("p", f"Separate because {kernel.reason}.")
        for line, operations in groupby(kernel.operations, lambda operation: operation.line):
            yield _source(line)
            for x in operations:
                notes = tag("span.types", x.types), tag("span.dim", words.elsewhere(x, kernel))
                yield tag("div.operation", tag("code", x.text), notes)
        for code, seconds in kernel.launches.items():
            time = f" ({words.duration(seconds)})" if len(kernel.launches) > 1 else ""
            yield self._code(code, kernel, f"Code of {code.name}{time}")

    def _code(self, code: KernelCode, kernel: Kernel, title: str) -> Markup:
        """The layers of a model share their code, which is shown once."""
        first = self._first_user.setdefault(code, kernel)
        anchor = f"{self._ids[first]}-{[*first.launches].index(code)}"
        if first is not kernel:
            link = tag("a", f"as in kernel {first.number}", href=f"#{anchor}")
            return tag("p.dim.code", f"{title}: ", link)
        listings = [
            tag("div", tag("h3", name), preformatted(text)) for name, text in code.listings.items()
        ]
        inside = tag("div.listings", listings, id=anchor)
        return tag("details.code", tag("summary.dim", title), inside)


def _source(line: Line) -> Content:
    if not line.place:
        return ""
    return tag("div.source", tag("code", line.text), tag("span.dim", line.place, title=line.file))
