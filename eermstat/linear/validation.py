"""``model.cv()``: the path's risk on rows that it was not fitted to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Sample
from eermstat.core.data.views import pooled
from eermstat.core.inference.entropy import entropy
from eermstat.core.path.folds import Fold, folds_of, held_out, split
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import EERMError
from eermstat.inputs import arguments
from eermstat.linear.fit.prediction import by_user
from eermstat.linear.path import lams_of
from eermstat.progress import track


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
    """

    table: pd.DataFrame
    lam_min: float
    lam_1se: float
    n_splits: int
    fold_risks: pd.DataFrame

    def __repr__(self) -> str:
        return f"<EERM cv: {self.n_splits} splits, lam_min {self.lam_min:.4g}, lam_1se {self.lam_1se:.4g}>"

    def plot(self, *, ax: Any = None) -> Any:
        """The held-out risk against lam."""
        from eermstat.report import plots

        table = self.table
        risk = table["risk"].rename("held-out risk")
        return plots.cv(
            table["lam"], risk, table["risk_se"], lam_min=self.lam_min, lam_1se=self.lam_1se, ax=ax
        )


def cross_validate(
    optimiser: Optimiser,
    folds: Any,
    random_state: Any,
    lam: Any,
    n: int | None,
    n_jobs: int | None,
    progress: bool,
) -> CrossValidation:
    from joblib import Parallel, delayed

    lams, bare = lams_of(optimiser, lam, n), optimiser.bare()
    splits, total = _splits(optimiser, folds, arguments.seed(random_state))
    jobs = (delayed(held_out)(bare, lams, rows) for rows in splits)
    found = list(track(Parallel(n_jobs, return_as="generator")(jobs), "cross-validation", progress, total))
    if not found:
        raise EERMError("folds gave no splits.")
    sizes, losses, surprises = zip(*found)
    weights, risks = np.array(sizes), np.array(losses)
    risk, cond_var = np.average(risks, 0, weights), pooled(surprises)
    best = int(np.nanargmin(risk))
    with np.errstate(invalid="ignore"):
        near = lams[risk <= risk[best] + np.nan_to_num(_standard_error(risks - risks[:, [best]], weights))]
    measures = by_user(list(optimiser.setting.users), cond_var=cond_var, entropy=entropy(cond_var))
    table = pd.DataFrame({"lam": lams, "risk": risk, "risk_se": _standard_error(risks, weights), **measures})
    return CrossValidation(
        table,
        float(lams[best]),
        float(near.max()),
        len(found),
        pd.DataFrame(risks.T).rename_axis(columns="fold"),
    )


def _standard_error(values: Matrix, weights: Vector) -> Vector:
    """Of the weighted mean over folds, which are the rows."""
    with np.errstate(invalid="ignore"):
        squares = (values - np.average(values, 0, weights)) ** 2
        return np.sqrt(np.average(squares, 0, weights) / (len(values) - 1 or np.nan))


def _splits(optimiser: Optimiser, folds: Any, seed: int) -> tuple[Iterator[Fold], int]:
    """The folds, each made when it is asked for, and their number."""
    sample = optimiser.objective.sample
    if hasattr(folds, "get_n_splits"):
        folds = folds.split(np.empty((sample.count, 0)), *_response_and_groups(sample))
    if isinstance(folds, Iterable) and not isinstance(folds, str):
        pairs = list(folds)
        return (split(sample, *(_uses(part, sample.count) for part in pair)) for pair in pairs), len(pairs)
    units, what = (sample.count, "rows") if sample.n_groups is None else (sample.n_groups, "groups")
    units = int(sample.ways[0].max()) + 1 if sample.ways else units  # the first way's clusters stay together
    folds = max(min(10, units), 2) if folds is None else folds
    if arguments.whole_number("folds", folds, 2) > units:
        raise EERMError(f"folds must be at most the number of {what}, {units}; got {folds}.")
    fold = np.resize(np.arange(folds, dtype=np.min_scalar_type(folds)), units)
    rng = np.random.default_rng(seed)
    if optimiser.objective.ordinary or sample.n_groups is not None:
        rng.shuffle(fold)
    else:  # each class, or the events, are dealt out in turn, so that no fit lacks any that has two rows
        fold[np.lexsort([rng.permutation(units), _response_and_groups(sample)[0]])] = fold.copy()
    return folds_of(
        optimiser, fold[sample.ways[0]] if sample.ways else fold, sample.n_groups is not None
    ), int(folds)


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
