"""Run the README's first example, and save its plot as docs/readme.png."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent

if __name__ == "__main__":
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    plt.switch_backend("agg")
    exec(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0], {})
    plt.gcf().set_size_inches(6.4, 2.8)
    plt.savefig(DOCS / "readme.png", dpi=100, metadata={"Software": None})
