import re

import numpy as np
import pandas as pd
import pytest

from eermstat import DataError, rules

KEYWORDS = {"refund", "lawyer", "broken"}


def complains(texts):
    return ["complaint" if KEYWORDS & set(re.findall(r"\w+", text.lower())) else "other" for text in texts]


@pytest.fixture(scope="module")
def mail(small):
    rng = np.random.default_rng(0)
    lexicon = [f"w{i}" for i in range(100)] + sorted(KEYWORDS)
    return small(complains, pd.Series([" ".join(rng.choice(lexicon, 8)) for _ in range(500)]), 5000)


def test_a_keyword_classifier_comes_back_as_its_keywords(mail):
    summary = mail.summarize(n_local=20)
    assert list(map(str, summary.rules)) == ["text has any of {broken, lawyer, refund} -> complaint"]
    texts = ["My LAWYER, again!", "thanks", ""]
    for held in (summary, rules.from_json(summary.to_json())):
        assert held.predict(texts).tolist() == complains(texts)


def test_a_text_is_explained_by_its_words(mail):
    local = mail.explain("I want a Refund, today.")
    assert str(local.rule) == "text has refund -> complaint" and local.weights.idxmax() == "refund"
    assert [(c.example, c.changes) for c in local.counterfactuals] == [
        ("I want a , today.", {"refund": (True, False)})
    ]
    assert mail.explain("I want a refund", immutable=["refund"]).counterfactuals == []
    assert complains([c.example for c in mail.explain("Thank you", counterfactuals=1).counterfactuals]) == [
        "complaint"
    ]


def test_images_are_explained_by_their_named_parts(small):
    parts = {"snow": 0, "fur": 1, "tree": 2, "collar": 3}
    images = (np.random.default_rng(0).random((300, 4, 1)) < 0.5) * np.ones(5)

    def concepts(image):
        return [name for name, row in parts.items() if image[row].any()]

    def remove(image, names):
        return image * np.array([[name not in names] for name in parts])

    def wolf(batch):
        return [bool(image[0].any() and not image[3].any()) for image in batch]

    explainer = small(wolf, images, 2000, concepts=concepts, remove=remove)
    summary, chosen = explainer.summarize(n_local=10), images[wolf(images).index(True)]
    assert set(map(str, summary.rules[0].conditions)) == {"object has snow", "object lacks collar"}
    assert wolf([c.example for c in explainer.explain(chosen).counterfactuals]) == [False]
    assert rules.from_json(summary.to_json(), concepts).predict(images).tolist() == wolf(images)
    for unchanged in (
        rules.summarize(images, wolf(images), concepts=concepts, n_local=10),
        rules.Explainer(wolf, images, concepts=concepts).summarize(n_local=10),
    ):
        assert unchanged.fidelity(images, wolf(images)) == 1


def test_a_missing_text_is_refused():
    with pytest.raises(DataError, match="expected texts"):
        rules.summarize(["a", None, "b"], [0, 1, 0])


def test_a_concept_that_implies_another_is_read_off_the_changed_copy(small):
    """Every husky is a dog, so taking out the dog takes out the husky."""
    rng = np.random.default_rng(0)
    scenes = [set(rng.choice(["husky", "poodle", "snow", "tree"], 2).tolist()) for _ in range(300)]

    def concepts(scene):
        return scene | ({"dog"} if scene & {"husky", "poodle"} else set())

    def remove(scene, names):
        return scene - names - ({"husky", "poodle"} if "dog" in names else set())

    explainer = small(
        lambda batch: ["husky" in s for s in batch], scenes, 500, concepts=concepts, remove=remove
    )
    assert list(map(str, explainer.summarize().rules)) == ["object has husky -> True"]
    local = explainer.explain({"husky", "snow"})
    assert {advice.advice for advice in local.counterfactuals} == {'remove "husky"', 'remove "dog"'}
    assert all(
        advice.rule.covers({"object": [concepts(advice.example)]}).all() for advice in local.counterfactuals
    )


def test_a_concept_that_a_removal_brings_about_is_seen(small):
    """A basket becomes small once its items are taken out, though no real one of these is."""
    rng = np.random.default_rng(0)
    baskets = [rng.choice(list("abcdef"), 4, replace=False).tolist() for _ in range(200)]

    def concepts(basket):
        return [*basket, "small" if len(basket) < 4 else "large"]

    def remove(basket, names):
        return [item for item in basket if item not in names]

    def model(batch):
        return [len(basket) < 4 or "a" in basket for basket in batch]

    summary = small(model, baskets, 500, concepts=concepts, remove=remove).summarize()
    new = [*baskets, ["b"], ["a"], ["c", "d"]]
    assert summary.predict(new).tolist() == model(new)
