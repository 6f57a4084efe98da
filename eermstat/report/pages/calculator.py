"""The form of a `Calculator`. Its tables go with it as JSON, in which the page's script looks values up."""

import json
from typing import Any

import numpy as np

from eermstat.report.formats.html import attribute, escape
from eermstat.report.pages.blocks import Calculator, Question

_DIGITS = 12


def render_calculator(calculator: Calculator) -> str:
    """It is hidden until the script runs, so the page must say the same in a table."""
    model = {
        "knots": [_knots(each) for each in calculator.questions],
        "start": _numbers(calculator.start),
        "parts": [{"questions": list(at), "table": _numbers(table)} for at, table in calculator.parts],
        "curve": calculator.curve and [_numbers(each) for each in calculator.curve],
        "classes": list(calculator.classes),
        "sentence": calculator.sentence,
    }
    fields = "".join(map(_field, calculator.questions))
    return (
        f'<form class="calculator" autocomplete="off" hidden data-model={attribute(json.dumps(model))}>'
        f'<h3>Try it on a case</h3><div>{fields}</div><p class="answer"><output></output></p></form>'
    )


def _knots(question: Question) -> list[float] | None:
    if question.is_choice:
        return None
    return _numbers(question.values[:-1] if question.may_be_blank else question.values)


def _field(question: Question) -> str:
    if question.is_choice:
        options = "".join(
            f"<option{' selected' * (each == question.usual)}>{escape(each)}</option>"
            for each in question.values
        )
        control = f'<span class="choice"><span aria-hidden="true"></span><select>{options}</select></span>'
    else:
        blank = ' placeholder="missing"' * question.may_be_blank
        control = f'<input type="number" step="any" value="{question.usual:.12g}"{blank}>'
    return f"<label><span>{escape(question.name)}</span>{control}</label>"


def _numbers(values: Any) -> Any:
    """Nested lists of numbers, without needless digits."""
    return np.vectorize(lambda value: float(f"{value:.{_DIGITS}g}"))(values).tolist()
