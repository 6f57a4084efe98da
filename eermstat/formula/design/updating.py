"""R's ``update``: a new formula in which a dot stands for what was there."""

from eermstat.formula.design.design import Design
from eermstat.formula.parse.syntax import SyntaxNode, parse
from eermstat.formula.parse.terms import Side, split


def update(design: Design, text: str) -> str:
    """The formula of ``design``, changed as ``text`` says. With no bar, the signals stay.

    Examples
    --------
    >>> import pandas as pd
    >>> from eermstat.formula import learn
    >>> data = pd.DataFrame({"y": [1, 2], "a": [2, 1], "b": [0, 1], "u": [3, 5]})
    >>> update(learn("y ~ . | u", data)[0], "log(.) ~ . - a | b")
    'log(y) ~ b | b'
    """
    if isinstance(text, str) and text.lstrip().startswith("~"):
        text = ". " + text
    response, features, signals = split(parse(text))
    for signal in signals[len(design.signals) :]:
        if dots := signal.dots():
            raise dots[0].error("the model has no signal in this place for the dot to stand for")
    old = [signal.expanded for signal in design.signals]
    new = [_side(node, was) for node, was in zip(signals, old + [""] * len(signals))]
    was = design.response.text
    compound = parse(was).kind in ("chain", "prefix") and response.kind != "dot"
    left = response.with_dots(f"({was})" if compound else was)
    return f"{left} ~ {' | '.join([_side(features, design.features.expanded), *(new or old)])}"


def _side(node: SyntaxNode, old: str) -> str:
    return Side(parse(node.with_dots(f"({old})"))).spelled_out() if node.dots() else node.text
