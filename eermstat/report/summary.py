"""One description of a summary, and its four formats."""

from collections.abc import Sequence
from dataclasses import dataclass

from eermstat.report.formats import html, latex, markdown, text
from eermstat.report.sections import Section


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A titled list of sections. It prints as text, and shows as HTML in a notebook.

    Parameters
    ----------
    title : str
        The heading of the whole.
    sections : sequence of Facts, Table or Note
        What is shown, in order.

    Examples
    --------
    >>> import pandas as pd
    >>> from eermstat.report import Table
    >>> weights = pd.DataFrame({"coef": [1.5, -0.25]}, index=["a|b", "x"])
    >>> print(Summary("A fit", [Table("", weights)]).as_markdown())
    ### A fit
    <BLANKLINE>
    |  | coef |
    | :--- | ---: |
    | a\\|b | 1.5000 |
    | x | -0.2500 |
    <BLANKLINE>
    """

    title: str
    sections: Sequence[Section]

    def as_text(self) -> str:
        """Plain text, about 88 columns wide."""
        return text.render(self.title, self.sections)

    def as_html(self) -> str:
        """An HTML fragment with its own styles."""
        return html.render(self.title, self.sections)

    def as_markdown(self) -> str:
        """Markdown with pipe tables."""
        return markdown.render(self.title, self.sections)

    def as_latex(self, standalone: bool = False) -> str:
        """LaTeX that needs the booktabs package.

        Parameters
        ----------
        standalone : bool
            Give a whole document, and not a fragment to ``\\input``.

        Notes
        -----
        pdfLaTeX sets Latin and Greek letters. Other scripts need XeLaTeX and a font that has them. The
        whole document sets Chinese, Japanese and Korean in Noto Sans CJK JP, where that is installed.
        """
        fragment = latex.render(self.title, self.sections)
        return latex.document(fragment) if standalone else fragment

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
