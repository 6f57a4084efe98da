"""What a summary points out about a model of classes: a signal on the wrong scale, and too many small groups."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from eermstat.formula import Design, Rows
from eermstat.inputs.frames import in_memory
from eermstat.inputs.names import quote

# With an effect for each group of T cases, the other log-odds are too large by a share of about 1 / (T - 1).
SMALL_GROUP = 20
MANY_GROUPS = 10


def chance_signals(design: Design, rows: Rows) -> Iterator[str]:
    """A logistic model follows a signal on the scale of log-odds, so a probability should be given as those."""
    numbers = {number for signal in design.signals for number in signal.evaluated} - set(
        design.features.evaluated
    )
    for variable in (design.evaluated[number] for number in sorted(numbers)):
        columns = [each for each in rows.data.columns if str(each) == variable.expression.head]
        if variable.expression.kind != "column" or variable.levels is not None or not columns:
            continue
        values = pd.to_numeric(in_memory(rows.frame(columns)).iloc[:, 0], errors="coerce").dropna()
        if not (len(values) and values.min() >= 0 and values.max() <= 1):
            continue
        inside = (values > 0) & (values < 1)
        if inside.any():
            chance = _written(variable) if inside.all() else f"pmin(pmax({_written(variable)}, 0.01), 0.99)"
            yield (
                f"If {variable.name} is a probability, write qlogis({chance}) for it: the fit follows a signal on the "
                "scale of log-odds."
            )


def small_groups(design: Design, rows: Rows, conditional: bool) -> Iterator[str]:
    """The incidental parameters problem. With ``conditional``, the response suits the conditional logit."""
    cases = rows.count * rows.mean_weight if design.response.trials else rows.cases
    terms = [term for term in design.features.terms if term != "Intercept"]
    numbers = {*design.features.evaluated, *(design.known.evaluated if design.known else ())}
    for variable in (design.evaluated[number] for number in sorted(numbers)):
        groups = len(variable.levels or ())
        has_effects = variable.name in terms or any(
            term.name == variable.name for term in design.fixed_effects
        )
        others = [term for term in terms if term != variable.name]
        if not (has_effects and others and groups >= MANY_GROUPS and cases < SMALL_GROUP * groups):
            continue
        yield (
            f"{variable.name} has only {cases / groups:.2g} cases for each level, so estimating the levels' effects "
            "biases the other weights away from zero, however many levels there are."
        )
        if conditional:
            formula = _conditional_logit(design, variable)
            yield f"The conditional logit has no such bias: with no family, and that term not in known, fit {formula}."


def _conditional_logit(design: Design, groups: Any) -> str:
    response = design.response
    event = (
        response.text if response.positive in (None, True) else f"{response.text} == {response.positive!r}"
    )
    terms = [term for term in design.features.expanded.split(" + ") if term.strip("`") != groups.name]
    features = " + ".join([*terms, f"strata({_written(groups)})"])
    return " | ".join([f"Surv(1, {event}) ~ {features}", *(signal.text for signal in design.signals)])


def _written(variable: Any) -> str:
    """As a formula must have it."""
    return quote(variable.name) if variable.expression.kind == "column" else variable.name
