"""What the black box answers when rows are made to meet a rule, or to fail it.

A row takes the rule's columns from a real row on the wanted side, and keeps its other columns. The difference
in the answers is then caused by those columns, with no assumption about confounders.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eermstat.inputs.arguments import Seed, generator, whole_number
from eermstat.rules.blackbox.black_box import BlackBox
from eermstat.rules.blackbox.derived import Derived, learn_derived, recompute
from eermstat.rules.blackbox.one_hot import one_hot_groups
from eermstat.rules.blackbox.space import BLOCK
from eermstat.rules.causal.arguments import Ask, columns_of, names, response
from eermstat.rules.causal.reweighting import NoOverlapError
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.decisions import as_decisions
from eermstat.rules.language.measures import Z95
from eermstat.rules.language.typos import check_levels, check_outcome

SAMPLES = 2_000


def draw(among: Mask, n: int, rng: np.random.Generator) -> Ints:
    """``n`` of the marked rows, each as nearly as often as the others."""
    return rng.permutation(np.resize(rng.permutation(np.flatnonzero(among)), n))


class Experiment:
    """Puts rows of ``inputs`` to a black box, with some of their columns borrowed from other rows.

    A one-hot group is borrowed whole, and a derived column is recomputed when a source is borrowed. Nothing else
    is kept to: the point is to change these columns and no others.
    """

    def __init__(self, ask: Ask | None, inputs: Cells) -> None:
        self.ask = ask
        self.inputs = inputs
        self.columns = names(inputs.frame)
        self.groups = one_hot_groups(inputs, set())

    @cached_property
    def derived(self) -> list[Derived]:
        known = getattr(self.ask, "derived", None)
        return learn_derived(self.inputs, []) if known is None else known

    def holding(self, columns: Iterable[str]) -> list[str]:
        """The inputs that hold these columns: each itself, or all the dummies of its group."""
        found = []
        for name in columns:
            groups = [
                g for g in self.groups if name in g.columns or name not in self.columns and g.answers_to(name)
            ]
            found += [column for group in groups for column in group.columns] or [name]
        return [name for name in names(found) if name in self.columns]

    def with_sources(self, columns: Iterable[str]) -> list[str]:
        """`holding`, and whatever those are derived from, so that all can be borrowed and still agree."""
        found = list(columns)
        for one in reversed(self.derived):
            found += one.sources if one.column in found else ()
        return self.holding(found)

    def answers(self, rows: Ints, donors: Mapping[str, Ints]) -> pd.Series:
        """The decisions for ``rows``, with some columns taken from other rows."""
        assert self.ask is not None
        frame = self.inputs.frame
        columns = [
            cells.take(donors.get(str(name), rows)).reset_index(drop=True) for name, cells in frame.items()
        ]
        changed = pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)
        following = [one for one in self.derived if one.column not in donors]
        recompute(following, changed, {name: lenders != rows for name, lenders in donors.items()})
        blocks = [changed.iloc[start : start + BLOCK] for start in range(0, len(rows), BLOCK)]
        return pd.concat([as_decisions(self.ask(block), len(block)) for block in blocks], ignore_index=True)

    def switched(
        self, rows: Ints, columns: Iterable[str], sides: Sequence[Mask], rng: np.random.Generator
    ) -> list[pd.Series]:
        """The decisions for ``rows`` on each side: a row not on it borrows ``columns`` from one that is."""
        donors = [np.where(side[rows], rows, draw(side, len(rows), rng)) for side in sides]
        return [self.answers(rows, dict.fromkeys(self.holding(columns), chosen)) for chosen in donors]


def sign_test(changes: Floats, people: Ints) -> float:
    """Two-sided p-value of McNemar's exact test that people's decisions change as often one way as the other."""
    from scipy.special import bdtr

    net = np.bincount(people, changes)
    up, down = int((net > 0).sum()), int((net < 0).sum())
    return min(2 * float(bdtr(min(up, down), up + down, 0.5)), 1.0) if up + down else 1.0


def _contrast(met: Floats, failed: Floats, roles: Sequence[Ints]) -> dict[str, float]:
    """The mean difference. A real row serves in many pairs and roles, so errors are summed by row."""
    change = met - failed
    errors = (change - change.mean()) / len(change)
    by_row = np.bincount(np.concatenate(roles), np.tile(errors, len(roles)))
    se = np.sqrt(max(by_row @ by_row - (len(roles) - 1) * errors @ errors, errors @ errors))
    return {
        "met": met.mean(),
        "not_met": failed.mean(),
        "effect": change.mean(),
        "effect_low": change.mean() - Z95 * se,
        "effect_high": change.mean() + Z95 * se,
        "changed": float((change != 0).mean()),
    }


def pieces(rule: Clause, columns: Callable[[Iterable[str]], Iterable[str]] = list) -> list[Clause]:
    """The rule in pieces that share none of their ``columns``, so that one can fail while the others hold."""
    parts: list[list[Condition]] = []
    for condition in rule.conditions:
        own = set(columns(condition.columns))
        tied = [part for part in parts if own.intersection(columns(columns_of([Clause(tuple(part))])))]
        parts = [*(part for part in parts if part not in tied), [*sum(tied, []), condition]]
    return [Clause(tuple(part)) for part in parts]


def intervene(
    rule: Clause, black_box: Any, data: Any, samples: int, random_state: Seed, alone: bool
) -> pd.DataFrame:
    """A rule that is asked about ``alone`` is also tried in parts, and its outcome must occur."""
    ask = black_box if isinstance(black_box, BlackBox) else BlackBox(black_box, data)
    cells = Cells.of(data)
    rng = generator(random_state)
    n = whole_number("samples", samples, 2, 1_000_000)
    inside = rule.holds(cells)
    check_levels(rule.conditions, cells)
    if inside.all() or not inside.any():
        raise NoOverlapError(
            f"{inside.sum()} of {len(cells)} rows meet '{rule.premise}'. Values are borrowed from real rows, "
            "so some must meet it and some must not."
        )
    rows = draw(np.ones(len(cells), dtype=bool), n, rng)
    members = draw(inside, n, rng)
    experiment = Experiment(ask, cells)
    meeting = dict.fromkeys(experiment.with_sources(columns_of([rule])), members)
    seen = [experiment.answers(rows, meeting)]
    met = response(rule, seen[0])
    parts = pieces(rule, experiment.with_sources) if alone else []
    found = {}
    for part in [rule, *parts] if len(parts) > 1 else [rule]:
        if (failing := ~part.holds(cells)).any():
            others = draw(failing, n, rng)
            borrowed = experiment.with_sources(columns_of([part]))
            failed = experiment.answers(rows, meeting | dict.fromkeys(borrowed, others))
            seen.append(failed)
            found[part.premise] = _contrast(met, response(rule, failed), (rows, members, others))
        else:
            found[part.premise] = {"met": met.mean()}
    check_outcome(rule.outcome, pd.concat(seen), strict=alone)
    return pd.DataFrame(list(found.values()), index=pd.Index(list(found), name="conditions"))
