"""A default fit with its printed summary, ``show=3``, and the small estimator: ``python -m benchmarks.summary_speed``.

With ``--quick``, Cox's table has a quarter of the rows and half the columns.
"""

import sys
import warnings

import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter

import eermstat as es
from benchmarks import linear_speed, outcomes_speed
from benchmarks.estimators_speed import regressor_seconds
from benchmarks.release import in_release
from benchmarks.timing import seconds

BUDGET = 0.5  # seconds for each side of a row


def row(work, own, peer, theirs):
    return {"work": work, "seconds": own, "peer": peer, "peer seconds": theirs, "times as fast": theirs / own}


def regression(rows, logistic):
    data = linear_speed.make(rows, 20, logistic=logistic)
    formula = f"y ~ {linear_speed.plain_terms(data)}"
    size = f"{rows:,} × 20{', logistic' * logistic}"

    def ours(**options):
        model = es.eerm(f"{formula} | u", data, family="binomial" if logistic else None)
        return model.fit(progress=False, **options)

    def statsmodels():
        model = smf.glm(formula, data, family=sm.families.Binomial()) if logistic else smf.ols(formula, data)
        return str(model.fit(cov_type="HC1").summary())

    own = seconds(lambda: str(ours().summary()), BUDGET)
    yield row(f"fit and summary, {size}", own, "statsmodels", seconds(statsmodels, BUDGET))
    own = seconds(lambda: ours(show=3).bse, BUDGET)
    yield row(f"show=3, {size}", own, "our bare fit", seconds(lambda: ours().bse, BUDGET))


def cox(rows, columns, tied):
    """With tied times, lifelines takes a faster route."""
    x, data = outcomes_speed.make(rows, columns)
    time = "day" if tied else "time"
    formula = f"Surv({time}, event) ~ {' + '.join(x)} | u"

    def lifelines():
        return CoxPHFitter().fit(data[[*x, time, "event"]], time, "event").summary.to_string()

    own = seconds(lambda: str(es.eerm(formula, data).fit(progress=False).summary()), 2 * BUDGET)
    work = f"Cox and summary, {rows:,} × {columns}{', tied times' * tied}"
    return row(work, own, "lifelines", seconds(lifelines, 2 * BUDGET))


def estimator(rows, columns):
    before = in_release("estimators_speed", "regressor_seconds", rows, columns)
    return row(
        f"EERMRegressor, {rows} × {columns}", regressor_seconds(rows, columns), "release 0.2.0", before
    )


def run(quick: bool = False) -> pd.DataFrame:
    sizes = [(2_500, False), (50_000, False), (500_000, False), (2_500, True), (50_000, True)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        table = [each for size in sizes for each in regression(*size)]
        table += [cox(*((5_000, 100) if quick else (20_000, 200)), tied) for tied in (False, True)]
        return pd.DataFrame([*table, estimator(500, 10)])


if __name__ == "__main__":
    print(run("--quick" in sys.argv).to_string(index=False, float_format="{:.3g}".format))
