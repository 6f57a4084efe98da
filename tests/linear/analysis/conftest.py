import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import eermstat as es
from eermstat.formula.design import absorbing


@pytest.fixture(scope="session")
def cases(make_data):
    """`make_data` with a response for every family, a flag, a count, a size, frequencies and 55 people."""
    data, rng = make_data(400), np.random.default_rng(5)
    score = (0.8 * data.a - 0.5 * data.b + 0.4 * (data.g == "q")).to_numpy()
    time, censoring = rng.exponential(np.exp(-score)), rng.exponential(2, 400)
    return data.assign(
        yes=1 * (score + rng.logistic(size=400) > 0),
        kind=np.argmax([0 * score, score, data.b / 2] + rng.gumbel(size=(3, 400)), axis=0),
        rank=np.digitize(score + rng.logistic(size=400), [-1, 0.5, 2]),
        amount=rng.gamma(3, np.exp(score / 4)),
        over=rng.poisson(np.exp(score / 2) * rng.gamma(2, 1, 400)),
        time=np.minimum(time, censoring),
        event=time < censoring,
        flag=rng.integers(2, size=400),
        visits=rng.poisson(3, 400),
        size=rng.lognormal(0, 1.5, 400),
        f=rng.integers(1, 4, 400),
        person=rng.integers(55, size=400),
    )


@pytest.fixture(scope="session")
def models():
    """A response and the arguments of ``eerm`` for each family and loss."""
    families = {
        "binomial": "yes",
        "poisson": "n",
        "gamma": "amount",
        "negbin": "over",
        "quasipoisson": "over",
    }
    families |= {"multinomial": "kind", "ordinal": "rank"}
    losses = {"squared": "y", "huber": "y", "quantile": "y", "hinge": "yes"}
    found = {name: (response, {"family": name}) for name, response in families.items()}
    found |= {name: (response, {"loss": name}) for name, response in losses.items()}
    return found | {"cox": ("Surv(time, event)", {})}


@pytest.fixture
def absorbed_and_not(cases, monkeypatch):
    """The model with people absorbed, and with them as columns."""

    def both(formula, data=cases, **options):
        absorbed = es.eerm(formula, data, known="factor(person)", **options)
        with monkeypatch.context() as patch:
            patch.setattr(absorbing, "LARGE_KNOWN", np.inf)
            columns = es.eerm(formula, data, known="factor(person)", **options)
        assert absorbed.design.absorbed and not columns.design.absorbed
        return absorbed, columns

    return both


@pytest.fixture(scope="session")
def repeated(cases):
    """Each row as often as its frequency."""
    return cases.loc[cases.index.repeat(cases["f"])].set_axis(pd.RangeIndex(cases["f"].sum()))


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")
