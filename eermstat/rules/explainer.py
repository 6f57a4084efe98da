"""The entry points: an explainer for a black box that can be asked, and a summary of records alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import Seed, choice, generator, number, share, whole_number
from eermstat.inputs.levels import Level
from eermstat.progress import track
from eermstat.rules.blackbox.black_box import BlackBox, BlackBoxError, OutcomeScale
from eermstat.rules.blackbox.concept_space import Concepts, ConceptSpace, Remove
from eermstat.rules.blackbox.derived import Compute
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.blackbox.records import Records, hold_out
from eermstat.rules.blackbox.space import Space
from eermstat.rules.blackbox.table_space import TableSpace
from eermstat.rules.language.cells import Cells, are_texts, read_table
from eermstat.rules.language.decisions import as_decisions, choose_task
from eermstat.rules.local.batch import ExplainOptions, RowExplainer, moves_in
from eermstat.rules.local.explanation import Explanation, Explanations
from eermstat.rules.local.moves import Freedom
from eermstat.rules.local.reasons import Reasons
from eermstat.rules.local.target import Target
from eermstat.rules.rule import Rule
from eermstat.rules.rule_summary import RuleSummary
from eermstat.rules.summary.composition import compose

COPIES = 50_000
REAL_ROWS = 50_000  # the most real rows in a pool
POOL_CELLS = 1_500_000  # a wide table gets a smaller pool
OBSERVATIONS = (10_000, 20_000)  # for BIC, a pool counts as five times its real rows, within this range
ROW_QUERIES = {"lore": 3_000, "anchor": 20_000}
REASON_QUERIES = 5_000  # for one row
BATCH_CELLS = 1_000

Names = Iterable[str] | str


def _space(data: Any, concepts: Concepts | None, remove: Remove | None) -> Space:
    objects = concepts is not None or isinstance(data, list | tuple | pd.Series) or are_texts(data)
    return ConceptSpace(data, concepts, remove) if objects else TableSpace(data)


def _seed(random_state: Seed) -> int:
    return int(generator(random_state).integers(2**63))


class Explainer:
    """Explains a black box that can be asked about new rows.

    It labels the data and a pool of perturbed copies once. Every explanation and summary shares that pool.

    Parameters
    ----------
    black_box : callable, or an object with ``predict``
        Takes a frame like ``data`` (or a list of texts or objects), and gives one decision for each row.
    data : DataFrame, or a sequence of texts or objects
        Features only.
    task : {"classification", "ordinal", "regression"}, optional
        By default: ordinal for an ordered category, regression for numbers with many values.
    order : sequence, optional
        The outcomes from lowest to highest. It makes the task ordinal.
    linear : bool
        Also try conditions on sums of columns, such as ``checking + savings < 200``.
    concepts, remove : callable, optional
        For raw objects: ``concepts(obj)`` names what an object holds, and ``remove(obj, names)`` gives a
        copy without those concepts. Texts need neither.
    derived : mapping of columns to functions, optional
        Columns that are computed from others, as ``{"ltv": lambda d: d.amount / d.price}``.
    feasible : callable, optional
        Whether each row of a frame can exist, as ``lambda d: d.tenure <= d.age - 14``.
    learn_relations : bool
        Also learn such `relations` from the data. Queries and advice keep to them.
    max_queries : int, optional
        A cap on the rows put to the black box for the pool, which takes at most half, and for explanations.
    holdout : float
        The share of the rows that is kept from every search, to measure fidelity and test the rules.
    random_state : int, Generator or None
    progress : bool
        Show a bar during long work.

    Examples
    --------
    >>> people = pd.DataFrame({"age": np.arange(400) % 50 + 18, "debt": np.arange(400) % 7 * 100})
    >>> def refuse(rows):
    ...     return (rows["age"] < 25) & (rows["debt"] > 300)
    >>> explainer = Explainer(refuse, people, random_state=0)
    >>> local = explainer.explain({"age": 20, "debt": 500}, immutable=["age"])
    >>> local.counterfactuals
    [<Counterfactual debt from 500 to 300 gives False>]
    >>> explainer.summarize().rules
    [<Rule age < 25 and debt > 300 -> True>]
    """

    def __init__(
        self,
        black_box: Any,
        data: Any,
        *,
        task: str | None = None,
        order: Sequence[Level] | None = None,
        linear: bool = False,
        concepts: Concepts | None = None,
        remove: Remove | None = None,
        derived: Mapping[str, Compute] | None = None,
        feasible: Compute | None = None,
        learn_relations: bool = True,
        max_queries: int | None = None,
        holdout: float = 0.2,
        random_state: Seed = 0,
        progress: bool = True,
    ) -> None:
        self.progress = progress
        self.max_queries = None if max_queries is None else whole_number("max_queries", max_queries, 20)
        self._seed = _seed(random_state)
        space, rng = _space(data, concepts, remove), np.random.default_rng(self._seed)
        if isinstance(space, TableSpace):
            space = PossibleSpace(space, derived, feasible, learn_relations)
        elif derived or feasible:
            raise EERMError(
                "derived and feasible are about the columns of a table, and data is texts or objects."
            )
        self.black_box = BlackBox(black_box, isinstance(data, np.ndarray) and space.reader is None)
        budget = 2**62 if self.max_queries is None else self.max_queries // 2
        asked = np.sort(rng.permutation(len(space.rows))[: budget // 2])
        held_out = hold_out(len(asked), holdout, rng)
        decisions = self.black_box.ask(space, space.rows[asked])
        task = "ordinal" if task is None and order is not None else task
        choose_task(decisions, task)
        self._records = Records(Cells(space.data.iloc[asked]), decisions, held_out)

        room = max(POOL_CELLS // space.rows.shape[1], 15_000)
        fitting = self._records.fitting(min(REAL_ROWS, room), rng)
        real = space.rows[asked[fitting]]
        n_copies = min(COPIES, room, budget - len(asked)) if space.changeable else 1
        copies = real[rng.integers(len(real), size=n_copies)]
        for _ in range(space.generations):
            copies = space.copies(copies, real, rng)
        answers = pd.concat([decisions, self.black_box.ask(space, copies)], ignore_index=True)
        self.task = choose_task(answers, task)
        scale = OutcomeScale.learn(answers, self.task, order)
        values = scale.values(answers)
        values = np.append(values[fitting], values[len(asked) :])
        self._pool = Pool(space, np.concatenate([real, copies]), values, scale, len(real), linear)
        self._spent = self.queries  # of max_queries; questions put to a summary spend none

    @property
    def queries(self) -> int:
        """The rows put to the black box so far."""
        return self.black_box.queries

    @property
    def relations(self) -> pd.DataFrame:
        """What always holds in the data, as learned or given: one-hot groups, derived columns and exclusions."""
        space = self._pool.space
        found = space.relations() if isinstance(space, PossibleSpace) else []
        return pd.DataFrame(found, columns=["kind", "relation", "source"])

    def explain(self, row: Any, **options: Any) -> Explanation:
        """Explain one decision: ``row`` is a Series, a dict, a one-row frame, a text or an object.

        The options are those of `explain_all`.
        """
        rows = read_table(row) if self._pool.space.reader is None else [row]
        if len(rows) != 1:
            raise EERMError(f"explain takes one row, but got {len(rows)}; use explain_all for several.")
        return self.explain_all(rows, **options)[0]

    def explain_all(
        self,
        rows: Any,
        *,
        immutable: Names = (),
        increasing: Names = (),
        decreasing: Names = (),
        ranges: Mapping[str, Any] | None = None,
        costs: Mapping[str, float] | None = None,
        margin: float = 0.0,
        toward: Any = None,
        counterfactuals: int = 3,
        method: str = "lore",
        precision: float = 0.95,
        confidence: float = 0.95,
        max_queries: int | None = None,
        n_jobs: int | None = None,
    ) -> Explanations:
        """Explain the decision for each of ``rows``. A row gets the same explanation in any company.

        Parameters
        ----------
        rows : DataFrame, or a sequence of texts or objects
        immutable, increasing, decreasing : column names
            What counterfactuals must leave alone, may only raise, and may only lower.
        ranges : mapping, optional
            The values that a column may be changed to: ``(low, high)``, with None for no bound, or a list of levels.
        costs : mapping, optional
            How hard a column is to change, where the others cost 1.
        margin : float
            How far past the threshold a counterfactual's score must lie.
        toward : optional
            The outcome that counterfactuals must reach; by default any other. For a numeric decision it is
            "high", "low" (the end quarters) or a range ``(low, high)``.
        counterfactuals : int
            The most to give for a row.
        method : {"lore", "anchor"}
            With "anchor", the rule is the widest found whose ``precision`` can be shown at ``confidence``.
        max_queries : int, optional
            A cap for each row.
        n_jobs : int, optional
            Workers, as in joblib.

        Returns
        -------
        Explanations
            A list with an `Explanation` for each row, whose ``table()`` has them all.
        """
        from joblib import Parallel, delayed

        method = choice("method", method, ROW_QUERIES)
        anchor = share("precision", precision), share("confidence", confidence)
        space, codes, index = self._pool.space.including(rows)
        options = ExplainOptions(
            moves_in(space, Freedom.of(immutable, increasing, decreasing, ranges, costs)),
            Target.of(toward, number("margin", margin, 0), self._pool),
            whole_number("counterfactuals", counterfactuals, 0, 100),
            anchor if method == "anchor" else None,
            self._row_budget(len(codes), ROW_QUERIES[method] if max_queries is None else max_queries),
            self._seed,
        )
        _ = self._pool.vocabulary  # built here, so that workers share it
        step = max(BATCH_CELLS // max(codes.shape[1], 16), 1)
        starts, before = range(0, len(codes), step), self.queries
        batch = partial(RowExplainer, self.black_box, self._pool, self._records, space, options)
        jobs = (delayed(batch().explain)(codes[i : i + step], index[i : i + step]) for i in starts)
        done = Parallel(n_jobs, return_as="generator")(jobs)
        found = [one for some in track(done, "explaining", self.progress, len(starts)) for one in some]
        spent = sum(explanation.queries for explanation in found)
        self.black_box.queries, self._spent = before + spent, self._spent + spent
        return Explanations(
            replace(one, find_reasons=partial(self.reasons, one.row, toward=toward)) for one in found
        )

    def reasons(self, rows: Any, top: int = 4, *, toward: Any = None) -> pd.DataFrame:
        """The columns that most hold each row back, against the rows that got another outcome.

        Parameters
        ----------
        rows : DataFrame, or one row
        top : int
            The most reasons for a row. A column that favours the row, or is never read, is no reason.
        toward : optional
            The outcome of those to compare with, as for `explain_all`. A row that has it gets no reasons.

        Returns
        -------
        DataFrame
            ``row`` (its label), ``rank``, ``column``, ``value``, and ``contribution``: how much the score would
            gain if the column were like theirs. ``attrs["unit"]`` says on which scale.

        Examples
        --------
        >>> people = pd.DataFrame({"age": np.arange(400) % 50 + 18, "debt": np.arange(400) % 7 * 100})
        >>> explainer = Explainer(lambda rows: rows["debt"] > 300, people, max_queries=5000)
        >>> explainer.reasons({"age": 20, "debt": 500})
           row  rank column value  contribution
        0    0     1   debt   500           1.0
        """
        top, before = whole_number("top", top, 1), self.queries
        space, codes, index = self._pool.space.including(rows)
        budget, target = self._row_budget(len(codes), REASON_QUERIES), Target.of(toward, 0.0, self._pool)
        table = Reasons(self.black_box, self._pool, space, target, budget, self._seed).table(
            codes, index, top, self.progress
        )
        self._spent += self.queries - before
        return table

    def _row_budget(self, n_rows: int, wanted: int) -> int:
        wanted = whole_number("max_queries", wanted, 1)
        if self.max_queries is None:
            return wanted
        if (left := self.max_queries - self._spent) < n_rows:
            raise BlackBoxError(
                f"only {left} of max_queries={self.max_queries} are left, for {n_rows} rows. Raise the cap, "
                "or give explain a max_queries of its own so that each row takes less."
            )
        return min(wanted, left // max(n_rows, 1))

    def summarize(
        self,
        max_rules: int | None = None,
        *,
        max_conditions: int = 8,
        rules: Iterable[Rule | str] | str | None = None,
        n_local: int = 300,
    ) -> RuleSummary:
        """Merge local rules into a few that describe the whole black box. It takes no further queries.

        Parameters
        ----------
        max_rules : int, optional
            BIC chooses the number of rules, up to this; by default up to 15, and more with many classes.
        max_conditions : int
            The largest size of a rule.
        rules : Rules or their text, optional
            Local rules from elsewhere, to start from in place of the explainer's own.
        n_local : int
            The rows for which local rules are found, drawn evenly from the outcomes.
        """
        summary = compose(
            self._pool,
            self._records,
            max_rules=max_rules,
            max_conditions=max_conditions,
            rules=rules,
            n_local=n_local,
            observations=min(len(self._pool), int(np.clip(5 * self._pool.n_real, *OBSERVATIONS))),
            rng=np.random.default_rng(self._seed),
            progress=self.progress,
        )
        return RuleSummary(**vars(replace(summary, queries=self.queries, black_box=self.black_box)))

    def __repr__(self) -> str:
        return f"<Explainer: {self.task}, {len(self._records.cells)} rows, {self.queries} queries so far>"


def summarize(
    data: Any,
    decisions: Any,
    max_rules: int | None = None,
    *,
    task: str | None = None,
    order: Sequence[Level] | None = None,
    linear: bool = False,
    concepts: Concepts | None = None,
    max_conditions: int = 8,
    rules: Iterable[Rule | str] | str | None = None,
    n_local: int = 300,
    holdout: float = 0.2,
    random_state: Seed = 0,
    progress: bool = True,
) -> RuleSummary:
    """Summarise records of decisions, where the black box cannot be asked.

    ``decisions`` has one entry for each row of ``data``, matched by position. The other parameters are those
    of `Explainer` and `Explainer.summarize`.

    Examples
    --------
    >>> people = pd.DataFrame({"age": np.arange(400) % 50 + 18, "debt": np.arange(400) % 7 * 100})
    >>> summarize(people, np.where(people["age"] < 25, "refuse", "grant")).rules
    [<Rule age < 25 -> refuse>]
    """
    space, rng = _space(data, concepts, None), np.random.default_rng(_seed(random_state))
    decided = as_decisions(decisions, space.data.index)
    records = Records(Cells(space.data), decided, hold_out(len(decided), holdout, rng))
    task = choose_task(decided, "ordinal" if task is None and order is not None else task)
    scale, fitting = OutcomeScale.learn(decided, task, order), records.fitting(2 * REAL_ROWS, rng)
    summary = compose(
        Pool(space, space.rows[fitting], scale.values(decided)[fitting], scale, len(fitting), linear),
        records,
        max_rules=max_rules,
        max_conditions=max_conditions,
        rules=rules,
        n_local=n_local,
        observations=len(fitting),
        rng=rng,
        progress=progress,
    )
    return RuleSummary(**vars(summary))
