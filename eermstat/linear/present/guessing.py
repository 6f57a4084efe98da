"""The chapter that tells a user how to guess a prediction: a table to add up, and a form that does it."""

import math
from itertools import product

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.linear.present.guesses import MOST_COLUMNS, GuessTables, Known, guess_tables
from eermstat.linear.present.introduction import unit_of_ratings
from eermstat.linear.present.narrator import knowledge
from eermstat.linear.present.scales import AmountScale
from eermstat.report import Note, pages
from eermstat.report.prose import counted, joined, rounded, value_in_words

_LISTED = 10  # levels of one column in the table; the form has the others too
_LISTED_TOGETHER = 30  # combinations of the columns that share a term
_MOST_POINTS = 1000  # between the lowest total in the table and the highest, and at least a tenth as many
_TOTALS = 12  # at most, in the table of what totals mean
_CURVE = 1000  # knots
_BETWEEN = " For a value between two that are listed, take an amount in between."


def guessing(scale: AmountScale, user: int, error: float) -> list[pages.Block]:
    """``error`` is the user's `AmountScale.guess_error`."""
    fit = scale.fit
    whose = f"If you know {knowledge(fit.design)[user]}: " if len(fit.users) > 1 else ""
    tables = guess_tables(fit, user)
    if tables is None:
        return [
            Note(
                f"{whose}No short table gives the best guess here. It needs more than {MOST_COLUMNS} values, or "
                "ones that cannot be taken apart. The signal weights in the last chapter give it."
            )
        ]
    result = f"typically {scale.miss(error)}" if error else "exactly right"
    quality = f"As a guess at what the model will say, that is {result}."
    if not tables.parts:
        guess = scale.guess_in_words(tables.start, np.zeros(scale.n_totals))
        return [Note(f"{whose}With nothing to go on, guess {guess} for every case. {quality}")]

    marked = [_marked(tables, group, table[..., : scale.n_totals]) for group, table in tables.parts]
    lowest = sum(amounts[:, 0].min() for _, amounts in marked)
    highest = sum(amounts[:, 0].max() for _, amounts in marked)
    spread = sum(np.ptp(amounts, axis=0).max() for _, amounts in marked)
    if not spread > 1e-9 * fit.point.unit:
        guess = scale.guess_in_words(tables.start, np.zeros(scale.n_totals))
        return [
            Note(f"{whose}What you know does not move the guess: it is {guess} for every case. {quality}")
        ]

    between = "" if all(each.is_choice for each in tables.known) else _BETWEEN
    if scale.is_linear:
        # All figures have one last digit, so that they add up.
        decimals = 2 - math.floor(math.log10(spread))
        how = f"Start from {_spelled(tables.start[0], decimals)}, and add an amount for each thing that you know."
        shown = [_amounts(scale, tables, marked, 1.0, decimals)]
    else:
        points = 10.0 ** math.floor(math.log10(_MOST_POINTS / spread))  # for 1 on the linear predictor
        how = "Add up the points for each thing that you know, and look up the total in the second table."
        if scale.n_totals > 1:
            how = _for_classes(scale, tables.start, points)
            shown = _class_points(scale, tables, marked, points)
        else:
            meanings = _meanings(scale, tables.start, lowest * points, highest * points, points)
            shown = [_amounts(scale, tables, marked, points, 0), meanings]
    how = " ".join([how, *unit_of_ratings(fit.design)])
    return [Note(f"{whose}{how}{between} {quality}"), *shown, _calculator(scale, tables)]


def _spelled(value: float, decimals: int, sign: str = "") -> str:
    value = round(value, decimals) + 0.0
    return f"{value:{sign if value else ''},.{max(decimals, 0)}f}".replace("-", "−")


def _value(known: Known, at: int) -> str:
    value = known.values.iloc[at]
    if pd.isna(value):
        return "missing"
    return value_in_words(value) if known.is_choice else rounded(value, 6)


def _marked(tables: GuessTables, group: list[int], table: Matrix) -> tuple[list[str], Matrix]:
    """The rows that one part has in the table: their values in words, and their amounts by row and total."""
    known = [tables.known[at] for at in group]
    most = min(_LISTED, max(int(_LISTED_TOGETHER ** (1 / len(group))), 2))
    marks = [sorted(each.marks[:most]) if each.is_choice else _spaced(each.marks, most) for each in known]
    rows = list(product(*marks))
    words = [joined([_value(each, at) for each, at in zip(known, row)]) for row in rows]
    return words, np.array([table[row] for row in rows])


def _spaced(marks: list[int], most: int) -> list[int]:
    return [marks[at] for at in np.linspace(0, len(marks) - 1, min(most, len(marks))).round().astype(int)]


def _amounts(
    scale: AmountScale,
    tables: GuessTables,
    marked: list[tuple[list[str], Matrix]],
    points: float,
    decimals: int,
) -> pages.Listing:
    names = []
    cells = []
    for (group, table), (words, amounts) in zip(tables.parts, marked):
        known = [tables.known[at] for at in group]
        names.append(joined([str(each.column) for each in known]))
        lines = [
            f"{value}: {_spelled(points * each, decimals, '+')}" for value, each in zip(words, amounts[:, 0])
        ]
        if all(each.is_choice for each in known) and (more := math.prod(table.shape[:-1]) - len(lines)):
            lines.append(f"… and {counted(more, 'other value')}")
        cells.append(lines)
    heading = "Its value, and what to add" if scale.is_linear else "Its value, and its points"
    return pages.Listing(pd.DataFrame({"What you know": names, heading: cells}))


def _class_points(
    scale: AmountScale, tables: GuessTables, marked: list[tuple[list[str], Matrix]], points: float
) -> list[pages.Listing]:
    """A table for each part, with a column for each class."""
    found = []
    for (group, _), (words, amounts) in zip(tables.parts, marked):
        by_class = dict(zip(scale.classes, points * amounts.T))
        cells = {name: [_spelled(each, 0, "+") for each in column] for name, column in by_class.items()}
        heading = joined([str(tables.known[at].column) for at in group])
        found.append(pages.Listing(pd.DataFrame({heading: words} | cells), by_class))
    return found


def _for_classes(scale: AmountScale, start: Vector, points: float) -> str:
    starts = [f"{name} from {_spelled(points * each, 0)}" for name, each in zip(scale.classes, start)]
    return (
        f"Each outcome has its own points. Start {joined(starts)}, and add the points for each thing that you know. "
        f"The one with most is the likeliest, and each lead of {rounded(points * math.log(2), 2)} makes it twice as "
        "likely as another."
    )


def _meanings(
    scale: AmountScale, start: Vector, lowest: float, highest: float, points: float
) -> pages.Listing:
    """What some round totals come to."""
    steps = (first * 10**power for power in range(4) for first in (1, 2, 5))
    step = next(each for each in steps if highest - lowest <= each * (_TOTALS - 2))
    totals = step * np.arange(math.floor(lowest / step), math.ceil(highest / step) + 1)
    totals = totals[start[0] + totals / points > scale.fit.setup.loss.lowest]
    table = {
        "Total of points": [_spelled(total, 0, "+") for total in totals],
        "Your guess": [scale.guess_in_words(start, np.array([total / points])) for total in totals],
    }
    return pages.Listing(pd.DataFrame(table))


def _calculator(scale: AmountScale, tables: GuessTables) -> pages.Calculator:
    questions = []
    for each in tables.known:
        values = [_value(each, at) for at in range(len(each.values))] if each.is_choice else list(each.values)
        questions.append(pages.Question(str(each.column), values, values[each.usual]))
    parts = [(group, table[..., : scale.n_totals]) for group, table in tables.parts]
    before, after = scale.guess_words()
    sentence = f"Your best guess is {before}", f"{after}."
    if scale.n_totals > 1:
        return pages.Calculator(questions, tables.start, parts, sentence, classes=scale.classes)
    if scale.is_linear:
        return pages.Calculator(questions, tables.start[:1], parts, sentence)
    lowest = sum(table.min() for _, table in parts)
    highest = sum(table.max() for _, table in parts)
    totals = np.linspace(lowest, highest, _CURVE)
    totals = totals[tables.start[0] + totals > scale.fit.setup.loss.lowest]
    return pages.Calculator(questions, [0.0], parts, sentence, (totals, scale.guessed(tables.start, totals)))
