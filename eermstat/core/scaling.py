"""Scale a cone program so that nothing in it depends on the units in which it was written."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from eermstat.core.columns import Index, Vector
from eermstat.core.cones import ConeProgram, Cones


def equilibrate(program: ConeProgram, anchors: Index, unit: float | None) -> tuple[ConeProgram, Any, Vector]:
    """The scaled program, and the maps from its multipliers and from its solution to the original's.

    The variables ``anchors`` are already near 1 and keep their scale. The other variables, and the rows, get the
    scales that bring the entries nearest to 1 in logarithm (Curtis and Reid's method). ``unit`` is the typical
    size of the objective, where it is known.
    """
    turn, group, share = _row_groups(program.cones)
    entries = sparse.coo_array(turn @ sparse.hstack([program.A, program.b[:, None]]))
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
    logs = lsqr(system, -weight * np.log2(sizes), atol=1e-9, btol=1e-9)[0] if len(rows) else np.zeros(count)
    row_logs, column_logs = np.split(np.round(logs), [share.shape[1]])
    row_scale, column_scale = np.exp2(share @ row_logs)[group], np.exp2(column_logs)

    stretch = sparse.diags_array(column_scale)
    # Turning twice, and not by one product, keeps 1 + t and 1 - t apart until each has its scale.
    back = turn.T @ sparse.diags_array(row_scale / np.ravel((turn @ turn.T).diagonal()))
    A, b = sparse.csr_array(back @ (turn @ program.A) @ stretch), back @ (turn @ program.b)
    P, q = sparse.csr_array(stretch @ program.P @ stretch), program.q * column_scale
    unit = unit or max(abs(P).max(), np.abs(q).sum()) or 1.0
    return replace(program, P=P / unit, q=q / unit, A=A, b=b), unit * (back @ turn).T, column_scale


def _row_groups(cones: Cones) -> tuple[Any, Index, Any]:
    """How rows may be scaled without changing the cones.

    A second-order cone (t, x, rest) is (t + x) * (t - x) >= |rest|^2, so t + x and t - x may each have a scale,
    if the rest has their geometric mean. Returns the map to those sums and differences, each row's group, and each
    group's share of the free log scales.
    """
    linear, triples = cones.orthant.stop, cones.exp + len(cones.power)
    turns, shares = [sparse.eye_array(linear)], [sparse.eye_array(linear)]
    sizes = [np.ones(linear, dtype=int)]
    for size in cones.soc:
        turns += [np.array([[1.0, 1.0], [1.0, -1.0]]), sparse.eye_array(size - 2)]
        shares.append(np.array([[1, 0], [0, 1], [0.5, 0.5]]))
        sizes.append(np.array([1, 1, size - 2]))
    turns.append(sparse.eye_array(3 * triples))
    shares.append(sparse.eye_array(triples))
    counts = np.concatenate([*sizes, np.full(triples, 3)])
    turn, share = (sparse.csr_array(sparse.block_diag(each)) for each in (turns, shares))
    return turn, np.repeat(np.arange(len(counts)), counts), share
