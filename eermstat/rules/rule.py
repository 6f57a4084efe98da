"""The rule that users hold. Its methods only hand over to the stages that answer them."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from eermstat.inputs.arguments import Seed
from eermstat.rules.causal.intervention import intervene
from eermstat.rules.causal.reweighting import CausalEffect, effect
from eermstat.rules.causal.what_if import WhatIf, what_if
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.parser import as_clause
from eermstat.rules.logic.generalization import least_generalization
from eermstat.rules.logic.implication import implies

Names = Iterable[str] | str


class Rule(Clause):
    """If every condition holds, the outcome follows.

    Parameters
    ----------
    conditions : tuple of Condition
        Each is one comparison, so an interval is two.
    outcome : label, Effect, Points, Band or None
        None where the rule only describes a population.
    weight : float, optional
        The rule's vote, in a summary whose rules can disagree.

    Examples
    --------
    >>> import pandas as pd
    >>> from eermstat import rules
    >>> rule = rules.parse("age < 25 and sex = Male -> High")
    >>> people = pd.DataFrame({"age": [19, 22, 40], "sex": ["Male", "Male", "Male"]})
    >>> rule.covers(people).tolist()
    [True, True, False]
    >>> float(rule.measures(people, ["High", "Low", "Low"])["confidence"])
    0.5
    """

    def implies(self, other: "Rule | str") -> bool:
        """Whether ``other`` covers every row that this rule could cover, and has no different outcome.

        It is decided exactly, for all real numbers, labels, texts and missing values, without any data.

        Examples
        --------
        >>> parse("x < 100 and y <= 100").implies("x + y < 200")
        True
        >>> parse("x <= 100 and y <= 100").implies("x + y < 200")
        False
        """
        return implies(self, as_clause(other))

    def what_if(
        self,
        data: Any,
        decisions: Any,
        *,
        move: Any = None,
        drop: Any = None,
        add: Any = None,
        confounders: Names | None = None,
        progress: bool = True,
    ) -> WhatIf:
        """The rule's measures after each change, made alone. By default: every drop, and every threshold.

        Parameters
        ----------
        data, decisions
            As for `measures`.
        move : column, condition, a list of them, or a mapping of them to thresholds
            The thresholds to move; without a mapping, through the data's own range.
        drop : column, condition, or a list of them
        add : condition, or a list of them
        confounders : column names, optional
            Also give each variant's `effect`, adjusted for these.

        Returns
        -------
        WhatIf
            A DataFrame whose first row is the rule as it is, and whose ``plot()`` draws the answer.

        Examples
        --------
        >>> people = pd.DataFrame({"age": [20, 22, 30, 40], "debt": [9, 1, 9, 1]})
        >>> rule = parse("age < 25 and debt > 5 -> 1")
        >>> rule.what_if(people, [1, 0, 1, 0], drop=["age", "debt"])[["rule", "confidence"]]
                            rule  confidence
        0  age < 25 and debt > 5         1.0
        1               debt > 5         1.0
        2               age < 25         0.5
        """
        return what_if(self, data, decisions, (move, drop, add), confounders, progress)

    def effect(
        self,
        data: Any,
        decisions: Any,
        confounders: Names | None = None,
        *,
        target: str = "all",
        groups: Any = None,
        random_state: Seed = 0,
    ) -> CausalEffect:
        """The effect of meeting the rule on its outcome, by propensity reweighting. It needs records only.

        Parameters
        ----------
        data, decisions
            As for `measures`. ``data`` holds features only.
        confounders : column names, optional
            By default every column that the rule does not read.
        target : {"all", "covered", "overlap"}
            Whom the effect is averaged over: everyone, those who meet the rule, or most of all those who
            might have gone either way. Rows with no counterpart on the other side are always left out.
        groups : column name or array-like, optional
            Whose record each row is, where people appear more than once.

        Examples
        --------
        >>> import numpy as np
        >>> people = pd.DataFrame(np.random.default_rng(0).random((500, 2)), columns=["debt", "age"])
        >>> round(parse("debt > 0.5 -> True").effect(people, people["debt"] > 0.5).effect, 3)
        1.0
        """
        return effect(self, data, decisions, confounders, target, random_state, groups=groups)

    def intervene(
        self, black_box: Any, data: Any, *, samples: int = 2_000, random_state: Seed = 0
    ) -> pd.DataFrame:
        """The effect on the black box of making rows meet the rule, against making them fail it.

        The rule's columns take the values of real rows on either side, and the other columns stay. After
        the whole rule comes each condition: the effect of failing it alone. A condition that only keeps
        company with a cause has none. Each row of the table costs ``samples`` queries, plus ``samples`` once.

        Examples
        --------
        >>> people = pd.DataFrame({"age": [20, 22, 30, 40], "debt": [9, 1, 9, 1]})
        >>> rule = parse("age < 25 and debt > 5 -> True")
        >>> rule.intervene(lambda rows: rows["debt"] > 5, people)["effect"].iloc[1:].to_dict()
        {'age < 25': 0.0, 'debt > 5': 1.0}
        """
        return intervene(self, black_box, data, samples, random_state, alone=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (str(self),)


def as_rule(rule: Clause | str) -> Rule:
    """``rule`` as a `Rule`, parsed if it is text."""
    clause = as_clause(rule)
    return Rule(clause.conditions, clause.outcome, clause.weight)


def parse(text: str) -> Rule:
    """Read a rule from its text. Without ``-> outcome`` it describes a population.

    Examples
    --------
    >>> parse("if 18 <= age < 25 and job in {clerk, 'self employed'} then refuse")
    <Rule age >= 18 and age < 25 and job in {clerk, "self employed"} -> refuse>
    """
    return as_rule(text)


def generalize(rules: Iterable[Rule | str]) -> Rule:
    """The least affine generalisation of rules that have one outcome.

    The result covers whatever a rule covers whose thresholds lie between those of ``rules``. Thresholds
    that trade off against each other share a parameter, and no parameter is used where none is needed.
    Other conditions are widened as by `Rule.merge`.

    Parameters
    ----------
    rules : iterable of Rule or str
        At most 200, with no parameters of their own.

    Examples
    --------
    >>> rule = generalize(["credit <= 200, checking <= 300 -> no", "credit <= 300, checking <= 200 -> no"])
    >>> print(rule)
    (for some a: credit <= a and checking <= 500 - a and 200 <= a <= 300) -> no
    >>> rule.covers({"credit": [250, 260], "checking": [250, 260]}).tolist()
    [True, False]
    """
    listed = [rules] if isinstance(rules, Rule | str) else rules
    return as_rule(least_generalization([as_clause(rule) for rule in listed]))
