import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import tqdm
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import eermstat as es
from eermstat import progress, rules
from eermstat.estimators import ExplainableRegressor
from eermstat.progress import start_pass, track, waiting


@pytest.mark.parametrize(
    ("show", "disable", "shown"),
    [(True, "", True), (True, "0", True), (False, "", False), (True, "1", False)],
)
def test_only_long_work_shows_a_bar_and_it_can_be_turned_off(show, disable, shown, capsys, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", disable)
    with waiting("quick", show):
        assert list(track(range(3), "quick", show)) == [0, 1, 2]
    monkeypatch.setattr(progress, "_DELAY", 0.01)
    monkeypatch.setattr(progress, "_TICK", 0.02)
    with waiting("fit", show):
        if reach := start_pass(5000, "rows"):
            reach(1000)
        for _ in track(range(3), "counted", show):
            time.sleep(0.12)
    text = capsys.readouterr().err
    assert ["1,000/5,000" in text, "2/3" in text, "quick" in text] == [shown, shown, False]


def test_every_bar_has_a_total_that_its_work_does_not_pass(monkeypatch):
    bars = []

    class Recorded(tqdm.tqdm):
        def __init__(self, *arguments, **settings):
            super().__init__(*arguments, **settings)
            bars.append(self)

    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr(tqdm, "tqdm", Recorded)
    large = pd.DataFrame(np.random.default_rng(0).normal(size=(70_000, 3)), columns=list("yxu")).eval(
        "y = y + x"
    )
    for table, total in ((large, len(large)), (dd.from_pandas(large, npartitions=3), 3)):
        es.eerm("y ~ x | u", table).fit(lam=1, solver="exact")
        assert (bars[-1].n, bars[-1].total) == (total, total)

    data = large[:200]
    for folds in (None, 3, KFold(4), list(KFold(2).split(data))):
        es.eerm("y ~ x | u", data).cv(folds=folds, n=3)
    for bound in ("entropy", "depth"):
        es.tree("I(y > 0) ~ x | I(u > 0)", data).fit(bits=2, bound=bound)
    ExplainableRegressor(Ridge(), lam=1).fit(data[["x"]], data.y, signal=data.u)
    rules.summarize(data[["x", "u"]], data.x > 0)
    assert len({bar.desc for bar in bars}) >= 4
    assert not [bar.desc for bar in bars if bar.total is None or bar.n > bar.total]
