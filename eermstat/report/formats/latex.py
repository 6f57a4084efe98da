"""A summary as LaTeX. The fragment needs the booktabs package and no other."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from eermstat.report.cells import one_line
from eermstat.report.formats.layout import panels, span, wrap
from eermstat.report.sections import Note, Section, TextColumn, rows

WIDTH = 88  # characters of \small type across a page, about
LINES = 40  # a tabular cannot break across pages, so a longer table is set as several

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,iftex}
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \usepackage{lmodern}
\else
  \usepackage{fontspec}
  \IfFontExistsTF{Noto Sans CJK JP}{\newfontfamily\cjk{Noto Sans CJK JP}}{}
\fi
\providecommand{\cjk}{}
\begin{document}
"""
_CJK = re.compile(r"[\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef]+")
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi"
_GREEK += " mathit{o} pi rho varsigma sigma tau upsilon phi chi psi omega"
_MATHS = {chr(ord("α") + i): name for i, name in enumerate(_GREEK.split())} | {
    **{"Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma"},
    **{"Φ": "Phi", "Ψ": "Psi", "Ω": "Omega", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx"},
    **{"∞": "infty", "∈": "in", "∉": "notin", "⇒": "Rightarrow", "√": "surd", "∧": "wedge", "∨": "vee"},
}
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: rf"\ensuremath{{\{name}}}" for character, name in _MATHS.items()}
    | {chr(ord("₀") + digit): rf"\textsubscript{{{digit}}}" for digit in range(10)}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r'\texttt{"}',
        "−": r"\ensuremath{-}",
    }
)


def escape(text: str) -> str:
    escaped = unicodedata.normalize("NFC", one_line(text)).translate(_ESCAPES)
    # Doubled marks would join into one, and a row's leading [ or * would be read as part of the last \\.
    return re.sub(r"^(?=\s*[\[*])", "{}", re.sub(r"([-,])(?=\1)", r"\1\\kern0pt", escaped))


def render(title: str, sections: Sequence[Section]) -> str:
    blocks = [
        r"\begingroup\small\setlength{\parindent}{0pt}\setlength{\tabcolsep}{4pt}",
        rf"{{\large\bfseries {escape(title)}\par}}",
    ]
    for section in sections:
        blocks.append(r"\medskip")
        if isinstance(section, Note):
            blocks.append(escape(section.text) + r"\par")
            continue
        if section.title:
            blocks.append(rf"\textbf{{{escape(section.title)}}}\par\nopagebreak\smallskip")
        blocks += _tabulars(section.columns())
    return "\n".join([*blocks, r"\endgroup", ""])


def document(fragment: str) -> str:
    return _PREAMBLE + _CJK.sub(r"{\\cjk \g<0>}", fragment) + "\\end{document}\n"


def _tabulars(table: list[TextColumn]) -> Iterator[str]:
    for columns, widths in panels(table, WIDTH):
        page = max(span(widths), WIDTH)
        alignment = "".join(
            rf"p{{{size / page:.2f}\linewidth}}" if size < column.width else "lr"[column.numeric]
            for column, size in zip(columns, widths)
        )
        header = [column.header for column in columns]
        head = [_row(header, columns), r"\midrule"] if any(header) else []
        for part in _pages(rows(columns), widths):
            body = [_row(row, columns) for row in part]
            lines = [
                rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
                r"\toprule",
                *head,
                *body,
                r"\bottomrule",
            ]
            yield "\n".join([*lines, r"\end{tabular}\par\smallskip"])


def _pages(body: list[tuple[str, ...]], widths: list[int]) -> list[list[tuple[str, ...]]]:
    pages: list[list[tuple[str, ...]]] = [[]]
    used = 0
    for row in body:
        if used >= LINES:
            pages.append([])
            used = 0
        pages[-1].append(row)
        used += max(map(len, map(wrap, row, widths)))
    return pages


def _row(cells: Sequence[str], columns: list[TextColumn]) -> str:
    signed = (
        re.sub(r"^-(?=\d|inf)", "−", cell) if column.numeric else cell for cell, column in zip(cells, columns)
    )
    return " & ".join(map(escape, signed)) + r" \\"
