"""Large factors, from frame to clustered errors: our constrained, certified fit against pyfixest's plain one."""

import warnings

import numpy as np
import pandas as pd
import pyfixest

import eermstat as es
from benchmarks.timing import race


def panel(rows, columns, *levels):
    """Features x0..., factors g0... whose effects go with them, a signal u, and responses y and n (counts)."""
    rng = np.random.default_rng(rows + columns)
    codes = {f"g{at}": rng.integers(count, size=rows) for at, count in enumerate(levels)}
    effect = sum(0.4 * rng.normal(size=count)[each] for count, each in zip(levels, codes.values()))
    x = rng.normal(size=(columns, rows)) + 0.5 * effect
    mean = rng.normal(size=columns) @ x * (0.5 / np.sqrt(columns))
    frame = pd.DataFrame(x.T).add_prefix("x").assign(**codes, u=mean + rng.normal(size=rows))
    return frame.assign(y=mean + effect + rng.normal(size=rows), n=rng.poisson(np.exp(mean + effect)))


def known(rows, columns, *levels, poisson=False, **options):
    data = panel(rows, columns, *levels)
    formula = f"{'n' if poisson else 'y'} ~ {' + '.join(data.filter(like='x'))}"
    factors, options = list(data.filter(like="g")), options or {"eta": -1.5, "cov_type": "cluster"}

    def ours():
        terms, family = " + ".join(f"factor({name})" for name in factors), "poisson" if poisson else None
        res = es.eerm(f"{formula} | u", data, family=family, known=terms, groups="g0").fit(**options)
        assert res.lam > 0
        return res.bse

    def fixest():
        estimator = pyfixest.fepois if poisson else pyfixest.feols
        return estimator(f"{formula} | {' + '.join(factors)}", data, vcov={"CRV1": "g0"}).se()

    label = f"{rows:,} × {columns}, known {' and '.join(f'{count:,}' for count in levels)}"
    label += ", Poisson" * poisson + ("" if "cov_type" in options else ", default form and CR3")
    return race(label, ours, {"pyfixest": fixest})


def signal(rows, columns, levels):
    data = panel(rows, columns, levels)
    formula = f"y ~ {' + '.join(data.filter(like='x'))}"
    return race(
        f"{rows:,} × {columns}, a signal of {levels:,} levels",
        lambda: es.eerm(f"{formula} | factor(g0)", data).fit(eta=-1.5).bse,
        {"pyfixest": lambda: pyfixest.feols(f"{formula} | g0", data, vcov="hetero").se()},
    )


def table(large):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pyfixest announces each row that it drops
        yield known(60_000, 5, 3_000)
        yield signal(60_000, 5, 3_000)
        for poisson in (False, True):
            yield known(large // 4, 10, large // 40, 20, poisson=poisson)
            yield known(large, 10, large // 10, 20, poisson=poisson)
            yield known(large, 10, large // 10, 20, poisson=poisson, progress=False)
        yield known(large, 10, large // 10, large // 100)
        yield known(3 * large, 5, large)


def run(quick=False):
    return pd.DataFrame(table(100_000 if quick else 1_000_000))


if __name__ == "__main__":
    print(run().to_string(index=False, float_format="{:.3g}".format))
