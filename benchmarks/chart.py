"""Draw the README's chart from the tables in docs/benchmarks.md."""

from __future__ import annotations

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"

# Each bar's label, the section that holds its row, and how that row starts.
BARS = [
    ("median of 31 images", "Order statistics", "`median`, 31 "),
    ("mode of 31 images, uint8", "Order statistics", "`mode`, uint8, 31 "),
    ("nanquantile of 365 days", "Order statistics", "`nanquantile"),
    ("top 50 of 131,072", "Order statistics", "`topk"),
    ("sort with indices", "Order statistics", "`sort` with indices, 4"),
    ("clipped stack of 19 frames", "Robust statistics", "`sigma_clipped_stats`"),
    ("median of 70 groups", "Robust statistics", "median of 70"),
    ("a * tanh(log1p(exp(a)))", "Fused kernels", "`a * tanh"),
    ("softmax", "Fused kernels", "`softmax"),
    ("column sum", "Fused kernels", "column sum"),
    ("MiniLM", "Models", "all-MiniLM"),
    ("ResNet-50", "Models", "ResNet-50"),
    ("distilgpt2", "Models", "distilgpt2"),
]


def find_row(page: str, section: str, start: str) -> dict[str, str]:
    """The first such row, by the headings of its table."""
    headings: list[str] = []
    for line in page.split(f"\n## {section}\n")[1].splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if not line.startswith("|"):
            headings = []
        elif not headings:
            headings = cells
        elif cells[0].startswith(start):
            return dict(zip(headings, cells))
    raise LookupError(f"no row of {section!r} starts with {start!r}")


def fastest_peer(row: dict[str, str]) -> tuple[float, str]:
    """Its ratio and name. A model has a column for each peer, with the ratio in brackets."""
    if "Ratio" in row:
        return float(row["Ratio"]), row["Fastest peer"].rsplit(maxsplit=2)[0]
    found = {peer: re.search(r"\(([\d.]+)\)", cell) for peer, cell in row.items()}
    return min((float(match[1]), peer) for peer, match in found.items() if match)


def main() -> None:
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    rows = {label: find_row(page, section, start) for label, section, start in reversed(BARS)}
    ratios, peers = zip(*map(fastest_peer, rows.values()))
    notes = [f" {ratio:g} \N{MULTIPLICATION SIGN} {peer}" for ratio, peer in zip(ratios, peers)]
    figure = Figure((8, 0.22 * len(rows) + 0.6), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(rows), [ratio - 1 for ratio in ratios], left=1, color="#2b6cb0")
    for place, (ratio, note) in enumerate(zip(ratios, notes)):
        axes.text(max(ratio, 1), place, note, fontsize=9, verticalalignment="center")
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlim=(0.8, 4 * max(ratios)))
    axes.set_xlabel("Times as fast as the fastest peer, on 2 cores")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
