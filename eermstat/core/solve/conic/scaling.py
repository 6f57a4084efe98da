"""Scale a cone program, so that a solver's accuracy does not depend on the units in which it was written.

Rows and variables are multiplied by powers of 2, which adds no rounding, and only in ways that keep each cone.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from eermstat.core.data.columns import Index, Vector
from eermstat.core.solve.cones import ConeProgram, Cones

LOG_ACCURACY = 1e-9  # of the fitted log scales, which are then rounded to powers of 2
LARGE_ANCHOR = 100  # constraints that force the anchors beyond this size rescale them


def equilibrate(
    program: ConeProgram, anchors: Index, unit: float | None
) -> tuple[ConeProgram, Any, Vector, float]:
    """The scaled program; the maps from its multipliers and its solution to the original's; and its objective's unit.

    The variables ``anchors`` are already near 1 and keep their scale. The other variables, and the rows, get the
    scales that bring the entries nearest to 1 in logarithm (Curtis and Reid's method). ``unit`` is the typical
    size of the objective, where it is known.
    """
    reach = np.ones(len(program.q))
    reach[anchors] = size = _forced_size(program, anchors)
    whole = sparse.hstack(
        [program.A @ sparse.diags_array(reach), sparse.csr_array(program.b[:, None])], format="csr"
    )
    turn, group, share = _row_groups(program.cones, whole)
    entries = sparse.coo_array(turn @ whole)
    entries.eliminate_zeros()
    count = program.A.shape[1]
    column = np.arange(count + 1)
    column[anchors] = count
    # Rows of one group, and the anchors with the constant, count as one, by their largest entry.
    cells, cell = np.unique(group[entries.row] * (count + 1) + column[entries.col], return_inverse=True)
    sizes = np.zeros(len(cells))
    np.maximum.at(sizes, cell, np.abs(entries.data))
    rows, columns = np.divmod(cells, count + 1)

    picks = sparse.eye_array(count + 1, count, format="csr")[columns]
    weight = 1 / np.bincount(rows)[rows] if len(rows) else np.zeros(0)
    system = sparse.diags_array(weight) @ sparse.hstack([share[rows], picks], format="csr")
    logs = (
        lsqr(system, -weight * np.log2(sizes), atol=LOG_ACCURACY, btol=LOG_ACCURACY)[0]
        if len(rows)
        else np.zeros(count)
    )
    row_logs, column_logs = np.split(np.round(logs), [share.shape[1]])
    row_scale = np.exp2(share @ row_logs)[group]
    column_scale = np.exp2(column_logs) * reach

    by_column = sparse.diags_array(column_scale)
    # The rows become T^-1 D T A, with T the turn and D the scales. T A comes first: it recovers s and t from s + t and
    # s - t, whereas the product T^-1 D T would add numbers of very different sizes and lose the smaller.
    back = turn.T @ sparse.diags_array(row_scale / (turn @ turn.T).diagonal())
    A = sparse.csr_array(back @ (turn @ program.A) @ by_column)
    b = back @ (turn @ program.b)
    P = sparse.csr_array(by_column @ program.P @ by_column)
    q = program.q * column_scale
    unit = unit * size ** (1 + bool(P.nnz)) if unit else max(abs(P).max(), np.abs(q).sum()) or 1.0
    return replace(program, P=P / unit, q=q / unit, A=A, b=b), unit * (back @ turn).T, column_scale, unit


def _forced_size(program: ConeProgram, anchors: Index) -> float:
    """How large the anchors must be to meet the linear constraints on them alone; 1 unless that is very large."""
    rows = slice(program.cones.orthant.stop)
    sizes = abs(program.A[rows])
    needs = np.maximum(-program.b[rows], 0)
    needs[: program.cones.zero] = np.abs(program.b[: program.cones.zero])
    own, every = (np.ravel(each.sum(axis=1)) for each in (sizes[:, anchors] != 0, sizes != 0))
    alone = (own == every) & (own > 0)
    return float(np.max(needs[alone] / np.ravel(sizes.sum(axis=1))[alone] / LARGE_ANCHOR, initial=1.0))


def _row_groups(cones: Cones, whole: Any) -> tuple[Any, Index, Any]:
    """How the rows of [A b] may be scaled without changing the cones.

    cvxpy writes |rest|^2 <= s * t as the cone (s + t, s - t, 2 * rest). There s and t may each have a scale, if the
    rest has their geometric mean. Returns the map that undoes those sums, each row's group, and each group's share
    of the free log scales.
    """
    sizes = [1] * cones.orthant.stop
    turned = []
    for ball in cones.balls():
        top, second = np.split(whole.indices, whole.indptr[ball.start : ball.start + 3])[1:3]
        if ball.stop - ball.start > 2 and np.intersect1d(top, second).size:
            turned.append((ball.start, len(sizes)))
            sizes += [1, 1, ball.stop - ball.start - 2]
        else:
            sizes.append(ball.stop - ball.start)
    sizes += [3] * (cones.exp + len(cones.power))
    row, group = np.array(turned, dtype=int).reshape(-1, 2).T
    turn = _identity_plus(
        whole.shape[0], [(row, row + 1, 1.0), (row + 1, row, 1.0), (row + 1, row + 1, -2.0)]
    )
    share = _identity_plus(
        len(sizes), [(group + 2, group, 0.5), (group + 2, group + 1, 0.5), (group + 2, group + 2, -1.0)]
    )
    return turn, np.repeat(np.arange(len(sizes)), sizes), share


def _identity_plus(size: int, entries: list[tuple[Index, Index, float]]) -> Any:
    entries = [(np.arange(size), np.arange(size), 1.0), *entries]
    values = np.concatenate([np.full(len(rows), value) for rows, _, value in entries])
    places = tuple(np.concatenate([each[axis] for each in entries]) for axis in (0, 1))
    return sparse.csr_array((values, places), (size, size))
