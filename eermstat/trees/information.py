"""Entropy and impurity of tables of counts, whose last axis runs over outcomes. Entropies are in bits."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

TINY = float(np.finfo(float).tiny)  # stands in for 0 in a divisor or a logarithm
_LEAST_SHARE = 1e-14  # of a node's weight; a side with less is lost in the rounding of running sums


def information(counts: np.ndarray) -> Any:
    """n H = -Σ n_k log2(n_k / n), for counts n_k that sum to n."""
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), TINY)
    return 0.0 - (counts * np.log2(np.maximum(shares, TINY))).sum(axis=-1)


def list_information(counts: list[float]) -> float:
    """`information` of one short list, on which numpy would spend ten times as long."""
    whole = math.log2(sum(counts) or 1.0)
    bits = 0.0
    for count in counts:
        if count:
            bits += count * (whole - math.log2(count))
    return bits


def impurity(counts: np.ndarray) -> Any:
    """n - Σ n_k² / n: the Gini impurity times n, which is the summed Brier loss of predicting the shares."""
    totals = counts.sum(axis=-1)
    return totals - (counts * counts).sum(axis=-1) / np.maximum(totals, TINY)


def cut_gains(residuals: np.ndarray, left: np.ndarray, total: float) -> np.ndarray:
    """The fall in `impurity` from a cut after each of some ordered cells, which lie along the last axis.

    The first axis of ``residuals`` is the class: each is a cell's count less what the node's shares would give it.
    With S_k their running sum, L the weight ``left`` of the cut and n the ``total``, it is Σ S_k² n / (L (n - L)).
    """
    sums = residuals.cumsum(axis=-1)
    sums *= sums
    return sums.sum(axis=0) / np.maximum(left * (1 - left / total), _LEAST_SHARE * total + TINY)


def tabulate(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int]
) -> np.ndarray:
    """The cross-table of two arrays of codes: the count, or total weight, of each pair. They may broadcast."""
    cells = rows.astype(np.intp, copy=False) * shape[1] + columns
    weights = None if weights is None else np.broadcast_to(weights, cells.shape).ravel()
    return np.bincount(cells.ravel(), weights, shape[0] * shape[1]).reshape(shape).astype(float, copy=False)


def conditional_entropy(table: np.ndarray) -> float:
    """H(column | row) of a table of counts."""
    return float(information(table).sum() / table.sum())


def miller_madow(table: np.ndarray) -> float:
    """How far `conditional_entropy` falls short of the population's, to first order."""
    return float((np.count_nonzero(table) - len(table)) / (2 * table.sum() * np.log(2)))


def conditional_entropy_interval(table: np.ndarray, alpha: float) -> tuple[float, float]:
    """An interval for H(column | row) on the population from which the table was counted.

    It is the delta method round the Miller-Madow estimate. Outcomes too rare to have been seen can only add
    entropy, so the upper end comes from the table with z² imagined rows, as in Agresti and Coull's interval.
    """
    z = NormalDist().inv_cdf(1 - alpha / 2)
    table = np.pad(table, ((0, 0), (0, int(table.shape[1] == 1))))
    rows = table.sum()
    bias = miller_madow(table)

    def end(counts: np.ndarray, side: int) -> float:
        entropy = conditional_entropy(counts)
        surprise = np.log2(np.maximum(counts / counts.sum(axis=1, keepdims=True), TINY))
        variance = np.average((surprise + entropy) ** 2, weights=counts) / rows + bias / (rows * np.log(2))
        return float(np.clip(entropy + bias + side * z * np.sqrt(variance), 0, np.log2(table.shape[1])))

    return end(table, -1), end(table + z * z / table.size, 1)
