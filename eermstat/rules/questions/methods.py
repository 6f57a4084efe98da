"""The questions as methods of `Rule` and `RuleSummary`. The answers need those classes, so load on call."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from eermstat.rules.audit.findings import Audit
    from eermstat.rules.causal.reweighting import CausalEffect
    from eermstat.rules.causal.what_if import WhatIf
    from eermstat.rules.rule import Rule
    from eermstat.rules.rule_summary import RuleSummary

Names = Iterable[str] | str
Seed = int | np.random.Generator | None


class RuleQuestions:
    """What can be asked of one rule."""

    def implies(self: Any, other: "Rule | str") -> bool:
        """Whether ``other`` covers every row that this rule could cover, and has no different outcome.

        It is decided exactly, for all real numbers, labels, texts and missing values, without any data.

        Examples
        --------
        >>> from eermstat.rules import parse
        >>> parse("x < 100 and y <= 100").implies("x + y < 200")
        True
        >>> parse("x <= 100 and y <= 100").implies("x + y < 200")
        False
        """
        from eermstat.rules.language.parser import as_rule
        from eermstat.rules.logic.implication import implies

        return implies(self, as_rule(other))

    def what_if(
        self: Any,
        data: Any,
        decisions: Any,
        *,
        move: Any = None,
        drop: Any = None,
        add: Any = None,
        confounders: Names | None = None,
        progress: bool = True,
    ) -> "WhatIf":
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
        >>> from eermstat.rules import parse
        >>> people = pd.DataFrame({"age": [20, 22, 30, 40], "debt": [9, 1, 9, 1]})
        >>> rule = parse("age < 25 and debt > 5 -> 1")
        >>> rule.what_if(people, [1, 0, 1, 0], drop=["age", "debt"])[["rule", "confidence"]]
                            rule  confidence
        0  age < 25 and debt > 5         1.0
        1               debt > 5         1.0
        2               age < 25         0.5
        """
        from eermstat.rules.causal.what_if import what_if

        return what_if(self, data, decisions, (move, drop, add), confounders, progress)

    def effect(
        self: Any,
        data: Any,
        decisions: Any,
        confounders: Names | None = None,
        *,
        target: str = "all",
        random_state: Seed = 0,
    ) -> "CausalEffect":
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

        Examples
        --------
        >>> from eermstat.rules import parse
        >>> people = pd.DataFrame(np.random.default_rng(0).random((500, 2)), columns=["debt", "age"])
        >>> round(parse("debt > 0.5 -> True").effect(people, people["debt"] > 0.5).effect, 3)
        1.0
        """
        from eermstat.rules.causal.reweighting import effect

        return effect(self, data, decisions, confounders, target, random_state)

    def intervene(
        self: Any, black_box: Any, data: Any, *, samples: int = 2_000, random_state: Seed = 0
    ) -> pd.DataFrame:
        """The effect on the black box of making rows meet the rule, against making them fail it.

        The rule's columns take the values of real rows on either side, and the other columns stay. After
        the whole rule comes each condition: the effect of failing it alone. A condition that only keeps
        company with a cause has none. Each row of the table costs ``samples`` queries, plus ``samples`` once.

        Examples
        --------
        >>> from eermstat.rules import parse
        >>> people = pd.DataFrame({"age": [20, 22, 30, 40], "debt": [9, 1, 9, 1]})
        >>> rule = parse("age < 25 and debt > 5 -> True")
        >>> rule.intervene(lambda rows: rows["debt"] > 5, people)["effect"].iloc[1:].to_dict()
        {'age < 25': 0.0, 'debt > 5': 1.0}
        """
        from eermstat.rules.causal.intervention import intervene

        return intervene(self, black_box, data, samples, random_state, alone=True)


class SummaryQuestions:
    """What can be asked of a summary.

    Where ``data`` is optional it defaults to the summary's own rows. Decisions that are not given are the
    summary's own, or else the black box's, or else the rules' predictions.
    """

    def why(self: Any, row: Any, nearest: int | None = None) -> pd.DataFrame:
        """The rules that apply to one row, and the part that each plays. Rule 0 is the default.

        ``nearest`` adds that many rules for other outcomes, which the row comes closest to meeting; by
        default three, if no rule applies. The black box's own decision is shown where it can be asked.

        Examples
        --------
        >>> from eermstat.rules import RuleSummary
        >>> summary = RuleSummary(["age < 25 and debt > 5 -> refuse"], default="grant")
        >>> summary.why({"age": 20, "debt": 3})[["outcome", "role", "unmet"]]
          outcome     role     unmet
        0   grant  decides...
        1  refuse  not met  debt > 5
        """
        from eermstat.rules.questions.reasons import why

        return why(self, row, nearest)

    def about(self: Any, population: "Rule | str", data: Any = None, decisions: Any = None) -> pd.DataFrame:
        """The rules that can apply to a population, and their measures within it. Rule 0 is the default.

        ``applies_to`` is "all" or "some" of the population, and ``provided`` is what remains to be met.
        End the text with ``-> outcome`` for that outcome's rules alone.

        Examples
        --------
        >>> from eermstat.rules import RuleSummary
        >>> summary = RuleSummary(["age < 30 and debt > 5 -> refuse", "age > 70 -> refuse"], default="grant")
        >>> summary.about("age < 25 and sex = Female")[["outcome", "applies_to", "provided"]]
          outcome applies_to         provided
        1  refuse       some         debt > 5
        0   grant       some  no rule applies
        """
        from eermstat.rules.questions.reasons import about

        return about(self, population, data, decisions)

    def drivers(
        self: Any,
        outcome: Any = None,
        data: Any = None,
        decisions: Any = None,
        *,
        top: int = 10,
        max_conditions: int = 3,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """The ``top`` combinations of conditions most tied to an outcome, whether or not they are rules.

        They are found on 70% of the rows, tested on the rest, and ranked by the share of the outcome's
        entropy that is ``explained``. A numeric outcome is "high", "low" (the end quarters) or a range
        ``(low, high)``. By default: every outcome but the summary's default.

        Examples
        --------
        >>> from eermstat.rules import RuleSummary
        >>> people = pd.DataFrame({"age": np.arange(700) % 50 + 18, "debt": np.arange(700) % 7})
        >>> summary = RuleSummary(["age < 25 and debt > 3 -> refuse"], default="grant")
        >>> summary.drivers("refuse", people, top=1)["confidence"].tolist()
        [1.0]
        """
        from eermstat.rules.questions.drivers import drivers

        return drivers(self, outcome, data, decisions, top, max_conditions, random_state)

    def effects(
        self: Any,
        data: Any = None,
        decisions: Any = None,
        confounders: Names | None = None,
        *,
        random_state: Seed = 0,
        progress: bool = True,
    ) -> pd.DataFrame:
        """For each rule: the raw difference, its `Rule.effect`, and if possible its `Rule.intervene`.

        ``kept`` is the share of rows with a counterpart; at 0 there is no reweighted effect to give. The
        intervals make no allowance for the search, so for a close call pass rows that it did not see.

        Examples
        --------
        >>> from eermstat.rules import RuleSummary
        >>> people = pd.DataFrame({"age": np.arange(700) % 50 + 18, "debt": np.arange(700) % 7})
        >>> RuleSummary(["age < 25 -> refuse"], default="grant").effects(people)[["raw", "intervention"]]
           raw  intervention
        1  1.0           1.0
        """
        from eermstat.rules.causal.intervention import effects

        return effects(self, data, decisions, confounders, random_state, progress)

    def audit(
        self: Any,
        data: Any = None,
        protected: Any = None,
        *,
        decisions: Any = None,
        outcome: Any = None,
        legitimate: Names = (),
        contexts: "Iterable[Rule | str] | str" = (),
        alpha: float = 0.05,
        random_state: Seed = 0,
        progress: bool = True,
    ) -> "Audit":
        """Look for discrimination: by a protected column itself, or through columns that stand in for it.

        Each group is compared with the others, overall and within the summary's rules.

        Parameters
        ----------
        data : DataFrame, optional
            The black box's columns, and the protected ones, which need not be among them.
        protected : column, condition, a list of them, mapping or Series
            ``"race"`` for each level; ``"age > 60"`` or ``{"race": "Asian"}`` for one group; or
            a Series of values, matched to the rows by position.
        decisions : array-like, optional
        outcome : optional
            As for `drivers`.
        legitimate : column names
            Accepted reasons for a gap. Only rows alike in them are compared, and they are no proxies.
        contexts : conditions as text
            Further populations within which to compare.
        alpha : float
            The chance of any finding at all, where decisions have nothing to do with the groups.

        Examples
        --------
        >>> from eermstat.rules import RuleSummary
        >>> people = pd.DataFrame({"zip": ["north", "south"] * 200})
        >>> people["minority"] = (people["zip"] == "north") ^ (np.arange(400) % 5 == 0)
        >>> audit = RuleSummary(["zip = north -> refuse"], default="grant").audit(people, "minority")
        >>> audit.findings[["kind", "group", "through"]].iloc[0].tolist()
        ['indirect', 'minority = True', 'zip = north']
        """
        from eermstat.rules.audit.audit import audit

        options = {"decisions": decisions, "outcome": outcome, "legitimate": legitimate, "contexts": contexts}
        return audit(
            self, data, protected, **options, alpha=alpha, random_state=random_state, progress=progress
        )

    def generalize(self: Any) -> "RuleSummary":
        """The summary with rules folded into parameterised ones wherever that lowers BIC on its own rows.

        Examples
        --------
        >>> from eermstat.rules import RuleSummary
        >>> grid = pd.DataFrame([(x, y) for x in range(40) for y in range(40)], columns=["x", "y"])
        >>> low = (grid["x"] + grid["y"] <= 40) & (grid.max(axis=1) <= 30)
        >>> steps = ["x <= 10 and y <= 30 -> True", "x <= 30 and y <= 10 -> True"]
        >>> RuleSummary.from_rules(steps, False, grid, low).generalize().rules
        [<Rule (for some a: x <= a and y <= 40 - a and 10 <= a <= 30) -> True>]
        """
        from eermstat.rules.summary.folding import fold

        return fold(self)
