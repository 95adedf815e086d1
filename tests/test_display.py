"""`inspect` and a compiled function's own display, as text, as HTML, and as Chromium lays that out."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest

import tracedsl as td
from tracedsl.display.picture import MOST_BOXES

X = np.linspace(0, 1, 60 * 70).reshape(60, 70)
MARKUP = "<img src=x onerror=document.title=1></pre></text>&amp;"


def softmax(z):
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@td.jit
def ranked(x, w):
    flipped = w.T
    rows = len(x)
    ordered = np.sort(softmax(x @ flipped), axis=0)
    return ordered[1:] / rows


@td.jit
def marked_up(table, mode):
    return table[MARKUP] * 2  # <script>document.title = 1</script> costs $1, or $2


def facts(stages):
    """The text, and the text of the HTML, with runs of spaces made one."""
    rendered = html.unescape(re.sub(r"</?span[^>]*>", "", stages._repr_html_()).replace("><", "> <"))
    return [" ".join(text.split()) for text in (str(stages), re.sub(r"<[a-z/][^>]*>", " ", rendered))]


def boxes(stages):
    svg = ElementTree.fromstring(re.search(r"<svg.*</svg>", stages._repr_html_(), re.DOTALL)[0])
    return ["".join(group.find("text").itertext()) for group in svg.iter("g")]


@pytest.fixture(scope="module")
def stages():
    return ranked.inspect(X, X)


@pytest.mark.parametrize(
    ("name", "text"), [("graph", "def graph("), ("loops", "def program("), ("llvm", "define "), ("assembly", ".text")]
)
def test_each_stage_is_a_string_that_shows_as_itself(stages, name, text):
    stage = getattr(stages, name)
    assert isinstance(stage, str) and text in stage
    assert repr(stage) == stage
    assert html.unescape(re.sub(r"<[^>]*>", "", stage._repr_html_())).endswith(stage)


@pytest.mark.parametrize(
    "fact",
    [
        r"flipped = w.T (# )?flipped: f64\[x_1, w_0\]",
        r"rows = len\(x\) (# )?rows: int = x_0",
        r"return ordered\[1:\] / rows (# )?f64\[pos\(x_0 - 1\), w_0\]",
        r"keepdims=True\)\) (# )?e: f64\[x_0, w_0\]",
        r"w.shape\[1\] == x.shape\[1\]",
        r"ranked, line \d+ call sort it runs as the real function",
        r"exp: f64\[x_0, w_0\] kept in the cache, a block at a time, because it is used more than once",
        r"divide: f64\[x_0, w_0\] stored, because a call",
    ],
)
def test_text_and_html_state_the_same_facts(stages, fact):
    for text in facts(stages):
        assert re.search(fact, text)


def test_each_return_has_the_type_of_what_it_returns():
    @td.jit
    def parts(x):
        if x[0, 0] > 0:
            return x[:, 0], x.T
        return x[:, 1] * 2, x.T

    assert len(re.findall(r"return x.* # f64\[x_0\], f64\[x_1, x_0\]", str(parts.inspect(X)))) == 2


def test_a_function_that_computes_nothing_is_shown():
    assert "Nothing is computed" in td.jit(lambda: None).inspect()._repr_html_()


def test_a_write_is_given_as_the_reason_for_a_temporary():
    @td.jit
    def shift(a):
        a[1:] = a[:-1] * 2

    assert "because it reads other elements of the array that it is written to" in str(shift.inspect(X))


def test_an_elementwise_function_is_one_kernel_with_nothing_unfused():
    stages = td.jit(lambda x: np.sqrt(x * x + 1)).inspect(X)
    assert "1 kernel, 0 temporary arrays, 0 calls" in str(stages)
    assert boxes(stages) == ["x", "multiply #1", "add #1", "sqrt #1", "return"]


def test_the_picture_parts_kernels_at_a_call(stages):
    titles = boxes(stages)
    call = titles.index("call sort")
    before, after = ({title.partition("#")[2] for title in part} - {""} for part in (titles[:call], titles[call:]))
    assert before and after and before.isdisjoint(after)


def test_loops_and_branches_are_drawn_with_their_ends():
    @td.jit
    def relax(x, steps):
        for _ in range(steps):
            if x[0, 0] > 0:
                x[0] += 1

    titles = [title for title in boxes(relax.inspect(X, 3)) if "loop" in title or "branch" in title]
    assert titles == ["loop", "branch", "end branch", "end loop"]


@pytest.mark.parametrize(("step", "caption"), [(np.negative, "is one kernel"), (np.sort, "the first")])
def test_the_picture_of_a_large_graph_stays_small(step, caption):
    @td.jit
    def long(x):
        for _ in "." * 40:
            x = step(x * x + x)
        return x

    stages = long.inspect(X[0])
    assert 2 < len(boxes(stages)) <= MOST_BOXES
    assert caption in stages._repr_html_()


def test_inspecting_runs_nothing_and_leaves_a_debugger_in_place():
    @td.jit
    def clear(x):
        x[...] = 0

    x, before = np.ones(3), sys.gettrace()
    clear.inspect(x)
    assert x.all() and sys.gettrace() is before
    clear(x)
    assert clear.cache_info().traces == 1


def test_a_function_without_source_is_still_shown():
    assert "Source\n  not available" in str(td.jit(eval("lambda x: x + 1")).inspect(X))


def test_a_method_is_inspected_with_its_object():
    class Model:
        weights = np.ones(70)

        @td.jit
        def forward(self, x):
            return x * self.weights

    model = Model()
    assert "self.weights: f64[" in Model.forward.inspect(model, X).signature
    with pytest.raises(TypeError, match=r"forward.inspect\(obj, ...\)"):
        model.forward.inspect(X)


def test_a_function_shows_each_trace_and_the_reason_for_it():
    @td.jit
    def scale(x, negate):
        return -x if negate else x * 2

    for x, negate in [(X, True), (X, False), (X[0].astype("f4"), False)]:
        scale(x, negate)
    for text in facts(scale):
        assert "3 traces" in text
        assert "(x: f64[x_0, x_1], negate=False) -> f64[x_0, x_1] traced because" in text
        assert "(x: f32[x_0], negate=False) -> f32[x_0] traced because" in text
        assert "assumed that negate == True" in text and "assumed that x is f64[x_0, x_1]" in text


_MEASURE = """<script>
const pixel = document.createElement("canvas").getContext("2d");
function light(colour) {
  pixel.fillStyle = colour;
  pixel.fillRect(0, 0, 1, 1);
  const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map(c => (c / 255) ** 2.2);
  return 0.05 + 0.2126 * r + 0.7152 * g + 0.0722 * b;
}
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const contrasts = all("section").flatMap(theme => all("code, .td-type, .td-keyword, text", theme).map(part => {
  const style = getComputedStyle(part);
  const pair = [part.tagName == "text" ? style.fill : style.color, getComputedStyle(theme).backgroundColor].map(light);
  return Math.max(...pair) / Math.min(...pair);
}));
const rects = all("rect").map(rect => rect.getBoundingClientRect());
const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const facts = {
  contrast: Math.min(...contrasts),
  boxes: rects.length,
  overlaps: rects.filter(a => rects.some(b => a !== b && meet(a, b))).length,
  overflows: all("text").filter(t => t.getBBox().width > t.parentNode.querySelector("rect").getBBox().width).length,
  foreign: all("section img, section script, section link, section [href], section [src]").length,
  fetched: performance.getEntriesByType("resource").length,
  folded: all("section details:not([open]) > summary").map(summary => summary.textContent.split(" (")[0]),
  texts: all(".tracedsl").map(part => part.textContent),
};
document.body.textContent = encodeURIComponent(JSON.stringify(facts));
</script>"""


@pytest.fixture(scope="module")
def browser(stages, tmp_path_factory):
    """What Chromium measures on a page that has the same output in a light and a dark theme."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on the path")
    shown = [stages, marked_up.inspect({MARKUP: X}, MARKUP), marked_up]
    output = "".join(item._repr_html_() for item in shown)
    themes = ("color: #212121; background: #fff", "color: #ddd; background: #111")
    folder = tmp_path_factory.mktemp("browser")
    sections = "".join(f'<section style="{theme}">{output}</section>' for theme in themes)
    (folder / "page.html").write_text(f'<!doctype html><meta charset="utf-8">{sections}{_MEASURE}', encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags.split(), f"--user-data-dir={folder / 'profile'}", (folder / "page.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout
    return json.loads(unquote(re.search(r"<body>([^<]*)", page)[1]))


def test_text_is_legible_in_light_and_dark_themes(browser):
    assert browser["contrast"] >= 4.5


def test_boxes_stand_apart_and_hold_their_text(browser):
    assert browser["boxes"] > 20
    assert (browser["overlaps"], browser["overflows"]) == (0, 0)


def test_machine_code_starts_folded(browser):
    assert set(browser["folded"]) == {"Graph as text", "LLVM IR", "Assembly"}


def test_the_users_text_stays_text_and_nothing_is_fetched(browser):
    assert (browser["foreign"], browser["fetched"]) == (0, 0)
    assert MARKUP in browser["texts"][1] and MARKUP in browser["texts"][2]
    assert "<script>document.title = 1</script>" in browser["texts"][1]
