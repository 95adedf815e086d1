"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda x: x.name)
def test_a_pages_examples_run_and_print_what_it_shows(page, tmp_path, capsys, monkeypatch):
    """A text block right after an example is its output, in which `...` stands for anything."""
    examples = EXAMPLE.findall(page.read_text())
    script = tmp_path / "example.py"
    script.write_text("\n".join(code for code, _ in examples))
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    printed = " ".join(capsys.readouterr().out.split())
    for _, shown in examples:
        pieces = (re.escape(" ".join(piece.split())) for piece in shown.split("..."))
        assert re.search(".*".join(pieces), printed), shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
