"""From frame and formula to robust standard errors: a bare ``fit()``, certified, against each peer's plain fit."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor

import eermstat as es
from benchmarks.timing import race, seconds


def make(rows, columns, levels=(), logistic=False):
    """Correlated features x0..., text factors g0..., a signal u, and a response."""
    rng = np.random.default_rng(rows + columns)
    x = rng.normal(size=(columns, rows))
    x += 0.3 * rng.normal(size=rows)
    mean = rng.normal(size=columns) @ x * (1.5 / np.sqrt(columns))
    frame = pd.DataFrame(x.T).add_prefix("x")
    for at, count in enumerate(levels):
        codes = rng.integers(count, size=rows)
        frame[f"g{at}"] = pd.array([f"level {each}" for each in range(count)], dtype="str").take(codes)
        mean += 0.5 * rng.normal(size=count)[codes]
    y = 1.0 * (mean + rng.logistic(size=rows) > 0) if logistic else mean + rng.normal(size=rows)
    return frame.assign(y=y, u=mean + rng.normal(size=rows))


def plain_terms(data):
    return " + ".join(data.columns.drop(["y", "u"]))


def peers(formula, data, logistic, skip):
    def glum():
        model = GeneralizedLinearRegressor(
            family="binomial" if logistic else "normal", alpha=0, formula=formula, drop_first=True
        )
        return model.fit(data, store_covariance_matrix=True, context={"np": np}).covariance_matrix_

    def statsmodels():
        model = smf.glm(formula, data, family=sm.families.Binomial()) if logistic else smf.ols(formula, data)
        return model.fit(cov_type="HC1").bse

    def fixest():
        if logistic:
            return pyfixest.feglm(formula, data, family="logit", vcov="HC1").se()
        return pyfixest.feols(formula, data, vcov="HC1").se()

    found = {"glum": glum, "pyfixest": fixest, "statsmodels": statsmodels}
    return {name: work for name, work in found.items() if name not in skip}


def fit(label, data, terms=None, logistic=False, skip=(), **options):
    formula = f"y ~ {terms or plain_terms(data)}"

    def ours():
        res = es.eerm(f"{formula} | u", data, family="binomial" if logistic else None).fit(**options)
        assert res.lam > 0
        return res.bse

    return race(label, ours, peers(formula, data, logistic, skip))


def defaults(large):
    """The call that most users make, from a few thousand rows up."""
    for rows, columns in [(1_000, 5), (2_500, 9), (5_000, 9), (large // 10, 20), (large, 20)]:
        skip = ("statsmodels",) if rows >= 1_000_000 else ()
        yield fit(f"{rows:,} × {columns}", make(rows, columns), skip=skip)
        classes = make(rows, columns, logistic=True)
        yield fit(f"{rows:,} × {columns}, logistic", classes, logistic=True, skip=(*skip, "pyfixest"))


def fits(large):
    slow = ("statsmodels", "pyfixest")
    yield from defaults(large)
    for rows in (large // 10, large):
        skip = slow[:1] if rows == large else ()
        yield fit(f"{rows:,} × 20, eta", make(rows, 20), skip=skip, eta=-1)
        factors = make(rows, 10, (30, 10))
        yield fit(f"{rows:,} × 10, text factors of 30 and 10", factors, skip=skip)
        terms = "x0 * x1 + x2 * g1 + g0 + I(x3**2) + np.exp(x4) + np.log(np.abs(x5) + 1) + x6:x7 + x8 + x9"
        yield fit(f"{rows:,}, interactions and transforms", factors, terms, skip=skip)
    yield fit(f"{large // 20:,} × 500", make(large // 20, 500), skip=slow[:1])  # patsy cannot parse it
    yield fit(f"{large // 10:,} × 5, a factor of 1,000", make(large // 10, 5, (1_000,)), skip=slow)


def after_the_fit(large):
    data = make(large, 20)
    formula = f"y ~ {plain_terms(data)}"

    def model(rows=data):
        return es.eerm(f"{formula} | u", rows)

    one_fit = {"one fit of ours": lambda: model().fit().bse}
    yield race(f"100-point path, {large:,} × 20", lambda: model().path(), one_fit)
    yield race(f"ten-fold cv, {large:,} × 20", lambda: model().cv(), one_fit)
    yield race(
        f"lasso and bounds, {large:,} × 20",
        lambda: model().fit(l1=0.01, bounds={"x0": (0, 1)}),
        one_fit,
    )
    ours, theirs = model().fit(), smf.ols(formula, data).fit()
    for rows in (data[:1_000], data):
        yield race(
            f"predict, {len(rows):,} × 20",
            lambda rows=rows: ours.predict(rows),
            {"statsmodels": lambda rows=rows: theirs.predict(rows)},
        )
    more = pd.concat([data] * 10, ignore_index=True)
    yield race(
        f"{10 * large:,} × 20",
        lambda: model(more).fit().bse,
        {"a tenth of the rows": one_fit["one fit of ours"]},
    )


def importing():
    def start(statement):
        return seconds(lambda: subprocess.run([sys.executable, "-c", statement], check=True), budget=3)

    both, alone = start("import pandas, eermstat"), start("import pandas")
    return {
        "work": "import, with pandas",
        "seconds": both,
        "fastest peer": "pandas alone",
        "peer seconds": alone,
        "times as fast": alone / both,
    }


def run(quick: bool = False) -> pd.DataFrame:
    large = 100_000 if quick else 1_000_000
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pd.DataFrame([*fits(large), *after_the_fit(large), importing()])


if __name__ == "__main__":
    print(run("--quick" in sys.argv).to_string(index=False, float_format="{:.3g}".format))
