import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
RENDERER = runpy.run_path(str(ROOT / "docs" / "render_vignettes.py"))
each_vignette = pytest.mark.parametrize("script", sorted(ROOT.glob("vignettes/*.py")), ids=lambda s: s.stem)


@each_vignette
def test_a_vignette_runs_without_the_papers_data(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EERMSTAT_DATA", raising=False)
    page = RENDERER["render"](script, tmp_path).read_text(encoding="utf-8")
    assert page.startswith("# ") and "```text" in page


@each_vignette
def test_the_rendered_copy_is_that_of_the_script(script):
    page = (ROOT / "docs" / "vignettes" / f"{script.stem}.md").read_text(encoding="utf-8")
    stale = [text for _, text, _ in RENDERER["cells"](script) if text not in page]
    assert not stale, f"run python docs/render_vignettes.py {script.stem}"


def test_output_and_figures_follow_their_cell(tmp_path):
    script = tmp_path / "tiny.py"
    first = "import matplotlib.pyplot as plt\nx = 6\nplt.plot([x])"
    script.write_text(f"# %% [markdown]\n# # Title\n#\n# Words.\n\n# %%\n{first}\n\n# %%\nprint(x * 7)\n")
    assert RENDERER["render"](script, tmp_path).read_text().split("\n\n")[:-1] == [
        *("# Title", "Words.", f"```python\n{first}\n```", "![Plot drawn by the code above](tiny-1.png)"),
        *("```python\nprint(x * 7)\n```", "```text\n42\n```"),
    ]
    assert (tmp_path / "tiny-1.png").read_bytes().startswith(b"\x89PNG")
