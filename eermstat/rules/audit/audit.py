"""An audit of decisions for discrimination, in which each claim rests on evidence that can show it.

A *disparity* is a gap in rates. It is *direct* only if the black box decides otherwise when the protected
column alone is switched. Where there is a disparity, proxies are sought that carry it, and with records alone
the part that the other columns leave *unexplained* is measured.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import Seed, generator, share, whole_number
from eermstat.multiplicity import holm
from eermstat.progress import track
from eermstat.rules.audit.comparison import TwoSamples, paired_interval
from eermstat.rules.audit.findings import KEYS, findings
from eermstat.rules.audit.groups import Attribute, Group, Trait, protected_attributes
from eermstat.rules.audit.proxies import MAX_PROXIES, Proxy, ProxySearch
from eermstat.rules.audit.rates import Truth, error_tables, selection_rates
from eermstat.rules.audit.result import Audit
from eermstat.rules.audit.shares import Share, split_gap
from eermstat.rules.audit.strata import Stratifier
from eermstat.rules.audit.unexplained import Remainder, remainder
from eermstat.rules.audit.verdicts import verdicts
from eermstat.rules.blackbox.one_hot import dummies_of
from eermstat.rules.causal.arguments import listed, names, select
from eermstat.rules.causal.confounders import Confounders
from eermstat.rules.causal.intervention import SAMPLES, Experiment, sign_test
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.decisions import agree
from eermstat.rules.language.outcomes import Outcome
from eermstat.rules.language.parser import as_clause
from eermstat.rules.language.typos import check_levels
from eermstat.rules.questions.evidence import Evidence, gather, outcomes
from eermstat.rules.summary.rule_set import RuleSet

SWITCHED_ROWS = 10_000
MAX_CONTEXTS = 100
EVERYONE = Clause(())
LEAST_OFFSET = 0.2  # of a gap; where its proxies exceed it by more, what offsets them is sought


@dataclass(frozen=True)
class AuditOptions:
    """The arguments of `RuleSummary.audit`, which describes them."""

    protected: Any
    decisions: Any
    outcome: Any
    reference: Any
    favourable: Any
    truth: Any
    groups: Any
    legitimate: Iterable[str] | str
    contexts: Iterable[Clause | str] | str
    alpha: float
    max_queries: int | None
    random_state: Seed
    progress: bool


class Case(NamedTuple):
    """A group against its others ``within`` a context. The gap is tested on the rows of ``tested``."""

    group: Group
    outcome: Outcome
    context: str
    comparison: TwoSamples
    within: Mask
    tested: Mask

    @property
    def keys(self) -> tuple[Any, ...]:
        return self.group.members.name, self.outcome, self.context, self.group.others.name


class Switch(NamedTuple):
    """Of ``n`` rows in which a ``column`` was switched, those ``changed``, and the net change in risk."""

    column: str
    n: int
    changed: int
    switch: float
    switch_low: float
    switch_high: float
    p_value: float


def _contexts(rules: Sequence[Clause], given: Sequence[Clause], protected: set[str]) -> dict[Clause, bool]:
    """Everyone, the rules without their protected conditions, and each condition alone.

    A context maps to whether the protected column had a hand in choosing it.
    """
    wholes: list[tuple[tuple[Condition, ...], bool]] = []
    for rule in rules:
        neutral = tuple(c for c in rule.conditions if protected.isdisjoint(c.columns))
        wholes.append((neutral, len(neutral) < len(rule.conditions)))
    singles = [((condition,), chosen) for neutral, chosen in wholes for condition in neutral]
    contexts = dict.fromkeys([EVERYONE, *given], False)
    for conditions, chosen in [*wholes, *singles][:MAX_CONTEXTS]:
        contexts[Clause(conditions)] = contexts.get(Clause(conditions), True) and chosen
    return contexts


def _dummies(name: str, cells: Cells, inputs: Cells) -> list[str]:
    """The inputs that encode a protected column: sex_male does, and sex_offender does not."""
    codes = cells.codes(name)[0]
    return [
        dummy
        for dummy in dummies_of(name, inputs)
        if inputs.column(dummy).groupby(codes).nunique().max() == 1
    ]


def _switch(column: str, changes: Floats, people: Ints) -> Switch:
    changed = int(np.count_nonzero(changes))
    interval = paired_interval(changes, people)
    return Switch(column, len(changes), changed, changes.mean() + 0.0, *interval, sign_test(changes, people))


def _table(lines: Iterable[tuple[Case, Any]], fields: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame([(*case.keys, *line) for case, line in lines], columns=[*KEYS, *fields])


class Auditor:
    """The steps of one audit, and what they share."""

    def __init__(
        self, summary: RuleSet, evidence: Evidence, attributes: Sequence[Attribute], options: AuditOptions
    ) -> None:
        self.summary = summary
        self.evidence = evidence
        self.people = evidence.people(options.groups)
        self.rng = generator(options.random_state)
        self.legitimate = names(options.legitimate)
        self.stratifier = Stratifier(evidence.cells, self.legitimate, self.people, self.rng)
        self.given = [Clause(as_clause(one).conditions) for one in listed(options.contexts)]
        check_levels([c for context in self.given for c in context.conditions], evidence.cells)
        self.experiment = Experiment(evidence.ask, evidence.inputs)
        self.dummies = {
            name: _dummies(name, one.cells, evidence.inputs) for one in attributes for name in one.columns
        }
        self.label = options.groups if isinstance(options.groups, str) else None

    def inputs(self, columns: Iterable[str]) -> list[str]:
        """The black box's columns that hold these, which may be the dummies of a one-hot group."""
        return self.experiment.holding(
            held for name in columns for held in [name, *self.dummies.get(name, ())]
        )

    def inputs_but(self, protected: Iterable[str], others: Iterable[str] = ()) -> list[str]:
        """The black box's columns, without the ``protected`` ones, those derived from them, and any ``others``."""
        left_out = set(self.inputs(protected))
        for one in self.experiment.derived:
            left_out |= {one.column} if left_out.intersection(one.sources) else set()
        return [
            name
            for name in self.experiment.columns
            if name not in {*left_out, *self.inputs(others), self.label}
        ]

    def cases(self, named: Group, outcome: Outcome) -> Iterator[Case]:
        """The group in each context that has both sides, and decisions that vary."""
        agrees = agree(self.evidence.decisions, outcome)
        group = named.facing(agrees)
        members = group.members.rows
        others = group.others.rows
        comparison = TwoSamples(members, agrees, self.stratifier.strata(members, agrees), self.people)
        guarded = {*group.columns, *self.inputs(group.columns)}
        for context, chosen in _contexts(self.summary.rules, self.given, guarded).items():
            within = context.holds(self.evidence.cells) & (members | others)
            mixed = (within & members).any() and (within & others).any()
            if mixed and (np.ptp(agrees[within].view(np.int8)) or context in [EVERYONE, *self.given]):
                tested = within & self.evidence.fresh if chosen else within
                yield Case(group, outcome, context.premise, comparison, within, tested)

    def switchable(self, named: Group) -> list[Trait]:
        """The traits of a group that the black box can be asked about."""
        traits = named.traits if self.evidence.ask is not None else ()
        return [trait for trait in traits if self.inputs(trait.columns) and trait.lacks.any()]

    def switches(self, named: Group, cases: Sequence[Case], n_rows: int) -> Iterator[tuple[Case, Switch]]:
        """Each of the group's columns on its own: the same people with the trait, and without it."""
        for trait in self.switchable(named):
            columns = self.inputs(trait.columns)
            rows = self.rng.permutation(np.flatnonzero(trait.decisive))[:n_rows]
            inside, outside = self.experiment.switched(rows, columns, (trait.has, trait.lacks), self.rng)
            read = ", ".join(name for name in trait.columns if self.inputs([name]))
            for case in cases:
                sign = 1.0 if case.group.members is named.members else -1.0
                changes: Floats = sign * (1.0 * agree(inside, case.outcome) - agree(outside, case.outcome))
                # For a group of several traits, those who lack one are on the other side whoever that is.
                if (here := (case.within | (case.context == EVERYONE.premise))[rows]).any():
                    yield case, _switch(read, changes[here], self.people[rows[here]])

    def remainder(self, case: Case) -> Remainder:
        """What the recorded columns leave of a disparity. If that points the other way, it is no finding."""
        model = Confounders(self.evidence.inputs, self.inputs_but(case.group.columns), self.people, self.rng)
        found = remainder(
            model, case.comparison, case.group.members.rows | case.group.others.rows, case.within
        )
        same_way = found.difference * case.comparison[case.within].gap().difference > 0
        return found if same_way else found._replace(p_value=1.0)


def _gaps(cases: Sequence[Case], adjust: bool) -> pd.DataFrame:
    risks = [case.comparison[case.within].risks() for case in cases]
    table = _table(zip(cases, risks), risks[0]._fields)
    if adjust:
        adjusted = [case.comparison[case.within].adjusted() for case in cases]
        table[["adjusted_difference", "adjusted_low", "adjusted_high"]] = adjusted
    return table.assign(p_value=[case.comparison[case.tested].gap().p_value for case in cases])


def _with_switches(direct: pd.DataFrame, switches: pd.DataFrame) -> pd.DataFrame:
    """The gaps beside the switch of each case's clearest column."""
    clearest = switches.sort_values("p_value", kind="stable").drop_duplicates(KEYS)
    renamed = {"column": "switched", "p_value": "switch_p_value", "p_adjusted": "switch_p_adjusted"}
    return direct.merge(clearest.drop(columns=["n", "changed"]).rename(columns=renamed), "left", KEYS)


def _shares(case: Case, proxies: list[Condition], search: ProxySearch) -> list[tuple[Any, ...]]:
    """The lines of `Audit.shares` for one gap."""
    comparison = case.comparison[case.within]

    def split(conditions: list[Condition]) -> list[Share]:
        return split_gap(comparison, [one.holds(search.open_to)[case.within] for one in conditions])

    offsets: list[Condition] = []
    if split(proxies)[-1].difference / comparison.gap().difference < -LEAST_OFFSET:
        offsets = search.offsets(case.comparison, case.within, proxies)
    parts = [
        *(("proxy", str(one)) for one in proxies),
        *(("offset", str(one)) for one in offsets),
        ("rest", ""),
    ]
    return [(*part, *share) for part, share in zip(parts, split(proxies + offsets))]


def _proxy_tables(
    cases: Sequence[Case], search: ProxySearch, alpha: float, progress: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`Audit.indirect` and `Audit.shares`. Only the proxies that pass their tests have a share."""
    suspects = [
        (case, proxy)
        for case in track(cases, "seeking proxies", progress)
        for proxy in search.proxies(case.comparison, case.outcome, case.within)
    ]
    indirect = _table(suspects, Proxy._fields).astype({"proxy": str})
    indirect["p_adjusted"] = holm(indirect["p_value"])
    indirect[["explained", *Share._fields]] = np.nan
    shares = []
    for case in cases:
        passed = [
            i for i, (own, _) in enumerate(suspects) if own is case and indirect["p_adjusted"][i] <= alpha
        ]
        if passed:
            lines = _shares(case, [suspects[i][1].proxy for i in passed], search)
            shares += [(case, line) for line in lines]
            gap = case.comparison[case.within].gap().difference
            for i, (_, _, *interval) in zip(passed, lines):
                indirect.loc[i, ["explained", *Share._fields]] = [interval[0] / gap, *interval]
    return indirect, _table(shares, ["part", "through", *Share._fields])


def audit(summary: RuleSet, data: Any, options: AuditOptions) -> Audit:
    alpha = share("alpha", options.alpha)
    cap = (
        summary.max_queries
        if options.max_queries is None
        else whole_number("max_queries", options.max_queries, 1)
    )
    evidence = gather(summary, data, options.decisions, cap)
    cells = evidence.cells
    decisions = evidence.decisions
    attributes = protected_attributes(options.protected, options.reference, cells)
    groups = list({group.members.name: group for one in attributes for group in one.groups}.values())
    guarded = names(name for group in groups for name in group.columns)
    if both := set(guarded).intersection(names(options.legitimate)):
        raise EERMError(f"column {min(both)!r} cannot be both protected and legitimate.")
    targets = outcomes(summary, decisions, options.outcome)
    favourable = None if options.favourable is None else outcomes(summary, decisions, options.favourable)[0]
    numeric = summary.task.numeric
    truth = (
        None
        if options.truth is None
        else Truth.of(options.truth, cells, decisions, favourable, numeric, summary.wording)
    )
    auditor = Auditor(summary, evidence, attributes, options)
    people = auditor.people

    # Under a cap, the switches and the proxies have half of the queries each, unless there is nothing to switch.
    n_switches = sum(len(auditor.switchable(group)) for group in groups)
    n_switched = evidence.rows_to_try(SWITCHED_ROWS, n_switches, 0.5)
    cases: list[Case] = []
    switched: list[tuple[Case, Switch]] = []
    for group in track(groups, "auditing", options.progress):
        own = [case for target in targets for case in auditor.cases(group, target)]
        cases += own
        switched += auditor.switches(group, own, n_switched)
    direct = _gaps(cases, bool(auditor.legitimate))
    switches = _table(switched, Switch._fields)
    # All these tests are one family, and later ones follow only from a finding. So a fair black box raises
    # any finding at most as often as alpha.
    adjusted = holm([*direct["p_value"], *switches["p_value"]])
    direct["p_adjusted"], switches["p_adjusted"] = np.split(adjusted, [len(direct)])

    gaps = direct[direct["p_adjusted"] <= alpha].assign(
        narrow=lambda table: table["context"] != EVERYONE.premise
    )
    widest = gaps.sort_values(["narrow", "p_value"], kind="stable").drop_duplicates(["group", "outcome"])
    open_to = select(evidence.inputs, auditor.inputs_but(guarded, auditor.legitimate))
    unequal = [cases[i] for i in widest.index]
    most_proxies = len(unequal) * min(MAX_PROXIES, open_to.frame.shape[1])
    n_tried = evidence.rows_to_try(SAMPLES, most_proxies, 0.5 if n_switches else 1)
    search = ProxySearch(open_to, auditor.experiment, summary.reader, auditor.rng, n_tried)
    indirect, shares = _proxy_tables(unequal, search, alpha, options.progress)
    from_records = unequal if evidence.ask is None and summary.reader is None else []
    remainders = [
        (case, auditor.remainder(case)) for case in track(from_records, "adjusting gaps", options.progress)
    ]
    unexplained = _table(remainders, Remainder._fields)
    unexplained["p_adjusted"] = holm(unexplained["p_value"])

    both_ways = [*targets, summary.default] if not numeric and decisions.nunique() == 2 else targets
    selected = [favourable] if favourable is not None else list(dict.fromkeys(both_ways))
    errors = (None, None) if truth is None else error_tables(attributes, targets, decisions, truth, people)
    found = findings(direct, switches, indirect, unexplained, alpha)
    rates = selection_rates(attributes, selected, decisions, people)
    return Audit(
        findings=found,
        verdicts=verdicts(attributes, found, rates),
        direct=_with_switches(direct, switches) if len(switches) else direct,
        switches=switches,
        indirect=indirect,
        shares=shares,
        unexplained=unexplained,
        rates=rates,
        error_rates=errors[0],
        error_differences=errors[1],
        alpha=alpha,
        n_rows=len(cells),
        n_compared=int(np.any([one.compared for one in attributes], axis=0).sum()),
        n_people=int(people.max()) + 1,
        people_given=options.groups is not None,
        source=evidence.source,
        decider=evidence.decider,
        not_inputs=[name for name in guarded if not auditor.inputs([name])],
        legitimate=auditor.legitimate,
        favourable=favourable,
        truth_note=truth and truth.note,
        n_without_truth=0 if truth is None else int((~truth.known).sum()),
        wording=summary.wording,
    )
