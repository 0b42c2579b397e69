"""The HTML page: complete, self-contained, and with the user's text still text."""

from html.parser import HTMLParser

import numpy as np

import lanewise as lw
from lanewise.explain import page, rails
from lanewise.explain.sources import Line
from lanewise.explain.steps import Fallback, GraphBreak, Kernel
from lanewise.explain.summary import Summary
from tests.support import tensor_jit

HOSTILE = "</title></style><img src=x onerror='alert(1)'>\"&amp; é"
TABLE = np.ones((9, 40), np.float32)


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [found[attribute] for _, found in self.elements if attribute in found]


def assert_inert(parsed):
    assert {tag for tag, _ in parsed.elements}.isdisjoint(["script", "img", "link", "iframe"])
    assert not parsed.values("src") and not parsed.values("onerror")
    assert "url(" not in parsed.text and "@import" not in parsed.text
    ids = parsed.values("id")
    assert len(ids) == len(set(ids))
    assert set(parsed.values("href")) <= {f"#{name}" for name in ids}


def test_the_page_shows_lines_reasons_costs_and_code():
    @lw.jit
    def anomaly(x):
        return lw.sqrt(x - x.median(0).values) < 2

    explanation = lw.explain(anomaly, TABLE)
    parsed = Parsed(explanation.html())
    assert_inert(parsed)
    assert "return lw.sqrt(x - x.median(0).values) < 2" in parsed.text
    assert "Separate because it reads the result of median." in parsed.text
    assert "reads 1.6 kB, writes 360 B" in parsed.text
    assert explanation.kernels[1].code in parsed.text


def test_names_stay_text():
    def function(x, **_):
        return x.sum(HOSTILE)  # </code><script>

    function.__name__ = HOSTILE + "\u202e\ud800"
    explanation = lw.explain(function, lw.ones(3, names=(HOSTILE,)), **{HOSTILE: 1})
    source = explanation.html()
    assert source.isascii()
    parsed = Parsed(source)
    assert_inert(parsed)
    assert rf"{HOSTILE}\u202e\ud800(float32[{HOSTILE!r}=3], {HOSTILE}=1)" in parsed.text
    assert "# </code><script>" in parsed.text


def test_fallbacks_and_breaks_stay_text():
    line = Line(HOSTILE, 1, HOSTILE, HOSTILE)
    steps = [GraphBreak(HOSTILE, line), *(Fallback(HOSTILE, line, 1, 0.001) for _ in range(9))]
    parsed = Parsed(page.whole(Summary("model()", "cpu", steps)))
    assert_inert(parsed)
    assert "Fallbacks (9)" in parsed.text and "Graph breaks (1)" in parsed.text
    assert f"PyTorch runs {HOSTILE}: 1 ms" in parsed.text


def test_a_notebook_gets_the_page_in_a_sandboxed_frame():
    explanation = lw.explain(lw.neg, lw.ones(3, names=(HOSTILE,)))
    (_, (tag, frame)) = Parsed(explanation._repr_html_()).elements
    assert tag == "iframe" and "sandbox" in frame and not frame["sandbox"]
    assert Parsed(frame["srcdoc"]).text == Parsed(explanation.html()).text


def test_layers_share_one_listing_of_their_code():
    @tensor_jit
    def deep(x):
        for _ in range(40):
            x = x.cumsum(0)
        return x

    explanation = lw.explain(deep, TABLE)
    assert [kernel.reads for kernel in explanation.kernels] == [[], *([k] for k in range(1, 40))]
    parsed = Parsed(explanation.html())
    assert_inert(parsed)
    assert "Where the time goes" in parsed.text
    assert parsed.text.count(explanation.kernels[-1].code) == 1


def test_a_call_without_kernels_has_a_page():
    assert "No kernel ran" in Parsed(lw.explain(lambda: None).html()).text


def test_the_margin_stays_narrow_when_many_results_are_kept():
    forward = [Kernel(k, "cpu", [], "", [k - 1] * (k > 1)) for k in range(1, 201)]
    backward = [Kernel(k, "cpu", [], "", [401 - k, k - 1]) for k in range(201, 401)]
    pictures, width = rails.draw(forward + backward)
    assert len(pictures) == 400 and width < 240
    assert all("<path" in picture for picture in pictures[1:])  # the chain is never broken
