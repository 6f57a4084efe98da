"""Cross-fitting: each row's prediction from a copy of the learner that was trained without it."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from eermstat.errors import DataError, EERMError
from eermstat.estimators.learner import is_a_classifier, outputs, take_rows, trained
from eermstat.inputs import arguments
from eermstat.progress import track

FOLDS = 3
_REFERENCE_ROWS = 500

Split = tuple[np.ndarray, np.ndarray]


def splits_of(cv: Any, y: np.ndarray, groups: np.ndarray | None, stratify: bool, seed: int) -> list[Split]:
    """The training and the held-out rows of each fold."""
    cv = FOLDS if cv is None else cv
    if arguments.is_whole(cv):
        plain, grouped = (StratifiedKFold, StratifiedGroupKFold) if stratify else (KFold, GroupKFold)
        cv = (plain if groups is None else grouped)(cv, shuffle=True)
    splitter = copy(check_cv(cv))
    if getattr(splitter, "random_state", seed) is None:
        splitter.random_state = seed
    if groups is None and get_routing_for_object(splitter).consumes("split", ["groups"]):
        raise EERMError(
            f"cv={cv!r} needs each row's group: call fit(X, y, signal=..., groups=...). In a Pipeline or a "
            "search, first call sklearn.set_config(enable_metadata_routing=True)."
        )
    splits = [(np.asarray(train), np.asarray(test)) for train, test in splitter.split(y, y, groups)]
    if not np.array_equal(np.sort(np.concatenate([test for _, test in splits])), np.arange(len(y))):
        raise EERMError("cv must hold each row out exactly once, as KFold does.")
    return splits


@dataclass(frozen=True)
class CrossFit:
    """A learner's outputs, with a column for each.

    Attributes
    ----------
    models : list
        The learners that were trained on all rows.
    held_out : (rows, outputs)
        From the copies that did not see the row, which lies in this ``fold``.
    reference : (folds + 1, some rows, outputs)
        For the few ``reference_rows``, from each fold's copies and then from ``models``.
    """

    models: list[Any]
    held_out: np.ndarray
    fold: np.ndarray
    reference: np.ndarray
    reference_rows: np.ndarray
    weights: np.ndarray | None

    def columns(self, transform: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """The held-out outputs, transformed, and with each fold at the level of the final models.

        A fold's copy has the mean of the *other* rows. Left in, that would make a learner which has learned
        nothing look as if it predicted the held-out rows, backwards.
        """
        weights = None if self.weights is None else self.weights[self.reference_rows]
        levels = np.array([np.average(transform(each), 0, weights) for each in self.reference])
        return transform(self.held_out) - levels[self.fold] + levels[-1]

    def final_gain(self, targets: np.ndarray) -> float:
        """How many times as much weight the final models deserve as the folds' copies, which saw fewer rows.

        Where the slope of ``targets`` on the held-out outputs is b, a share 1 - b of their variance is taken for noise,
        which falls as the root of the training rows. It cannot have fallen by more than the final models have moved.
        """
        centred = self.held_out - np.average(self.held_out, 0, self.weights)
        variance = np.average(centred**2, 0, self.weights).sum()
        if not variance:
            return 1.0
        slope = np.average(centred * targets, 0, self.weights).sum() / variance
        fall = (1 - np.sqrt(1 - 1 / (len(self.reference) - 1))) * np.clip(1 - slope, 0, 1)
        moved = np.var(self.reference[-1] - self.held_out[self.reference_rows], axis=0).sum() / variance
        return float(1 / (1 - min(fall, moved)))


@dataclass(frozen=True)
class CrossFitter:
    """Trains learners on ``X`` and on each fold of it."""

    X: Any
    splits: list[Split]
    weights: np.ndarray | None
    classes: np.ndarray | None
    progress: bool

    def fit(self, learner: Any, targets: list[np.ndarray], has_target: np.ndarray, what: str) -> CrossFit:
        """Train a copy of ``learner`` for each of ``targets``, on the rows of the mask ``has_target``."""
        everyone = np.arange(len(has_target))
        counted = everyone if self.weights is None else np.flatnonzero(self.weights)
        reference_rows = counted[:: len(counted) // _REFERENCE_ROWS + 1]
        held_out = []
        reference = []
        for train, test in track([*self.splits, (everyone, everyone[:0])], f"learning {what}", self.progress):
            models = [self._train(learner, target, train[has_target[train]], what) for target in targets]
            asked = take_rows(self.X, np.concatenate([test, reference_rows]))
            found = np.hstack([outputs(model, asked, self.classes) for model in models])
            if not np.isfinite(found).all():
                raise DataError(f"the learner's predictions of {what} are not all finite.")
            held_out.append(found[: len(test)])
            reference.append(found[len(test) :])
        tests = [test for _, test in self.splits]
        order = np.argsort(np.concatenate(tests))
        fold = np.repeat(np.arange(len(tests)), list(map(len, tests)))
        return CrossFit(
            models, np.vstack(held_out)[order], fold[order], np.array(reference), reference_rows, self.weights
        )

    def _train(self, learner: Any, target: np.ndarray, rows: np.ndarray, what: str) -> Any:
        if not len(rows) or is_a_classifier(learner) and len(np.unique(target[rows])) < 2:
            raise DataError(
                f"{what} cannot be learned from a fold's {len(rows)} training rows, which "
                f"{'are all of one class' if len(rows) else 'is none'}. Give more rows, or other folds with cv=."
            )
        weights = None if self.weights is None else self.weights[rows]
        return trained(learner, take_rows(self.X, rows), target[rows], weights)
