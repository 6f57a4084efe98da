"""What is said of a summary that compares two models: how many decisions differ, which way, and how surely."""

from collections.abc import Iterator

from eermstat.report.prose import counted, joined, percent, rounded
from eermstat.rules.summary.rule_set import RuleSet

SAME = "same"
MOST_NAMED = 6  # kinds of change, in a sentence
MOSTLY = 0.5  # a rule that is right for a smaller share of its cases only says where to look


def differences(summary: RuleSet) -> str:
    """How many of all the cases the two models decide differently, and which way."""
    assert summary.changes is not None
    cases = sum(summary.changes.values())
    kinds = sorted(((n, kind) for kind, n in summary.changes.items() if kind != SAME), reverse=True)
    start = f"Two models are compared, an old and a new, on {counted(cases, 'case')}."
    if not kinds:
        return f"{start} They agree on every one."
    way = "from {}" if summary.levels else "{}"
    ways = [f"{n:,} {'goes' if n == 1 else 'go'} {way.format(kind)}" for n, kind in kinds[:MOST_NAMED]]
    if rest := sum(n for n, _ in kinds[MOST_NAMED:]):
        ways.append(f"{rest:,} in other ways")
    changed = sum(n for n, _ in kinds)
    sentence = f"{start} They differ on {changed:,} ({percent(changed / cases)}): {joined(ways)}."
    if summary.near_cutoff is None:
        return sentence
    near = summary.near_cutoff.get("rows", 0)
    inside = summary.near_cutoff.get("changes", 0)
    return (
        f"{sentence} Of those changes, {percent(inside / changed)} are among the {percent(near / cases)} of cases "
        "whose old score lies nearest the cut-off."
    )


def score_difference(summary: RuleSet) -> str:
    """What the card of a comparison's scores is, and how well it does."""
    card = summary.score_card
    assert card is not None
    subject = f"the new model's {summary.score_unit} less the old one's"
    if not card.rules:
        return f"No rule was found for {subject}, which is {rounded(float(card.default))} on average."
    if not card.n_held_out:
        return f"The card below gives {subject}."
    share = percent(card.held_out_fidelity) if card.held_out_fidelity > 0 else "none"
    return f"The card below gives {subject}. It accounts for {share} of the variation in that, on held-out cases."


def weak_rules(summary: RuleSet) -> Iterator[str]:
    """A sentence for each rule most of whose cases do not change as it says."""
    if summary.changes is None or "confidence" not in summary.measures:
        return
    cases = sum(summary.changes.values())
    for number, (rule, share) in enumerate(zip(summary.rules, summary.measures["confidence"]), 1):
        if share < MOSTLY:
            change = "keep their decision" if rule.outcome == SAME else f"go from {rule.outcome}"
            usual = summary.changes.get(str(rule.outcome), 0) / cases
            yield (
                f"Rule {number} does not hold for most of its cases: only {percent(share)} of them {change}, "
                f"against {percent(usual)} of all cases."
            )
