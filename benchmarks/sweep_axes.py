"""The features that the sweep crosses: kinds of response, data options, forms, penalties, and steps after a fit."""

import pickle
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import cvxpy as cp
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.genmod import families

import eermstat as es

FOLDS = 3
QUIET = {"progress": False}


@dataclass(frozen=True)
class Case:
    """A model and its fit. ``slope`` is a numeric feature, and ``other`` a numeric column that may be none."""

    data: pd.DataFrame
    response: str
    features: tuple[str, ...]
    signals: tuple[str, ...]
    slope: str
    other: str
    options: dict = field(default_factory=dict)
    form: dict = field(default_factory=dict)
    terms: dict = field(default_factory=dict)
    lazy: bool = False

    @property
    def formula(self):
        return f"{self.response} ~ {' + '.join(self.features)} | {' | '.join(self.signals)}"

    def model(self):
        return es.eerm(self.formula, dd.from_pandas(self.data, 2) if self.lazy else self.data, **self.options)

    def fit(self, model):
        return model.fit(**self.form, **self.terms, n_boot=5, **QUIET)

    def given(self, **options):
        return replace(self, options=self.options | options)

    def plus(self, *features):
        return replace(self, features=(*self.features, *features))

    def holding(self, **columns):
        return replace(self, data=self.data.assign(**columns))

    def __str__(self):
        options = {name: "..." if name == "ratings" else value for name, value in self.options.items()}
        return f"{self.formula}, {len(self.data)} rows, {options}, {self.form}, {self.terms}"


# Each is a template over a data set's columns, and the options that go with it.
RESPONSES = {
    "squared": ("{amount}", {}),
    "gamma": ("{amount}", {"family": "gamma"}),
    "huber": ("{amount}", {"loss": "huber"}),
    "absolute": ("{amount}", {"loss": "absolute"}),
    "quantile": ("{amount}", {"loss": "quantile", "quantile": 0.8}),
    "poisson": ("{count}", {"family": "poisson"}),
    "quasipoisson": ("{count}", {"family": "quasipoisson"}),
    "negbin": ("{count}", {"family": "negbin"}),
    "tweedie": ("{count}", {"family": families.Tweedie(var_power=1.5)}),
    "logistic": ("{binary}", {"family": "binomial"}),
    "trials": ("cbind({count}, ceiling(3 * k))", {"family": "binomial"}),
    "probit": ("{binary}", {"family": families.Binomial(families.links.Probit())}),
    "cloglog": ("{binary}", {"family": families.Binomial(families.links.CLogLog())}),
    "hinge": ("{binary}", {"loss": "hinge"}),
    "multinomial": ("{classes}", {"family": "multinomial"}),
    "ordinal": ("{classes}", {"family": "ordinal"}),
    "cox": ("Surv({amount}, k > 0.4)", {}),
    "late entry": ("Surv({amount} * k / (1 + k), {amount}, k > 0.4)", {}),
}


def partly_rated(case):
    rated = (np.arange(len(case.data)) % 3 == 0) & case.data[case.other].notna()
    rating = (case.data[case.other].rank(pct=True) + case.data["k"] / 5).where(rated)
    return replace(case.holding(rating=rating), signals=("rating", *case.signals[1:]))


def table_of_ratings(case):
    rng = np.random.default_rng(0)
    rows = rng.integers(len(case.data), size=len(case.data))
    rater = rng.integers(4, size=len(rows))
    impression = case.data[case.other].rank(pct=True).fillna(0.5).to_numpy()[rows] + rng.normal(
        0, 0.2, len(rows)
    )
    table = pd.DataFrame({"row": rows, "rater": rater, "score": (1 + rater) * impression})
    rated = replace(case.holding(row=np.arange(len(case.data))), signals=("score",))
    return rated.given(ratings=table.drop_duplicates(["row", "rater"]), on="row", rater="rater")


def one_class_level(case):
    """Three rows with the same value in every response column, so that their level's weight may be infinite."""
    data = case.data.copy()
    responses = [name for name in data if name in case.response and name != "k"]
    first = data.dropna(subset=responses).index[0]
    data.loc[data.index[:3], responses] = data.loc[[first] * 3, responses].set_axis(data.index[:3])
    return replace(case, data=data).holding(rare=np.arange(len(data)) < 3).plus("rare")


def known_factor(levels):
    return lambda case: case.holding(unit=np.arange(len(case.data)) % levels).given(known="factor(unit)")


def large_known_factor(case):
    """More levels than are ever written out as columns, with several rows in each."""
    rows = case.data.sample(400, replace=len(case.data) < 400, random_state=0).reset_index(drop=True)
    return known_factor(60)(replace(case, data=rows))


DATA_OPTIONS = {
    "plain": lambda case: case,
    "weights": lambda case: case.given(weights="k"),
    "frequencies": lambda case: case.given(freq_weights="copies"),
    "groups": lambda case: case.given(groups="site"),
    "two-way groups": lambda case: case.given(groups=["site", "ward"]),
    "offset": lambda case: case.plus("offset(k / 10)"),
    "exposure": lambda case: case.given(exposure="copies"),
    "no intercept": lambda case: case.plus("0"),
    "aliased": lambda case: case.plus(f"I(2 * {case.slope})"),
    "interaction": lambda case: case.plus(f"{case.slope}:factor(copies)"),
    "20 levels": lambda case: case.plus("factor(ward)"),
    "one-class level": one_class_level,
    "known number": lambda case: case.given(known="k"),
    "known factor": known_factor(9),
    "large known factor": large_known_factor,
    "no signal": lambda case: replace(case, signals=("1",)),
    "two users": lambda case: replace(case, signals=(*case.signals, "factor(copies)")),
    "partly rated": partly_rated,
    "table of ratings": table_of_ratings,
    "impute": lambda case: case.holding(
        **{case.slope: case.data[case.slope].mask(case.data["k"] < 0.1)}
    ).given(missing="impute"),
    "dask": lambda case: replace(case, lazy=True),
}

FORMS = {
    "default": {},
    "plain ERM": {"lam": 0},
    "lam": {"lam": 1},
    "far end": {"lam": np.inf},
    "e_star": {"lam": "e_star"},
    "eta": {"eta": -1.5},
    "explainability": {"explainability": 0.7},
    "risk_budget": {"risk_budget": 0.1},
    "keep": {"keep": 0.8},
    "signal_r2": {"signal_r2": 0.3},
    "uncalibrated": {"calibrate": False},
    "calibrated lam": {"lam": 1, "calibrate": True},
    "show": {"show": 1},
    "show and lam": {"show": 1, "lam": 1},
}


def weight_of(case):
    """The name of a slope; of several classes, that of the last."""
    if case.options.get("family") != "multinomial":
        return case.slope
    names = case.model().fit(lam=np.inf, **QUIET).cov_params().index
    return next(name for name in names[::-1] if case.slope in name)


PENALTIES = {
    "none": lambda case: {},
    "l1": lambda case: {"l1": 3e-3},
    "l2": lambda case: {"l2": 1e-2},
    "elastic net": lambda case: {"l1": 1e-3, "l2": 1e-3},
    "bound above": lambda case: {"bounds": {weight_of(case): (None, 0)}},
    "bound below": lambda case: {"bounds": {weight_of(case): (0, None)}},
    "own constraint": lambda case: {"constraints": lambda w: [cp.norm(w.slopes) <= 0.5]},
    "own penalty": lambda case: {"penalty": lambda w: 1e-2 * cp.norm(w.slopes)},
}


def stored(case, model, res):
    again = pickle.loads(pickle.dumps(res))
    assert str(again.summary()) == str(res.summary())
    assert again.predict(case.data).equals(res.predict(case.data))


def predictions(case, model, res):
    new = res.predict(case.data)
    assert new.notna().to_numpy().any() and len(new) == len(case.data)
    res.get_prediction(case.data).summary_frame()


def path(case, model, res):
    table = model.path(n=4, **case.terms, **QUIET).table
    assert np.isfinite(table["risk"]).all()


def cross_validation(case, model, res):
    assert np.isfinite(model.cv(FOLDS, n=3, random_state=0, **case.terms, **QUIET).table["risk"]).any()


def page(case, model, res):
    with tempfile.TemporaryDirectory() as folder:
        res.report(Path(folder) / "fit.html")


def plot(kind):
    def draw(case, model, res):
        res.plot(kind)
        plt.close("all")

    return draw


def contrasts(case, model, res):
    factors = [term.removeprefix("factor(")[:-1] for term in case.features if term.startswith("factor(")]
    return res.contrasts(factors[0])


def consult(case, model, res):
    consulting = model.consult().fit(**{k: v for k, v in case.form.items() if k != "show"}, **QUIET)
    return consulting.summary(), consulting.predict(case.data)


STEPS = {
    "summary": lambda case, model, res: (str(res.summary()), res.glance(), res.tidy()),
    "stored": stored,
    "predictions": predictions,
    "evaluate": lambda case, model, res: res.evaluate(case.data),
    "path": path,
    "cv": cross_validation,
    "compare": lambda case, model, res: str(es.compare([model.fit(lam=0, **QUIET), res], case.data, **QUIET)),
    "compare by folds": lambda case, model, res: str(
        es.compare([res, res], folds=FOLDS, random_state=0, **QUIET)
    ),
    "marginal effects": lambda case, model, res: str(res.get_margeff().summary()),
    "contrasts": contrasts,
    "term tests": lambda case, model, res: res.wald_test_terms(),
    "influence": lambda case, model, res: (res.resid, res.get_influence().summary_frame()),
    "reasons": lambda case, model, res: res.reasons(case.data.head(5)),
    "shifts": lambda case, model, res: res.shifts(),
    "residual plot": plot("residuals"),
    "page": page,
    "program": lambda case, model, res: model.program(**case.form, **case.terms).solve(),
    "consult": consult,
    "strategies": lambda case, model, res: str(model.strategies(folds=FOLDS, **QUIET)),
}

# The first of each is the plain choice.
AXES = (RESPONSES, DATA_OPTIONS, FORMS, PENALTIES, STEPS)
