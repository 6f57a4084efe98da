"""From ``show=`` to the inputs that join every signal, and to the design of a fit that shows them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from eermstat.core.geometry.showing import InputTerm, Showing, revealed
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import EERMError
from eermstat.formula import Design, Part, variables_by_feature
from eermstat.inputs.arguments import whole_number
from eermstat.inputs.levels import listing
from eermstat.inputs.names import quote


def input_terms(design: Design) -> list[InputTerm]:
    """For each term of the features, the columns of the data that a user would have to be shown."""
    features = design.features
    seen = set.intersection(*(set(signal.evaluated) for signal in design.signals))
    labels = {str(label): label for label in features.variables}
    variables = list(variables_by_feature(design))
    terms = []
    for positions in features.terms.values():
        unseen = sorted({number for at in positions for number in variables[at]} - seen)
        names = (name for number in unseen for name in design.evaluated[number].expression.columns())
        terms.append(
            InputTerm(tuple(labels[name] for name in dict.fromkeys(names)), features.columns[positions])
        )
    return terms


def with_shown(optimiser: Optimiser, design: Design, show: Any) -> Optimiser:
    """``show`` is None, the number of inputs to choose, or their names."""
    if show is None:
        return optimiser
    showing = Showing(input_terms(design), optimiser.setting.layout.signals)
    if isinstance(show, Integral):
        return optimiser.showing_best(replace(showing, count=whole_number("show", show, 0)))
    if not isinstance(show, str) and np.ndim(show) != 1:
        raise EERMError(f"show must be a number of inputs, or a list of their names; got {show!r}.")
    inputs = {str(label): label for label in design.features.variables}
    names = list(dict.fromkeys(map(str, [show] if isinstance(show, str) else show)))
    for name in (name for name in names if name not in inputs):
        raise EERMError(
            f"show names {name!r}, which is not an input of the model: those are {listing(list(inputs), 20)}. "
            "Anything else that the user knows belongs in the signal."
        )
    return optimiser.showing(showing, [inputs[name] for name in names])


def design_showing(design: Design, inputs: Sequence[Hashable]) -> Design:
    """The design in which these inputs have joined every signal."""
    if tuple(inputs) == design.shown:
        return design
    columns = [column for term in revealed(input_terms(design), inputs) for column in term.columns.tolist()]
    signals = tuple(_joined(signal, design, columns, inputs) for signal in design.signals)
    return replace(design, signals=signals, shown=tuple(inputs))


def _joined(signal: Part, design: Design, columns: list[int], inputs: Sequence[Hashable]) -> Part:
    features = design.features
    places = {column: at for at, column in enumerate(features.columns.tolist())}
    added = [places[column] for column in columns if column not in signal.columns]
    positions = {at: len(signal.names) + offset for offset, at in enumerate(added)}
    terms = dict(signal.terms)
    for term, own in features.terms.items():
        if new := [positions[at] for at in own if at in positions]:
            terms[term] = [*terms.get(term, ()), *new]
    variables = list(variables_by_feature(design))
    written = [] if signal.text == "1" else [signal.text]
    return replace(
        signal,
        text=" + ".join([*written, *(quote(str(name)) for name in inputs)]),
        names=[*signal.names, *(features.names[at] for at in added)],
        columns=np.append(signal.columns, features.columns[added]),
        terms=terms,
        variables=tuple(dict.fromkeys([*signal.variables, *inputs])),
        evaluated=tuple(dict.fromkeys([*signal.evaluated, *(n for at in added for n in variables[at])])),
    )
