"""A black box is read by what it declares: its columns' names, its outputs, its cut-off and its positive class."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from eermstat.rules import BlackBoxError
from eermstat.rules.blackbox.black_box import BlackBox

RNG = np.random.default_rng(0)
X = pd.DataFrame({"net income": RNG.integers(0, 100, 400), "age": RNG.integers(0, 100, 400)})
RICH = X["net income"] > 50
NOISY = np.where(X["net income"] + 12 * RNG.logistic(size=400) > 60, "good", "bad")
LIGHT = {"verbose": -1, "num_threads": 1}


@pytest.mark.parametrize(
    ("model", "threshold"),
    [
        (lightgbm.LGBMClassifier(n_estimators=10, **LIGHT).fit(X, RICH), None),
        (lightgbm.train({"objective": "binary"} | LIGHT, lightgbm.Dataset(X, RICH), 10), 0.5),
        (lightgbm.train({"objective": "binary"} | LIGHT, lightgbm.Dataset(X, RICH), 10).predict, 0.5),
        (xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X, RICH), 10), 0.5),
        (LogisticRegression(C=100, max_iter=500).fit(X, RICH), None),
    ],
)
def test_columns_are_matched_by_name_in_any_order_and_beside_others(model, threshold):
    shuffled = X[["age", "net income"]].assign(note=1)
    assert BlackBox(model, shuffled, threshold)(shuffled).tolist() == RICH.tolist()


def test_the_rule_names_the_column_that_the_booster_reads(small):
    model = lightgbm.LGBMClassifier(n_estimators=10, **LIGHT).fit(X, RICH)
    (rule,) = small(model, X[["age", "net income"]]).summarize().rules
    assert "net income" in rule.premise and "age" not in rule.premise


def test_columns_under_other_names_are_refused_and_columns_without_names_go_by_position():
    model = lightgbm.LGBMClassifier(n_estimators=10, **LIGHT).fit(X, RICH)
    with pytest.raises(BlackBoxError, match="lack: 'net_income'"):
        BlackBox(model)(X[["age", "net income"]].rename(columns={"net income": "pay"}))
    unnamed = lightgbm.train({"objective": "binary"} | LIGHT, lightgbm.Dataset(X.to_numpy(), RICH), 10)
    assert BlackBox(unnamed, X, 0.5)(X).tolist() == RICH.tolist()
    named = xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X, RICH), 10)
    assert BlackBox(named, X.to_numpy(), 0.5)(pd.DataFrame(X.to_numpy())).tolist() == RICH.tolist()


def test_a_pipeline_does_not_need_the_columns_that_it_drops():
    model = make_pipeline(make_column_transformer((StandardScaler(), ["net income"])), LogisticRegression())
    assert BlackBox(model.fit(X, NOISY))(X[["net income"]]).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("threshold", [None, 50])
@pytest.mark.parametrize("quantiles", [[0.1, 0.5, 0.9], [0.1, 0.9], None])
def test_several_outputs_are_no_classes_unless_the_model_says_so(quantiles, threshold):
    model = LinearRegression().fit(X, X)
    if quantiles:
        task = {"objective": "reg:quantileerror", "quantile_alpha": np.array(quantiles), "nthread": 1}
        model = xgboost.train(task, xgboost.DMatrix(X, X["age"]), 5)
    with pytest.raises(BlackBoxError, match="Pass a function that gives the one"):
        BlackBox(model, X, threshold)(X)


def test_xgboosts_linear_booster_is_read():
    model = xgboost.train({"booster": "gblinear", "nthread": 1}, xgboost.DMatrix(X, X["age"]), 5)
    assert BlackBox(model, X)(X).to_numpy() == pytest.approx(model.predict(xgboost.DMatrix(X)))


def _tuned_for_the_first_class():
    scoring = make_scorer(f1_score, pos_label="bad")
    return TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring, thresholds=20)


@pytest.mark.parametrize(
    "model",
    [
        _tuned_for_the_first_class(),
        make_pipeline(StandardScaler(), _tuned_for_the_first_class()),
        FixedThresholdClassifier(LogisticRegression(), threshold=1.5, response_method="decision_function"),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.8, pos_label="bad"),
        FixedThresholdClassifier(LinearSVC(), threshold=0.4, pos_label="bad"),
        FixedThresholdClassifier(LinearSVC()),
    ],
)
def test_a_classifiers_own_cut_off_class_and_scale_need_no_option(model):
    box = BlackBox(model.fit(X, NOISY), X)
    assert box.decide(box.scores(X)).tolist() == box(X).tolist() == model.predict(X).tolist()


def test_a_margin_is_measured_from_the_models_own_cut_off_for_its_own_class(small):
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.8, pos_label="bad").fit(X, NOISY)
    advice = small(model, X).explain({"net income": 5, "age": 40}, margin=0.1).counterfactuals[0]
    assert 0.4 < model.predict_proba(advice.example)[0, 0] <= 0.7


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_array, sparse.csc_matrix])
def test_sparse_arrays_and_their_rows_are_explained(form, small):
    counts = sparse.csr_array(np.random.default_rng(0).poisson(0.4, (500, 6)))
    model = LogisticRegression(C=100).fit(counts, counts.toarray()[:, 2] > 0)
    explainer = small(model, form(counts))
    assert explainer.summarize().predict(form(counts)).tolist() == model.predict(counts).tolist()
    for row in (counts[[0]], sparse.coo_array(counts.toarray()[0])):
        assert list(explainer.explain(row).counterfactuals[0].changes) == ["2"]


def test_a_transformers_pipeline_is_taken_as_it_is():
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["[PAD]", "[UNK]", "good", "bad", "film", "plot"]
    splitter = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    splitter.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter, pad_token="[PAD]", model_max_length=8
    )
    sizes = {"dim": 8, "n_layers": 1, "n_heads": 1, "hidden_dim": 8, "max_position_embeddings": 8}
    config = transformers.DistilBertConfig(
        vocab_size=6, id2label={0: "sour", 1: "glad"}, initializer_range=1.0, **sizes
    )
    with torch.random.fork_rng():
        torch.manual_seed(1)
        network = transformers.DistilBertForSequenceClassification(config).eval()
    pipeline = transformers.pipeline("text-classification", model=network, tokenizer=tokenizer)
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(words[2:], rng.integers(1, 12))) for _ in range(40)]
    with torch.no_grad():  # move the untrained network's cut-off to the middle of the texts
        logits = network(**tokenizer(texts, padding=True, truncation=True, return_tensors="pt")).logits
        network.classifier.bias[1] -= (logits[:, 1] - logits[:, 0]).mean()
    alone = [pipeline(text, truncation=True)[0] for text in texts]
    assert len({answer["label"] for answer in alone}) == 2
    assert BlackBox(pipeline)(texts).tolist() == [answer["label"] for answer in alone]
    glad = [one["score"] if one["label"] == "glad" else 1 - one["score"] for one in alone]
    assert BlackBox(pipeline, threshold=0.5).scores(texts) == pytest.approx(glad, abs=1e-5)
