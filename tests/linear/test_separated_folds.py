"""Held-out figures do not depend on the number that stands for an infinite weight."""

import numpy as np
import pandas as pd
import pytest

import eermstat as es

ROWS = np.arange(160)
FOLDS = [(ROWS[ROWS % 2 == 1], ROWS[ROWS % 2 == 0])]
RESPONSES = {"binomial": "event", "cox": "Surv(time, event)", "ordinal": "rank", "multinomial": "rank"}


def trial(unseen=False):
    """The only event, and the only high ranks, of the site "small" are held out."""
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=(2, len(ROWS)))
    data = pd.DataFrame({"x": x, "u": u + x, "site": rng.choice(["a", "b"], len(ROWS)).astype(object)})
    data["rank"] = np.digitize(x + rng.logistic(size=len(ROWS)), [-1, 1])
    data["event"], data["time"] = 1 * (data["rank"] > 0), rng.exponential(np.exp(-x))
    data.loc[:11, ["site", "rank", "event"]] = "small", 0, 0
    data.loc[[0, 2], ["rank", "event"]] = [[2, 1], [1, 0]]
    data.loc[0, "time"] = 0.05
    if unseen:
        data.loc[[20, 22, 24], "site"] = "unseen"
    return data


def model(family, right, data):
    return es.eerm(f"{RESPONSES[family]} ~ {right}", data, **({} if family == "cox" else {"family": family}))


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("unseen", [False, True])
@pytest.mark.parametrize("right", ["x + site | u + site", "x + site | u"])
def test_figures_are_the_same_wherever_infinity_is_put(monkeypatch, family, right, unseen):
    def figures():
        own = model(family, right, trial(unseen))
        compared = es.compare([own.fit(lam=1), own.fit(lam=0)], folds=FOLDS)
        assert str(compared)
        table = compared.table[["held_out_risk", "held_out_cond_var"]]
        return np.vstack([own.cv(lam=[0, 1], folds=FOLDS).table[["risk", "cond_var"]], table])

    usual = figures()
    monkeypatch.setattr("eermstat.core.solve.separation.LEFT_OVER", 1e-16)
    assert figures() == pytest.approx(usual, rel=1e-5)
    only_erm = right.endswith("| u")
    assert np.isinf(usual[:, 0]).tolist() == [only_erm, False, False, only_erm]


@pytest.mark.parametrize("family", RESPONSES)
def test_plain_erm_is_judged_as_if_the_separated_level_were_not_there(family):
    data, rest = trial(), ROWS[:-12]
    whole, without = (model(family, "x + site | u + site", rows) for rows in (data, data[12:]))
    expected = without.cv(lam=[0], folds=[(rest[1::2], rest[::2])]).table["risk"].item()
    assert whole.cv(lam=[0], folds=FOLDS).table["risk"].item() == pytest.approx(expected)


def test_a_fold_with_nothing_to_judge_is_skipped():
    own, lone = model("binomial", "x + site | u + site", trial()), (ROWS[1:], ROWS[:1])
    assert own.cv(lam=[0, 1], folds=[lone, *FOLDS]).n_splits == 1
    with pytest.raises(es.EERMError, match="none can be judged"):
        own.cv(lam=[0, 1], folds=[lone])
    with pytest.raises(es.EERMError, match="none can be judged"):
        es.compare([own.fit(lam=1)], folds=[lone])
