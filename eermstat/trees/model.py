"""`tree`: a formula and its data, ready to be fitted."""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError, FormulaError
from eermstat.formula import Design, Rows, caller_scope, learn
from eermstat.inputs.arguments import Seed, choice
from eermstat.inputs.frames import in_memory
from eermstat.inputs.levels import listing, plain_level
from eermstat.trees.branching import Branching
from eermstat.trees.grown import GrownTree
from eermstat.trees.growth.bounds import GrowthSettings, grow
from eermstat.trees.naming import TreeNames
from eermstat.trees.path import TreePath
from eermstat.trees.results import TreeResults
from eermstat.trees.rows import CodedTable, read_rows
from eermstat.trees.structure import Tree

_FEW_CLASSES = 20  # floats with more values, and under two rows to each, are measurements


def tree(
    formula: str, data: Any, *, bins: Any = None, weights: Hashable | None = None, missing: str = "drop"
) -> "TreeModel":
    """A classification tree whose root tests the user's signal.

    Parameters
    ----------
    formula : str
        ``response ~ features | signal``. The response has two or more classes. Each combination of the
        signal's values is a branch of the root.
    data : DataFrame
        Of pandas or Polars, or an Arrow table. A Dask frame is brought into memory.
    bins : int, sequence of float, or dict of these by column, optional
        How to cut a numeric signal: into so many bins of equal count, or at these edges. By default a signal
        with up to 10 values has a branch for each, and any other is cut at its quartiles.
    weights : column name, optional
        They enter the risk and every entropy.
    missing : {"drop", "raise"}

    Examples
    --------
    >>> import eermstat as es
    >>> from sklearn.datasets import load_wine
    >>> wine = load_wine(as_frame=True).frame
    >>> res = es.tree("target ~ . | alcohol", wine, bins=2).fit(bits=1)
    >>> res.entropy <= 1 and res.accuracy > 0.85
    True
    """
    missing = choice("missing", missing, ("drop", "raise"))
    return TreeModel(*learn(formula, in_memory(data), caller_scope(), weights, missing=missing), bins)


class TreeModel:
    """What `tree` returns. It keeps its own copy of the rows that it uses.

    Examples
    --------
    >>> import eermstat as es
    >>> es.tree("y ~ x | u", {"y": [0, 1, 0, 1], "x": [1, 2, 3, 4], "u": [0, 0, 1, 1]})
    <TreeModel 'y ~ x | u': 4 rows, 2 classes, 2 branches>
    """

    def __init__(self, design: Design, rows: Rows, bins: Any) -> None:
        _check_formula(design)
        self.design = design
        self.dropped = rows.dropped
        self.rows = read_rows(design, rows)
        features = self.rows.features
        label, classes = _classes(self.rows.response)
        branching, branch = Branching.learn(self.rows.signal, bins)
        self.names = TreeNames(features.names, features.levels, classes, branching)
        self.sample = self.names.sample(features.matrix, branch, label, self.rows.weights)
        self._unbounded: dict[GrowthSettings, Tree] = {}

    def __repr__(self) -> str:
        sample = self.sample
        sizes = f"{len(sample.label):,} rows, {sample.classes} classes, {sample.branches} branches"
        return f"<TreeModel {self.design.text!r}: {sizes}>"

    def fit(
        self,
        bits: float | str = 2.0,
        bound: str = "entropy",
        *,
        min_samples_leaf: int = 1,
        prune: bool = True,
        random_state: Seed = 0,
        progress: bool = True,
    ) -> TreeResults:
        """Grow the tree.

        Parameters
        ----------
        bits : float or "e_star"
            The most that H(leaf | signal) may be on the training rows, or the bound with the best E*.
        bound : {"entropy", "depth"}
            Spend the bits where they lower the risk most, or follow the paper: ⌊bits⌋ tests on every branch.
        min_samples_leaf : int
        prune : bool
            With the entropy bound, leave bits unspent rather than make a split that does not lower BIC.
        random_state : int or generator
            Breaks ties between equally good splits.
        progress : bool
        """
        settings = GrowthSettings.checked(bound, min_samples_leaf, prune, random_state)
        if isinstance(bits, str):
            if bits != "e_star":
                raise EERMError(f'bits must be a number or "e_star", not {bits!r}.')
            table = self.path(**vars(settings), progress=progress).table
            bits = table["bits"].iloc[table["e_star"].fillna(0).argmax()]
        tree = grow(self.sample, bits, settings, progress)
        unbounded = partial(self._grow_unbounded, settings, progress)
        largest = cache(partial(self._grow_largest, settings, float(bits), progress))
        nobs = len(self.sample.label)
        grown = GrownTree(
            self.design, self.names, tree, float(bits), settings, nobs, self.dropped, unbounded, largest
        )
        return TreeResults(grown, self)

    def path(self, new: Any = None, **options: Any) -> TreePath:
        """The trees at every bound, measured on the rows of ``new`` too. ``options`` are those of `fit`."""
        return replace(self.fit(0, **options).path(new), mark=None)

    def _grow_unbounded(self, settings: GrowthSettings, progress: bool) -> Tree:
        free = replace(settings, bound="entropy")
        if free not in self._unbounded:
            self._unbounded[free] = grow(self.sample, np.inf, free, progress)
        return self._unbounded[free]

    def _grow_largest(self, settings: GrowthSettings, bits: float, progress: bool) -> Tree:
        """The end of the path. By depth, that is two levels past the entropy of the tree with no bound."""
        unbounded = self._grow_unbounded(settings, progress)
        if settings.bound == "entropy":
            return unbounded
        return grow(self.sample, max(bits, math.ceil(unbounded.spending()[-1]) + 2), settings, progress)


def _check_formula(design: Design) -> None:
    if len(design.signals) > 1:
        raise FormulaError("a tree has one root, and so one user. Join the signals, as in y ~ x | u1 + u2.")
    if design.offset is not None or design.response.trials:
        raise FormulaError(
            "a tree takes no offset() or cbind(): give it one class for each row, and weights=."
        )
    for name, part in (("signal", design.signals[0]), ("features", design.features)):
        if shared := [column for column in part.variables if column in design.response.variables]:
            raise FormulaError(
                f"a tree needs its {name} to predict, so the response's column {shared[0]!r} cannot be "
                f"part of the {name}. Use what is known before the response is."
            )


def _classes(response: CodedTable) -> tuple[np.ndarray, list[Any]]:
    """Each row's class as a code, and the classes."""
    name = response.names[0]
    levels = response.levels.get(0)
    codes, distinct = pd.factorize(response.matrix[:, 0], sort=True)
    classes = [plain_level(levels[int(value)] if levels else value) for value in distinct.tolist()]
    if len(classes) < 2:
        raise DataError(f"the response {name!r} has one class, {classes[0]!r}; a tree needs two.")
    many = len(classes) > max(len(codes) / 2, _FEW_CLASSES)
    if not levels and (many or any(isinstance(value, float) for value in classes)):
        raise DataError(
            f"a tree classifies, but the response {name!r} holds measurements "
            f"({listing(classes, 3)}). Make classes with cut(...), write factor(...) if these are classes, "
            "or use ExplainableRegressor."
        )
    return codes, classes
