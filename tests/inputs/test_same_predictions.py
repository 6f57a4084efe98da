"""However a frame is expressed, a formula's fit, a tree and a rule summary predict the same from it."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eermstat as es
from eermstat import rules

ROWS = 240
RELABELLED = {"north": "z 1", "south": "Ä", "west": "a+b"}
FORMULA = (
    "y ~ km + square(km) + I(dose == 0.3) + cut(dose, c(0, .2, .7, 1)) + price * region + flag + factor(id)"
    " + I(count - 100) + as.numeric(when) | price + region"
)
TREE = "label ~ km + count + dose + price + region + flag + as.numeric(when) | I(dose > 0.3)"


def square(x):
    return x * x


def draw(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "km": rng.integers(10, 300, ROWS),
            "count": rng.integers(0, 200, ROWS),
            "dose": rng.integers(1, 10, ROWS) / 10,
            "price": rng.normal(50, 20, ROWS).round(2),
            "region": rng.choice(list(RELABELLED), ROWS),
            "flag": rng.random(ROWS) < 0.4,
            "id": 2**60 + rng.integers(0, 4, ROWS),
            "when": pd.Timestamp("2021-03-20", tz="UTC") + pd.to_timedelta(rng.integers(0, 400, ROWS), "h"),
        }
    )
    data["y"] = (data.km / 100) ** 2 + data.dose + (data.region == "west") + rng.normal(size=ROWS)
    data["label"] = (data.dose > 0.3) & (data.km > 120) | (data.region == "west") & (data.price > 45)
    return data


def narrow(data):
    return data.astype({"km": "int16", "count": "uint8", "dose": "float32", "price": "float32"})


def in_files(data):
    """Partitions whose index repeats, as that of several files does."""
    parts = [data[start : start + 70].reset_index(drop=True) for start in range(0, ROWS, 70)]
    return dd.from_delayed(list(map(dask.delayed, parts)), data[:0])


def polars(data):
    return pl.from_pandas(narrow(data)).cast({"region": pl.Categorical})


FORMS = {
    "narrow": narrow,
    "nullable": lambda data: narrow(data).convert_dtypes(),
    "Arrow types": lambda data: narrow(data).convert_dtypes(dtype_backend="pyarrow"),
    "Arrow": lambda data: pa.Table.from_pandas(
        narrow(data).astype({"region": "category"}), preserve_index=False
    ),
    "Polars": polars,
    "lazy Polars": lambda data: polars(data).lazy(),
    "objects": lambda data: data.astype(object),
    "Dask": lambda data: in_files(narrow(data)),
    "time zone": lambda data: data.assign(when=data.when.dt.tz_convert("Europe/Helsinki")),
    "categories": lambda data: data.astype(
        {"region": pd.CategoricalDtype(["west", "east", "south", "north"])}
    ),
}


def fit_all(data, table, decisions):
    """Rules take the columns that they can compare."""
    with dask.config.set(scheduler="synchronous"):
        linear = es.eerm(FORMULA, data).fit(lam=1, solver="exact")
        return linear, es.tree(TREE, data).fit(bits=2.5), rules.summarize(table, decisions, max_rules=4)


def predictions(models, data):
    with dask.config.set(scheduler="synchronous"):
        return [np.asarray(dask.compute(model.predict(data))[0]) for model in models]


def assert_same(found, expected):
    assert_allclose(found[0], expected[0], rtol=0, atol=1e-8)
    assert_array_equal(found[1], expected[1])
    assert_array_equal(found[2], expected[2])


def for_rules(form, data):
    table = form(data)
    kept = ["km", "count", "dose", "price", "region", "flag"]
    return table.select(kept) if isinstance(table, pa.Table | pl.LazyFrame) else table[kept]


@pytest.fixture(scope="module", params=[0, 1])
def plain(request):
    data = draw(request.param)
    models = fit_all(data, for_rules(pd.DataFrame, data), data.label)
    expected = predictions(models, data)
    assert (expected[1] == data.label).mean() > 0.9
    assert (expected[2] == data.label).mean() > 0.9
    return data, models, expected


@pytest.mark.parametrize("form", FORMS)
def test_other_types_and_libraries(form, plain):
    data, models, expected = plain
    other = FORMS[form](data)
    assert_same(predictions(models, other), expected)
    refitted = fit_all(other, for_rules(FORMS[form], data), data.label.to_numpy())
    assert_same(predictions(refitted, data), expected)


def test_other_labels_and_another_order_of_rows(plain):
    data, models, expected = plain
    order = np.random.default_rng(0).permutation(ROWS)
    assert_same(predictions(models, data.iloc[order]), [each[order] for each in expected])
    for other, rows in ((data.iloc[order], order), (data.replace({"region": RELABELLED}), np.arange(ROWS))):
        refitted = fit_all(other, for_rules(pd.DataFrame, other), other.label)
        assert_same(predictions(refitted, other), [each[rows] for each in expected])


def test_predictions_line_up_with_partitions_whose_index_repeats(plain):
    data, models, expected = plain
    lazy = in_files(data)
    found = lazy.assign(**{name: model.predict(lazy) for name, model in zip("abc", models)}).compute()
    assert_same([found.a, found.b, found.c], expected)
    assert_array_equal(models[1].predict_proba(lazy).compute(), models[1].predict_proba(data))
    assert models[2].fidelity(lazy, data.label.to_numpy()) == models[2].fidelity(data, data.label)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]", "category"])
def test_a_rule_finds_a_narrow_float_among_levels(dtype):
    data = pd.DataFrame({"f": np.float32([0.1, 0.2, 0.3])}).astype(dtype)
    assert rules.parse("f in {0.1, 0.3} -> a").covers(data).tolist() == [True, False, True]
