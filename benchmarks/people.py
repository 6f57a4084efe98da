"""``python -m benchmarks.people [STUDY ...]``: real people's ratings, and ratings on few rows.

The data is read from the folder that EERMSTAT_DATA names, or else from ../shared/data. Every figure is computed here
from predictions on held-out rows. The study ``planted`` also runs with release 0.2.0, for a baseline.
"""

import os
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit, logit

import eermstat as es
from eermstat.progress import track

DATA = (
    Path(os.environ.get("EERMSTAT_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")) / "people"
)
SPLITS = 20
SAMPLES = int(os.environ.get("SAMPLES", 200))
QUIET = {"progress": False}


@cache
def support():
    """The patients who have a physician's estimate, without the three tests that many lack."""
    return pd.read_csv(DATA / "support.csv.gz").iloc[:, :-3].dropna(subset="estimate", ignore_index=True)


def defendants():
    return pd.read_csv(DATA / "defendants.csv"), pd.read_csv(DATA / "defendant_ratings.csv")


def halves(data, label):
    for seed in track(range(SPLITS), label, True):
        shuffled = data.sample(frac=1, random_state=seed)
        yield shuffled[: len(data) // 2], shuffled[len(data) // 2 :]


def first_rated(data, column, count):
    return data.assign(**{column: data[column][:count]})


def held_out(fit, train, test):
    """The gain over the training mean, the surprise and the calibration slope of a logistic fit."""
    y = test[fit.model.endog_names].to_numpy()
    eta = fit.predict(test, which="linear").to_numpy()
    null = logit(train[fit.model.endog_names].mean())
    gain = np.mean(np.logaddexp(0, null) - y * null) - np.mean(np.logaddexp(0, eta) - y * eta)
    slope = sm.Logit(y, sm.add_constant(eta)).fit(disp=False).params[1]
    return pd.Series(
        {"kept": gain, "surprise": np.sqrt(fit.evaluate(test)["cond_var"] / eta.var()), "slope": slope}
    )


def against_erm(fits, train, test):
    """A row for each fit, with its gain and surprise as shares of the first's."""
    table = pd.DataFrame({name: held_out(fit, train, test) for name, fit in fits.items()}).T
    return table / [*table.iloc[0, :2], 1]


def summarised(tables):
    both = pd.concat(tables).groupby(level=0, sort=False)
    return both.mean().assign(least_kept=both["kept"].min())


def physicians():
    tables = []
    for train, test in halves(support(), "support"):
        model = es.eerm("died ~ . | estimate", train, family="binomial", missing="impute")
        fits = {"plain ERM": model.fit(lam=0, **QUIET), "default": model.fit(**QUIET)}
        fits |= {f"show={count}": model.fit(show=count, **QUIET) for count in (1, 2, 3)}
        fits["three inputs alone"] = model.update(
            f". ~ {' + '.join(fits['show=3'].shown)} | . + {' + '.join(fits['show=3'].shown)}"
        ).fit(lam=0, **QUIET)
        fits["consult"] = model.consult(**QUIET).fit(**QUIET)
        for count in (300, 50, 20):
            few = model.update(". ~ .", first_rated(train, "estimate", count))
            fits[f"consult, {count} ratings"] = few.consult(**QUIET).fit(**QUIET)
        tables.append(against_erm(fits, train, test))
    return summarised(tables)


def lay_raters():
    """Held-out rows are the ratings of the other half's defendants."""
    cases, ratings = defendants()
    tables = []
    for train, test in halves(cases, "defendants"):
        table = {"ratings": ratings[ratings["case"].isin(train["case"])], "on": "case", "rater": "rater"}
        model = es.eerm("reoffended ~ . | rating", train, family="binomial", **table)
        fits = {"plain ERM": model.fit(lam=0, **QUIET), "default": model.fit(**QUIET)}
        fits |= {f"show={count}": model.fit(show=count, **QUIET) for count in (1, 2, 3)}
        fits["consult"] = model.consult(**QUIET).fit(**QUIET)
        tables.append(against_erm(fits, train, test.merge(ratings)))
    return summarised(tables)


def planted(names=("rule", "weaker rule", "noise")):
    """A rule of thumb on few rows: standardised age + coma + metastasis, with noise of 0.5.

    In the weaker one that sum is standardised too, before the noise is added.
    """
    data = support().drop(columns="estimate")
    data = data.fillna(data.median(numeric_only=True))
    findings = data[["age", "coma"]].assign(metastasis=data["cancer"] == "metastatic").astype(float)
    rule = ((findings - findings.mean()) / findings.std()).sum(axis=1)
    slips, noise = np.random.default_rng(0).normal(size=(2, len(data)))
    signals = {"rule": rule + slips / 2, "weaker rule": rule / rule.std() + slips / 2, "noise": noise}
    tables = []
    for name in names:
        counts = (20, 50, 300, len(data) // 2) if name == "noise" else (20, 50, 300)
        for train, test in halves(data.assign(u=signals[name]), name):
            for count in counts:
                model = es.eerm("died ~ . | u", first_rated(train, "u", count), family="binomial")
                fit = model.fit(calibrate=True, **QUIET)
                erm = model.fit(lam=0, **QUIET)
                row = against_erm({"erm": erm, f"{name}, {count}": fit}, train, test)[1:]
                # The person's best guess is refitted on the held-out rows, so that only the weights are judged.
                unexplained = [
                    1 - each.predict(test, which="linear").corr(test["u"]) ** 2 for each in (erm, fit)
                ]
                tables.append(row.assign(following=np.log(unexplained[0] / unexplained[1]) / 2))
    return summarised(tables).drop(columns="slope")


def draw(seed, rows, features, rated, family=None):
    """Correlated features, of which the user sees a noisy sum of the first half in the first ``rated`` rows."""
    rng = np.random.default_rng([seed, features])
    x = rng.normal(size=(features, rows)) + 0.5 * rng.normal(size=rows)
    weights = np.cos(np.arange(features)) * 1.5 / np.sqrt(features)
    mean, seen = weights @ x, (weights * (np.arange(features) < features / 2)) @ x
    y = rng.binomial(1, expit(mean)) if family else mean + rng.normal(size=rows)
    u = np.where(np.arange(rows) < rated, seen + 0.5 * rng.normal(size=rows), np.nan)
    return pd.DataFrame(x.T).add_prefix("x").assign(y=y, u=u)


def selected():
    """Of 2,000 rows with 10 features, ratings come only from the fifth nearest the median prediction, or the top."""
    new = draw(0, 20_000, 10, 20_000)
    truth = es.eerm("y ~ . | u", new).fit(lam=0)
    rows = []
    for which in ("borderline", "high"):
        for count in (50, 200):
            ratios, covered = [], []
            for seed in track(range(1, SAMPLES + 1), f"{which}, {count}", True):
                data = draw(seed, 2000, 10, 2000)
                score = truth.predict(data)
                distance = (score - score.median()).abs() if which == "borderline" else -score
                rated = distance.nsmallest(400).sample(count, random_state=seed).index
                fit = es.eerm("y ~ . | u", data.assign(u=data["u"][rated])).fit(solver="exact", **QUIET)
                real, bounds = fit.evaluate(new)["entropy"], fit.entropy_bounds
                ratios.append(np.exp(bounds.corrected - real))
                covered.append(bounds.conf_int[0] <= real <= bounds.conf_int[1])
            within = np.mean(np.abs(np.subtract(ratios, 1)) <= 0.15)
            rows.append((which, count, np.mean(ratios), within, np.mean(covered)))
    return pd.DataFrame(rows, columns=["rated", "ratings", "reported / true", "within 15%", "covered"])


def coverage(label, fit_to, draws):
    """Of the default 95% intervals for weights and for predictions. The truth is the same fit to 400,000 rows."""
    population = fit_to(draws(0, 400_000))
    new = draws(0, 50)
    truth = population.params
    predictions = population.predict(new)
    hits, inside = [], []
    for seed in track(range(1, SAMPLES + 1), label, True):
        fit = fit_to(draws(seed, None))
        hits.append(truth.between(*fit.conf_int().T.to_numpy()))
        inside.append(predictions.between(*fit.get_prediction(new).conf_int().T.to_numpy()))
    rates = np.mean(hits, axis=0)
    figures = {"least": rates.min(), "mean": rates.mean(), "greatest": rates.max()}
    return {
        "design": label,
        **figures,
        "least covered": truth.index[rates.argmin()],
        "predictions": np.mean(inside),
    }


def partly_rated():
    """50 of 2,000 rows are rated."""
    rows = []
    designs = [(3, None, {}), (10, None, {}), (5, "binomial", {})]
    designs += [(10, None, form) for form in ({"lam": 1}, {"eta": -1.2}, {"explainability": 0.5})]
    for features, family, form in designs:
        rows.append(
            coverage(
                f"{features} features, {family or 'squared'}, {form or 'default'}",
                lambda data: es.eerm("y ~ . | u", data, family=family).fit(**form, solver="exact", **QUIET),  # noqa: B023
                lambda seed, size: draw(seed, size or 2000, features, size or 50, family),  # noqa: B023
            )
        )
    return pd.DataFrame(rows)


def judged(weights, rows):
    """Six features with these weights, and a judgement that sees the first, and something that no feature holds."""

    def draws(seed, size):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(size or rows, 7))
        noise = rng.normal(size=(2, len(x)))
        data = pd.DataFrame(x[:, :6]).add_prefix("x")
        return data.assign(y=x @ [*weights, 0.5] + noise[0], u=x[:, 0] + x[:, 6] + noise[1])

    return draws


def not_allowed_for():
    """The weights' errors take the choice of shown inputs, and the first stage of consulting, as given."""
    apart, tied = (0.3, 1, 0.8, 0.4, 0.2, 0), (0.3, 1, 0.6, 0.58, 0.2, 0)

    def showing(data):
        return es.eerm("y ~ . | u", data).fit(show=2, solver="exact", **QUIET)

    def consulting(data):
        return es.eerm("y ~ . | u", data).consult(**QUIET).fit(solver="exact", **QUIET)

    studies = [("show=2, a clear choice", showing, apart, 500), ("show=2, a near tie", showing, tied, 500)]
    studies += [(f"consult, {rows:,} rows", consulting, apart, rows) for rows in (200, 2000)]
    rows = [coverage(label, fit_to, judged(weights, size)) for label, fit_to, weights, size in studies]
    return pd.DataFrame(rows)


def seconds(work):
    """The least of a few runs."""
    times = []
    for _ in range(7):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def speed():
    cases, ratings = defendants()

    def summary():
        table = {"ratings": ratings, "on": "case", "rater": "rater"}
        return str(es.eerm("reoffended ~ . | rating", cases, family="binomial", **table).fit().summary())

    rows = [("168 raters, with the summary", seconds(summary), np.nan, len(summary().splitlines()))]
    tables = {
        "support": ("died ~ . | estimate", support().dropna(), "binomial"),
        "2,500 x 9": ("y ~ . | u", draw(1, 2500, 9, 2500), None),
        "100,000 x 20": ("y ~ . | u", draw(1, 100_000, 20, 100_000), None),
        "100,000 x 20, logistic": ("y ~ . | u", draw(1, 100_000, 20, 100_000, "binomial"), "binomial"),
    }
    for name, (formula, data, family) in tables.items():
        plain, showing = (
            seconds(lambda: es.eerm(formula, data, family=family).fit(show=show, **QUIET))  # noqa: B023
            for show in (None, 3)
        )
        rows.append((f"show=3, {name}", showing, showing / plain, np.nan))
    return pd.DataFrame(rows, columns=["call", "seconds", "over a bare fit", "lines"])


STUDIES = (physicians, lay_raters, planted, selected, partly_rated, not_allowed_for, speed)

if __name__ == "__main__":
    for study in STUDIES:
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(
                f"\n{study.__name__}\n{study().to_string(float_format='{:.3f}'.format, na_rep='')}",
                flush=True,
            )
