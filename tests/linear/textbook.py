"""Random variants, and each one's textbook cvxpy program on raw rows, which shares no code with the package."""

import warnings
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.special import expit, xlogy

import eermstat as es

FAMILIES = ("gaussian", "binomial", "poisson", "gamma")
LOSSES = ("huber", "absolute", "quantile", "hinge")
NAMES = ["a", "b", "c", "d"]
L1, L2, TAU, DELTA = 0.03, 0.1, 0.7, 0.8


@dataclass
class Case:
    loss: str
    form: str
    penalty: str
    constraint: str
    users: int
    weighted: bool
    data: pd.DataFrame = field(repr=False)

    @property
    def value(self):
        values = {"lam": [0.8, 0.3], "eta": [-1.5, -1.2], "explainability": [0.4, 0.2]}
        return 0.03 if self.form == "risk_budget" else values[self.form][: self.users]


def draw(seed, rows=120):
    rng = np.random.default_rng(seed)
    loss = (FAMILIES + LOSSES)[seed % 8]
    x = rng.normal(size=(rows, 4)) + 0.4 * rng.normal(size=(rows, 1))
    eta = 0.3 + x @ [0.7, -0.5, 0.3, 0.0]
    y = eta + rng.standard_t(5, rows)
    if loss in ("binomial", "hinge"):
        y = rng.binomial(1, expit(2 * eta))
    elif loss in ("poisson", "gamma"):
        y = rng.poisson(np.exp(eta)) if loss == "poisson" else rng.gamma(3, np.exp(eta) / 3)
    noise = rng.normal(size=(2, rows))
    data = pd.DataFrame(x, columns=NAMES).assign(
        y=y, u=x[:, 0] + noise[0], v=x[:, 1] - x[:, 2] + noise[1], k=rng.uniform(0.5, 2, rows)
    )
    options = [
        ["lam", "eta", "explainability", "risk_budget"],
        ["none", "l1", "l2", "both", "own"],
        ["none", "bounds", "equality", "ball"],
    ]
    return Case(
        loss, *(str(rng.choice(each)) for each in options), int(rng.integers(1, 3)), seed % 3 == 0, data
    )


def penalty(case, slopes):
    parts = {"l1": L1 * cp.norm1(slopes), "l2": L2 * cp.sum_squares(slopes), "none": cp.Constant(0)}
    parts |= {"both": parts["l1"] + parts["l2"], "own": 0.05 * cp.norm(slopes[:2]) + 0.02 * cp.abs(slopes[3])}
    return parts[case.penalty]


def constraints(case, slopes):
    return {
        "none": [],
        "bounds": [slopes[1] >= -0.2, slopes[3] >= 0.02],
        "equality": [slopes[0] + 2 * slopes[1] == 0],
        "ball": [cp.sum_squares(slopes) <= 0.3],
    }[case.constraint]


def row_loss(loss, y, eta):
    match loss:
        case "gaussian":
            return cp.square(y - eta)
        case "binomial":
            return 2 * cp.logistic(-cp.multiply(2 * y - 1, eta))
        case "poisson":
            return 2 * (xlogy(y, y) - cp.multiply(y, eta) - y + cp.exp(eta))
        case "gamma":
            return 2 * (cp.multiply(y, cp.exp(-eta)) - np.log(y) + eta - 1)
        case "huber":
            return cp.huber(y - eta, DELTA)
        case "absolute":
            return cp.abs(y - eta)
        case "quantile":
            return cp.maximum(TAU * (y - eta), (TAU - 1) * (y - eta))
    return cp.pos(1 - cp.multiply(2 * y - 1, eta))


def textbook(case):
    """The optimal value."""
    data, ones = case.data, np.ones(len(case.data))
    share = data["k"].to_numpy() if case.weighted else ones
    share = share / share.sum()
    w = cp.Variable(5)
    design = np.column_stack([ones, data[NAMES]])
    cost = share @ row_loss(case.loss, data["y"].to_numpy(float), design @ w) + penalty(case, w[1:])
    residuals = []
    for name in ["u", "v"][: case.users]:
        signal, root = np.column_stack([ones, data[name]]), np.sqrt(share)[:, None]
        residuals.append(root * (design - signal @ np.linalg.lstsq(root * signal, root * design)[0]))
    errors = [cp.norm(each @ w) for each in residuals]

    def least(objective, more=()):
        problem = cp.Problem(cp.Minimize(objective), [*constraints(case, w[1:]), *more])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)

    if case.form == "lam":
        return least(cost + sum(lam * cp.sum_squares(each @ w) for lam, each in zip(case.value, residuals)))
    erm = least(cost)
    if case.form == "risk_budget":
        return least(sum(cp.sum_squares(each @ w) for each in residuals), [cost <= (1 + case.value) * erm])
    bounds = np.exp(case.value)
    if case.form == "explainability":
        bounds = [error.value for error in errors] / bounds
    return least(cost, [error <= bound for error, bound in zip(errors, bounds)])


def ours(case, scales=(1, 1, 1, 1), solver=None):
    """The same program, with each feature multiplied by its scale and the terms written to undo that."""
    data = case.data.assign(**{name: case.data[name] * scale for name, scale in zip(NAMES, scales)})
    kind = {"family": case.loss} if case.loss in FAMILIES else {"loss": case.loss}
    kind |= {"huber": {"delta": DELTA}, "quantile": {"quantile": TAU}}.get(case.loss, {})
    model = es.eerm(
        "y ~ a + b + c + d | u" + " | v" * (case.users - 1),
        data,
        weights="k" if case.weighted else None,
        **kind,
    )
    terms = {}
    if case.penalty in ("l1", "l2", "both") and np.all(np.equal(scales, 1)):
        terms = {"l1": L1 * (case.penalty != "l2"), "l2": L2 * (case.penalty != "l1")}
    elif case.penalty != "none":
        terms = {"penalty": lambda w: penalty(case, cp.multiply(w.slopes, scales))}
    if case.constraint == "bounds":
        terms["bounds"] = {"b": (-0.2 / scales[1], None), "d": (0.02 / scales[3], None)}
    elif case.constraint != "none":
        terms["constraints"] = lambda w: constraints(case, cp.multiply(w[NAMES], scales))
    return model.fit(**{case.form: case.value}, **terms, solver=solver)


def objective(case, res):
    if case.form == "risk_budget":
        return np.sum(res.cond_var)
    return res.risk + res.penalty + (np.sum(res.lam * res.cond_var) if case.form == "lam" else 0)
