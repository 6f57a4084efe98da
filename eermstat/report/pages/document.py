"""What both pages have: findings, controls, plots, and the full summary."""

import html
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

from eermstat.report.cells import one_line
from eermstat.report.formats.html import escape
from eermstat.report.pages.pictures import Draw, picture
from eermstat.report.summary import Summary


def write(
    file: str | Path,
    kind: str,
    *,
    title: str,
    summary: Summary,
    findings: Sequence[str],
    plots: Mapping[str, Draw] | None,
    image: str,
    data: Mapping[str, object],
) -> Path:
    """Write the page whose controls are in ``<kind>.html`` and ``<kind>.js``, and which shows ``data``."""
    figures = [
        f"<figure>{picture(draw).tag(caption)}<figcaption>{escape(caption)}</figcaption></figure>"
        for caption, draw in (plots or {}).items()
    ]
    page = Template(_asset("page.html")).substitute(
        title=html.escape(one_line(title or summary.title)),
        style=_asset("page.css"),
        findings="".join(f"<li>{escape(finding)}</li>" for finding in findings),
        controls=Template(_asset(f"{kind}.html")).substitute(image=image),
        figures="".join(figures),
        summary=summary.as_html(),
        # With no "<" left in it, no name can end the script element.
        data=json.dumps(data, ensure_ascii=False, allow_nan=False).replace("<", "\\u003c"),
        script=_asset("page.js") + _asset(f"{kind}.js"),
    )
    path = Path(file).expanduser()
    path.write_text(page, encoding="utf-8")
    return path


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
