"""``model.cv()``: the path's risk on rows that it was not fitted to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Sample
from eermstat.core.inference.entropy import entropy
from eermstat.core.path.folds import Fold, folds_of, held_out, split
from eermstat.core.path.scoring import pooled
from eermstat.core.path.stops import Stops
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import EERMError
from eermstat.inputs import arguments
from eermstat.linear.fit.prediction import by_user
from eermstat.linear.path import at_lam, varied
from eermstat.progress import track

NOTHING_TO_TEST = (
    "every held-out row is of a level whose weight is infinite in its fold, so none can be judged. "
    "Merge rare levels, or add l1 or l2."
)


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    """Held-out figures along the path.

    Attributes
    ----------
    table : DataFrame
        For each ``lam``, the held-out ``risk`` with its standard error ``risk_se`` over the folds, and the
        held-out ``cond_var`` and ``entropy``.
    lam_min : float
        The lam with the least held-out risk.
    lam_1se : float
        The greatest lam whose risk exceeds that by at most one standard error of the difference. The difference is
        taken within each fold, so that folds which are hard for every lam do not hide it.
    fold_risks : DataFrame
        The held-out risk in each fold, with a row for each row of ``table``.
    l1_min, l1_1se, l2_min, l2_1se : float or None
        The same for the penalty that has several values, if one has. ``lam_min`` and that penalty's minimum are
        chosen together, and each ``1se`` is taken at the other's minimum.
    """

    table: pd.DataFrame
    lam_min: float
    lam_1se: float
    n_splits: int
    fold_risks: pd.DataFrame
    l1_min: float | None = None
    l1_1se: float | None = None
    l2_min: float | None = None
    l2_1se: float | None = None

    def __repr__(self) -> str:
        names = (
            f"{name}_{rule}" for name in dict.fromkeys(["lam", varied(self.table)]) for rule in ("min", "1se")
        )
        return f"<EERM cv: {self.n_splits} splits, {', '.join(f'{name} {getattr(self, name):.4g}' for name in names)}>"

    def plot(self, along: str | None = None, *, ax: Any = None) -> Any:
        """The held-out risk against "lam", or against the penalty if that has several values, at the other's best."""
        from eermstat.report import plots

        table, penalty = self.table, varied(self.table)
        along = arguments.choice("along", along or penalty, list(dict.fromkeys(["lam", penalty])))
        if along != "lam":
            table = at_lam(table, self.lam_min)
        elif penalty != "lam":
            table = table[table[penalty] == getattr(self, f"{penalty}_min")]
        best, within = getattr(self, f"{along}_min"), getattr(self, f"{along}_1se")
        risk = table["risk"].rename("held-out risk")
        return plots.cv(table[along], risk, table["risk_se"], lam_min=best, lam_1se=within, ax=ax)


def cross_validate(
    optimiser: Optimiser,
    stops: Stops,
    folds: Any,
    random_state: Any,
    n_jobs: int | None,
    progress: bool,
) -> CrossValidation:
    from joblib import Parallel, delayed

    bare = optimiser.bare()
    splits, total = _splits(optimiser, folds, arguments.seed(random_state))
    jobs = (delayed(held_out)(bare, stops, rows) for rows in splits)
    found = list(track(Parallel(n_jobs, return_as="generator")(jobs), "cross-validation", progress, total))
    if not found:
        raise EERMError("folds gave no splits.")
    found = [each for each in found if each is not None]
    if not found:
        raise EERMError(NOTHING_TO_TEST)
    sizes, losses, surprises = zip(*found)
    weights, risks = np.array(sizes), np.array(losses)
    risk, cond_var = np.average(risks, 0, weights), pooled(surprises)
    best = int(np.nanargmin(risk))
    with np.errstate(invalid="ignore"):
        near = risk <= risk[best] + np.nan_to_num(_standard_error(risks - risks[:, [best]], weights))
    measures = by_user(list(optimiser.setting.users), cond_var=cond_var, entropy=entropy(cond_var))
    places = stops.columns
    table = pd.DataFrame({**places, "risk": risk, "risk_se": _standard_error(risks, weights), **measures})
    names = {"lam", varied(table)}
    chosen: dict[str, float] = {}
    for name in names:
        beside = np.all([near, *(places[other] == places[other][best] for other in names - {name})], axis=0)
        chosen |= {f"{name}_min": float(places[name][best]), f"{name}_1se": float(places[name][beside].max())}
    fold_risks = pd.DataFrame(risks.T).rename_axis(columns="fold")
    return CrossValidation(table, n_splits=len(found), fold_risks=fold_risks, **chosen)


def _standard_error(values: Matrix, weights: Vector) -> Vector:
    """Of the weighted mean over folds, which are the rows."""
    with np.errstate(invalid="ignore"):
        squares = (values - np.average(values, 0, weights)) ** 2
        return np.sqrt(np.average(squares, 0, weights) / (len(values) - 1 or np.nan))


def _splits(optimiser: Optimiser, folds: Any, seed: int) -> tuple[Iterator[Fold], int]:
    """The folds, each made when it is asked for, and their number."""
    sample = optimiser.objective.sample
    if (pairs := _given(sample, folds)) is not None:
        return (split(sample, *(_uses(part, sample.count) for part in pair)) for pair in pairs), len(pairs)
    fold = _dealt(optimiser, folds, seed)
    return folds_of(optimiser, fold, sample.n_groups is not None), int(fold.max()) + 1


def row_splits(optimiser: Optimiser, folds: Any, seed: int) -> list[list[Vector]]:
    """The same folds, as how often each row is used to train, and to test."""
    sample = optimiser.objective.sample
    if (pairs := _given(sample, folds)) is not None:
        return [[_uses(part, sample.count) for part in pair] for pair in pairs]
    fold = _dealt(optimiser, folds, seed)
    if sample.n_groups is not None:
        fold = np.concatenate(sample.sum(lambda batch: [fold[batch.groups]]))
    return [[fold != each, fold == each] for each in range(int(fold.max()) + 1)]


def _given(sample: Sample, folds: Any) -> list[Any] | None:
    """The positions of each split's training and test rows, unless ``folds`` is a number."""
    if hasattr(folds, "get_n_splits"):
        folds = folds.split(np.empty((sample.count, 0)), *_response_and_groups(sample))
    return list(folds) if isinstance(folds, Iterable) and not isinstance(folds, str) else None


def _dealt(optimiser: Optimiser, folds: Any, seed: int) -> Vector:
    """The fold of each group, or else of each row."""
    sample = optimiser.objective.sample
    units, what = (sample.count, "rows") if sample.n_groups is None else (sample.n_groups, "groups")
    units = int(sample.ways[0].max()) + 1 if sample.ways else units  # the first way's clusters stay together
    folds = max(min(10, units), 2) if folds is None else folds
    if arguments.whole_number("folds", folds, 2) > units:
        raise EERMError(f"folds must be at most the number of {what}, {units}; got {folds}.")
    fold = np.resize(np.arange(folds, dtype=np.min_scalar_type(folds)), units)
    rng = np.random.default_rng(seed)
    strata = None if sample.n_groups is not None else optimiser.setting.loss.fold_strata(sample)
    if strata is None:
        rng.shuffle(fold)
    else:  # each class, or the events, are dealt out in turn, so that no fit lacks any that has two rows
        fold[np.lexsort([rng.permutation(units), strata])] = fold.copy()
    return fold[sample.ways[0]] if sample.ways else fold


def _response_and_groups(sample: Sample) -> tuple[Any, Any]:
    """Of a survival response, the event."""
    response, groups = zip(*sample.sum(lambda batch: [(batch.response.copy(), batch.groups)]))
    response = tuple(each if each.ndim == 1 else each[:, 1] for each in response)
    if sample.n_groups is None:
        return np.concatenate(response), None
    return np.concatenate(response), sample.ways[0][
        np.concatenate(groups)
    ] if sample.ways else np.concatenate(groups)


def _uses(positions: Any, count: int) -> Any:
    """How often a split uses each row."""
    try:
        uses = np.bincount(np.arange(count)[np.asarray(positions)], minlength=count)
    except IndexError as error:
        raise EERMError(f"folds must give positions among the {count} rows that are used: {error}.") from None
    if not uses.any():
        raise EERMError("a split of folds has no training rows or no test rows.")
    return uses
