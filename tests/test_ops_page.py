"""docs/ops.md says what the registry does. To mend a failure, run `python -m tools.list_ops`."""

import re

import numpy as np

from tools.list_ops import PAGE, page, statuses


def test_the_page_of_ops_is_current():
    text = PAGE.read_text()
    if np.__version__.startswith(re.search(r"for NumPy (\d+\.\d+\.)", text)[1]):
        assert text == page()
    # Other versions of NumPy have other names, and those that they share must agree.
    sections = dict(re.findall(r"^## (.*)\n\n((?:.+\n)+)", text, re.MULTILINE))
    for title, names in statuses().items():
        for status, listed in re.findall(r"- \*\*(.*?)\*\*: ([^*]*)\n", sections[title]):
            assert [name for name in re.findall(r"`(\w+)`", listed) if names.get(name, status) != status] == []
