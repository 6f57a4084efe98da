import numpy as np
import pytest

from eermstat import DataError, rules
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


def test_many_keywords_make_several_groups_that_a_person_can_read():
    keywords = {f"k{i}" for i in range(20)}
    lexicon = sorted(keywords) + [f"w{i}" for i in range(280)]
    texts = [" ".join(RNG.choice(lexicon, 8)) for _ in range(400)]
    found = rules.Explainer(
        lambda batch: [bool(keywords & set(t.split())) for t in batch], texts, max_queries=2000
    )
    groups = [condition.concepts for rule in found.summarize().rules for condition in rule.conditions]
    assert len(groups) == 2 and max(map(len, groups)) <= MOST_WORDS and set().union(*groups) == keywords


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


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(DataError, match="the limit is 1,000,000"):
        rules.Explainer(pytest.fail, ["a", "b " * 500_001])
