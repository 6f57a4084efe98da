import json
import re
from itertools import compress
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

from eermstat import DataError, EERMError, rules

RNG = np.random.default_rng(3)
SIDE = 12


def pictures(n, red=0.4, blue_with_red=0.0):
    """Dark noise, with a red square in the upper half of some, and a blue one in the lower half of most of those."""
    images = RNG.integers(0, 100, (n, SIDE, SIDE, 3), dtype=np.uint8)
    for image in compress(images, RNG.random(n) < red):
        (y, x), (v, u) = RNG.integers(0, [3, 10], (2, 2))
        image[y : y + 3, x : x + 3] = 255, 0, 0
        if RNG.random() < blue_with_red:
            image[v + 7 : v + 10, u : u + 3] = 0, 0, 255
    return images


def is_red(images):
    return (np.asarray(images)[..., 0] > 200).sum(axis=(1, 2)) > 4


IMAGES = pictures(150)
NEW = pictures(100)


@pytest.fixture(scope="module")
def summary():
    return rules.Explainer(is_red, IMAGES, kind="images", max_queries=500).summarize()


@pytest.mark.parametrize(
    "held, model",
    [
        (
            lambda images: list(map(Image.fromarray, images)),
            lambda batch: is_red([b.convert("RGB") for b in batch]),
        ),
        (
            lambda images: images.transpose(0, 3, 1, 2) / 255,
            lambda batch: is_red(batch.transpose(0, 2, 3, 1) * 255),
        ),
    ],
)
def test_images_in_any_form_are_handed_back_in_it(held, model):
    found = rules.Explainer(model, held(IMAGES), kind="images", max_queries=500).summarize()
    assert list(map(str, found.rules)) == ["image has patch 1 -> True"]
    assert rules.from_json(found.to_json()).predict(held(NEW)).tolist() == is_red(NEW).tolist()


def test_a_mark_that_only_keeps_company_with_the_cause_gets_no_rule():
    found = rules.Explainer(
        is_red, pictures(200, blue_with_red=1), kind="images", max_queries=900
    ).summarize()
    only_blue = pictures(50, red=1, blue_with_red=1)
    only_blue[:, :6] = pictures(50, red=0)[:, :6]
    counts = [
        found.read(some).frame["image"].explode().value_counts() for some in (only_blue, pictures(50, red=0))
    ]
    assert counts[0].sub(counts[1], fill_value=0).le(20).all()  # no concept is the blue square
    assert not found.predict(only_blue).any()
    assert found.fidelity(NEW, is_red(NEW)) == 1


def test_a_texture_is_found_whatever_its_phase():
    def striped(n):
        waves = np.sin(1.7 * np.arange(SIDE) + RNG.uniform(0, 7, (n, 1, 1))) * (RNG.random((n, 1, 1)) < 0.35)
        return RNG.random((n, 1, 1)) + RNG.normal(0, 0.05, (n, SIDE, SIDE)) + 0.2 * waves

    def model(images):
        return np.abs(np.diff(images, axis=2)).mean(axis=(1, 2)) > 0.12

    found = rules.Explainer(model, striped(150), kind="images", max_queries=600).summarize()
    new = striped(200)
    assert found.at(1).fidelity(new, model(new)) > 0.97


def test_the_plot_outlines_the_patch_and_paints_it_out(summary):
    ax = summary.plot_patch()
    shown = np.array([image.get_array() * 255 for image in ax.images])
    assert is_red(shown).tolist() == [True, False] * 3
    corners = np.concatenate(ax.collections[0].get_segments())
    red = np.argwhere(shown[0, ..., 0] > 200)[:, ::-1]
    assert (corners.min(axis=0) <= red.min(axis=0)).all() and (corners.max(axis=0) > red.max(axis=0)).all()
    assert np.ptp(corners, axis=0).prod() < SIDE**2 / 2
    average = rules.from_json(summary.to_json()).plot_patch(1).images[0].get_array().mean(axis=(0, 1))
    assert average[0] > 2 * average[1:].max()
    with pytest.raises(EERMError, match="no patch 99"):
        summary.plot_patch(99)
    plt.close("all")


def test_an_embedding_finds_what_pixels_cannot():
    def embed(images):  # whether the brightest value is odd
        return np.column_stack(
            [images.max(axis=(1, 2)) > 200, images.max(axis=(1, 2)) % 2 * (images.max(axis=(1, 2)) > 200)]
        )

    def marked(n):
        images = RNG.integers(0, 100, (n, 10, 10))
        images[np.arange(n), RNG.integers(10, size=n), RNG.integers(10, size=n)] = RNG.integers(210, 250, n)
        return images

    def model(images):
        return (images.max(axis=(1, 2)) % 2 == 1) & (images.max(axis=(1, 2)) > 200)

    text = (
        rules.Explainer(model, marked(100), kind="images", embed=embed, max_queries=400).summarize().to_json()
    )
    new = marked(100)
    assert rules.from_json(text, embed=embed).fidelity(new, model(new)) == 1
    with pytest.raises(EERMError, match="embed=f"):
        rules.from_json(text).predict(new)
    with pytest.raises(DataError, match="a row of finite numbers"):
        rules.summarize(new, model(new), kind="images", embed=lambda images: [1, 2])


def test_a_constant_model_and_blank_images_give_no_rule():
    assert not rules.Explainer(lambda batch: [1] * len(batch), IMAGES[:20], kind="images").summarize().rules
    assert not rules.summarize(np.zeros((40, 8, 8)), np.arange(40) % 2, kind="images").rules


def test_new_images_of_another_shape_or_scale_are_refused(summary):
    with pytest.raises(DataError, match="Resize"):
        summary.predict(NEW[:, :8])
    with pytest.raises(DataError, match="that scale"):
        summary.predict(NEW / 255)


def test_a_stored_sample_finds_its_patches_where_it_did():
    """It has a patch of each built-in lens, on pictures that must be shrunk, so no lens can change unnoticed."""
    stored = Path(__file__).with_name("stored")
    loaded = rules.from_json((stored / "images_v3.json").read_text())
    y, x = np.mgrid[:60, :64]
    images = np.array(
        [np.dstack([np.sin(k * x * y / 900), np.cos(k * x / 9), (x + y) % k / k]) for k in range(2, 14)]
    )
    assert loaded.predict(images).tolist() == json.loads((stored / "images_v3_predictions.json").read_text())


@pytest.mark.parametrize(
    "damage", [{"size": 7}, {"weights": [1]}, {"radius": None}, {"look": "x"}, {"lens": []}]
)
def test_a_damaged_patch_is_refused(summary, damage):
    state = json.loads(summary.to_json())
    state["reader"]["patches"][0] |= damage
    with pytest.raises(rules.RuleError):
        rules.from_json(json.dumps(state))


@pytest.mark.parametrize(
    "data, message",
    [
        (IMAGES[:0], "no images"),
        ([IMAGES[0], IMAGES[1, :8]], "position 1 has (8, 12, 3)"),
        ([IMAGES[0], IMAGES[1] / 255], "one dtype"),
        (IMAGES.reshape(150, -1), "has shape (432,)"),
        (np.zeros((2, 8, 8, 7)), "has shape (8, 8, 7)"),
        (np.zeros((2, 3, 3)), "at least 4 pixels"),
        (np.broadcast_to(0, (2, 3000, 3000)), "the limit is 4,194,304"),
        (np.full((2, 8, 8), np.nan), "missing or infinite"),
        (["wolf.png", "husky.png"], "Open any files"),
        ([IMAGES[0], None], "but one is None"),
        (IMAGES + 1j, "the dtype complex"),
        ([Image.new("P", (8, 8))] * 2, 'convert("RGB")'),
    ],
)
def test_bad_images_are_refused_before_any_query(data, message):
    with pytest.raises(DataError, match=re.escape(message)):
        rules.Explainer(pytest.fail, data, kind="images")
