"""Data as users hold it gives the columns of clean data, or an error that names the cause."""

import datetime
import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from eermstat import DataError, EERMError
from eermstat.formula import learn

FORMULA = "y ~ x + I(u^2) + g * flag + factor(u) + I(g == 'a' & flag) | h + u"
FORMS = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow types": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "objects with NA": lambda frame: frame.convert_dtypes().astype(object),
    "categories": lambda frame: frame.astype({"g": "category", "h": pd.CategoricalDtype(ordered=True)}),
    "dictionary": lambda frame: frame.astype({"g": pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))}),
    "narrow": lambda frame: frame.astype({"u": "float32"}),
    "sparse": lambda frame: frame.astype({"x": pd.SparseDtype(float, 0.0)}),
    "decimals": lambda frame: frame.assign(y=frame.y.map(decimal.Decimal)),
    "polars": lambda frame: pl.from_pandas(frame.convert_dtypes()),
    "arrow": lambda frame: pa.Table.from_pandas(frame.convert_dtypes()).replace_schema_metadata(),
    "dict": lambda frame: frame.to_dict("list"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("with_gaps", [False, True])
def test_other_dtypes_and_tables_give_the_same_columns(form, with_gaps, data, build):
    holed = data.mask(np.eye(*data.shape, dtype=bool)) if with_gaps else data
    clean = build(FORMULA, data.drop([0, 1, 3, 4, 5, 6]) if with_gaps else data)
    made = build(FORMULA, FORMS[form](holed))
    assert_frame_equal(made.x, clean.x, check_index_type=False)
    assert_frame_equal(made.u, clean.u, check_index_type=False)
    assert_allclose(made.y, clean.y)
    assert_allclose(clean.on(FORMS[form](holed)).loc[7:], clean.x.loc[7:], atol=1e-14)


def test_small_integers_do_not_overflow_and_large_ones_keep_their_levels(build):
    data = pd.DataFrame({"y": [1.0, 2, 3], "k": np.uint8([200, 100, 0]), "id": [2**60, 2**60 + 1, 2**60]})
    made = build("y ~ factor(id) + I(k^2) + I(-k) + k:I(k * k) | 1", data)
    assert made.x.iloc[0].tolist() == pytest.approx([1, 0, 200**2, -200, 200**3])


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["1,5", "2,25", "3,0"], "1,5"),
        (["2.5", "3.5", " "], "' '"),
        (["2.5", "-", "?"], "'?'"),
        (["1", "2", "3"], "'1'"),
        ([1.5, 2, "n/a"], "n/a"),
        (["1,234.5", "12", "7"], "1,234.5"),
        (["1\u00a0234", "1 000", "2 500"], "1 000"),
        (["\u22121.5", "\u22122", "\u22123"], "\u22121.5"),
        (["$5", "$6.50", "(7)"], "$5"),
        (["5%", "6 %", "7%"], "5%"),
        (["0", "1", "charges"], "numbers: 'charges'"),
    ],
)
def test_numbers_as_text_are_an_error_unless_called_a_factor(values, shown, data):
    data["charges"] = values * 20
    for formula in ("y ~ charges | u", "y ~ . | u", "y ~ x | charges", "charges ~ x | u"):
        with pytest.raises(DataError, match="column 'charges' holds numbers stored as text") as caught:
            learn(formula, data)
        assert shown in str(caught.value)
    for term in ("log(charges)", "I(charges > 1)", "bs(charges)"):
        with pytest.raises(DataError, match="charges.*to_numeric"):
            learn(f"y ~ {term} | u", data)
    assert len(learn("y ~ factor(charges) | u", data)[0].features.names) == 3


@pytest.mark.parametrize(
    "levels",
    [
        ["0-5yrs", "6-11yrs", "12+ yrs"],
        ["<25", "25-45", ">45"],
        ["A11", "A12", "?"],
        ["36 months", "48 months", "60 months"],
    ],
)
def test_categories_with_digits_are_categories(levels, data):
    assert len(learn("y ~ g | u", data.assign(g=levels * 20))[0].features.names) == 3


def test_as_numeric_reads_text_but_does_not_guess(data, build):
    assert_allclose(
        build("y ~ as.numeric(t) | u", data.assign(t=["1.5", " ", "2"] * 20)).x.iloc[:2, 1], [1.5, 2]
    )
    with pytest.raises(DataError, match="'1,5' is not a number"):
        learn("y ~ as.numeric(t) | u", data.assign(t=["1,5", "3", "2"] * 20))


@pytest.mark.parametrize("slip", ["Mäle ", "Mäle.", "Ma\u0308le", "Mäle\u200b"])
def test_two_spellings_of_a_level_are_an_error_unless_called_a_factor(slip, data):
    data["g"] = ["Mäle", slip, "Female"] * 20
    with pytest.raises(DataError, match="'g' has levels that differ only in"):
        learn("y ~ g | u", data)
    assert len(learn("y ~ factor(g) | u", data)[0].features.names) == 3


def test_numbers_with_their_unit_are_an_error(data):
    with pytest.raises(DataError, match="'rain' holds numbers stored as text, with their unit"):
        learn("y ~ rain | u", data.assign(rain=[f"{i / 2} mm" for i in range(12)] * 5))


def test_a_row_of_totals_is_an_error_but_chance_sums_are_not(data):
    data.loc[3, "x"] = np.nan
    data.loc[len(data)] = data[["y", "x", "u"]].sum()
    with pytest.raises(DataError, match=r"last row \(at index 60\) holds the totals"):
        learn("y ~ scale(x) | u", data)
    assert learn("y ~ x + g | u", data)[1].count == 59
    rare = np.eye(1, 50, 7)[0] + np.eye(1, 50, 49)[0]
    assert learn("y ~ x | 1", {"y": rare, "x": rare})[1].count == 50


DAYS = pd.Series(pd.to_datetime(["1970-01-03", "1970-01-11", "1970-02-01"] * 20))


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        DAYS.dt.tz_localize("UTC").dt.tz_convert("Europe/Helsinki"),
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS.astype(pd.ArrowDtype(pa.date32())),
        DAYS - datetime.datetime(1970, 1, 1),
    ],
)
def test_dates_are_an_error_that_suggests_a_numeric_form(days, data, build):
    data["day"] = days
    with pytest.raises(DataError, match=r"'day'.*dates.*as.numeric"):
        learn("y ~ . | u", data)
    assert_allclose(build("y ~ as.numeric(day) | u", data).x.iloc[:3, 1], [2, 10, 31])
    assert len(build("y ~ factor(day) | u", data).x.columns) == 3


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%Y-%m-%dT%H:%M:%SZ", "%d-%b-%Y"])
def test_dates_as_text_are_an_error_too(style, data, build):
    data["day"] = DAYS.dt.strftime(style)
    with pytest.raises(DataError, match="'day' holds dates as text"):
        learn("y ~ day | u", data)
    assert_allclose(build(f"y ~ month(as.Date(day, '{style}')) | u", data).x.iloc[:3, 1], [1, 1, 2])


def test_dates_can_be_subtracted_and_compared(data, build):
    made = build("y ~ I(day > '1970-01-05') + as.numeric(day - min(day)) | u", data.assign(day=DAYS))
    assert_allclose(made.x.iloc[:3, 1:], [[0, 0], [1, 8], [1, 29]], atol=1e-12)


@pytest.mark.parametrize(
    ("column", "positive"),
    [
        (pd.Series([True, False]), True),
        (pd.Series([True, False], dtype="boolean"), True),
        (pd.Series(["yes", "no"]), "yes"),
        (pd.Categorical(["case", "control"], ["control", "unused", "case"]), "case"),
    ],
)
def test_true_or_the_second_level_is_one(column, positive, build):
    made = build("y ~ 1 | 1", pd.DataFrame({"y": column}))
    assert (made.y.tolist(), made.design.response.positive) == ([1, 0], positive)


def test_a_response_of_many_levels_is_their_codes(data, build):
    made = build("g ~ x | u", data)
    assert (made.design.response.levels, made.design.response.positive) == (("a", "b", "c"), None)
    assert made.y[:3].tolist() == [1, 0, 2]


def test_successes_and_failures_make_a_share_and_weights(build):
    data = pd.DataFrame({"s": [1, 0, 6, 2], "f": [3, 0, 2, None], "w": [1, 1, 2, 1]})
    made = build("cbind(s, f) ~ 1 | 1", data, weights="w")
    assert made.design.response.trials
    assert made.y.tolist() == [0.25, 0.75]
    assert (made.rows.dropped, made.rows.mean_weight) == ({"missing values": 1, "zero weight": 1}, 10)
    assert made.rows.reduce(lambda block: block.weights.tolist()) == [0.4, 1.6]
    with pytest.raises(DataError, match=r"cbind\(s, 2 - s\).*index 2"):
        learn("cbind(s, 2 - s) ~ 1 | 1", data)


@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("z", np.inf),
        ("z", -np.inf),
        ("log(z)", 0),
        ("log(z)", -1),
        ("np.log(z)", -1),
        ("sqrt(z)", -1),
        ("I(1 / z)", 0),
        ("I(z / z)", 0),
        ("I(log(z) > 1)", -1),
        ("ifelse(z < 9, log(z), 0)", -1),
        ("factor(round(log(z)))", -1),
        ("scale(z)", np.inf),
        ("bs(log(z), df=4)", -1),
        ("offset(log(z))", 0),
    ],
)
def test_infinite_and_undefined_values_name_the_term_and_the_rows(term, value, data):
    data.index = [f"row{i}" for i in range(len(data))]
    design, _ = learn(f"y ~ {term} | u", data)
    data.loc[["row7", "row9"], "z"] = value
    with pytest.raises(DataError, match=r"z.* is infinite or undefined in 2 rows \(at index row7, row9\)"):
        learn(f"y ~ {term} | u", data)
    with pytest.raises(DataError, match="row7, row9"):
        design.rows(data)


def test_a_bad_value_in_a_dropped_row_is_harmless(data):
    data.loc[3, ["y", "z"]] = np.nan, -1
    assert learn("y ~ log(z) | u", data)[1].dropped == {"missing values": 1}


def test_huge_finite_values_are_not_infinite(data):
    assert learn("y ~ x | u", data.assign(x=data.x * 1e200))[1].count == len(data)


@pytest.mark.parametrize(
    "term", ["scale(x)", "center(x)", "bs(x, df=5)", "ns(x, 3)", "cr(x, df=3)", "poly(x, 2)", "cut(x, 3)"]
)
def test_a_transform_learns_from_all_of_its_own_values_and_a_gap_costs_one_row(term, data, build):
    expected = build(f"y ~ {term} | u", data.drop(5)).x.drop(8)
    data.loc[5, "x"] = data.loc[8, "y"] = np.nan
    made = build(f"y ~ {term} | u", data)
    assert made.rows.dropped == {"missing values": 2}
    assert_allclose(made.x, expected, atol=1e-12)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 8)", "bs(x, df=6)", "ns(x, df=4)"])
def test_bases_do_not_depend_on_units(term, factor, data, build):
    rescaled = data.assign(x=(data.x + 1000) * factor)
    assert_allclose(build(f"y ~ {term} | u", rescaled).x, build(f"y ~ {term} | u", data).x, atol=1e-10)


def test_all_parts_share_one_choice_of_rows(data, build):
    data["w"] = data.z
    data.loc[0, "u"] = data.loc[1, "w"] = data.loc[2, "h"] = np.nan
    data.loc[3, "w"] = 0
    made = build("y ~ x | u", data, weights="w", groups="h")
    used = data[4:]
    assert made.rows.dropped == {"missing values": 3, "zero weight": 1}
    found = made.rows.collect(lambda b: np.column_stack([b.response, b.weights, b.groups]), ["y", "w", "h"])
    assert_allclose(found, np.column_stack([used.y, used.w / used.w.mean(), used.h == "q"]))
    assert_allclose(made.u["u"], used.u, atol=1e-14)
    assert_frame_equal(made.rows.frame(["g", "x"]), used[["g", "x"]])
    with pytest.raises(DataError, match=r"'u' is missing in 1 row \(at index 0\)"):
        learn("y ~ x | u", data, missing="raise")


def test_levels_are_those_of_the_used_rows(data, build):
    data["g"] = pd.Categorical(data.g, ["z", "c", "b", "unused", "a"])
    data.loc[0, ["y", "g", "h"]] = np.nan, "z", "a"
    made = build("y ~ g + h | u", data)
    assert list(made.x.columns) == ["Intercept", "g[T.b]", "g[T.a]", "h[T.q]"]


def test_rows_go_by_position_and_keep_their_index(data, build):
    data.loc[4, "x"] = np.nan
    expected = build("y ~ scale(x) * g | u", data).x
    for index in (pd.Index([3, 1, 1] * 20), pd.MultiIndex.from_frame(data[["g", "h"]])):
        made = build("y ~ scale(x) * g | u", data.set_axis(index))
        assert_allclose(made.x, expected)
        assert made.x.index.equals(index.delete(4))
        assert made.on(data.set_axis(index)).index.equals(index)


def test_an_identifier_caught_by_the_dot_is_named(data):
    data["patient"] = [f"id{i}" for i in range(len(data))]
    with pytest.raises(DataError, match="'patient' has a different value in nearly every row"):
        learn("y ~ . | u", data)
    assert learn("y ~ . | u", data, groups="patient")[1].n_groups == len(data)


def test_new_rows_may_have_gaps_fewer_levels_and_no_signal(data, build):
    made = build("y ~ g + factor(u) + bs(x, df=4) + flag | h", data)
    new = data.loc[[0, 3, 6], ["g", "u", "x", "flag"]].astype({"g": "category", "u": float, "flag": int})
    new.loc[3, "x"] = np.nan
    found = made.on(new)
    assert_allclose(found.loc[[0, 6]], made.x.loc[[0, 6]], atol=1e-14)
    assert found.loc[3].isna().all()
    assert made.on(new.assign(g=None)).isna().all(axis=None)
    assert made.on(new.assign(x=None)).isna().all(axis=None)
    assert made.on(new[:0]).shape == (0, made.x.shape[1])
    for row in (new.loc[0], new.loc[0].to_dict()):
        assert_allclose(made.on(row), made.x[:1], atol=1e-14)


@pytest.mark.parametrize(
    "term",
    [
        "g",
        "factor(g)",
        "relevel(g, 'b')",
        "C(g, Sum)",
        "as.numeric(factor(g))",
        "interaction(g, h)",
        "addNA(g)",
    ],
)
def test_an_unseen_level_is_named(term, data):
    design, _ = learn(f"y ~ {term} | u", data)
    with pytest.raises(DataError, match="'zebra"):
        design.rows(data.replace({"g": {"c": "zebra"}}))


def test_new_rows_of_the_wrong_kind_are_named(data):
    design, _ = learn("y ~ x + g | u", data)
    with pytest.raises(DataError, match="'x'.*text"):
        design.rows(data.assign(x="1.5"))
    with pytest.raises(DataError, match="no column 'g'"):
        design.rows(data[["x", "y"]])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d[:0], {}, "no rows"),
        (lambda d: d.assign(x=np.nan), {}, "no rows are left.*'x' is missing in 60"),
        (lambda d: d.assign(x=None), {}, "no rows are left.*'x'"),
        (lambda d: d.assign(z=0), {"weights": "z"}, "60 for zero weight"),
        (lambda d: d.assign(z=d.z - 2), {"weights": "z"}, "0 or more, but 'z'"),
        (lambda d: d.assign(z=np.inf), {"weights": "z"}, "finite"),
        (lambda d: d, {"weights": "g"}, "'g'.*numbers are needed"),
        (lambda d: d, {"weights": np.ones(60)}, "name of a column"),
        (lambda d: d, {"groups": "flagg"}, "groups.*flag"),
        (lambda d: d, {"missing": "none"}, '"raise" or "impute"'),
        (lambda d: d.assign(g="a"), {}, "'g' has only one level"),
        (lambda d: d.assign(x=1j), {}, "'x'.*complex"),
        (lambda d: d.assign(x=[[1]] * 60), {}, "'x'.*lists"),
        (lambda d: d.rename(columns={"z": "x"}), {}, "several columns named 'x'"),
        (lambda d: pd.read_csv(io.StringIO(d.to_csv(sep=";"))), {}, "right separator"),
        (lambda d: d.to_numpy(), {}, "not a ndarray"),
        (lambda d: d.x, {}, "not a Series"),
    ],
)
def test_bad_input_is_named(change, options, message, data):
    with pytest.raises(EERMError, match=message):
        learn("y ~ x + g | u", change(data), **options)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("poly(u, 4)", "less than the number of distinct"),
        ("scale(0 * x)", "constant"),
        ("bs(x, df=2)", "df must be"),
        ("ns(x, knots=99)", "between the boundary"),
        ("cut(x, c(1, 1))", "different numbers"),
        ("cut(x, 3, labels=c('a', 'b'))", "2 labels for 3"),
        ("relevel(g, 'd')", "no level 'd'"),
        ("C(g, Treatment('d'))", "no level 'd'"),
        ("C(g, levels=['a', 'b'])", "has 'c'"),
        ("C(g, [[1], [2]])", "a row for each"),
        ("I(g > 'a')", "only with =="),
    ],
)
def test_impossible_transforms_are_named(term, message, data):
    with pytest.raises(DataError, match=message):
        learn(f"y ~ {term} | u", data)
