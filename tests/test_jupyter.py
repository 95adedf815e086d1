"""Notebooks and editing sessions, in real kernels."""

import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import tracedsl as td

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))


def client_of(notebook, folder, **options):
    return NotebookClient(notebook, timeout=500, resources={"metadata": {"path": str(folder)}}, **options)


def environment(folder):
    return os.environ | {"PYTHONPATH": str(Path(td.__file__).parent.parent), "IPYTHONDIR": str(folder)}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_without_errors_or_warnings(path, tmp_path):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Notebooks are kept without their outputs."
    client_of(notebook, tmp_path).execute(env=environment(tmp_path))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output.text for output in outputs if output.get("name") == "stderr" and "Warning" in output.text]
    assert any({"text/html", "image/png"} & output.get("data", {}).keys() for output in outputs)


class Session:
    def __init__(self, client, folder):
        self.client, self.folder, self.saves = client, folder, 0

    def outputs(self, source):
        self.client.nb.cells.append(cell := nbformat.v4.new_code_cell(source))
        return self.client.execute_cell(cell, len(self.client.nb.cells) - 1).outputs

    def run(self, source):
        """The cell's value as text."""
        outputs = self.outputs(source)
        assert all(output.output_type == "execute_result" for output in outputs), outputs
        return "".join(output.data["text/plain"] for output in outputs)

    def traceback(self, source):
        return re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(self.outputs(source)[-1].traceback))

    def save(self, name, text):
        path = self.folder / f"{name}.py"
        path.write_text(text)
        self.saves += 1
        later = path.stat().st_mtime + 2 * self.saves  # Python and IPython see an edit by the file's time.
        os.utime(path, (later, later))


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("session")
    client = client_of(nbformat.v4.new_notebook(), folder, allow_errors=True)
    with client.setup_kernel(env=environment(folder)):
        session = Session(client, folder)
        session.run("import importlib, numpy as np, tracedsl as td\nx = np.arange(3)")
        yield session


def test_rerunning_any_cell_changes_the_result(session):
    session.run("GAIN = 2\ndef helper(x):\n    return x + 1")
    session.run("@td.jit\ndef f(x):\n    return helper(x) * GAIN")
    assert session.run("f(x).tolist()") == "[2, 4, 6]"
    assert session.run("GAIN = np.array([1, 10, 100])\nf(x).tolist()") == "[1, 20, 300]"
    assert session.run("GAIN[0] = 7\nf(x).tolist()") == "[7, 20, 300]"
    session.run("@td.jit\ndef helper(x):\n    return -x if x[1] > 0 else x")
    assert session.run("f(x).tolist()") == "[0, -10, -200]"
    session.run("@td.jit\ndef helper(x):\n    return x * x")
    assert session.run("f(x).tolist()") == "[0, 10, 400]"
    session.run("old = f\n@td.jit\ndef f(x):\n    return helper(x) + GAIN")
    assert session.run("f(x).tolist(), old(x).tolist()") == "([7, 11, 104], [0, 10, 400])"


def test_a_cell_with_magics_and_await_compiles(session):
    session.run("import asyncio")
    cell = "_ = %pwd\nawait asyncio.sleep(0)\n@td.jit\ndef g(x):\n    return x if x[1] > 5 else -x\ng(x).tolist()"
    assert session.run(cell) == "[0, -1, -2]"


@pytest.mark.parametrize(
    ("line", "error"),
    [("x[x + 9]", "IndexError"), ("x + np.ones(7)", "ValueError"), ("id(x)", "TraceError")],
)
def test_a_traceback_points_into_the_cell(session, line, error):
    session.run(f"@td.jit\ndef failing(x):\n    x = x + 1\n    return {line}")
    text = session.traceback("failing(x)")
    assert re.search(rf"Cell In\[\d+\], line 4.*-> 4 +return {re.escape(line)}.*{error}", text, re.DOTALL), text
    assert os.path.dirname(td.__file__) not in text


def test_functions_and_stages_display_as_html_and_text(session):
    session.run("@td.jit\ndef shown(x):\n    half = x / 2\n    return half")
    for cell, fact in [("shown.inspect(x)", "half: f64[x_0]"), ("shown", "1 trace"), ("shown.inspect(x).loops", "for")]:
        data = session.outputs(cell)[0].data
        assert fact in data["text/plain"] and fact in re.sub("<[^>]*>", "", data["text/html"])


MODULE = """{head}
import tracedsl as td

def helper(x):
    if x[1] > 0:
        return x + {offset}
    return x

@td.jit
def f({parameters}):
    return helper(x) * {gain}

class Model:
    @td.jit
    def forward(self, x):
        return x * {gain}
"""


@pytest.mark.parametrize("mode", ["2", "2 --full"])
def test_autoreload_reaches_every_reference(session, mode):
    name = f"edited{len(mode)}"
    parts = {"head": "", "offset": 1, "parameters": "x, unused=0", "gain": 2}
    session.save(name, MODULE.format(**parts))
    session.run("%reload_ext autoreload\nimportlib.invalidate_caches()")
    session.run(f"%autoreload {mode}")
    session.run(f"import {name} as module\nfrom {name} import f, Model\nmodel = Model()\nbound = model.forward")
    session.run("outer = td.jit(lambda x: f(x) + 0)\nlisted = [f]")
    edits = [{}, {"offset": 5}, {"gain": 3}, {"parameters": "x"}, {"head": "\n\n# Moved.", "offset": 6}]
    for edit in [*edits, {"parameters": "x, by=4", "gain": "4"}]:
        parts |= edit
        session.save(name, MODULE.format(**parts))
        gain = int(parts["gain"])
        results = session.run("[int(g(x)[1]) for g in (f, module.f, listed[0], outer, model.forward, bound)]")
        assert results == str([(1 + parts["offset"]) * gain] * 4 + [gain] * 2), edit
