"""Names, order and values of the columns against patsy's own, for formulas that it can read."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from eermstat.formula.design.redundancy import codings

SIDES = [
    "x + g + z + h",
    "z:g + x + g * h + flag",
    "g:h",
    "0 + g:h:x + h",
    "(x + g + h)**2 - g",
    "g / x",
    "C(u)",
    "C(u, levels=[3, 1, 2, 0])",
    "C(g, Sum)",
    "0 + C(g, Sum)",
    "C(g, Sum(omit='a')) * x",
    "C(g, Helmert) + C(u, Diff)",
    "C(u, Poly) + C(g, Poly([1, 2, 10]))",
    "C(g, Treatment(reference='c'))",
    "C(g, Treatment('b')):C(h, Sum)",
    "C(g, Treatment(reference=-1)) + C(u, Treatment(2))",
    "C(g, [[1, 2], [3, 4], [0, 7]])",
    "C(g, coding)",
    "Q('x') + Q('g')",
    "center(x) + standardize(z) + standardize(u, ddof=1) + standardize(y, center=False)",
    "np.log(z) + np.power(x, 2) + np.maximum(x, 0) + np.clip(x, -1, 1) + np.isin(u, [1, 2])",
    "np.where(x > 0, z, 0) + I(x - np.mean(x)) + I(z / np.std(z)) + I(z - z.mean()) + I(x / x.std())",
    "x.clip(lower=0) + u.astype('float')",
    "I(x ** 2) + I(u // 2) + I(u % 2) + I((x > 0) & (z < 3))",
    "bs(x, df=5)",
    "bs(x, df=4, degree=0, include_intercept=True) - 1",
    "bs(z, knots=(2, 3), lower_bound=0, upper_bound=6)",
    "bs(z, knots=knots, degree=2):h",
    "cr(x, df=4)",
    "cr(x, df=4, constraints='center')",
    "cr(z, knots=[2, 3], lower_bound=0)",
    "cc(z, df=4) + cc(x, df=3, constraints='center')",
    "te(cr(x, df=3), cc(z, df=3), constraints='center')",
    "double(x) + both(x, z) + grade(z)",
]
knots = [2.0, 4.0]
coding = patsy.Treatment(reference="b")


def double(x):
    return 2 * x


def both(x, z):
    return np.column_stack([x * z, x + z])


def grade(z):
    return np.where(z > 3, "high", "low")


@pytest.mark.parametrize("side", SIDES)
def test_columns_are_patsys(side, data, build):
    expected = patsy.dmatrix(side, data, return_type="dataframe")
    made = build(f"I(2 * y) ~ {side} | {side}", data)
    for part in (made.x, made.u):
        assert list(part.columns) == list(expected.columns)
        assert_allclose(part, expected, atol=1e-12)
    assert made.design.features.terms == {
        name: list(range(span.start, span.stop))
        for name, span in expected.design_info.term_name_slices.items()
    }
    assert_allclose(made.on(data.iloc[[7]]), expected.iloc[[7]], atol=1e-12)


@pytest.mark.parametrize("seed", range(25))
def test_random_terms_are_coded_as_patsy_codes_them(seed, build):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.normal(size=200) for name in "yxz"})
    for name, count in zip("abc", (2, 4, 11)):
        data[name] = rng.choice([f"{name}{level:02}" for level in range(count)], 200)
    data.loc[rng.choice(200, 5), "x"] = np.nan

    def side():
        terms = [":".join(rng.choice(list("abcxz"), rng.integers(1, 4), replace=False)) for _ in range(4)]
        return " + ".join([rng.choice(["0", "1"]), *terms])

    features, signal = side(), side()
    made = build(f"y ~ {features} | {signal}", data)
    for text, part in ((features, made.x), (signal, made.u)):
        expected = patsy.dmatrix(text, data.loc[part.index], return_type="dataframe")
        assert list(part.columns) == list(expected.columns)
        assert_allclose(part, expected, atol=1e-12)


def test_patsys_undocumented_redundancy_module_still_answers_as_we_read_it():
    covered = set()
    found = [codings(term, {9}, covered) for term in [(1, 9), (2, 9), (1, 2, 9)]]
    assert found == [[{1: True}], [{2: False}], [{1: False, 2: False}]], (
        "patsy.redundancy.pick_contrasts_for_term has changed; mend eermstat/formula/design/redundancy.py"
    )
