"""A Dask frame gives what the same rows give in memory."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import eermstat as es
from eermstat import DataError
from eermstat.formula import caller_scope, learn


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def whole():
    rng = np.random.default_rng(2)
    size = 3000
    frame = pd.DataFrame(
        {"y": rng.normal(size=size), "x": np.sort(rng.normal(size=size)), "z": rng.gamma(2, size=size)}
    )
    frame["k"] = np.repeat([5, 3, 9], size // 3)
    frame["g"] = rng.choice(list("bcdefghijk"), size)
    frame["w"] = rng.integers(0, 4, size)
    frame.loc[2900:2910, "g"] = "a"
    frame.loc[::50, "z"] = np.nan
    frame.loc[:99, ["x", "g"]] = np.nan
    return frame


def split(frame):
    """The first partition has no usable row, one is empty, and the last has a level of its own."""
    edges = [0, 100, 1000, 1000, 2000, 3000]
    parts = [frame[a:b] for a, b in zip(edges, edges[1:])]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame[:0])


def halve(x):
    return x / 2


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * g + log(z) | factor(k)",
        "y ~ scale(x) + poly(z, 3) + I(x^2 - mean(x^2)) | I(z / sd(z)) + center(k)",
        "y ~ bs(x, df=6) + ns(z, 4) | cut(z, quantile(z, 0:5/5)) + cut(x, 3)",
        "y ~ cr(x, df=4, constraints='center') + I(k > median(k)) | poly(scale(x), 2)",
        "y ~ relevel(g, 'c') + as.numeric(factor(k)) | C(k, Sum) + interaction(k, x > 0)",
        "g ~ halve(x) + ifelse(x > 1, 'hi', g) + offset(z) | factor(k, labels=c('s', 'm', 'l'))",
    ],
)
def test_partitions_change_nothing(formula, whole, build):
    ours, theirs = (build(formula, data, weights="w", groups="g") for data in (split(whole), whole))
    for part in "xu":
        assert_frame_equal(getattr(ours, part), getattr(theirs, part), rtol=1e-9, atol=1e-12)
    assert_allclose(ours.y, theirs.y, atol=1e-12)
    for total in ("count", "dropped", "mean_weight", "n_groups"):
        assert getattr(ours.rows, total) == getattr(theirs.rows, total)

    def checksum(block):
        return (block.weights * block.groups) @ (block.start + np.arange(len(block.groups)))

    assert ours.rows.reduce(checksum) == pytest.approx(theirs.rows.reduce(checksum), rel=1e-12)


@pytest.mark.parametrize("digits", [0, 2, 12])
def test_quantiles_are_exact(digits, whole, build):
    whole = whole.assign(z=whole.z.round(digits), one=1.0)
    shares = [0, 0.001, 0.3, 0.5, 0.777, 1]
    made = build(f"y ~ 0 + {' + '.join(f'I(one * quantile(z, {p}))' for p in shares)} | 1", split(whole))
    assert_allclose(made.x.iloc[0], whole.z.quantile(shares), rtol=1e-14)


def test_results_by_row_stay_lazy_and_aligned(whole):
    lazy = dd.from_pandas(whole, npartitions=4)
    design, rows = learn("y ~ x | z", lazy)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("a prediction was computed at once")):
        new = design.rows(lazy)
    assert new.count == whole.x.count()
    fitted = new.collect(lambda block: block.dense[1:2].T + design.centre[1], ["again"], pad=True)
    assert isinstance(fitted, dd.DataFrame)
    assert_allclose(lazy.assign(again=fitted.again).compute().again, whole.x, atol=1e-14)
    assert rows.frame(["k"]).compute().equals(whole.dropna(subset=["x", "z"])[["k"]])


def test_parquet_files_with_their_own_categories(whole, tmp_path, build):
    for number, start in enumerate(range(0, 3000, 1000)):
        whole[start : start + 1000].astype({"g": "category"}).to_parquet(tmp_path / f"{number}.parquet")
    made = build("y ~ g + x | 1", dd.read_parquet(tmp_path))
    assert_frame_equal(made.x, build("y ~ g + x | 1", dd.read_parquet(tmp_path).compute()).x, atol=1e-12)


def test_splines_take_the_unaligned_arrays_that_a_worker_receives(whole, build, matrix):
    def unaligned(buffer):
        return memoryview(b"x" + buffer.raw().tobytes())[1:]

    made, buffers = build("y ~ ns(z, 3) + bs(y, df=4) | 1", whole), []
    sent = pickle.dumps((made.design, whole[["y", "z"]]), protocol=5, buffer_callback=buffers.append)
    design, frame = pickle.loads(sent, buffers=map(unaligned, buffers))
    assert_allclose(matrix(design, design.rows(frame))[design.features.columns], made.x)


def test_a_function_of_whole_partitions_is_refused(whole):
    def demean(x):
        return x - x.mean()

    def fit(formula):
        return learn(formula, split(whole), scope=caller_scope())

    with pytest.raises(DataError, match="other rows"):
        fit("y ~ demean(k) | 1")  # k is constant within each partition


def test_errors_in_partitions_name_their_cause(whole):
    with pytest.raises(DataError, match=r"log\(x\).*undefined"):
        learn("y ~ log(x) | 1", split(whole))
    with pytest.raises(DataError, match="no rows are left.*'x'"):
        learn("y ~ x | 1", split(whole.assign(x=np.nan)))


def test_results_line_up_with_a_frame_whose_index_repeats(whole, tmp_path):
    whole = whole[100:220].reset_index(drop=True)
    for number in range(4):
        whole[30 * number : 30 * number + 30].to_csv(tmp_path / f"{number}.csv", index=False)
    lazy = dd.read_csv(tmp_path / "*.csv")
    result = es.eerm("y ~ x + z | k", lazy).fit(lam=1, solver="exact")
    expected = result.predict(whole)
    assert expected.isna().any()
    assert_allclose(lazy.assign(p=result.predict(lazy)).compute().p, expected)
    assert_allclose((lazy.y - result.predict(lazy)).compute(), whole.y - expected)
    assert_allclose(lazy.assign(r=result.resid).compute().r, whole.y - expected)
    assert_allclose(lazy.assign(p=result.get_prediction(lazy).predicted_mean).compute().p, expected)
    some = lazy[lazy.w > 0]
    assert_allclose(some.assign(p=result.predict(some)).compute().p, expected[whole.w > 0])
    assert_allclose(result.predict(lazy).partitions[2].compute(), expected[60:90])
    assert_allclose(result.predict(lazy).tail(3), expected[-3:])


def test_a_categorized_frame_read_from_files(whole, tmp_path, build):
    whole.to_csv(tmp_path / "all.csv", index=False)
    lazy = dd.read_csv(tmp_path / "all.csv", blocksize=60_000, dtype={"g": object}).categorize("g")
    for formula in ("y ~ g + scale(x) | 1", "y ~ x | z"):
        assert_allclose(build(formula, lazy).x, build(formula, lazy.compute()).x, atol=1e-12)
    result = es.eerm("y ~ z + g | x", lazy).fit(lam=1, solver="exact")
    assert_allclose(lazy.assign(p=result.predict(lazy)).p.compute(), result.predict(whole))
    assert_allclose((lazy.y - result.predict(lazy)).compute(), whole.y - result.predict(whole))
    assert len(learn("y ~ z + g | x", lazy)[1].frame(["g", "x"]).compute()) == result.nobs
