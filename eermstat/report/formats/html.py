"""A summary as an HTML fragment, for a notebook or a page. Every cell is escaped."""

import html
from collections.abc import Sequence

from eermstat.report.cells import one_line
from eermstat.report.sections import Facts, Note, Section, Table, rows

# Colours are inherited, so that the summary suits a light or a dark notebook.
_STYLE = """<style>
.eermstat { max-width: 60em; font-variant-numeric: tabular-nums; }
.eermstat h4 { margin: 1.2em 0 .3em; }
.eermstat .facts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(22em, 100%), 1fr));
  gap: 0 2.5em; margin: .4em 0; }
.eermstat .facts div { display: flex; justify-content: space-between; gap: 1em; padding: .2em 0;
  border-bottom: 1px solid #8883; }
.eermstat .facts .long { grid-column: 1 / -1; justify-content: start; }
.eermstat .facts span:first-child { opacity: .75; }
.eermstat .scroll { overflow-x: auto; }
.eermstat table { border-collapse: collapse; margin: .4em 0; }
.eermstat th, .eermstat td { padding: .25em .7em; text-align: left; border-bottom: 1px solid #8883; }
.eermstat thead th { border-bottom: 1px solid #888; }
.eermstat td, .eermstat .facts span { white-space: pre-wrap; }
.eermstat table .number { text-align: right; white-space: nowrap; }
</style>"""


def escape(text: object) -> str:
    return html.escape(one_line(text), quote=False)


def attribute(text: object) -> str:
    """The value of an attribute, with its quotes."""
    return f'"{html.escape(one_line(text))}"'


def render(title: str, sections: Sequence[Section]) -> str:
    # The two "ignore" classes keep a notebook from reading $x$ as mathematics.
    parts = ['<div class="eermstat tex2jax_ignore mathjax_ignore">', _STYLE, f"<h3>{escape(title)}</h3>"]
    for section in sections:
        if isinstance(section, Note):
            parts.append(f"<p>{escape(section.text)}</p>")
            continue
        if section.title:
            parts.append(f"<h4>{escape(section.title)}</h4>")
        parts.append(_facts(section) if isinstance(section, Facts) else _table(section))
    return "\n".join([*parts, "</div>"])


def _facts(facts: Facts) -> str:
    pairs = (
        ('<div class="long">' if len(label + value) > 44 else "<div>")
        + f"<span>{escape(label)}</span> <span>{escape(value)}</span></div>"
        for label, value in facts.pairs()
    )
    return "\n".join(['<div class="facts">', *pairs, "</div>"])


def _table(table: Table) -> str:
    columns = table.columns()
    classes = [' class="number"' if column.numeric else "" for column in columns]

    def row(tag: str, cells: Sequence[str]) -> str:
        return (
            "<tr>" + "".join(f"<{tag}{c}>{escape(cell)}</{tag}>" for c, cell in zip(classes, cells)) + "</tr>"
        )

    head = row("th", [column.header for column in columns])
    body = "\n".join(row("td", cells) for cells in rows(columns))
    return f'<div class="scroll"><table>\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody>\n</table></div>'
