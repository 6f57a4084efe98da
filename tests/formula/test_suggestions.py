"""What an error message suggests is pasted, and must give what the user meant."""

import re

import numpy as np
import pandas as pd
import pytest

import eermstat as es

NAME = "it's a rate"


def frame(values, n=48):
    rng = np.random.default_rng(0)
    column = np.resize(np.array(values, object), n)
    return pd.DataFrame(
        {"y": rng.normal(size=n), "x": rng.normal(size=n), "u": rng.normal(size=n), NAME: column}
    )


def message(formula, data, **options):
    with pytest.raises(es.EERMError) as caught:
        es.eerm(formula, data, **options)
    return str(caught.value)


def pasted_conversions(text, data):
    codes = re.findall(r"`(pd\.to_numeric.*?)`", text)
    return [eval(code, {"pd": pd, "data": data, "column": data[NAME]}).astype(float) for code in codes]


@pytest.mark.parametrize("term", ["{}", "log({})", "I({} > 2)"])
@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["8.90%", "12%", "0.5 %"], [8.9, 12, 0.5]),
        (["$1,234.50", "($20.00)", "-$3"], [1234.5, -20, -3]),
        (["1,5", "2", "\u22120,25"], [1.5, 2, -0.25]),
        (["1.234,5 €", "12,0 €", None], [1234.5, 12, np.nan]),
        (["1 000", "2\xa0500", "7"], [1000, 2500, 7]),
        (["1'000.5", "3", "1e3"], [1000.5, 3, 1000]),
        (["1,234,567", "2,000", "12,34,567"], [1234567, 2000, 1234567]),
        (["2.5", "?", " ", 3.25], [2.5, np.nan, np.nan, 3.25]),
        ([f"{i}.5 mm" for i in range(8)], np.arange(8) + 0.5),
        ([f"{i}.5 m2" for i in range(8)], np.arange(8) + 0.5),
    ],
)
def test_the_conversion_of_numbers_as_text_gives_those_numbers(texts, numbers, term):
    data = frame(texts)
    (converted,) = pasted_conversions(message(f"y ~ {term.format(f'`{NAME}`')} | u", data), data)
    np.testing.assert_array_equal(converted, np.resize(numbers, len(data)))


def test_a_comma_that_can_be_read_in_two_ways_gets_both_conversions():
    data = frame(["1,234", "2,500", "7"])
    thousands, decimals = pasted_conversions(message("y ~ . | u", data), data)
    assert thousands[:3].tolist() == [1234, 2500, 7] and decimals[:3].tolist() == [1.234, 2.5, 7]


@pytest.mark.parametrize(
    "texts", [["1,5", "2.25", "3"], ["2.5 cm", "3.5 mm"], ["1.5", "<0.1", "2.5"], ["a", "b"]]
)
def test_no_conversion_is_suggested_where_any_would_lose_or_misread_a_number(texts):
    assert "pd.to_numeric" not in message(f"y ~ log(`{NAME}`) | u", frame(texts))


@pytest.mark.parametrize(
    ("texts", "readings"),
    [
        (["2024-01-31", "2024-02-01"], [1]),
        (["31/01/2024", "02/02/2024"], [2]),
        (["01/02/2024", "02/02/2024"], [1, 31]),
        (["30-Jan-24", "3-Feb-24"], [4]),
        (["Jan 30, 2024", "Feb 3, 2024"], [4]),
    ],
)
def test_dates_as_text_get_a_term_for_each_format_that_reads_them(texts, readings, build):
    data = frame(texts)
    terms = re.findall(r"as\.numeric\(as\.Date\(.*?\)\)", message("y ~ . | u", data))
    days = [build(f"y ~ {term} | u", data).x.iloc[:2, 1] for term in terms]
    assert [pair.iloc[1] - pair.iloc[0] for pair in days] == pytest.approx(readings)


@pytest.mark.parametrize(
    ("formula", "texts", "suggestion", "mended", "columns"),
    [
        ("y ~ . | u", ["1,5", "2"], r"write (factor\(.*\)) if", "y ~ x + {} | u", 3),
        ("y ~ . | u", [f"id {i}x" for i in range(48)], r"with (- `.*?`)", "y ~ . {} | u", 2),
        (f"y ~ `{NAME}`^2 | u", [1, 2], r"write (I\(.*\))", "y ~ {} | u", 2),
        ("y ~ sqr(abs(x)) | u", [1], r"did you mean (\w+)", "y ~ {}(abs(x)) | u", 2),
        ("y ~ max(x, 0, 1) | u", [1], r"write (\w+)", "y ~ {}(x, 0, 1) | u", 2),
    ],
)
def test_a_suggested_term_can_be_pasted_into_the_formula(formula, texts, suggestion, mended, columns):
    data = frame(texts)
    term = re.search(suggestion, message(formula, data))[1]
    assert len(es.eerm(mended.format(term), data).fit(lam=1).params) == columns
