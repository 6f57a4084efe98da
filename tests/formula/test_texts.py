"""Functions of text and of time against R, frozen by r/texts.R; and labels that miss the rows they were meant for."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import eermstat as es

FOLDER = Path(__file__).parent
R = json.loads((FOLDER / "r" / "texts.json").read_text(encoding="utf-8"))
TIMES = pd.to_datetime(R["t"], utc=True).tz_convert("America/New_York")
ROWS = pd.DataFrame({"s": R["s"], "t": TIMES, "d": pd.Timestamp("2021-02-02")})


@pytest.mark.parametrize("call", R["values"])
def test_a_function_gives_rs_values(call, build):
    expected = R["values"][call]
    data = ROWS.assign(y=np.arange(len(ROWS)), theirs=expected)
    if isinstance(expected[0], str | bool):
        assert build(f"y ~ 0 + as.numeric(({call}) == theirs) | 1", data).x.to_numpy().all()
    else:
        assert build(f"y ~ 0 + {call} | 1", data).x.iloc[:, 0].tolist() == pytest.approx(expected)


def test_a_group_that_the_pattern_lacks_is_refused(build):
    with pytest.raises(es.DataError, match="no group 2"):
        build(r'y ~ sub("(a)", "\\2", s) | 1', ROWS.assign(y=1.0))


def test_a_design_stored_with_the_earlier_functions_goes_on_computing_them():
    stored = pickle.loads((FOLDER / "texts_v2.pickle").read_bytes())
    rows = ROWS.assign(x=np.arange(len(ROWS)))
    assert stored["results"].predict(rows).tolist() == pytest.approx(stored["predicted"], rel=1e-12)


def ratings(n=60):
    rng = np.random.default_rng(0)
    health = np.resize(["Poor", "Very good", "Fair"], n)
    return pd.DataFrame({"y": rng.normal(size=n), "x": rng.normal(size=n), "a": health})


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "term",
    [
        'factor(a, levels = c("Poor", "Very Good"))',
        'ordered(a, levels = c("Poor", "Fair", "Very  good"))',
        'factor(a, exclude = "very good")',
        'I(a %in% c("Poor", "VeryGood"))',
        'ifelse(a != "Very good ", x, 0)',
        'I("Very Good" == a | x > 0)',
        'I(x - mean(a == "Very Good"))',
        'I(x * grepl("Good", a))',
        'I(x * grepl("^Poor$|^very good$", a))',
        'I(x * endsWith(a, "Good"))',
        'sub("Very Good", "Fair", a)',
        'a.isin(["Poor", "Very Good"])',
        'np.where(a == "very good", 1, x)',
    ],
)
def test_a_label_that_the_rows_hold_only_in_another_case_or_spacing_is_refused(term, lazy):
    data = dd.from_pandas(ratings(), npartitions=3) if lazy else ratings()
    with pytest.raises(es.DataError, match="where rows have 'Very good'"):
        es.eerm(f"y ~ {term} | x", data)


def test_rows_that_a_stray_space_would_drop_are_refused():
    data = ratings()
    data.loc[1, "a"] = "Very good "
    with pytest.raises(es.DataError, match="where rows have 'Very good '"):
        es.eerm('y ~ factor(a, levels = c("Poor", "Very good")) | x', data)


@pytest.mark.parametrize(
    "term",
    [
        'I(a == "Very Good" | a == "Very good")',
        'I(a %in% c("Very good", "very good", "Excellent"))',
        'I(toupper(a) == "VERY GOOD")',
        'grepl("GOOD", a, ignore.case = TRUE)',
        'I(factor(a, labels = c("fair", "poor", "very good")) == "very good")',
        'I(sub("Go", "", a) == "Very good")',
        'I(gene == "Aa")',
    ],
)
def test_labels_that_find_their_rows_pass(term, build):
    data = ratings().assign(gene=np.resize(["AA", "Aa", "aa"], 60))
    assert build(f"y ~ {term} | x", data).x.iloc[:, 1].tolist() == (data["a"] == "Very good").tolist()


@pytest.mark.parametrize("call", ["factor", "as.factor", "ordered", "as.ordered"])
def test_each_way_to_make_a_factor_serves_an_ordinal_response_alike(call):
    data = ratings()
    with pytest.raises(es.DataError, match="needs the order"):
        es.eerm(f"{call}(a) ~ y | x", data, family="ordinal")
    data["a"] = pd.Categorical(data["a"], ["Poor", "Fair", "Very good"], ordered=True)
    fits = [es.eerm(f"{y} ~ y | x", data, family="ordinal").fit(lam=1) for y in ("a", f"{call}(a)")]
    assert fits[1].params.to_numpy() == pytest.approx(fits[0].params.to_numpy())
