"""Run vignettes and write their copies, with output and figures, into docs/vignettes.

``python docs/render_vignettes.py [NAME ...]`` renders the named vignettes, or all of them.
"""

import contextlib
import io
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parents[1]


def cells(script: Path) -> Iterator[tuple[bool, str, int]]:
    """For each cell of a percent-format script: whether it is prose, its text, and the lines before it."""
    source = script.read_text(encoding="utf-8")
    for cell in re.finditer(r"^# %%(.*)\n((?:(?!# %%).*\n)*)", source, re.MULTILINE):
        prose = "[markdown]" in cell[1]
        text = re.sub(r"^# ?", "", cell[2], flags=re.MULTILINE) if prose else cell[2]
        yield prose, text.rstrip(), source.count("\n", 0, cell.start(2))


def render(script: Path, folder: Path) -> Path:
    """Run ``script`` and write its page and figures into ``folder``."""
    plt.switch_backend("agg")
    plt.close("all")
    namespace = {"__name__": "__main__", "__file__": str(script)}
    blocks: list[str] = []
    images: dict[str, bytes] = {}
    for prose, text, offset in cells(script):
        if prose:
            blocks.append(text)
            continue
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile("\n" * offset + text, script, "exec"), namespace)
        blocks.append(f"```python\n{text}\n```")
        if output.getvalue():
            blocks.append(f"```text\n{output.getvalue().rstrip()}\n```")
        for number in plt.get_fignums():
            name, image = f"{script.stem}-{len(images) + 1}.png", io.BytesIO()
            plt.figure(number).savefig(image, dpi=110, metadata={"Software": None})
            images[name] = image.getvalue()
            blocks.append(f"![Plot drawn by the code above]({name})")
        plt.close("all")
    blocks.append(f"This page is the output of `vignettes/{script.name}`.")

    folder.mkdir(exist_ok=True)
    for stale in folder.glob(f"{script.stem}-*.png"):
        stale.unlink()
    for name, content in images.items():
        (folder / name).write_bytes(content)
    page = folder / f"{script.stem}.md"
    page.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    return page


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(script.stem for script in (ROOT / "vignettes").glob("*.py")):
        print(render(ROOT / "vignettes" / f"{name}.py", ROOT / "docs" / "vignettes"))
