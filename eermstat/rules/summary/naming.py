"""A summary under the names that the user gave with ``labels=`` and ``outcomes=``."""

from dataclasses import replace

from eermstat.rules.language.wording import Wording
from eermstat.rules.summary.fidelity import share_column
from eermstat.rules.summary.rule_set import RuleSet


def worded(summary: RuleSet) -> RuleSet:
    """A copy with the reader's names for columns and outcomes. It can be printed, but not applied."""
    name = summary.wording.outcome
    if summary.wording == Wording():
        return summary
    classes = summary.class_fidelity
    return replace(
        summary,
        rules=[summary.wording.rule(rule) for rule in summary.rules],
        default=name(summary.default),
        levels=[name(level) for level in summary.levels],
        cutoffs=summary.cutoffs and {total: name(outcome) for total, outcome in summary.cutoffs.items()},
        class_fidelity=classes.assign(outcome=classes["outcome"].map(name)) if len(classes) else classes,
        totals=summary.totals.rename(
            columns={share_column(o): share_column(name(o)) for o in summary.levels}
        ),
        changes=summary.changes and {name(kind): rows for kind, rows in summary.changes.items()},
        wording=Wording(),
    )
