import numpy as np
import pandas as pd
import pytest

from eermstat import DataError, rules
from eermstat.rules.spaces.word_bands import LINES, word_bands
from eermstat.rules.spaces.word_groups import MOST_WORDS, word_groups

RNG = np.random.default_rng(4)


def test_words_are_grouped_by_the_sign_and_size_of_their_effect():
    effects = {
        f"{name}{i}": effect
        for name, effect in (("big", 3), ("small", 1), ("bad", -2), ("x", 0))
        for i in range(6)
    }
    present = RNG.random((len(effects), 4000)) < 0.02
    score = np.array(list(effects.values())) @ present + RNG.normal(size=4000)
    groups = word_groups(dict(zip(effects, map(np.flatnonzero, present))), (score - score.mean())[None])
    assert [{word[:-1] for word in group} for group in groups] == [{"big"}, {"bad"}, {"small"}]
    assert list(map(len, groups)) == [6, 6, 6]


@pytest.mark.parametrize("n_keywords, n_groups", [(20, 2), (60, 5)])
def test_many_keywords_make_several_groups_that_a_person_can_read(n_keywords, n_groups):
    keywords = {f"k{i}" for i in range(n_keywords)}
    lexicon = sorted(keywords) + [f"w{i}" for i in range(14 * n_keywords)]
    texts = [" ".join(RNG.choice(lexicon, 8)) for _ in range(25 * n_keywords)]
    found = rules.Explainer(
        lambda batch: [bool(keywords & set(t.split())) for t in batch], texts, max_queries=100 * n_keywords
    )
    groups = [condition.concepts for rule in found.summarize().rules for condition in rule.conditions]
    assert (
        len(groups) == n_groups and max(map(len, groups)) <= MOST_WORDS and set().union(*groups) == keywords
    )


def test_a_phrase_takes_the_place_of_a_word_that_only_mostly_comes_with_it():
    postings = {"thank": range(0, 220), "thank you": range(0, 200), "refund": range(300, 400)}
    decided = np.isin(np.arange(1000), [*postings["thank you"], *postings["refund"]])
    assert list(map(set, word_groups(postings, (decided - decided.mean())[None]))) == [
        {"thank you", "refund"}
    ]


def test_bands_hold_the_words_that_explain_most_of_real_texts_sorted_by_effect():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=600)
    present = rng.random((len(effects), 6000)) < 0.02
    score = effects @ present + rng.normal(size=6000)
    postings = {str(word): np.flatnonzero(texts) for word, texts in enumerate(present)}
    real = {str(word): 0.01 for word in range(400)}
    bands = word_bands(postings, score - score.mean(), real)
    listed = [word for band in bands for word in band]
    assert max(map(len, bands)) == MOST_WORDS and len(set(listed)) == len(listed) and set(listed) <= set(real)
    first = [effects[list(map(int, band))] for band in bands[:LINES]]
    assert all(abs(np.sign(band).sum()) == len(band) for band in first)
    assert np.median([band.std() for band in first]) < 0.2
    best = np.sort(effects[:400] ** 2)[-LINES * MOST_WORDS :].sum()
    assert (np.concatenate(first) ** 2).sum() > 0.97 * best


def test_a_card_follows_a_model_that_adds_up_hundreds_of_words(monkeypatch):
    rng = np.random.default_rng(0)
    effects = {f"w{i}": effect for i, effect in enumerate(rng.normal(size=1000))}
    shares = 1 / np.arange(20, 1020)
    texts = [" ".join(row) for row in rng.choice(list(effects), (3000, 10), p=shares / shares.sum())]

    def score(batch):
        return np.array([sum(map(effects.get, set(text.split()))) for text in batch])

    explainer = rules.Explainer(score, texts[:1000], threshold=0, max_queries=5000)
    card = explainer.summarize(combine="points")
    monkeypatch.setattr("eermstat.rules.spaces.texts.LINES", 99)
    grown = explainer.summarize(combine="points")
    new = texts[1000:]
    assert card.fidelity(new, score(new) > 0) > grown.fidelity(new, score(new) > 0) > 0.7


@pytest.mark.parametrize(
    "truth, premise",
    [(lambda text: "!" in text, 'text has "!"'), (lambda text: len(text) > 30, "length of text > 30")],
)
def test_a_model_that_reads_a_sign_or_the_length_is_found_out(truth, premise):
    rng = np.random.default_rng(0)
    lexicon = [f"w{i}" for i in range(40)] + ["so!", "so?"]
    texts = [" ".join(rng.choice(lexicon, rng.integers(3, 12))) for _ in range(300)]
    explainer = rules.Explainer(lambda batch: list(map(truth, batch)), texts, max_queries=2000)
    assert list(map(str, explainer.summarize().rules)) == [f"{premise} -> True"]
    local = explainer.explain(next(filter(truth, texts)))
    assert str(local.rule.premise) == premise and not truth(local.counterfactuals[0].example)


def test_the_default_budget_holds_and_few_texts_cost_few_queries(monkeypatch):
    monkeypatch.setattr("eermstat.rules.spaces.objects.ObjectSpace.budget", 500)
    sizes = []

    def model(batch):
        sizes.append(len(batch))
        return ["w1" in text.split() for text in batch]

    summary = rules.Explainer(model, [f"w{i % 7} w{i % 11} t{i}" for i in range(2000)]).summarize()
    assert 490 <= summary.queries == sum(sizes) <= 500 and summary.n_rows == 250 and len(sizes) < 12
    assert rules.Explainer(model, ["w1", "w2"] * 50).queries < 50


def test_the_users_own_remove_takes_words_out():
    def mask(text, gone):
        return " ".join("[MASK]" if word in gone else word for word in text.split())

    explainer = rules.Explainer(
        lambda b: ["bad" in t for t in b], ["a bad film", "a film"] * 9, remove=mask, max_queries=300
    )
    assert explainer.explain("so bad").counterfactuals[0].example == "so [MASK]"


@pytest.mark.parametrize(
    "texts, message",
    [
        (["a", "b " * 500_001], "the limit is 1,000,000"),
        (["a", 2], "found 2 at position 1"),
        ([["a"], ["b"]], r"found \['a'\] at position 0"),
        ({"a": "b"}, "got one dict"),
    ],
)
def test_what_is_no_text_is_refused_as_data_and_as_new_texts(texts, message):
    summary = rules.summarize(["a", "b"] * 20, [0, 1] * 20)
    for use in (lambda: rules.Explainer(pytest.fail, texts, kind="text"), lambda: summary.predict(texts)):
        with pytest.raises(DataError, match=message):
            use()


def test_a_missing_text_has_no_words_and_is_never_put_to_the_model():
    explainer = rules.Explainer(lambda batch: ["a" in text for text in batch], ["a", "b", "c"] * 20)
    summary = explainer.summarize()
    assert summary.predict(["a", None]).tolist() == [True, False]
    assert summary.why(summary.read(["a"]))["prediction"].tolist() == [True]
    for use in (summary.why, explainer.explain_all):
        with pytest.raises(DataError, match="leave out missing texts"):
            use(["a", None])


def test_a_column_of_polars_and_a_tensor_with_gradients_are_taken_as_they_are():
    polars = pytest.importorskip("polars")
    torch = pytest.importorskip("torch")

    def network(batch):
        return torch.tensor([float("bad" in text) for text in batch], requires_grad=True)

    explainer = rules.Explainer(network, polars.Series(["a bad film", "a film", "bad"] * 9), threshold=0.5)
    assert explainer.summarize().rules[0].conditions[0].concept == "bad"


def test_groups_of_words_are_among_the_drivers():
    texts = [" ".join(RNG.choice(list("abcdefghijklmnop"), 3)) for _ in range(400)]
    summary = rules.summarize(texts, [bool({"a", "b", "c"} & set(text)) for text in texts])
    assert summary.drivers(True, top=1)["rule"].iloc[0].startswith("text has any of {a, b, c}")


def test_a_rule_of_ones_own_finds_its_words_in_any_case_but_a_concept_keeps_its_case():
    texts = ["thank you", "THANK YOU!", "no thanks"]
    for premise in ("text has Thank", 'text has "Thank You"', "text has any of {THANK, please}"):
        assert rules.parse(f"{premise} -> 1").covers(pd.DataFrame({"text": texts})).tolist() == [
            True,
            True,
            False,
        ]
    assert rules.RuleSummary(["text has Thank -> 1"], 0).to_sql(dialect="duckdb") == rules.RuleSummary(
        ["text has thank -> 1"], 0
    ).to_sql(dialect="duckdb")
    tags = pd.DataFrame({"object": [{"Cat"}, {"cat"}]})
    assert rules.parse("object has Cat -> 1").covers(tags).tolist() == [True, False]
