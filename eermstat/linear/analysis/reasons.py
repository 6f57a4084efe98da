"""``reasons``: why a prediction differs from the user's guess at it.

That difference is the sum over the features of w * (x - E[x | u]), so each input has an exact share in it.
"""

from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.errors import DataError, EERMError
from eermstat.formula import Design, Rows, derived, variables_by_feature
from eermstat.inputs import arguments, frames
from eermstat.inputs.memory import check_memory
from eermstat.linear.analysis.scores import RowShares
from eermstat.linear.fit.feature_guesses import signal_rows
from eermstat.linear.fit.record import FeatureGuesses, Fit

# For some columns of the data, the features that they answer for.
Groups = dict[tuple[Hashable, ...], list[int]]
# The columns of the data behind each reason; the contributions by row, output and reason; and which rows have a guess.
Contributions = tuple[list[tuple[Hashable, ...]], Matrix, Vector]


def reasons(fit: Fit, new: Any, top: int | None) -> pd.DataFrame:
    """See `Results.reasons`."""
    top = None if top is None else arguments.whole_number("top", top, 1)
    rows = (
        fit.training("Pass the rows to explain.").rows
        if new is None
        else fit.design.rows(new, need="signals")
    )
    if not rows.has_signals:
        needed = ", ".join(fit.user_names)
        raise DataError(
            f"a reason is measured from the user's guess, but no row has the features and {needed}."
        )
    tables = {name: _for_user(fit, rows, at, top) for at, name in enumerate(fit.user_names)}
    if len(tables) == 1:
        return tables[fit.user_names[0]]
    return pd.concat(tables, names=["user"]).reset_index("user").reset_index(drop=True)


def _for_user(fit: Fit, rows: Rows, user: int, top: int | None) -> pd.DataFrame:
    guesses = fit.users[user].feature_guesses
    if guesses is None:
        raise EERMError("these stored results lack the regressions that reasons need. Fit the model again.")
    classes = fit.outcome.linear_classes
    check_memory(
        4 * rows.count * len(classes or [0]) * len(fit.design.inputs), "these reasons", "Pass fewer rows"
    )
    shares = _consulted_shares if fit.design.consulted else _shares
    groups, contributions, rated = shares(fit, rows, user, guesses)
    contributions = contributions[rated]
    order = np.argsort(-np.abs(contributions), axis=-1, kind="stable")[..., :top]
    row, output, rank = (each.ravel() for each in np.indices(order.shape))
    group = order.ravel()

    inputs = frames.in_memory(rows.frame(fit.design.features.variables))[rated]
    values = np.empty(len(group), dtype=object)
    names = np.empty(len(groups), dtype=object)
    for at, columns in enumerate(groups):
        names[at] = columns[0] if len(columns) == 1 else ":".join(map(str, columns)) or "Intercept"
        values[group == at] = _values(inputs[list(columns)].iloc[row[group == at]])
    table = pd.DataFrame(
        {
            "row": inputs.index[row].to_flat_index(),
            "rank": rank + 1,
            "column": names[group],
            "value": values,
            "contribution": contributions[row, output, group],
        }
    )
    if classes:
        table.insert(1, "class", np.array(classes, dtype=object)[output])
    return table


def _shares(fit: Fit, rows: Rows, user: int, guesses: FeatureGuesses) -> Contributions:
    design = fit.design
    weights = _weights(fit)
    groups = _groups(design, user, fit.users[user].has_constant)
    read = partial(_contributions, design.features.columns, weights, guesses, list(groups.values()), user)
    found = np.vstack(rows.reduce(lambda block: [read(block)]))
    return list(groups), found[:, 1:].reshape(len(found), weights.shape[1], len(groups)), found[:, 0] > 0


def _consulted_shares(fit: Fit, rows: Rows, user: int, guesses: FeatureGuesses) -> Contributions:
    """A consulting model's features are sums over the inputs, so each input's share is that of its terms.

    The user's guess was fitted to cross-fitted predictions, so a small rest is left. It depends on the judgement alone.
    """
    design = fit.design
    weights = _weights(fit)
    addends = derived.addends(design, rows)
    expected = np.split(signal_rows(rows, guesses.columns)[0] @ guesses.coefs, len(addends), axis=1)
    labels = {str(label): label for label in design.features.variables}
    seen = {str(label) for label in (*design.optional, *(design.known.variables if design.known else ()))}
    shares = {
        tuple(labels[name] for name in names): (values - guess) @ weights
        for (names, values), guess in zip(addends.items(), expected)
        if not seen.issuperset(names)
    }
    scorer = RowShares.of(fit).scorer

    def read(block: Any) -> list[Matrix]:
        batch = Batch.of(block)
        return [np.vstack([batch.is_rated(user), fit.outcome.linear_map @ scorer.surprise(batch, user)[0]]).T]

    found = np.vstack(rows.reduce(read))
    shares[tuple(design.optional)] = found[:, 1:] - sum(shares.values())
    return list(shares), np.stack(list(shares.values()), axis=-1), found[:, 0] > 0


def _values(cells: pd.DataFrame) -> Any:
    """Each row's value; a tuple for a product of inputs, and 1 for the intercept."""
    if cells.shape[1] > 1:
        return pd.Series(list(cells.itertuples(index=False, name=None)), dtype=object)
    return cells.iloc[:, 0].astype(object) if cells.shape[1] else 1


def _weights(fit: Fit) -> Matrix:
    """By feature and output of the linear predictor that users see, in the features' own units."""
    design = fit.design
    coefs = np.nan_to_num(fit.point.by_output[: design.width]) @ fit.outcome.linear_map.T
    coefs[0] += fit.point.origin - design.centre @ coefs
    return coefs[design.features.columns]


def _groups(design: Design, user: int, has_constant: bool) -> Groups:
    """A product ``a:b`` counts for ``b`` alone if the user knows ``a``. Features in their signal are left out."""
    signal = design.signals[user]
    labels = {str(label): label for label in design.features.variables}
    seen = {str(label) for label in (*signal.variables, *(design.known.variables if design.known else ()))}
    in_signal = set(signal.columns.tolist()) | ({0} if has_constant else set())
    groups: Groups = defaultdict(list)
    for at, (column, variables) in enumerate(zip(design.features.columns, variables_by_feature(design))):
        if column not in in_signal:
            read = (design.evaluated[each].expression.columns() for each in variables)
            names = list(dict.fromkeys(chain.from_iterable(read)))
            unseen = [name for name in names if name not in seen]
            groups[tuple(labels[name] for name in unseen or names)].append(at)
    return groups


def _contributions(
    features: Any, weights: Matrix, guesses: FeatureGuesses, groups: list[list[int]], user: int, block: Any
) -> Matrix:
    """For each row: whether the user has a guess, and then each group's contribution to each output."""
    batch = Batch.of(block)
    z = batch.columns_of(user)
    found = np.empty((len(batch), weights.shape[1], len(groups)))
    for at, group in enumerate(groups):
        coefs = np.zeros((z.width, weights.shape[1]))
        coefs[features[group]] = weights[group]
        coefs[guesses.columns] -= guesses.coefs[:, group] @ weights[group]
        found[..., at] = z.dot(coefs).T
    return np.column_stack([batch.is_rated(user), found.reshape(len(batch), -1)])
