import shutil
import subprocess
import sys
import unicodedata
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown import markdown
from markdown_it import MarkdownIt

from eermstat.report import Facts, Note, Summary, Table, format_value


def texts(html, *tags):
    root = ElementTree.fromstring(f"<root>{html}</root>")
    return ["".join(node.itertext()) for node in root.iter() if node.tag in tags]


def commonmark(source):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source)


@pytest.fixture
def big_summary():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(90, 14)), columns=[f"column {j}" for j in range(14)])
    rules = pd.DataFrame({"rule": [" and ".join(["priors_count >= 12"] * 9)] * 12, "lift": 2.5})
    facts = Facts("", [("Formula", "y ~ " + " + ".join(["feature"] * 40)), ("λ ≤ η", 0.5)])
    return Summary(
        "Large", [facts, Table("Wide", wide), Table("Rules", rules, index=False), Note("word " * 80)]
    )


def test_numbers_of_any_size_keep_three_digits_beside_any_others():
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = rng.choice([-1, 1], 4) * 10 ** rng.uniform(-12, 12, 4)
        cells = Table("", pd.DataFrame({"x": values}), index=False).columns()[0].cells
        np.testing.assert_allclose([float(cell) for cell in cells], values, rtol=5e-3)
        assert max(map(len, cells)) <= 11


@pytest.mark.parametrize(
    ("p", "text"), [(0.0, "<1e-16"), (3e-9, "3.0e-09"), (4e-4, "4.0e-04"), (0.04, "0.040")]
)
def test_a_p_value_never_prints_as_zero(p, text):
    assert format_value(p, "p") == text


def test_gaps_are_blank_and_counts_stay_whole_in_every_dtype():
    frame = pd.DataFrame(
        {"a": pd.array([3, None], "Int64"), "b": [3.0, np.nan], "c": [True, None], "d": [-np.inf, np.nan]}
    )
    columns = Table("", frame, index=False, formats={"b": "d"}).columns()
    assert [column.cells for column in columns] == [["3", ""], ["3", ""], ["yes", ""], ["-inf", ""]]


def test_text_is_laid_out_as_in_statsmodels():
    frame = pd.DataFrame({"coef": [12.5, -0.25], "P>|t|": [0.0, np.nan]}, index=["Intercept", "x"])
    facts = Facts("", [("Rows", 731), ("Interval", (1.0, 2.0)), ("E*", np.nan)])
    summary = Summary("Fit", [facts, Table("Weights", frame, formats={"P>|t|": "p"}), Note("Done.")])
    assert str(summary).splitlines() == [
        " " * 42 + "Fit",
        "=" * 88,
        "Rows:                                  731    Interval:                   [1.000, 2.000]",
        "E*:                                    n/a",
        "-- Weights " + "-" * 77,
        "                  coef       P>|t|",
        "Intercept      12.5000      <1e-16",
        "x              -0.2500",
        "-" * 88,
        "Done.",
        "=" * 88,
    ]


def test_wide_and_combining_characters_stay_aligned():
    labels = ["最高気温", unicodedata.normalize("NFD", "lämpö"), "abcdefgh"]
    lines = str(Summary("", [Table("", pd.DataFrame({"n": [1, 2, 3]}, index=labels))])).splitlines()[3:6]
    assert [len(line) for line in lines] == [len(lines[2]) - 4, len(lines[2]) + 2, len(lines[2])]


def test_large_tables_fit_the_width_and_lose_nothing(big_summary):
    text = str(big_summary)
    assert max(map(len, text.splitlines())) <= 100
    assert (text.count("priors_count"), text.count("feature"), text.count("word")) == (108, 40, 80)
    assert {cell for column in big_summary.sections[1].columns() for cell in column.cells} <= set(
        text.split()
    )


def test_names_come_out_as_typed_in_text(odd_summary, names):
    assert all(str(odd_summary).count(name) >= 5 for name in names)


def test_names_come_out_as_typed_in_html(odd_summary, names):
    html = odd_summary._repr_html_()
    assert texts(html, "p") == texts(html, "td")[::3] == texts(html, "td")[2::3] == names
    assert texts(html, "h3", "h4", "th") == [names[3], names[2], names[6], "", names[0], names[4]]
    assert not texts(html, "script", "b")


@pytest.mark.parametrize("dialect", [commonmark, lambda source: markdown(source, extensions=["tables"])])
def test_names_come_out_as_typed_in_markdown(odd_summary, names, dialect):
    html = dialect(odd_summary.as_markdown())
    cells = texts(html, "td")
    assert texts(html, "p") == cells[: 2 * len(names) : 2] == cells[2 * len(names) :: 3] == names
    assert not texts(html, "script", "b", "em", "a", "code")


def test_random_punctuation_survives_markdown():
    rng = np.random.default_rng(0)
    marks = list("\\`*_{}[]()<>#+-.!|$~&;:=  a1")
    typed = ["".join(rng.choice(marks, rng.integers(1, 7))).strip() or "a" for _ in range(3000)]
    summary = Summary("t", [Table("", pd.DataFrame({"x": typed}), index=False), *map(Note, typed)])
    html = commonmark(summary.as_markdown())
    assert texts(html, "td") == typed
    assert texts(html, "p") == typed


@pytest.mark.parametrize("form", ["as_text", "as_html", "as_markdown", "as_latex"])
def test_empty_and_unusual_frames_render(form):
    nested = pd.DataFrame([[1, 2]], columns=["a", "a"], index=pd.MultiIndex.from_tuples([("x\ny", 1)]))
    empty = [Table("", pd.DataFrame(), index=False), Table("", pd.DataFrame({"a": []})), Facts("", [])]
    assert "x y 1" in getattr(Summary("", [*empty, Table("", nested)]), form)()


def typeset(summary, engine, folder):
    """The log and the text of the PDF."""
    for program in (engine, "pdftotext"):
        if shutil.which(program) is None:
            pytest.skip(f"{program} is not installed")
    (folder / "s.tex").write_text(summary.as_latex(standalone=True), encoding="utf-8")
    run = {"cwd": folder, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
    done = subprocess.run([engine, "-interaction=nonstopmode", "-halt-on-error", "s.tex"], **run)
    assert done.returncode == 0, done.stdout[-2000:]
    text = subprocess.run(["pdftotext", "-layout", "s.pdf", "-"], **run).stdout
    return (folder / "s.log").read_text(errors="replace"), unicodedata.normalize("NFKC", text)


def test_names_come_out_as_typed_in_xelatex(odd_summary, names, tmp_path):
    log, text = typeset(odd_summary, "xelatex", tmp_path)
    if "Missing character" in log:  # no Japanese font here
        names.remove("最高気温")
    assert [name for name in names if text.count(name) < 5] == []


def test_latin_names_come_out_as_typed_in_pdflatex(names, tmp_path):
    names.remove("最高気温")
    _, text = typeset(Summary("t", [Table("", pd.DataFrame({"n": 1}, index=names))]), "pdflatex", tmp_path)
    assert [name for name in names if name not in text] == []


def test_large_tables_stay_on_the_page_in_latex(big_summary, tmp_path):
    log, text = typeset(big_summary, "pdflatex", tmp_path)
    assert "Overfull" not in log
    assert text.count("priors_count") == 108


def test_summaries_do_not_load_matplotlib():
    code = "import sys, eermstat.report; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
