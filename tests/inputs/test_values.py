"""A column means what its owner sees, whatever its width, its time zone or its library."""

import datetime
import decimal
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_index_equal

import eermstat as es
from eermstat import DataError
from eermstat.formula import learn
from eermstat.inputs.indexes import restore_index
from eermstat.inputs.precision import widen

ROWS = 120
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, ROWS))


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def ols(model):
    return model.fit(lam=0, solver="exact")


def column(term, data):
    design, _ = learn(f"y ~ {term} | 1", data)
    return design.variables(data, design.features).iloc[:, 0]


def square(x):
    return x * x


@pytest.mark.parametrize("dtype", ["int16", "uint16", "Int16", "int16[pyarrow]"])
@pytest.mark.parametrize(
    "term", ["km.pow(2)", "square(km)", "I(km * km)", "np.square(km)", "I(km.rsub(0)^2)"]
)
def test_no_narrow_integer_overflows_whoever_computes(term, dtype):
    km = np.arange(10, 301)
    data = pd.DataFrame({"km": km, "y": 3.0 * km**2}).astype({"km": dtype})
    assert ols(es.eerm(f"y ~ {term} | 1", data)).params.iloc[1] == pytest.approx(3)


def test_64_bits_do_not_overflow_either_and_functions_of_integers_still_get_them():
    data = pd.DataFrame({"y": 1.0, "k": [2, 300, 7]})
    assert_allclose(column("k.pow(10)", data), data.k.astype(float) ** 10)
    assert column("k.astype('str')", data.assign(k=[0, 1, 0])).tolist() == ["0", "1", "0"]


def test_a_narrow_float_is_the_decimal_that_it_prints_as():
    patterns = np.random.default_rng(1).integers(0, 2**32, 20_000, dtype=np.uint32).view(np.float32)
    special = np.float32([0, np.inf, np.nan, *2.0 ** np.arange(-149, 128)])
    for x in (
        patterns[~np.isnan(patterns)],
        special,
        np.float32(X),
        np.float16(X),
        np.float32(X).reshape(3, -1),
    ):
        assert_array_equal(widen(x), x.astype(str).astype(float))


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "Float32", "float32[pyarrow]", pd.SparseDtype("float32"), "numpy objects"]
)
@pytest.mark.parametrize(
    "term",
    ["I(f == 0.1)", "cut(f, c(0, .1, .2, .3))", "I(f %in% c(.1, .3))", "f.le(0.3)", "floor(f * 10)", "f"],
)
def test_float32_meets_the_numbers_in_a_formula(term, dtype):
    data = pd.DataFrame({"y": NOISE, "f": [0.1, 0.2, 0.3] * 40})
    objects = pd.Series(list(np.float32(data.f)), dtype=object)
    narrow = data.assign(f=objects) if dtype == "numpy objects" else data.astype({"f": dtype})
    assert column(term, narrow).tolist() == column(term, data).tolist()


IDS = [None if row == 5 else 2**60 + row % 10 for row in range(ROWS)]
HOLDERS = {
    "Int64": lambda: pd.DataFrame({"y": NOISE, "x": X, "id": pd.array(IDS, "Int64")}),
    "UInt64": lambda: pd.DataFrame({"y": NOISE, "x": X, "id": pd.array(IDS, "UInt64")}),
    "objects": lambda: pd.DataFrame({"y": NOISE, "x": X, "id": pd.Series(IDS, dtype=object)}),
    "decimals": lambda: pd.DataFrame({"y": NOISE, "x": X, "id": [i and decimal.Decimal(i) for i in IDS]}),
    "Polars": lambda: pl.DataFrame({"y": NOISE, "x": X, "id": IDS}),
    "Int128": lambda: pl.DataFrame({"y": NOISE, "x": X, "id": pl.Series(IDS, dtype=pl.Int128)}),
    "Arrow": lambda: pa.table({"y": NOISE, "x": X, "id": IDS}),
    "dict": lambda: {"y": NOISE, "x": X, "id": IDS},
    "Dask": lambda: dd.from_pandas(HOLDERS["Int64"](), npartitions=3),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_huge_identifiers_with_a_gap_stay_apart(holder):
    data = HOLDERS[holder]()
    assert len(learn("y ~ factor(id) | 1", data)[0].features.names) == 10
    assert learn("y ~ x | 1", data, groups="id")[1].n_groups == 10
    for term in (
        f"I(id == {2**60 + 3})",
        f"I(id %in% c({2**60 + 3}))",
        "I(id - 2^60 == 3)",
        "I(id %% 8 == 3)",
    ):
        assert column(term, data).tolist().count(True) == 12
    with pytest.raises(DataError, match="'id'.*floats cannot tell apart"):
        learn("y ~ id | 1", data)


def test_identifiers_that_floats_have_already_merged_are_refused_but_clock_readings_are_numbers():
    data = pd.DataFrame({"y": NOISE, "x": X, "id": 2.0**60 + 100 * (np.arange(ROWS) % 10)})
    for formula, groups in (("y ~ factor(id) | 1", None), ("y ~ x | 1", "id")):
        with pytest.raises(DataError, match="too large for floats"):
            learn(formula, data, groups=groups)
    nanoseconds = 17 * 10**17 + 10**9 * np.arange(ROWS)
    assert_array_equal(column("t", data.assign(t=nanoseconds)), nanoseconds.astype(float))


@pytest.mark.parametrize("lazy", [False, True])
def test_cluster_labels_that_are_both_numbers_and_texts_are_refused(lazy):
    labels = pd.Series(np.arange(ROWS) % 7, dtype=object)
    parts = [pd.DataFrame({"y": NOISE, "x": X, "g": g}) for g in (labels, labels.map(str).astype(object))]
    with dask.config.set({"dataframe.convert-string": False}):
        data = dd.from_delayed(list(map(dask.delayed, parts)), parts[0][:0]) if lazy else pd.concat(parts)
        with pytest.raises(DataError, match="numbers stored as text, such as 0 and '0'"):
            es.eerm("y ~ x | 1", data, groups="g")
    assert learn("y ~ x | 1", parts[0].assign(g=[1, "other"] * 60), groups="g")[1].n_groups == 2


ANSWERS = pd.DataFrame({"x": X, "y": np.where(X + NOISE > 0, "yes", "no")})
UNDECLARED = {
    "Polars": lambda data: pl.from_pandas(data).cast({"y": pl.Categorical}),
    "lazy Polars": lambda data: pl.from_pandas(data).lazy().cast({"y": pl.Categorical}),
    "Arrow": lambda data: pa.table({"x": data.x, "y": pa.array(data.y.tolist()).dictionary_encode()}),
    "Dask": lambda data: dd.from_pandas(data.reset_index(drop=True), npartitions=4).astype({"y": "category"}),
}


@pytest.mark.parametrize("holder", UNDECLARED)
@pytest.mark.parametrize("ascending", [True, False])
def test_the_order_of_rows_never_chooses_the_class_that_counts_as_one(holder, ascending):
    data = UNDECLARED[holder](ANSWERS.sort_values("y", ascending=ascending))
    assert learn("y ~ x | 1", data)[0].response.positive == "yes"


def test_a_declared_order_counts():
    data = pl.from_pandas(ANSWERS).cast({"y": pl.Enum(["yes", "no"])})
    assert learn("y ~ x | 1", data)[0].response.positive == "no"


TIMES = pd.Series(pd.date_range("2021-03-26", periods=ROWS, freq="h", tz="Europe/Helsinki"))  # clocks change
ZONES = {
    "UTC": lambda t: t.dt.tz_convert("UTC"),
    "dateutil": lambda t: t.dt.tz_convert(tz.tzoffset(None, -5 * 3600)),
    "offset": lambda t: t.dt.tz_convert(datetime.timezone(datetime.timedelta(hours=5.5))),
    "Arrow": lambda t: t.astype(pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo"))),
    "objects": lambda t: t.map(lambda one: datetime.datetime.fromisoformat(one.isoformat())),
}


@pytest.mark.parametrize("zone", ZONES)
def test_one_instant_is_one_number_in_every_zone(zone):
    data = pd.DataFrame({"y": NOISE, "t": TIMES, "same": ZONES[zone](TIMES)})
    seconds = [time.timestamp() for time in TIMES]
    assert_allclose(column("as.numeric(same)", data) * 86_400, seconds, rtol=1e-14)
    assert_allclose(column("as.numeric(same - min(t))", data) * 24, np.arange(ROWS), atol=1e-12)
    assert not column("as.numeric(same - t)", data).any()
    assert all(column("I(same == t)", data))
    assert_allclose(column("as.numeric(same + 1.5 - t)", data), 1.5)


@pytest.mark.parametrize("zone", ZONES)
def test_the_calendar_is_that_of_the_training_rows_zone(zone):
    data = pd.DataFrame({"y": NOISE, "t": TIMES})
    assert_array_equal(column("hour(t)", data), TIMES.dt.hour)
    assert column("I(t >= '2021-03-27')", data).tolist().index(True) == 24
    model = es.eerm("y ~ as.numeric(t) + hour(t) + weekdays(t) + I(t > '2021-03-29 12:00') | 1", data)
    result = pickle.loads(pickle.dumps(ols(model)))
    for times in (ZONES[zone](TIMES), TIMES.dt.tz_localize(None)):
        assert_allclose(result.predict(data.assign(t=times)), result.fittedvalues, atol=1e-9)


def test_the_day_of_a_time_is_rs():
    data = pd.DataFrame({"y": NOISE, "t": TIMES, "naive": TIMES.dt.tz_localize(None)})
    data["text"] = TIMES.map(pd.Timestamp.isoformat)
    local = (data.naive - pd.Timestamp("1970")).dt.days
    for term in ("as.Date(naive)", "as.Date(text)", "as.Date(t, tz='Europe/Helsinki')"):
        assert_array_equal(column(f"as.numeric({term})", data), local)
    assert_array_equal(column("as.numeric(as.Date(t))", data), [time.timestamp() // 86_400 for time in TIMES])


def test_other_tables_are_fitted():
    data = pd.DataFrame({"y": NOISE, "x": X, "g": list("cab") * 40})
    polars = pl.from_pandas(data).with_columns(unused=pl.lit(2**100, pl.Int128))
    for table in (dd.from_pandas(data, npartitions=3).categorize("g"), polars, polars.lazy()):
        for formula in ("y ~ x + g | x", "y ~ x | 1", "y ~ scale(x) | relevel(g, 'b')"):
            expected, found = (es.eerm(formula, each, groups="g").fit(lam=1) for each in (data, table))
            assert_allclose(found.predict(data), expected.fittedvalues)
            assert_allclose(dask.compute(found.predict(table))[0], expected.fittedvalues)


HOURS = pd.date_range("2021-10-30", periods=ROWS, freq="h", tz="UTC")
INDEXES = {
    "dateutil": HOURS.tz_convert(tz.tzlocal()),
    "dateutil's offset": HOURS.tz_convert(tz.tzoffset(None, 3600)),
    "offset": HOURS.tz_convert(datetime.timezone(datetime.timedelta(hours=-3.5), "NST")),
    "named": HOURS.tz_convert("Europe/Helsinki").as_unit("s").rename("when"),
    "decimals": pd.Index(map(decimal.Decimal, range(ROWS)), pd.ArrowDtype(pa.decimal128(6, 2))),
    "ordered": pd.CategoricalIndex(["lo", "hi"] * 60, ["lo", "mid", "hi"], ordered=True),
    "intervals": pd.CategoricalIndex(pd.cut(X, 3)),
    "periods": pd.period_range("2000-01", periods=ROWS, freq="M"),
    "gaps": pd.Index(IDS, "Int64"),
    "tuples": pd.Index([(1, "a")] * ROWS, tupleize_cols=False),
    "several": pd.MultiIndex.from_arrays(
        [pd.Categorical(["b", "a"] * 60, ["b", "a"]), HOURS], names=["g", None]
    ),
}


@pytest.mark.parametrize("index", INDEXES)
def test_a_stored_result_keeps_its_index(index):
    result = ols(es.eerm("y ~ x | 1", pd.DataFrame({"y": NOISE, "x": X}, INDEXES[index])))
    assert_index_equal(pickle.loads(pickle.dumps(result)).resid.index, INDEXES[index])


@pytest.mark.parametrize(
    "index", [name for name in INDEXES if name not in ("ordered", "gaps", "tuples", "several")]
)
def test_an_index_opens_as_release_0_1_stored_it(index):
    level = INDEXES[index]
    restored = restore_index([(level.to_numpy(), str(level.dtype), level.name)])
    assert_index_equal(restored, level, check_categorical=False, exact=index != "intervals")


def test_dates_are_members_of_a_list_of_dates_and_may_be_far_off():
    days = [datetime.date(year, 12, 31) for year in (1400, 2020, 2021, 9999)]
    data = pd.DataFrame({"y": 1.0, "day": days})
    assert column("as.numeric(day)", data).tolist() == [
        (day - datetime.date(1970, 1, 1)).days for day in days
    ]
    assert column("I(day %in% as.Date(c('2020-12-31', '2022-01-01')))", data).tolist() == [
        False,
        True,
        False,
        False,
    ]
    with pytest.raises(DataError, match="Nowhere"):
        column("hour(as.POSIXct(day, tz='Nowhere'))", data[1:3])


def test_partitions_may_hold_the_labels_of_clusters_in_different_types():
    whole = HOLDERS["Int64"]().dropna()
    parts = [dask.delayed(whole.astype({"id": dtype})) for dtype in ("int64", "UInt64")]
    assert learn("y ~ x | 1", dd.from_delayed(parts, verify_meta=False), groups="id")[1].n_groups == 10
