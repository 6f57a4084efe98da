"""Advice names round values of the column's own type, however the column is stored."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from eermstat.rules.local.round_values import special_codes

RNG = np.random.default_rng(0)
U = RNG.random(400)
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta((U * 700).round(), "D")
COLUMNS = {
    "uint8": (U * 250).astype("uint8"),
    "nullable": pd.array((U * 90_000).round(), "Int64"),
    "negative": -np.exp(10 * U),
    "tiny": U * 1e-12,
    "huge": U * 1e25,
    "float32": (U * 1e6).astype("float32"),
    "boxed": pd.Series((U * 5000).astype(int), dtype=object),
    "decimal": pd.Series([Decimal(f"{u * 100:.2f}") for u in U]),
    "zeros": np.maximum(U - 0.4, 0) * 7777,
    "infinite": np.where(U > 0.97, np.inf, U),
    "dozens": 12 * (U * 40).astype(int),
    "years": 1950 + (U * 70).astype(int),
    "few and long": np.array([0.123456, 0.234567, 0.345678, 0.456789, 0.56789])[(U * 5).astype(int)],
    "dates": pd.Series(DAYS.date),
    "periods": DAYS.to_period("M"),
    "zoned times": (DAYS + pd.to_timedelta(U[::-1] * 80_000, "s"))
    .tz_localize("UTC")
    .tz_convert("Asia/Kolkata"),
}
LONG = {"years", "few and long"}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_target_is_round_works_and_has_the_columns_type(kind, small):
    data = pd.DataFrame({"x": COLUMNS[kind], "constant": 1.5})
    edge = data["x"].sort_values().iloc[200]

    def accepts(rows):
        assert rows.dtypes.equals(data.dtypes)
        return (rows["x"] > edge).astype(bool)

    (option,) = (
        small(accepts, data, 1000)
        .explain(data.iloc[[U.argsort()[100 + 200 * (kind == "negative")]]])
        .counterfactuals
    )
    new = option.changes["x"][1]
    assert accepts(option.example).item() and option.ranges["x"][0] == new
    if isinstance(new, datetime.datetime):
        assert new == new.normalize()
    elif kind in LONG or kind == "dozens":
        assert new in set(data["x"])
    elif not isinstance(new, datetime.date | pd.Period):
        assert float(f"{float(new):.3g}") == pytest.approx(float(new), rel=1e-7, abs=0)


@pytest.mark.parametrize(
    ("codes", "rest"),
    [
        ([-999], range(0, 200_000, 50)),
        ([-9, -8, -7], range(100)),
        ([999], range(28)),
        ([9], range(1, 6)),
        ([0], range(300, 850)),
        ([], range(100)),
        ([], range(-20, 20)),
        ([], [0, 1, 2, 3, 5, 8]),
        ([], [12, 24, 36, 60, 120]),
    ],
)
def test_codes_are_told_from_ordinary_values(codes, rest):
    numbers = np.sort([*codes, *rest]).astype(float)
    assert numbers[special_codes(numbers, np.full(len(numbers), 10))].tolist() == codes
