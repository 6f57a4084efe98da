"""What a page is made of, besides the `Facts`, `Table` and `Note` of a summary."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from eermstat.report.sections import Section


@dataclass(frozen=True)
class Findings:
    """Sentences, as a list that stands out.

    Examples
    --------
    >>> Findings(["Age matters most."]).sentences
    ['Age matters most.']
    """

    sentences: Sequence[str]


@dataclass(frozen=True)
class Plot:
    """A plot with its caption. ``draw`` draws on the axes that it is given.

    Examples
    --------
    >>> Plot("A line", lambda ax: ax.plot([0, 1])).caption
    'A line'
    """

    caption: str
    draw: Callable[[Axes], object]


@dataclass(frozen=True, eq=False, repr=False)
class Listing:
    """A table for a lay reader.

    Parameters
    ----------
    frame : pandas.DataFrame
        The cells, as text. A cell that is a list has a line for each item. The index is not shown.
    amounts : mapping
        For a column of figures, the numbers behind them. It is aligned right, and sorts by these.
    bars : mapping
        For a column, the length of a bar in each row, from 0 to 1.
    outcomes : sequence of str, optional
        Each row's outcome. With these the reader can sort the rows, and filter them by words and by outcome.
    ordered : bool
        Whether a row prevails over those after it. A filter then says which of the hidden rows come first.

    Examples
    --------
    >>> len(Listing(pd.DataFrame({"Input": ["age"], "Size": ["3%"]}), bars={"Size": [1.0]}).frame)
    1
    """

    frame: pd.DataFrame
    amounts: Mapping[str, ArrayLike] = field(default_factory=dict)
    bars: Mapping[str, ArrayLike] = field(default_factory=dict)
    outcomes: Sequence[str] | None = None
    ordered: bool = False


@dataclass(frozen=True)
class Scorecard:
    """Questions that the reader answers for one case. The page adds up the points of the answers.

    ``questions`` has each one's text, and its answers with their points. ``verdict`` says what a total means.

    Examples
    --------
    >>> Scorecard([("age", [("under 25", 2), ("25 or more", 0)])], lambda total: "Refused." * (total > 1)).totals
    [0, 2]
    """

    questions: Sequence[tuple[str, Sequence[tuple[str, int]]]]
    verdict: Callable[[int], str]

    @property
    def totals(self) -> list[int]:
        """Every total that can come up. A question that is not answered adds nothing."""
        totals = {0}
        for _, answers in self.questions:
            totals |= {total + points for total in totals for _, points in answers}
        return sorted(totals)


@dataclass(frozen=True)
class Question:
    """A field of a `Calculator`, which starts at ``usual``.

    Its ``values`` are texts to choose from, or rising numbers, between which the reader may type any other. A last
    number that is NaN lets the reader leave the field blank.

    Examples
    --------
    >>> Question("age", [18, 90], 40).is_choice
    False
    """

    name: str
    values: Sequence[Any]
    usual: Any

    @property
    def is_choice(self) -> bool:
        return isinstance(self.usual, str)

    @property
    def may_be_blank(self) -> bool:
        return not self.is_choice and math.isnan(self.values[-1])


@dataclass(frozen=True, eq=False)
class Calculator:
    """A form that adds up amounts for a case, and says what their total comes to.

    Parameters
    ----------
    questions : sequence of Question
    start : sequence of float
        The total before anything is added: one number, or one for each class.
    parts : sequence of (positions, array)
        What is added. Each array has an axis for each of the questions at those positions, and a last one as long as
        ``start``. Between two numbers it is interpolated.
    sentence : (str, str)
        The words before and after the result.
    curve : (totals, results), optional
        Turns the total into the result, by interpolation.
    classes : sequence of str
        With these the totals are logits, and the result is each class's chance.

    Examples
    --------
    >>> Calculator([Question("age", [0, 100], 40)], [5], [([0], [[0], [2]])], ("Guess ", " kg.")).start
    [5]
    """

    questions: Sequence[Question]
    start: ArrayLike
    parts: Sequence[tuple[Sequence[int], ArrayLike]]
    sentence: tuple[str, str]
    curve: tuple[ArrayLike, ArrayLike] | None = None
    classes: Sequence[str] = ()


@dataclass(frozen=True)
class Stop:
    """What a `Slider` shows at one position.

    ``mark`` is its place on the slider's plot: ``(x, y)`` for a ring, or ``(x, None)`` for an upright line.

    Examples
    --------
    >>> Stop("Two rules", [], mark=(2, 0.9)).title
    'Two rules'
    """

    title: str
    blocks: Sequence["Block"]
    mark: tuple[float, float | None] | None = None


@dataclass(frozen=True)
class Slider:
    """Stops from left to right, of which the reader sees one at a time, beginning with ``chosen``.

    Examples
    --------
    >>> Slider(("fewer", "more"), [Stop("One", []), Stop("Two", [])], chosen=1).ends
    ('fewer', 'more')
    """

    ends: tuple[str, str]
    stops: Sequence[Stop]
    chosen: int
    plot: Plot | None = None


Block = Section | Findings | Plot | Listing | Scorecard | Calculator | Slider
