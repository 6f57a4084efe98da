import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats
from scipy.cluster import hierarchy

from eermstat import EERMError
from eermstat.report import plots

LAM = pd.Series([0, 0.1, 1, 10, np.inf], name="lam")
ENTROPY = pd.Series([1, 0.9, 0.3, -1.4, -np.inf], name="entropy")
RISK = np.array([2, 2.1, 3, 6, 7])
PATH = pd.DataFrame({"entropy": ENTROPY, "risk": RISK})


def leaves(names):
    return plots.Node("root", [(name, plots.Node(name, group=name)) for name in names])


def wide(names):
    return pd.DataFrame(np.outer(RISK, np.arange(1, len(names) + 1)), columns=names)


NAMED = {
    "weights": lambda names, **kw: plots.weights(wide(names).iloc[0], erm=wide(names).iloc[1], **kw),
    "weight_path": lambda names, **kw: plots.weight_path(LAM, wide(names), mark=np.inf, **kw),
    "frontiers": lambda names, **kw: plots.frontiers(dict.fromkeys(names, PATH), **kw),
    "predictions": lambda names, **kw: plots.predictions(pd.Series(names), np.arange(len(names)), **kw),
    "tree": lambda names, **kw: plots.tree(leaves(names), **kw),
    "dendrogram": lambda names, **kw: plots.dendrogram([(0, 1, 0.5)], names, groups=names, **kw),
    "tree_path": lambda names, **kw: plots.tree_path(RISK, wide(names), **kw),
    "fidelity_frontier": lambda names, **kw: plots.fidelity_frontier(RISK * 20, wide(names), chosen=60, **kw),
    "threshold": lambda names, **kw: plots.threshold(pd.Series(RISK, name="$\\nope{$"), wide(names), **kw),
}


def ticks(ax):
    return {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}


def artist(ax, label):
    """The data of the line that the legend calls ``label``."""
    legend = ax.get_legend()
    handle = legend.legend_handles[[text.get_text() for text in legend.get_texts()].index(label)]
    look = lambda line: (line.get_color(), line.get_marker(), line.get_linestyle())  # noqa: E731
    return next(line for line in ax.lines if look(line) == look(handle)).get_xydata()


@pytest.mark.filterwarnings("ignore:Glyph .* missing from")
@pytest.mark.parametrize("name", NAMED)
def test_names_are_drawn_as_typed_on_the_given_axes_and_settings_stay(name, names):
    names = [*names[:8], names[-1]]
    _, given = plt.subplots()
    settings, state = mpl.rcParams.copy(), np.random.get_bit_generator().state["state"]["pos"]
    assert NAMED[name](names, ax=given) is given
    given.figure.canvas.draw()
    assert set(names) <= {text.get_text() for text in given.findobj(Text) if not text.get_parse_math()}
    assert len(plt.get_fignums()) == 1
    assert (mpl.rcParams, np.random.get_bit_generator().state["state"]["pos"]) == (settings, state)


@pytest.mark.filterwarnings("error")
def test_japanese_is_drawn_in_a_font_that_has_it():
    if "Noto Sans CJK JP" not in mpl.font_manager.get_font_names():
        pytest.skip("Noto Sans CJK JP is not installed")
    ax = plots.weights(pd.Series({"最高気温": 1.0}))
    ax.figure.canvas.draw()
    assert "Noto Sans CJK JP" in ax.get_yticklabels()[0].get_fontfamily()


def test_weights_and_intervals_stand_in_their_rows():
    params = pd.Series({"a": 1.0, "aliased": np.nan, "b": -2.0})
    ax = plots.weights(params, pd.DataFrame({0: params - 1, 1: params + 2}), erm=3 * params)
    np.testing.assert_allclose(artist(ax, "plain ERM")[:, 0], 3 * params)
    np.testing.assert_allclose(ax.collections[0].get_segments()[2], [[-3, 2], [0, 2]], atol=0.2)


def test_of_many_weights_the_largest_are_shown_and_the_plot_says_so():
    ax = plots.weights(pd.Series(-np.arange(5000.0)))
    assert [label.get_text() for label in ax.get_yticklabels()] == [str(i) for i in range(4960, 5000)]
    assert ax.get_title("right") == "the largest 40 of 5,000"


def test_a_penalty_of_zero_or_infinity_stands_at_a_labelled_end():
    ax = plots.cv(LAM[::-1], RISK[::-1], RISK / 10, lam_min=0, lam_1se=np.inf)
    at = ticks(ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.c_[[at["0"], 0.1, 1, 10, at["∞"]], RISK])
    assert artist(ax, "lam_min = 0")[0, 0] == at["0"] < 0.1
    assert artist(ax, "lam_1se = inf")[0, 0] == at["∞"] > 10


def test_an_entropy_of_minus_infinity_stands_at_a_labelled_end():
    ax = plots.trade_off(ENTROPY, RISK, fit=(-np.inf, 7), erm=(1, 2))
    assert artist(ax, "this fit").tolist() == [[ticks(ax)["−∞"], 7]]
    assert artist(ax, "plain ERM").tolist() == [[1, 2]]


def test_a_path_that_is_perfectly_explainable_throughout_is_drawn():
    assert list(ticks(plots.trade_off([-np.inf] * 2, [1, 1], fit=(-np.inf, 1)))) == ["−∞"]
    assert plots.e_star(LAM, np.full(5, np.nan)).get_legend() is None


def test_the_peak_of_e_star_and_the_held_out_risk_are_marked():
    assert artist(plots.e_star(LAM, [0.5, 0.6, 0.75, 0.6, 0.5]), "best: 0.750").tolist() == [[1, 0.75]]
    ax = plots.risk_curve(ENTROPY, RISK, held_out=RISK + 1, knee=1)
    np.testing.assert_allclose(artist(ax, "held-out risk")[:4], np.c_[ENTROPY, RISK + 1][:4])


def test_a_million_points_are_thinned_and_keep_their_outlier():
    x, y = np.random.default_rng(0).normal(size=(2, 1_000_000))
    y[123_456] = 9
    for ax in (plots.predictions(x, y), plots.residuals(x, y), plots.residuals(x, y, kind="qq")):
        cloud = next(line.get_ydata() for line in ax.lines if line.get_marker() == "o")
        assert len(cloud) < 100_000 and cloud.max() == 9


def test_residual_diagnostics_show_what_they_are_named_for():
    x = np.linspace(-1, 1, 3000)
    trend = plots.residuals(x, x**2).lines[-1].get_xydata()
    np.testing.assert_allclose(trend[:, 1], trend[:, 0] ** 2, atol=0.01)
    normal = stats.norm.ppf((np.arange(100) + 0.5) / 100, 3, 2)
    for line in plots.residuals(normal, normal[::-1], kind="qq").lines:
        np.testing.assert_allclose(line.get_ydata(), 3 + 2 * line.get_xdata(), atol=0.1)
    assert plots.residuals([1], [-4], kind="scale").lines[1].get_xydata().tolist() == [[1, 2]]
    assert plots.residuals([1], [-4], kind="leverage", leverage=[0.5]).lines[1].get_xdata() == [0.5]
    assert not plots.residuals([1], [np.nan], kind="qq").lines
    for kind in ("leverage", "cook"):
        with pytest.raises(EERMError, match=kind):
            plots.residuals(x, x, kind=kind)


def test_the_dendrogram_agrees_with_scipys():
    linkage = hierarchy.linkage(np.random.default_rng(0).random((12, 2)), "average")
    expected = hierarchy.dendrogram(linkage, no_plot=True)
    ax = plots.dendrogram(linkage, [str(i) for i in range(12)])
    assert [label.get_text() for label in ax.get_yticklabels()] == expected["ivl"]
    drawn = sorted(bracket[:, 0].tolist() for bracket in ax.collections[0].get_segments())
    np.testing.assert_allclose(drawn, sorted(expected["dcoord"]))


def test_deep_chains_need_no_recursion():
    n = 3000
    chain = [(n + i - 1 if i else 0, i + 1, i / n) for i in range(n - 1)]
    assert len(plots.dendrogram(chain, [""] * n).collections[0].get_segments()) == n - 1
    node = plots.Node("leaf")
    for _ in range(n):
        node = plots.Node("test", [("yes", plots.Node("leaf")), ("no", node)])
    assert "test\n… 2,997 more leaves" in [text.get_text() for text in plots.tree(node).texts]


def test_no_two_texts_of_a_tree_overlap():
    node = plots.Node("high\n120 rows", group="high")
    for _ in range(4):
        node = plots.Node("priors_count <= 3.5", [("yes", node), ("no, or missing", node)])
    ax = plots.tree(node)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) == 61 and all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_long_levels_that_differ_in_their_middles_are_told_apart():
    levels = pd.Series([f"Municipal district number {number} (north of the river)" for number in (7, 8)])
    assert list(ticks(plots.predictions(levels, [1, 2]))) == [
        "…7 (north of the river)",
        "…8 (north of the river)",
    ]
