import doctest
import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```(?:\n\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
# What these pages show after an example is what it prints; "..." stands for any text.
SHOW_EXACT_OUTPUT = {"README.md", "first_fit.md", "rules.md", "summary.md"}
LENIENCY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_top_to_bottom(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EERMSTAT_DATA", raising=False)
    source = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(source):
        # Blank lines in front make a traceback point at the page's own line.
        code = "\n" * source.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        exec(compile(code, page, "exec"), namespace)
        plt.close("all")
        printed = capsys.readouterr().out
        if block[3] and page.name in SHOW_EXACT_OUTPUT:
            assert doctest.OutputChecker().check_output(block[3], printed, LENIENCY), printed
