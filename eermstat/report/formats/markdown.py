"""A summary as Markdown, with pipe tables."""

import re
from collections.abc import Sequence

from eermstat.report.cells import one_line
from eermstat.report.sections import Note, Section, TextColumn, rows

# Only what could be read as markup is escaped, so that the source stays readable.
_MARKUP = re.compile(
    r"""[\\`|${]
      | (?<!\s)[*~] | [*~](?!\s)
      | (?<![^\W_])_ | _(?![^\W_])
      | <(?![\s=]|[\d.e-]+$) | &(?=\#?\w+;) | (?<=\])[(\[:] | \#(?=\s*$)
      | ^[>\#] | ^[-+=] (?![\d.]|inf) | ^\d+[.)](?!\S)""",
    re.VERBOSE,
)
# A backslash before these is understood in some dialects only.
_ENTITIES = {"<": "&lt;", "&": "&amp;", "$": "&#36;", "~": "&#126;", ":": "&#58;", "=": "&#61;"}


def escape(text: str) -> str:
    def disarm(found: re.Match[str]) -> str:
        digits, mark = found[0][:-1], found[0][-1]
        return digits + _ENTITIES.get(mark, "\\" + mark)

    return _MARKUP.sub(disarm, one_line(text))


def render(title: str, sections: Sequence[Section]) -> str:
    blocks = [f"### {escape(title)}"]
    for section in sections:
        if isinstance(section, Note):
            blocks.append(escape(section.text.strip()))
            continue
        if section.title:
            blocks.append(f"#### {escape(section.title)}")
        blocks.append(_table(section.columns()))
    return "\n\n".join(blocks) + "\n"


def _table(columns: list[TextColumn]) -> str:
    if not columns:
        return ""
    header = [escape(column.header) for column in columns]
    rule = ["---:" if column.numeric else ":---" for column in columns]
    body = [list(map(escape, row)) for row in rows(columns)]
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, rule, *body])
