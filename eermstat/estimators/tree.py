"""The explainable tree as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from eermstat.errors import DataError, EERMError
from eermstat.estimators.arrays import as_classes, as_seen, as_weights
from eermstat.estimators.storage import StoredEstimator
from eermstat.inputs.arguments import Seed
from eermstat.inputs.frames import as_table, check_order, to_pandas
from eermstat.inputs.levels import plain_level
from eermstat.inputs.names import unused
from eermstat.inputs.schema import Schema
from eermstat.trees.branching import Branching
from eermstat.trees.growth.bounds import GrowthSettings, grow
from eermstat.trees.naming import TreeNames
from eermstat.trees.rows import CodedTable

_NUMBERS = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32)}


class EERMTreeClassifier(StoredEstimator, ClassifierMixin, BaseEstimator):
    """A classification tree whose root tests the signal, with H(leaf | signal) of at most ``bits``.

    It grows the same tree as `eermstat.tree`. ``X`` is an array, a frame that may hold categories and text,
    or a sparse matrix, which stays sparse. The signal is needed to predict as well as to fit. With none,
    the user knows nothing and the tree has one branch.

    Parameters
    ----------
    bits : float
    bound : {"entropy", "depth"}
    bins : int, sequence of float, or dict of these by column, optional
    min_samples_leaf : int
    prune : bool
    random_state : int
        All as in `eermstat.tree` and its ``fit``.
    signal_columns : list of names or positions, optional
        Take the signal from these columns of ``X``, which then are not features. It then reaches the tree
        through scorers and ``cross_val_predict``, which pass nothing else to ``predict``.
    progress : bool

    Attributes
    ----------
    entropy_, label_entropy_, signal_entropy_ : float
        H(leaf | signal), H(predicted class | signal) and H(signal) on the training rows, in bits.
    bins_ : dict
        The edges at which each numeric signal was cut.
    classes_, feature_importances_ : ndarray
    n_leaves_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> large = X[:, 0] > 15
    >>> model = EERMTreeClassifier(bits=0.5).fit(X, y, signal=large)
    >>> model.entropy_ <= 0.5 and model.score(X, y, signal=large) > 0.9
    True
    """

    __metadata_request__fit = __metadata_request__score = {"signal": True}
    __metadata_request__predict = __metadata_request__predict_proba = {"signal": True}

    def __init__(
        self,
        bits: float = 2.0,
        *,
        bound: str = "entropy",
        bins: Any = None,
        min_samples_leaf: int = 1,
        prune: bool = True,
        signal_columns: Any = None,
        random_state: Seed = 0,
        progress: bool = True,
    ) -> None:
        self.bits = bits
        self.bound = bound
        self.bins = bins
        self.min_samples_leaf = min_samples_leaf
        self.prune = prune
        self.signal_columns = signal_columns
        self.random_state = random_state
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, signal: Any = None, sample_weight: Any = None) -> "EERMTreeClassifier":
        """Grow the tree. ``signal`` has one or more columns, of numbers or categories."""
        settings = GrowthSettings.checked(self.bound, self.min_samples_leaf, self.prune, self.random_state)
        check_order(signal, X, y)
        X = to_pandas(X)
        validate_data(self, X, y, skip_check_array=True)
        mixed = isinstance(X, pd.DataFrame) and not all(dtype.kind in "fiub" for dtype in X.dtypes)
        self._frame = Schema.learn(as_table(X, len(X), "X")) if mixed else None
        matrix, levels = self._matrix(X)
        y = check_X_y(matrix, y, ensure_all_finite=False, **_NUMBERS)[1]
        unnamed = [f"x{column}" for column in range(matrix.shape[1])]
        names = list(getattr(self, "feature_names_in_", unnamed))
        self._taken = _positions(self.signal_columns, names)
        signal = as_table(self._given(X, matrix, signal), len(y))
        weights = as_weights(sample_weight, len(y))
        shown = [
            name if _is_column(X, signal[name]) or self._taken else unused(name, names) for name in signal
        ]
        if weights is not None and not weights.all():
            used = np.flatnonzero(weights)
            matrix, y, signal, weights = matrix[used], y[used], signal.iloc[used], weights[used]
        self.classes_, label = as_classes(y)
        self._signal = Schema.learn(signal)
        known = CodedTable.of(self._signal.read(signal))._replace(names=shown)
        branching, branch = Branching.learn(known, self.bins)
        self._labels = TreeNames(names, levels, list(map(plain_level, self.classes_)), branching)
        sample = replace(self._labels.sample(matrix, branch, label, weights), ignored=self._taken)
        self.tree_ = grow(sample, self.bits, settings, self.progress)

        measures = self.tree_.measures(self.tree_.counts)
        self.entropy_ = measures.entropy
        self.label_entropy_ = measures.label_entropy
        self.signal_entropy_ = measures.signal_entropy
        self.n_leaves_ = measures.leaves
        self.bins_ = branching.edges
        self.feature_importances_ = self.tree_.importances(len(names))
        return self

    def apply(self, X: Any, signal: Any = None) -> np.ndarray:
        """The leaf of each row, as numbered in `leaves`."""
        leaf = self._leaf(X, signal)
        return self.tree_.numbers[leaf]

    def predict(self, X: Any, signal: Any = None) -> np.ndarray:
        """The commonest class in each row's leaf."""
        leaf = self._leaf(X, signal)
        return self.classes_[self.tree_.labels][leaf]

    def predict_proba(self, X: Any, signal: Any = None) -> np.ndarray:
        """Each class's share of the training rows in each row's leaf."""
        leaf = self._leaf(X, signal)
        return self.tree_.shares[leaf]

    def score(self, X: Any, y: Any, sample_weight: Any = None, signal: Any = None) -> float:
        """The accuracy."""
        return float(accuracy_score(y, self.predict(X, signal), sample_weight=sample_weight))

    def evaluate(self, X: Any, y: Any, signal: Any = None, sample_weight: Any = None) -> pd.Series:
        """The three entropies, the accuracy and the Brier score on these rows."""
        leaf = self._leaf(X, signal)
        label = self._labels.code(as_table(y, len(leaf), "y").iloc[:, 0])
        counts = self.tree_.count(leaf, label, as_weights(sample_weight, len(leaf)))
        return self._labels.evaluate(self.tree_, counts, len(leaf))

    def leaves(self, feature_names: Any = None) -> pd.DataFrame:
        """For each leaf: its conditions, its training rows, its class, and that class's share of them."""
        return self._named(feature_names).leaves(self.tree_)

    def rules(self, feature_names: Any = None) -> Any:
        """A `rules.RuleSummary` with one rule for each leaf."""
        return self._named(feature_names).rule_summary(self.tree_)

    def plot(self, feature_names: Any = None, max_depth: int = 4, ax: Any = None) -> Any:
        """Draw the tree, with what lies below ``max_depth`` folded into a count."""
        return self._named(feature_names).plot(self.tree_, max_depth, ax)

    def _named(self, names: Any) -> TreeNames:
        check_is_fitted(self, "tree_")
        if names is not None and len(names) != self.n_features_in_:
            raise EERMError(f"feature_names has {len(names):,} names for {self.n_features_in_:,} features.")
        return self._labels if names is None else replace(self._labels, features=list(names))

    def _matrix(self, X: Any) -> tuple[Any, dict[int, list[Any]]]:
        if self._frame is None:
            return check_array(as_seen(X), input_name="X", estimator=self, **_NUMBERS), {}
        table = CodedTable.of(self._frame.read(as_table(X, len(X), "X"), "X"))
        return table.matrix, table.levels

    def _given(self, X: Any, matrix: Any, signal: Any) -> Any:
        if not self._taken:
            return signal
        if signal is not None:
            raise EERMError("the signal comes from signal_columns; do not pass signal= as well.")
        return X.iloc[:, self._taken] if isinstance(X, pd.DataFrame) else matrix[:, self._taken]

    def _branch(self, signal: Any, rows: int) -> np.ndarray:
        branching = self._labels.branching
        # Reading a frame takes longer than the tree, so plain numbers go round it.
        single = (
            isinstance(signal, np.ndarray | pd.Series | pd.DataFrame) and signal.size == len(signal) == rows
        )
        if single and (branch := branching.look_up(np.asarray(signal).ravel())) is not None:
            return branch
        return branching.branch(CodedTable.of(self._signal.read(as_table(signal, rows))))

    def _leaf(self, X: Any, signal: Any) -> np.ndarray:
        check_is_fitted(self, "tree_")
        check_order(signal, X)
        X = to_pandas(X)
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=False, skip_check_array=True)
        matrix, _ = self._matrix(X)
        if not isinstance(X, pd.DataFrame):
            validate_data(self, matrix, reset=False, skip_check_array=True)
        if signal is None and self._signal.names and not self._taken:
            raise DataError(
                "this tree's root tests the signal, so pass signal= to predict. In a Pipeline or a search, "
                "call sklearn.set_config(enable_metadata_routing=True); or else use signal_columns."
            )
        return self.tree_.apply(matrix, self._branch(self._given(X, matrix, signal), matrix.shape[0]))


def _is_column(X: Any, signal: pd.Series) -> bool:
    """Whether rules may call the signal by its name although a feature has it."""
    named = isinstance(X, pd.DataFrame) and signal.name in X
    return named and signal.equals(X[signal.name].set_axis(signal.index))


def _positions(columns: Any, names: list[str]) -> list[int]:
    if columns is None:
        return []
    columns = [columns] if np.ndim(columns) == 0 else columns
    places = {key: at for at, name in enumerate(names) for key in (name, at, at - len(names))}
    if unknown := [column for column in columns if column not in places]:
        raise EERMError(f"signal_columns has {unknown[0]!r}, which is no name or position of a column of X.")
    return [places[column] for column in columns]
