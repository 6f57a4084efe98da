"""Explain any black box by rules: for single decisions, and merged into a few for the whole."""

from eermstat.rules.black_box import BlackBoxError
from eermstat.rules.conditions import Condition, Has, Levels, Linear, Missing, Threshold
from eermstat.rules.dendrogram import Dendrogram
from eermstat.rules.explainer import Explainer, summarize
from eermstat.rules.explanation import Anchor, Counterfactual, Explanation
from eermstat.rules.outcomes import Band, Effect
from eermstat.rules.parser import RuleError, parse
from eermstat.rules.rule import Rule
from eermstat.rules.storage import from_json
from eermstat.rules.summary import RuleSummary

__all__ = [
    "Anchor",
    "Band",
    "BlackBoxError",
    "Condition",
    "Counterfactual",
    "Dendrogram",
    "Effect",
    "Explainer",
    "Explanation",
    "Has",
    "Levels",
    "Linear",
    "Missing",
    "Rule",
    "RuleError",
    "RuleSummary",
    "Threshold",
    "from_json",
    "parse",
    "summarize",
]
