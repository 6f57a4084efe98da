"""An audit of decisions for discrimination: by a protected column itself, or through its proxies."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import Seed, generator, share
from eermstat.progress import track
from eermstat.rules.audit.findings import Audit, findings
from eermstat.rules.audit.groups import Group, Stratifier, compare, protected_groups
from eermstat.rules.audit.proxies import COLUMNS, proxies
from eermstat.rules.causal.arguments import columns_of, listed, names, select
from eermstat.rules.causal.intervention import sign_test, switched
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.decisions import agree
from eermstat.rules.language.measures import holm, wilson
from eermstat.rules.language.outcomes import Outcome
from eermstat.rules.language.typos import check_levels
from eermstat.rules.questions.evidence import Evidence, gather, outcomes
from eermstat.rules.rule import Rule, as_rule
from eermstat.rules.summary.rule_set import RuleSet

SWITCHED_ROWS = 10_000
MAX_CONTEXTS = 100


class Case(NamedTuple):
    """One comparison: a group against the others, ``within`` a context."""

    group: Group
    outcome: Outcome
    within: Mask
    strata: Ints


def _contexts(rules: Sequence[Rule], given: Sequence[Rule], protected: set[str]) -> dict[Rule, bool]:
    """Everyone, the rules without their protected conditions, and each condition alone.

    A context maps to whether the protected column had a hand in choosing it.
    """
    wholes: list[tuple[tuple[Condition, ...], bool]] = []
    for rule in rules:
        neutral = tuple(c for c in rule.conditions if protected.isdisjoint(c.columns))
        wholes.append((neutral, len(neutral) < len(rule.conditions)))
    singles = [((condition,), chosen) for neutral, chosen in wholes for condition in neutral]
    contexts = {Rule(()): False} | {Rule(rule.conditions): False for rule in given}
    for conditions, chosen in [*wholes, *singles][:MAX_CONTEXTS]:
        contexts[Rule(conditions)] = contexts.get(Rule(conditions), True) and chosen
    return contexts


def _risks(inside: Mask, outside: Mask) -> dict[str, float]:
    """The outcome among a group and among the others; the difference has Newcombe's interval."""
    hits, n = np.array([inside.sum(), outside.sum()]), np.array([len(inside), len(outside)])
    (risk, others), (low, high) = hits / n, wilson(hits, n)
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "n": len(inside),
            "n_others": len(outside),
            "risk": risk,
            "risk_others": others,
            "extended_lift": risk * n.sum() / hits.sum(),
            "risk_ratio": risk / others,
            "risk_difference": risk - others,
            "difference_low": risk - others - np.hypot(risk - low[0], high[1] - others),
            "difference_high": risk - others + np.hypot(high[0] - risk, others - low[1]),
        }


def _switches(
    evidence: Evidence, group: Group, targets: Sequence[Outcome], rng: np.random.Generator
) -> list[Floats | None]:
    """For each outcome and row: 1 if it comes only as a member, -1 if only as another, NaN if not asked."""
    read = [name for name in group.columns if name in names(evidence.inputs.frame)]
    if evidence.ask is None or not read:
        return [None] * len(targets)
    rows = rng.permutation(np.flatnonzero(group.members | group.others))[:SWITCHED_ROWS]
    inside, outside = switched(evidence.ask, evidence.inputs, rows, read, (group.members, group.others), rng)
    changes = np.full((len(targets), len(evidence.cells)), np.nan)
    changes[:, rows] = [agree(inside, target).astype(float) - agree(outside, target) for target in targets]
    return list(changes)


def _direct(case: Case, agrees: Mask, tested: Mask, changes: Floats | None, adjust: bool) -> dict[str, Any]:
    group, _, within, strata = case
    row = _risks(agrees[within & group.members], agrees[within & group.others])
    if adjust:
        row["adjusted_difference"] = compare(group.members[within], agrees[within], strata[within])[0]
    row["p_value"] = compare(group.members[tested], agrees[tested], strata[tested])[1]
    if changes is not None and (asked := changes[within & ~np.isnan(changes)]).size:
        row |= {"switch": asked.mean(), "switch_p_value": sign_test(asked)}
    return row


def _adjusted(direct: pd.DataFrame) -> pd.DataFrame:
    """Every test is in one family, so that a fair black box raises any finding at most as often as alpha."""
    for_tests = direct.filter(["p_value", "switch_p_value"])
    raw = for_tests.to_numpy(dtype=float, copy=True)
    raw[~np.isnan(raw)] = holm(raw[~np.isnan(raw)])
    return direct.assign(**{name.replace("value", "adjusted"): p for name, p in zip(for_tests, raw.T)})


def audit(
    summary: RuleSet,
    data: Any,
    protected: Any,
    *,
    decisions: Any,
    outcome: Any,
    legitimate: Iterable[str] | str,
    contexts: Iterable[Rule | str] | str,
    alpha: float,
    random_state: Seed,
    progress: bool,
) -> Audit:
    alpha = share("alpha", alpha)
    if protected is None:
        raise EERMError('an audit needs protected=, such as "race" or "age > 60".')
    evidence, rng = gather(summary, data, decisions), generator(random_state)
    cells, allowed = evidence.cells, names(legitimate)
    groups = list({group.name: group for group in protected_groups(protected, cells)}.values())
    guarded = {name for group in groups for name in group.columns}
    if both := guarded.intersection(allowed):
        raise EERMError(f"column {min(both)!r} cannot be both protected and legitimate.")
    targets, stratifier = outcomes(summary, evidence.decisions, outcome), Stratifier(cells, allowed, rng)
    given = [as_rule(one) for one in listed(contexts)]
    check_levels([c for context in given for c in context.conditions], cells)

    cases, rows = [], []
    for named in track(groups, "auditing", progress):
        settings = _contexts(summary.rules, given, set(named.columns))
        covers = {context: context.holds(cells) & (named.members | named.others) for context in settings}
        for target, changes in zip(targets, _switches(evidence, named, targets, rng)):
            agrees = agree(evidence.decisions, target)
            group = named.facing(agrees)
            changes = changes if changes is None or group is named else 0.0 - changes
            strata = stratifier.strata(group, agrees)
            for context, within in covers.items():
                mixed = (within & group.members).any() and (within & group.others).any()
                if mixed and (np.ptp(agrees[within].view(np.int8)) or context in [Rule(()), *given]):
                    cases.append(Case(group, target, within, strata))
                    tested = within & evidence.fresh if settings[context] else within
                    labels = {"group": group.name, "outcome": target, "context": context.premise}
                    rows.append(labels | _direct(cases[-1], agrees, tested, changes, bool(allowed)))
    direct = _adjusted(pd.DataFrame(rows))

    open_to = select(
        evidence.inputs, [n for n in names(evidence.inputs.frame) if n not in [*guarded, *allowed]]
    )
    gaps = direct[direct["p_adjusted"] <= alpha].assign(narrow=lambda table: table["context"] != "always")
    widest = gaps.sort_values(["narrow", "p_value"], kind="stable").drop_duplicates(["group", "outcome"])
    suspects = [
        {name: rows[i][name] for name in COLUMNS[:3]} | found
        for i in track(widest.index, "seeking proxies", progress)
        for found in proxies(evidence, open_to, *cases[i], concepts=summary.reader is not None, rng=rng)
    ]
    indirect = pd.DataFrame(suspects, columns=COLUMNS)
    indirect["p_adjusted"] = holm(indirect["p_value"])
    # With records alone, a gap is direct if the summary needed the protected column to match the decisions.
    used = set() if evidence.ask else set(columns_of(summary.rules))
    blamed = {case.group.name for case in cases if used.intersection(case.group.columns)}
    found = findings(direct, indirect, blamed, alpha)
    return Audit(
        found, direct, indirect, alpha, len(cells), evidence.source, evidence.ask is not None, allowed
    )
