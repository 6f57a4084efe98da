"""Explain any black box by rules: for single decisions, and merged into a few for the whole."""

from eermstat.rules.audit.result import Audit
from eermstat.rules.blackbox.black_box import BlackBoxError
from eermstat.rules.causal.background import infer
from eermstat.rules.causal.network import CausalNetwork, causes
from eermstat.rules.causal.reweighting import CausalEffect, NoOverlapError
from eermstat.rules.causal.what_if import WhatIf
from eermstat.rules.comparison import compare
from eermstat.rules.explainer import Explainer, summarize
from eermstat.rules.language.conditions import (
    Condition,
    DateThreshold,
    EventCount,
    EventPlace,
    Family,
    Has,
    HasAny,
    Levels,
    Linear,
    Missing,
    Order,
    OrderWithin,
    SeriesLevel,
    SeriesSwing,
    TextLength,
    Threshold,
)
from eermstat.rules.language.outcomes import Band, Effect, Points
from eermstat.rules.language.tokens import RuleError
from eermstat.rules.local.explanation import Anchor, Counterfactual, Explanation, Explanations
from eermstat.rules.rule import Rule, generalize, parse
from eermstat.rules.rule_summary import RuleSummary, from_json
from eermstat.rules.summary.dendrogram import Dendrogram

__all__ = [
    "Anchor",
    "Audit",
    "Band",
    "BlackBoxError",
    "CausalEffect",
    "CausalNetwork",
    "Condition",
    "Counterfactual",
    "DateThreshold",
    "Dendrogram",
    "Effect",
    "EventCount",
    "EventPlace",
    "Explainer",
    "Explanation",
    "Explanations",
    "Family",
    "Has",
    "HasAny",
    "Levels",
    "Linear",
    "Missing",
    "NoOverlapError",
    "Order",
    "OrderWithin",
    "Points",
    "Rule",
    "RuleError",
    "RuleSummary",
    "SeriesLevel",
    "SeriesSwing",
    "TextLength",
    "Threshold",
    "WhatIf",
    "causes",
    "compare",
    "from_json",
    "generalize",
    "infer",
    "parse",
    "summarize",
]
