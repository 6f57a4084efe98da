"""Bars, dots, names and scopes; and errors that point at their place."""

import math
import re
from math import log  # noqa: F401  A formula must not take this one for its own.

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from eermstat import DataError, EERMError, FormulaError
from eermstat.formula import learn, update


def marked(error):
    """What the carets of an error stand under."""
    *_, line, carets = str(error).split("\n")
    return line[carets.index("^") : len(carets)]


def test_a_bar_between_integer_columns_is_not_a_bitwise_or(build):
    data = pd.DataFrame({"y": [1, 2, 4, 3], "x": [1, 2, 4, 8], "u": [3, 3, 1, 0], "v": [0, 1, 0, 1]})
    made = build("y ~ x + I(u > 2 | v) | u | 0 + v", data)
    assert made.x["x"].tolist() == [1, 2, 4, 8]
    assert made.x["I(u > 2 | v)[T.True]"].tolist() == [1, 1, 0, 1]
    assert [signal.names for signal in made.design.signals] == [["Intercept", "u"], ["v"]]


@pytest.mark.parametrize(
    ("formula", "place", "advice"),
    [
        ("y ~ x", "", "| u"),
        ("x + z | u", "x + z | u", "y ~ x1 + x2 | u"),
        ("~ x | u", "~", "response"),
        ("y | u ~ x | u", "y | u", "after the features"),
        ("y ~ x ~ z | u", "z | u", "only one"),
        ("y ~ x + (1 | g) | u", "1 | g", "random effects"),
        ("y ~ x + (x | g)", "", "signal"),
        ("y ~ z + x^2 | u", "x^2", "I(x^2)"),
        ("y ~ log(z)**2 | u", "log(z)**2", "I(log(z)**2)"),
        ("y ~ (x + z)^1.5 | u", "1.5", "whole number"),
        ("y ~ 2 * x | u", "2 * x", "I(2 * x)"),
        ("y ~ x / 1000 | u", "x / 1000", "I(x / 1000)"),
        ("y ~ x + 2 | u", "2", "1 and 0"),
        ("y ~ x > 0 | u", "x > 0", "I(x > 0)"),
        ("y ~ !flag | u", "!flag", "I(!flag)"),
        ("y ~ 'x' | u", "'x'", "backticks"),
        ("y ~ x + | u", "|", "expected a column"),
        ("y ~ x |", "", "expected a column"),
        ("y ~ x z | u", "z", "backticks"),
        ("y ~ log(x | u", "", "closing )"),
        ("y ~ x) | u", ")", "closes nothing"),
        ("y ~ `x | u", "`", "never closed"),
        ("y ~ data$x | u", "$", "name alone"),
        ("y ~ x[1] | u", "[", "cannot index"),
        ("y ~ x + flgg | u", "flgg", "flag"),
        ("y ~ . - flgg | u", "flgg", "flag"),
        ("y ~ lgo(z) | u", "lgo", "log"),
        ("y ~ lag(z) | u", "lag", "other rows"),
        ("y ~ log() | u", "log()", "needs"),
        ("y ~ log(z, bass=2) | u", "2", "base"),
        ("y ~ max(x, 0) | u", "0", "pmax"),
        ("y ~ bs(x, df=z) | u", "z", "setting"),
        ("y ~ C(g, x) | u", "x", "contrasts"),
        ("y ~ I(u == c(1, 2)) | u", "u == c(1, 2)", "%in%"),
        ("y ~ mean(x) | u", "mean(x)", "same for all rows"),
        ("log(.) ~ x | u", ".", "dot"),
        ("y ~ x:offset(z) | u", "offset(z)", "added"),
        ("y ~ x | offset(z)", "offset(z)", "left of the bar"),
        ("y ~ x + offset(g) | u", "offset(g)", "numeric"),
        ("y ~ y + x | u", "y", "response"),
        ("y ~ 0 | u", "0", "no terms"),
        ("y ~ x | 0", "0", "no terms"),
        ("poly(y, 2) ~ x | u", "poly(y, 2)", "one column"),
        ("cbind(y, x, z) ~ x | u", "cbind(y, x, z)", "successes, failures"),
    ],
)
def test_errors_put_carets_under_the_place(formula, place, advice, data):
    with pytest.raises(FormulaError, match=re.escape(advice)) as caught:
        learn(formula, data)
    assert marked(caught.value) == place


def test_carets_allow_for_wide_letters_and_long_formulas(data):
    with pytest.raises(FormulaError) as caught:
        learn("y ~ 気温 + oops | u", data.assign(気温=1.0))
    assert str(caught.value).endswith("\n    " + " " * 11 + "^^^^")
    with pytest.raises(FormulaError) as caught:
        learn("y ~ " + "x +\n" * 500 + "oops" + " + z" * 500 + " | u", data)
    assert marked(caught.value) == "oops"
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("seed", range(4))
def test_any_jumble_is_a_design_or_one_of_our_errors(seed, data):
    rng = np.random.default_rng(seed)
    atoms = [
        "x",
        "z",
        "g",
        "flag",
        "u",
        "day",
        "gap",
        "0",
        "1",
        "3",
        "-2",
        "0.5",
        "'a'",
        "TRUE",
        "NA",
        "NULL",
        "c(1, 2)",
    ]
    calls = re.findall(
        r"\S+",
        "I log poly bs ns cr te cut factor relevel C scale ifelse pmin mean quantile as.numeric as.Date "
        "cbind interaction addNA round seq is.na np.log np.clip min year as.character offset",
    )
    symbols = ["+", "-", "*", "/", ":", "^", "%in%", "==", ">", "&", "%%"]
    data = data.assign(day=pd.date_range("2020", periods=len(data)), gap=data.x.mask(data.x > 1))

    def jumble(depth):
        kind = rng.integers(4) if depth else 0
        if kind == 0:
            return rng.choice(atoms[: 7 if rng.random() < 0.5 else None])
        if kind == 1:
            return f"({jumble(depth - 1)} {rng.choice(symbols)} {jumble(depth - 1)})"
        return (
            f"{rng.choice(calls)}({', '.join(jumble(depth - 1) for _ in range(rng.choice([1, 1, 2, 2, 3])))})"
        )

    learned = 0
    for _ in range(300):
        try:
            design, rows = learn(f"y ~ {jumble(rng.integers(1, 4))} | u", data)
        except EERMError:
            continue
        assert rows.reduce(lambda block: int(np.isfinite(block.dense).sum())) == rows.count * design.dense
        learned += 1
    assert learned > 40


def test_the_dot_is_every_column_with_no_other_job(data):
    data = data.assign(w=1.0, time=2.0)
    design, _ = learn("exp(y) ~ . + offset(log(time)) - flag | u", data, weights="w", groups="h")
    assert design.features.variables == ("x", "z", "g")
    assert design.left_out == ("u", "h", "w", "time")
    design, _ = learn("y ~ . + u | u + factor(g)", data[["y", "x", "u", "g"]])
    assert (design.features.names, design.left_out) == (["Intercept", "x", "u"], ("g",))
    assert learn("y ~ x | u", data)[0].left_out == ()
    assert learn("y ~ .^2 | 1", data[["y", "x", "z"]])[0].features.names == ["Intercept", "x", "z", "x:z"]
    assert learn("y ~ x | .", data[["y", "x", "z"]])[0].signals[0].names == ["Intercept", "x", "z"]


def test_a_column_taken_away_costs_no_rows_and_raises_nothing(data):
    data = data.assign(notes=None, day=pd.Timestamp("2020"))
    assert learn("y ~ . - notes - day | u", data)[1].count == len(data)


ODD = [
    "<script>",
    "a_b & 50%",
    "$x$",
    "a|b",
    "lämpötila (°C)",
    "気温",
    "class",
    "lambda",
    "Solar.R",
    "x ~ z",
    "1",
]
ODD += [".", "TRUE", "a`b\\", "it's", " x", "a\nb", "__import__('os').getcwd()", "log(z)", "", "नमी"]


@pytest.mark.parametrize("name", ODD)
def test_odd_names_and_levels_stay_text(name, data, build):
    frame = pd.DataFrame({"y": data.y, name: data.x, "g": data.g.replace("c", "~" + name), "u": data.u})
    quoted = "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
    dotted = build("y ~ . | u", frame)
    for made in (dotted, build(f"y ~ {quoted} + g | u", frame), build(update(dotted.design, ". ~ ."), frame)):
        assert list(made.x.columns) == ["Intercept", "g[T.b]", f"g[T.~{name}]", name]
        assert_allclose(made.x[name], data.x)


def test_keywords_dots_and_other_alphabets_need_no_backticks(data, build):
    names = ["class", "lambda", "Solar.R", "lämpötila", "気温", "नमी", "_x", ".y", "in"]
    made = build(f"y ~ {' + '.join(names)} | u", data.assign(**dict.fromkeys(names, data.x)))
    assert list(made.x.columns) == ["Intercept", *names]


def test_names_never_collide(data, build):
    made = build("y ~ Intercept + x:z + `x:z` | u", data.assign(**{"Intercept": data.u, "x:z": data.y}))
    assert list(made.x.columns) == ["Intercept", "`Intercept`", "x:z", "`x:z`"]
    assert_allclose(made.x["`x:z`"], data.y)


def test_a_column_spelt_like_an_expression_keeps_its_own_gaps(data, build):
    made = build("y ~ `log(z)` + log(z) | u", data.assign(**{"log(z)": data.x.mask(data.index < 5)}))
    assert list(made.x.columns) == ["Intercept", "`log(z)`", "log(z)"]
    assert made.x.index[0] == 5


def test_labels_that_are_not_text(build):
    frame = pd.DataFrame(np.arange(12.0).reshape(4, 3) ** 2)
    made = build("`0` ~ . | `2`", frame, weights=2)
    assert (made.design.features.names, made.design.features.variables) == (["Intercept", "1"], (1,))


def test_a_formula_may_span_lines_and_carry_comments(data):
    design, _ = learn("y ~ poly(x,\n    2) +  # curved\n  z\n  | u", data)
    assert design.features.names == ["Intercept", "poly(x, 2)[0]", "poly(x, 2)[1]", "z"]


def test_a_call_finds_the_function_and_a_bare_name_the_column(data, build):
    C = I = Q = 5  # noqa: E741, F841
    frame = data.rename(columns={"g": "C", "x": "I", "z": "Q", "u": "log"})
    made = build("y ~ C(C) + I(I^2) + Q('Q') + I + log(Q) | log", frame)
    assert_allclose(made.x.iloc[:, 3:], np.column_stack([data.x**2, data.z, data.x, np.log(data.z)]))


def test_the_callers_functions_modules_and_scalars_are_visible(data, build):
    power, x, label = np.int64(3), 100.0, "a"  # noqa: F841

    def scale(values):
        return values / 10

    made = build("y ~ I(g == label) + I(x^power) + scale(z) + I(math.e * np.pi * z) | u", data)
    expected = [data.g == "a", data.x**3, scale(data.z), math.e * np.pi * data.z]
    assert_allclose(made.x.iloc[:, 1:], np.column_stack(expected))


@pytest.mark.parametrize(
    "term", ["flagg", "log(flagg)", "I(x + flagg)", "I(x - mean(flagg))", "bs(flagg)", "np.add(x, flagg)"]
)
@pytest.mark.parametrize("make", [np.array, list, pd.Series])
def test_the_callers_arrays_are_not_visible(term, make, data, build):
    flagg = make(data.z)  # noqa: F841
    with pytest.raises(FormulaError, match="nearest are: flag") as caught:
        build(f"y ~ {term} | u", data)
    assert marked(caught.value) == "flagg"


def test_a_misspelt_column_that_matches_a_scalar_is_an_error(data, build):
    flagg = 2.0  # noqa: F841
    with pytest.raises(FormulaError, match="nearest are: flag"):
        build("y ~ x + log(flagg) | u", data)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(),
        lambda x: x / x.max(),
        lambda x: x.rank(),
        lambda x: x.cumsum(),
        lambda x: x.shift(),
        lambda x: x.fillna(x.median()),
        lambda x: x.clip(upper=x.quantile(0.999)),
        lambda x: pd.qcut(x, 3),
        lambda x: np.arange(len(x)),
    ],
)
def test_a_function_that_looks_at_other_rows_is_refused(function, build):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 2)), columns=["y", "x"])
    data.loc[1234, "x"] = np.nan
    with pytest.raises(DataError, match=r"function\(x\).*other rows"):
        build("y ~ function(x) | 1", data)


def test_a_function_that_fails_or_summarises_is_named(data, build):
    with pytest.raises(DataError, match=r"math.exp\(x\).*raised TypeError"):
        build("y ~ math.exp(x) | u", data)
    with pytest.raises(DataError, match="one value for each"):
        build("y ~ I(x - np.average(x)) | u", data)


def test_a_function_cannot_change_the_frame(data, build):
    def doubled(x):
        x *= 2
        return x

    before = data.copy()
    made = build("y ~ doubled(x) + x | u", data)
    assert_allclose(made.x.iloc[:, 1:], np.column_stack([2 * before.x, before.x]))
    assert data.equals(before)


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ x | u", ". ~ . + z | g", "y ~ x + z | g"),
        ("y ~ x | u | g", "~ . + z", "y ~ x + z | u | g"),
        ("y ~ . | u", ". ~ . | x", "y ~ x + z + g + h + flag | x"),
        ("y ~ x * g | u", ". ~ . - x:g | . + h", "y ~ x + g | u + h"),
        ("y ~ x + z - 1 | 0 + u", ". ~ .^2", "y ~ 0 + x + z + x:z | 0 + u"),
        ("y ~ 0 + x | u", ". ~ . + 1", "y ~ x | u"),
        ("y ~ x + offset(z) | u", ". ~ . - x", "y ~ offset(z) | u"),
        ("y ~ x + offset(z) | u", ". ~ . * g", "y ~ x + g + x:g + offset(z) | u"),
        ("y ~ poly(x,2) + z | u", ". ~ . - poly(x, 2)", "y ~ z | u"),
        ("y + z ~ x | 1", "2 * . ~ g | . + u | h", "2 * (y + z) ~ g | u | h"),
        ("y ~ 1 | u", "exp(.) ~ . + x", "exp(y) ~ x | u"),
    ],
)
def test_update(old, change, new, data):
    assert update(learn(old, data)[0], change) == new


def test_update_has_no_signal_for_a_second_dot(data):
    with pytest.raises(FormulaError, match="no signal"):
        update(learn("y ~ x | u", data)[0], ". ~ . | . | .")
