"""A Suppes-Bayes causal network (Bonchi and others, 2017) of conditions and outcomes.

Records and an order in time go in. There is a node for each level or range of a column, and for each outcome.
An edge v -> w needs v to be earlier and to raise the chance of w, by its weight P(w | v) - P(w | not v). BIC
then drops the edges that other earlier columns explain. With W the weights, each row scaled to sum to 1, the
shares of random walks that end in each outcome solve s = W s, where an outcome's own share is 1. A walk
that meets a dead end starts again, so a node's shares are then scaled to sum to 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.arguments import Seed, generator
from eermstat.inputs.names import unused
from eermstat.progress import track
from eermstat.report import Facts, Note, Summary, Table
from eermstat.rules.blackbox.people import people_of
from eermstat.rules.causal.arguments import listed, names, ranges_or_levels
from eermstat.rules.causal.parents import ParentColumn, ParentSearch, table_deviance
from eermstat.rules.language.cells import Cells, Floats, Ints
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import Levels, Missing
from eermstat.rules.language.decisions import as_decisions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LEVELS = 60
MAX_NODES = 500
MAX_ROWS = 20_000  # on which the edges are chosen; their weights come from all rows
OUTLIERS = 0.005  # the share of a number's values at each end that is clipped


@dataclass(frozen=True, repr=False, eq=False)
class CausalNetwork:
    """The answer of `causes`. It prints as its `summary`.

    Attributes
    ----------
    edges : DataFrame
        ``cause``, ``effect``, and the ``weight`` P(effect | cause) - P(effect | not cause); and their columns.
    scores : DataFrame
        For each condition and outcome, the share of weighted random walks from the one that end in the other.
        A walk that stops short of any outcome starts again, so a row sums to 1 unless no path leads to one.
    nodes : DataFrame
        Each condition and outcome, with its ``column``, its ``tier`` in the order, and its ``share`` of the rows.
    """

    edges: pd.DataFrame
    scores: pd.DataFrame
    nodes: pd.DataFrame
    n_rows: int

    def summary(self) -> Summary:
        """The edges, and the scores of the conditions that reach an outcome."""
        reaching = self.scores[self.scores.any(axis=1)].rename(columns=str)
        return Summary(
            "Causal network",
            [
                Facts("", [("Rows", self.n_rows), ("Edges", len(self.edges))]),
                Table(
                    "Edges", self.edges[["cause", "effect", "weight"]], index=False, formats={"weight": ".3f"}
                ),
                Table(
                    "Share of walks that end in each outcome",
                    reaching,
                    formats=dict.fromkeys(reaching, ".3f"),
                ),
                Note(
                    "An edge is a cause only if the order is right, and holds every cause that its ends share."
                ),
            ],
        )

    def plot(self, outcome: Any = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the network from earlier to later; with an ``outcome``, only the paths that lead to it."""
        from eermstat.report.plots.networks import network

        edges = self.edges
        if outcome is not None:
            if outcome not in self.scores:
                raise EERMError(f"the outcome {outcome!r} is none of {self.scores.columns.tolist()}.")
            end = self.nodes.index[len(self.scores) + self.scores.columns.tolist().index(outcome)]
            edges = edges[edges["effect"].isin([end, *self.scores.index[self.scores[outcome] > 0]])]
        return network(self.nodes["tier"], edges[["cause", "effect", "weight"]], ax=ax)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


class Stage(NamedTuple):
    """A column's place in time, its nodes, each row's node, and for a number its standardised values."""

    column: str
    tier: int
    nodes: list[Clause]
    codes: Ints
    slope: list[Floats]

    @classmethod
    def of(cls, column: str, tier: int, cells: Cells) -> "Stage":
        nodes = ranges_or_levels(column, cells)
        if len(nodes) > MAX_LEVELS:
            raise DataError(
                f"column {column!r} has {len(nodes)} levels; causes takes {MAX_LEVELS}. Pool the rare ones."
            )
        slope = []
        if nodes and not isinstance(nodes[0].conditions[0], Levels):
            # Quarters alone would leave some of a number's effect to be blamed on its companions.
            numbers = cells.numbers(column)
            numbers = numbers.clip(*np.quantile(numbers[np.isfinite(numbers)], [OUTLIERS, 1 - OUTLIERS]))
            slope = [np.nan_to_num((numbers - np.nanmean(numbers)) / (np.nanstd(numbers) or 1))]
        if cells.missing(column).any():
            nodes.append(Clause((Missing(column),)))
        return cls(column, tier, nodes, np.argmax([node.holds(cells) for node in nodes], axis=0), slope)

    def predictor(self, rows: Ints) -> ParentColumn:
        dummies = self.codes[rows, None] == np.arange(1, len(self.nodes))
        return ParentColumn(
            self.codes[rows], np.column_stack([dummies, *(z[rows] for z in self.slope)]) * 1.0
        )


def _tiers(order: Any) -> dict[str, int]:
    tiers = [names(tier) for tier in listed(order)]
    columns = [name for tier in tiers for name in tier]
    if not columns or isinstance(order, set | dict):
        raise EERMError('order must list the columns from earlier to later, as [["sex", "age"], ["job"]].')
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise EERMError(f"column {repeated[0]!r} stands twice in order.")
    return {name: number for number, tier in enumerate(tiers) for name in tier}


def _raisers(cause: Stage, event: np.ndarray, mass: Floats) -> dict[int, float]:
    """The column's nodes that raise the chance of an event by enough to pay BIC's charge, and by how much."""
    n = np.bincount(cause.codes, mass)
    hits = np.bincount(cause.codes, mass * event)
    null = table_deviance(np.zeros_like(event), event, mass)
    found = {}
    for v in np.flatnonzero((n > 0) & (n < n.sum())).tolist():
        weight = hits[v] / n[v] - (hits.sum() - hits[v]) / (n.sum() - n[v])
        if weight > 0 and null - table_deviance(cause.codes == v, event, mass) > np.log(n.sum()):
            found[v] = weight
    return found


def _edges(earlier: list[Stage], effect: Stage, mass: Floats, rows: Ints) -> Iterator[tuple[Any, ...]]:
    """The edges into a column's nodes."""
    for w, node in enumerate(effect.nodes):
        event = effect.codes == w
        causes = [(cause, found) for cause in earlier if (found := _raisers(cause, event, mass))]
        search = ParentSearch([cause.predictor(rows) for cause, _ in causes], event[rows], mass[rows])
        for j in (parents := search.parents()):
            cause, weights = causes[j]
            excess = search.excess(parents, j)
            for v, weight in weights.items():
                if excess[cause.codes[rows] == v].sum() > 0:  # it still raises the chance, given the others
                    yield cause.nodes[v].premise, node.premise, weight, cause.column, effect.column


def _walks(edges: pd.DataFrame, nodes: pd.Index, n_outcomes: int) -> Floats:
    """For each node but the outcomes, which come last, the share of walks that end in each of those."""
    steps = np.zeros((len(nodes), len(nodes)))
    steps[nodes.get_indexer(edges["cause"]), nodes.get_indexer(edges["effect"])] = edges["weight"]
    steps /= np.maximum(steps.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    inner = len(nodes) - n_outcomes
    shares = np.linalg.solve(np.eye(inner) - steps[:inner, :inner], steps[:inner, inner:])
    return shares / np.maximum(shares.sum(axis=1, keepdims=True), np.finfo(float).tiny)


def causes(
    data: Any,
    decisions: Any,
    order: Any,
    *,
    groups: Any = None,
    random_state: Seed = 0,
    progress: bool = True,
) -> CausalNetwork:
    """Trace how earlier conditions lead to later ones, and on to the decisions.

    Parameters
    ----------
    data : DataFrame
    decisions : array-like
        One for each row. They come last in time.
    order : list of lists of column names
        The columns to use, from earlier to later. Within one list, an edge points to the column named later.
    groups : column name or array-like, optional
        Whose record each row is, where people appear more than once.
    random_state : int, Generator or None
        Of more than 20,000 rows, it draws those on which the edges are chosen.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> people = pd.DataFrame({"rural": rng.random(2000) < 0.5})
    >>> people["degree"] = rng.random(2000) < np.where(people["rural"], 0.2, 0.6)
    >>> hired = np.where(rng.random(2000) < 0.2 + 0.5 * people["degree"], "hire", "reject")
    >>> causes(people, hired, order=["rural", "degree"]).edges[["cause", "effect"]]
                cause             effect
    0    rural = True     degree = False
    1   rural = False      degree = True
    2   degree = True    decision = hire
    3  degree = False  decision = reject
    """
    cells = Cells(data)
    tiers = _tiers(order)
    if len(cells) < 2:
        raise DataError(f"causes needs at least 2 rows, but the data has {len(cells)}.")
    label = unused("decision", tiers)
    decided = Cells(as_decisions(decisions, cells.frame.index).to_frame(label))
    stages = [Stage.of(column, tier, cells) for column, tier in tiers.items()]
    stages.append(last := Stage.of(label, max(tiers.values()) + 1, decided))
    people = people_of(groups, cells)
    mass = 1 / np.bincount(people)[people]
    listing = [
        (node.premise, stage.column, stage.tier, np.average(stage.codes == code, weights=mass))
        for stage in stages
        for code, node in enumerate(stage.nodes)
    ]
    if len(listing) > MAX_NODES:
        raise DataError(
            f"the columns have {len(listing)} levels and ranges in all, and the limit is {MAX_NODES}."
        )
    nodes = pd.DataFrame(listing, columns=["node", "column", "tier", "share"]).set_index("node")
    rows = np.sort(generator(random_state).permutation(len(cells))[:MAX_ROWS])
    found = [
        edge
        for i in track(range(1, len(stages)), "tracing causes", progress)
        for edge in _edges(stages[:i], stages[i], mass, rows)
    ]
    edges = pd.DataFrame(found, columns=["cause", "effect", "weight", "cause_column", "effect_column"])
    outcomes = [c.levels[0] if isinstance(c := n.conditions[0], Levels) else n.premise for n in last.nodes]
    scores = pd.DataFrame(_walks(edges, nodes.index, len(outcomes)), nodes.index[: -len(outcomes)], outcomes)
    return CausalNetwork(edges.astype({"weight": float}), scores, nodes, len(cells))
