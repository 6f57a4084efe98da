"""The layout of the shared columns, and what blocks and passes promise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from eermstat.formula import learn


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(1)
    size = 60_000
    frame = pd.DataFrame({name: rng.normal(size=size) for name in "yxu"})
    frame["g"] = rng.choice(list("abcdefghijkl"), size)
    frame["w"] = rng.integers(0, 5, size)
    frame.loc[::7, "x"] = np.nan
    return frame


def test_a_column_in_several_parts_is_one_column(data):
    design, _ = learn("y ~ x + g + offset(z) | u + x + y | 0 + g", data)
    assert design.features.columns.tolist() == [0, 1, 2, 3]
    assert design.signals[0].columns.tolist() == [0, 4, 3, 5]
    assert design.signals[1].columns.tolist() == [6, 1, 2]
    assert (design.response.column, design.offset, design.dense, design.width) == (5, 7, 8, 8)


def test_many_levels_are_codes_and_never_columns(large):
    design, rows = learn("y ~ g * x | 0 + g", large)
    assert (design.dense, design.width) == (
        4,
        4 + 11 + 11,
    )  # the signal adds the first level to the features' other 11
    assert not design.centre[design.dense :].any()
    shapes = rows.reduce(lambda b: [[(c.dtype, v is None, width) for c, v, width in b.indicators]])
    assert shapes[0] == [(np.intp, True, 11), (np.intp, False, 11)]


def test_blocks_tile_the_used_rows(large, matrix):
    design, rows = learn("y ~ x + g + offset(u) | u", large, weights="w", groups="g")
    used = large[large.x.notna() & (large.w > 0)]
    spans = rows.reduce(lambda block: [(block.start, block.dense.shape[1], block.dense.flags.c_contiguous)])
    starts, sizes, contiguous = zip(*spans)
    assert len(spans) > 1
    assert all(contiguous)
    assert [*starts, rows.count] == [0, *np.cumsum(sizes)]
    found = rows.collect(lambda b: np.column_stack([b.response, b.offset, b.weights, b.groups]), list("yowg"))
    assert_allclose(found, np.column_stack([used.y, used.u, used.w / used.w.mean(), used.g.factorize()[0]]))
    expected = np.column_stack([pd.get_dummies(used.g, drop_first=True), used.x])
    assert_allclose(matrix(design, rows)[design.features.columns[1:]], expected, atol=1e-14)
    padded = rows.collect(lambda block: block.response[:, None], ["y"], pad=True)
    assert_frame_equal(padded, used[["y"]].reindex(large.index))


def test_a_large_mean_costs_no_digits_and_a_constant_is_exactly_zero(data):
    data = data.assign(x=data.u + 1e9, c=0.1)
    _, rows = learn("y ~ x + c | 1", data)
    dense = rows.collect(lambda block: block.dense.T, ["1", "x", "c", "y"])
    assert abs(dense.x.mean()) < 1e-6
    assert (dense.x - dense.x[0]).tolist() == (data.u - data.u[0]).tolist()
    assert not dense.c.any()


def test_rows_outlive_changes_to_the_frame(large, matrix):
    frame = large.dropna().copy()
    before = frame.copy()
    design, rows = learn("y ~ x + g | u", frame, weights="w")
    assert_frame_equal(frame, before)
    expected = matrix(design, rows)
    frame.iloc[:, :3] = 0.0
    frame["g"] = "a"
    frame.index = frame.index + 1
    assert_frame_equal(matrix(design, rows), expected)
    assert_frame_equal(rows.frame(["x"]), before.loc[before.w > 0, ["x"]])


def test_new_rows_are_read_only_as_far_as_needed(data, matrix):
    design, rows = learn("y ~ x | u", data, weights="z")
    full = matrix(design, rows)
    data.loc[0, "y"] = data.loc[1, "u"] = np.nan
    features = design.rows(data[["x"]])
    assert features.reduce(lambda b: [b.dense[2:].any(), b.response, b.weights]) == [False, None, None]
    signals = design.rows(data[["x", "u"]], "signals")
    assert_allclose(matrix(design, signals).drop(1)[[1, 2]], full.drop(1)[[1, 2]])
    assert signals.reduce(lambda b: np.flatnonzero(~b.rated[0]).tolist()) == [1]
    everything = design.rows(data, "all")
    assert_allclose(matrix(design, everything)[1:], full[2:])
    assert everything.mean_weight == pytest.approx(data.z[1:].mean())


def test_variables_are_one_frame_on_all_rows(data):
    design, _ = learn("y ~ log(z):g + flag + poly(x, 2) | u", data)
    new = data.iloc[[0, 3]].assign(z=[np.nan, 1.0], g=["b", None])
    found = design.variables(new, design.features)
    assert list(found.columns) == ["log(z)", "g", "flag", "poly(x, 2)[0]", "poly(x, 2)[1]"]
    assert_allclose(found["log(z)"], [np.nan, 0])
    assert (found.g.cat.codes.tolist(), found.g.cat.categories.tolist()) == ([1, -1], ["a", "b", "c"])
    assert design.variables(new[:0], design.features).shape == (0, 5)
