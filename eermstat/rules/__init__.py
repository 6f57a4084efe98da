"""Explain any black box by rules: for single decisions, and merged into a few for the whole."""

from eermstat.rules.black_box import BlackBoxError
from eermstat.rules.conditions import Condition, Has, Levels, Linear, Missing, Threshold
from eermstat.rules.dendrogram import Dendrogram
from eermstat.rules.explainer import Explainer, summarize
from eermstat.rules.explanation import Anchor, Counterfactual, Explanation
from eermstat.rules.logic.family import Family
from eermstat.rules.logic.generalization import generalize
from eermstat.rules.outcomes import Band, Effect
from eermstat.rules.parser import RuleError, parse
from eermstat.rules.questions.background import infer
from eermstat.rules.questions.findings import Audit
from eermstat.rules.questions.reweighting import CausalEffect, NoOverlapError
from eermstat.rules.questions.variations import WhatIf
from eermstat.rules.rule import Rule
from eermstat.rules.storage import from_json
from eermstat.rules.summary import RuleSummary

__all__ = [
    "Anchor",
    "Audit",
    "Band",
    "BlackBoxError",
    "CausalEffect",
    "Condition",
    "Counterfactual",
    "Dendrogram",
    "Effect",
    "Explainer",
    "Explanation",
    "Family",
    "Has",
    "Levels",
    "Linear",
    "Missing",
    "NoOverlapError",
    "Rule",
    "RuleError",
    "RuleSummary",
    "Threshold",
    "WhatIf",
    "from_json",
    "generalize",
    "infer",
    "parse",
    "summarize",
]
