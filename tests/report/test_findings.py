"""Every number in the opening findings of twenty fits and ten rule pages, worked out again from `predict` and the data.

Each sentence that has a number must match a pattern here. A figure for the training rows must agree to its last digit.
One for new rows is an estimate, and is held to what 20,000 new rows show.
"""

import html
import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from patsy import dmatrix
from scipy.linalg import orth, subspace_angles
from scipy.special import expit, logit, softmax, xlogy

import eermstat as es
from eermstat import rules

NUMBER = re.compile(r"(?<![\w.])−?\d(?:[\d,]*\d)?(?:\.\d+)?")


@dataclass
class About:
    """An estimate, with the distance from ``value`` that chance allows."""

    value: float
    within: float


def check(findings, patterns):
    """``patterns`` maps a part of a sentence to a function of the sentence, which gives all of its numbers in order."""
    checked = 0
    for sentence in (html.unescape(each) for each in re.findall("<li>(.*?)</li>", findings)):
        said = NUMBER.findall(sentence)
        if not said:
            continue
        (work_out,) = [each for words, each in patterns.items() if words in sentence] or pytest.fail(sentence)
        expected = work_out(sentence)
        assert len(said) == len(expected), (sentence, expected)
        for text, value in zip(said, expected):
            digits = text.replace(",", "").replace("−", "-")
            last = 10.0 ** -len(digits.partition(".")[2])
            last = (
                max(last, 10.0 ** (len(digits.lstrip("-").partition(".")[0]) - 3))
                if digits[-1] == "0"
                else last
            )
            last *= 2 if text in ("0.1", "99.9") else 1  # after "under" or "over"
            value = value if isinstance(value, About) else About(value, 1e-6)
            assert abs(float(digits) - value.value) <= last / 2 + value.within, (sentence, text, value)
        checked += len(said)
    return checked


@pytest.fixture
def findings_of(text_of, tmp_path):
    def read(thing):
        text_of(thing)
        return re.search('<ul class="findings">(.*?)</ul>', (tmp_path / "page.html").read_text("utf-8"))[1]

    return read


def people(rows, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 5)), columns=["a", "b", "c", "idle", "noise"])
    data = data.assign(job=rng.choice(["clerk", "cook", "none"], rows), n=rng.integers(1, 4, rows))
    score = data.a + 0.7 * data.b - 0.5 * data.c + 0.8 * (data.job == "none")
    noisy = score + rng.logistic(size=rows)
    return data.assign(
        y=50 + 10 * noisy,
        price=2e5 * np.exp(noisy / 6),
        sick=1 * (noisy > 0),
        grade=pd.cut(noisy, [-99, -1, 1, 99], labels=["low", "mid", "high"]),
        visits=rng.poisson(np.exp(score / 3)),
        cost=rng.gamma(4, 100 * np.exp(score / 4)),
        time=rng.exponential(np.exp(-score / 2)),
        died=rng.random(rows) < 0.7,
        hunch=data.a + 0.2 * data.b + 0.6 * rng.normal(size=rows),
        insight=noisy + 2 * rng.normal(size=rows),
    )


DATA, NEW = people(1500, 0), people(20_000, 1)
INPUTS = ["a", "b", "c", "idle", "job"]


@dataclass
class Case:
    """A fit, and its figures by plain arithmetic."""

    response: str = "y"
    signal: str = "hunch"
    model: dict = field(default_factory=dict)
    fit: dict = field(default_factory=dict)
    consults: bool = False

    @cached_property
    def made(self):
        made = es.eerm(f"{self.response} ~ {' + '.join(INPUTS)} | {self.signal}", DATA, **self.model)
        return made.consult() if self.consults else made

    @cached_property
    def res(self):
        return self.made.fit(**self.fit)

    @cached_property
    def erm(self):
        terms = {name: self.fit[name] for name in ("l1", "l2", "bounds") if name in self.fit}
        return self.made.fit(lam=0, **terms)

    @property
    def kind(self):
        return (
            "cox"
            if "Surv" in self.response
            else self.model.get("family") or self.model.get("loss") or "squared"
        )

    @property
    def weights(self):
        return DATA[self.model["weights"]] if "weights" in self.model else np.ones(len(DATA))

    def mean(self, values, rows=slice(None)):
        return np.average(np.asarray(values, float)[rows], axis=0, weights=np.asarray(self.weights)[rows])

    @property
    def y(self):
        return (
            DATA.died
            if self.kind == "cox"
            else np.log(DATA.price)
            if "log" in self.response
            else DATA[self.response]
        )

    def undo(self, values):
        return np.exp(values) if "log" in self.response else values

    def risk(self, predicted):
        y = self.y
        match self.kind:
            case "binomial":
                return self.mean(-xlogy(y, predicted) - xlogy(1 - y, 1 - predicted))
            case "poisson":
                return self.mean(predicted - y * np.log(predicted))
            case "gamma":
                return self.mean(y / predicted + np.log(predicted))
            case "multinomial" | "ordinal":
                return self.mean(-np.log((pd.get_dummies(y).to_numpy() * np.asarray(predicted)).sum(axis=1)))
            case "quantile":
                return self.mean((y - predicted) * (self.model["quantile"] - (y < predicted)))
            case "cox":
                rates = np.broadcast_to(predicted, len(y))
                return self.mean(y * np.log(self.at_risk @ rates / rates))
        return self.mean((y - predicted) ** 2)

    @cached_property
    def at_risk(self):
        return DATA.time.to_numpy() >= DATA.time.to_numpy()[:, None]

    @property
    def null_risk(self):
        if self.kind == "quantile":
            return self.risk(np.quantile(self.y, self.model["quantile"], method="inverted_cdf"))
        return self.risk(self.mean(pd.get_dummies(self.y) if self.response == "grade" else self.y))

    def price(self, against):
        own, least = (self.risk(each.predict(DATA)) for each in (self.res, against))
        return 100 * (own - least) / (self.null_risk - least)

    def linear(self, res, data):
        """With a column for each class, centred, or else one column."""
        linear = np.asarray(res.predict(data, "linear")).reshape(len(data), -1)
        return linear - linear.mean(axis=1, keepdims=True) if self.kind == "multinomial" else linear

    def variance(self, values):
        return self.mean((values - self.mean(values)) ** 2).sum()

    def guess(self, res, terms, data):
        root = np.sqrt(np.asarray(self.weights))[:, None]
        coefs = np.linalg.lstsq(root * dmatrix(terms, DATA), root * self.linear(res, DATA))[0]
        return np.asarray(dmatrix(terms, data)) @ coefs

    def unexplained(self, res, terms):
        linear = self.linear(res, DATA)
        return self.variance(linear - self.guess(res, terms, DATA)) / self.variance(linear)

    def terms(self, sentence=""):
        """What a user knows; of several, the one that a sentence names."""
        signals = self.signal.split(" | ")
        signal = next((each for each in signals if re.search(rf"(knows|to) {each}\b", sentence)), signals[0])
        return " + ".join([signal, *self.res.shown])

    def on_readers_scale(self, res, linear):
        match self.kind:
            case "binomial":
                return 100 * expit(linear)
            case "multinomial":
                return 100 * softmax(linear, axis=1)
            case "ordinal":
                at_most = res.predict(DATA).iloc[0].cumsum().to_numpy()[:2]
                return expit(linear - logit(at_most) - self.linear(res, DATA)[0]).sum(axis=1)
            case "poisson" | "gamma":
                return np.exp(linear)
        return self.undo(linear)

    def guess_errors(self, sentence):
        found = []
        for res in (self.res, self.erm)[: sentence.count("off by")]:
            true, guess = self.linear(res, NEW), self.guess(res, self.terms(sentence), NEW)
            error = np.sqrt(
                np.mean((self.on_readers_scale(res, true) - self.on_readers_scale(res, guess)) ** 2)
            )
            found.append(
                About(
                    np.exp(error) if self.kind == "cox" else error, 0.06 * error * (1 + (self.kind == "cox"))
                )
            )
        return found

    def less_surprise(self, sentence):
        def surprise(res):
            true = self.linear(res, NEW)
            return np.sqrt(
                np.mean((true - self.guess(res, self.terms(sentence), NEW)) ** 2) / true.var(axis=0).mean()
            )

        return [About(100 * (1 - surprise(self.res) / surprise(self.erm)), 2.5)]

    def accuracy(self, sentence):
        predicted, y = self.res.predict(DATA), self.y
        match self.kind:
            case "binomial":
                chances = [100 * self.mean(predicted, y == side) for side in (1, 0)]
                return [chances[0], 1, chances[1], 1, 100 * self.mean(y)]
            case "multinomial" | "ordinal":
                return [
                    100 * self.mean(predicted.idxmax(axis=1) == y),
                    100 * y.value_counts(normalize=True).max(),
                ]
            case "quantile":
                return [
                    100 * self.mean(y <= predicted + 1e-6),
                    100 * (1 - self.risk(predicted) / self.null_risk),
                ]
            case "cox":
                pairs = self.at_risk & y.to_numpy()[:, None] & ~np.eye(len(y), dtype=bool)
                return [100 * (predicted.to_numpy()[:, None] > predicted.to_numpy())[pairs].mean(), 50]
        y, predicted = self.undo(y), self.undo(predicted)
        median = np.quantile(np.repeat(y, np.asarray(self.weights, int)), 0.5, method="inverted_cdf")
        return [self.mean(abs(y - predicted)), median, self.mean(abs(y - median))]

    def inputs(self, sentence):
        def moves(name):
            shuffled = DATA.assign(**{name: DATA[name].to_numpy()[::-1]})
            return not np.allclose(self.res.predict(shuffled), self.res.predict(DATA), rtol=1e-12)

        unused = sum(not moves(name) for name in INPUTS)
        stated = {"binomial": [1], "ordinal": [2], "quantile": [0.8, 80]}
        return [unused] * (unused > 0) + stated.get(self.kind, [])

    def accounted(self, sentence):
        """Several users have this sentence in turn."""
        signals = self.signal.split(" | ")
        self.turn = getattr(self, "turn", -1) + 1
        terms = self.terms(f"knows {signals[self.turn % len(signals)]}")
        found = [100 * (1 - self.unexplained(self.res, terms))]
        if "could pass" in sentence:
            root = np.sqrt(np.asarray(self.weights))[:, None]
            sides = (np.asarray(dmatrix(each, DATA))[:, 1:] for each in (terms, " + ".join(INPUTS)))
            found.append(
                100 * np.cos(subspace_angles(*(orth(root * (x - self.mean(x))) for x in sides)).min()) ** 2
            )
        return found

    def payer(self, sentence):
        column, level = re.search(r"where (\w+) is (.*?) pay most", sentence).groups()
        bounds = [float(each) for each in re.findall(r"-?\d+\.?\d*", level)]
        rows = DATA[column] == level
        if bounds:
            low = bounds[0] if "over" in level else -np.inf
            rows = (DATA[column] > low) & (DATA[column] <= (bounds[-1] if "up to" in level else np.inf))
        observed, fitted, erm = self.y, self.res.predict(DATA), self.erm.predict(DATA)
        if self.response == "grade":
            name = re.search(r"grade = (\w+)", sentence)[1]
            observed, fitted, erm = observed == name, fitted[name], erm[name]
        if self.kind == "cox":  # Breslow's expected events
            fitted, erm = (
                each * ((observed / (self.at_risk @ each)) @ self.at_risk) for each in (fitted, erm)
            )
        scale = 100 if self.kind in ("binomial", "multinomial", "ordinal", "cox") else 1
        sides = (fitted, erm) if self.kind == "quantile" else (fitted, observed, erm)
        means = [scale * self.undo(self.mean(each, rows.to_numpy())) for each in sides]
        means = [number for each in means for number in (each, 100)] if self.kind == "cox" else means
        return [*map(abs, bounds), *means]

    def showing(self, sentence):
        shown = re.search("Showing them (.*?) would", sentence)[1].replace(" and ", ", ").split(", ")
        before, after = (
            self.unexplained(self.erm, " + ".join([self.terms(), *more])) for more in ([], shown)
        )
        return [100 * (1 - np.sqrt(after / before))]

    def judgement_share(self, sentence):
        """The fit has the model's prediction from other folds, which differs a little from `predict`'s."""
        whole, alone = self.linear(self.res, DATA), self.linear(self.res, DATA.drop(columns=self.signal))
        return [About(100 * (1 - np.corrcoef(whole[:, 0], alone[:, 0])[0, 1] ** 2), 2)]

    def judgement_moves(self, sentence):
        found = []
        for low, high in re.findall(r"from (\S+) to (\S+):", sentence.replace("−", "-")):
            means = [
                self.res.predict(DATA.assign(**{self.signal: float(each)})).mean() for each in (low, high)
            ]
            found += [float(low), float(high), About(np.diff(means).item(), 0.003 * np.diff(means).item())]
        return found

    def patterns(self):
        def roughly(values):
            return [
                About(each, 1.5) if self.consults and not isinstance(each, About) else each for each in values
            ]

        def flatter(_):
            own, plain = (self.variance(self.linear(each, DATA)) for each in (self.res, self.erm))
            return roughly([100 * (1 - np.sqrt(own / plain))])

        return {
            "this model predicts": self.inputs,
            "that it learned from": lambda sentence: [len(DATA), *self.accuracy(sentence)],
            "The price is accuracy": lambda _: roughly([self.price(self.erm)]),
            "against a fit without them": lambda _: [self.price(self.made.fit(lam=0))],
            "can guess a new prediction": self.guess_errors,
            "cuts the error of a guess": self.less_surprise,
            "vary less, by": flatter,
            "What they know accounts": lambda sentence: roughly(self.accounted(sentence)),
            "pay most": self.payer,
            "Showing them": self.showing,
            "The model consults": self.judgement_share,
            "With all else the same": self.judgement_moves,
        }


FITS = {
    "default": Case(),
    "plain ERM": Case(fit={"lam": 0}),
    "primal": Case(fit={"lam": 1}),
    "dual": Case(fit={"explainability": 0.4}),
    "noise": Case(signal="noise"),
    "a category": Case(signal="job", fit={"keep": 0.8}),
    "two users": Case(signal="hunch | b", fit={"lam": [0.3, 1]}),
    "weights": Case(model={"weights": "n"}),
    "lasso": Case(fit={"l1": 3}),
    "ridge": Case(fit={"l2": 0.3, "lam": 0.5}),
    "shown": Case(fit={"show": 2}),
    "consulting": Case(signal="insight", consults=True),
    "log": Case("log(price)"),
    "quantile": Case(model={"loss": "quantile", "quantile": 0.8}, fit={"lam": 0.02}),
    "logistic": Case("sick", model={"family": "binomial"}),
    "Poisson": Case("visits", model={"family": "poisson"}),
    "gamma": Case("cost", model={"family": "gamma"}),
    "multinomial": Case("grade", model={"family": "multinomial"}),
    "ordinal": Case("grade", model={"family": "ordinal"}),
    "Cox": Case("Surv(time, died)"),
}


@pytest.mark.parametrize("name", FITS)
def test_each_number_in_a_fits_findings_follows_from_its_predictions(name, findings_of, monkeypatch):
    monkeypatch.setattr("eermstat.linear.present.page._STOPS", 3)
    assert check(findings_of(FITS[name].res), FITS[name].patterns()) >= 5


ROWS = DATA[INPUTS][:900]
NOISY = (DATA.y[:900] - 50) / 10
DECIDED = np.where(ROWS.a + ROWS.b / 2 + NOISY / 4 > 0.5, "refuse", "grant")
GIVEN = ["a > 0.5 -> refuse", "b > 1 and a > -0.2 -> refuse"]
HELD = ROWS.index < 300


def given(texts, default, decisions, **options):
    return rules.RuleSummary.from_rules(texts, default, ROWS, decisions, held_out=HELD, **options), decisions


def found(decisions, **options):
    return rules.summarize(ROWS, decisions, progress=False, **options), decisions


RULE_PAGES = {
    "a list": lambda: found(DECIDED),
    "a short list": lambda: found(DECIDED, max_rules=1),
    "three classes": lambda: found(DATA.grade[:900].astype(str)),
    "balanced": lambda: found(np.where(NOISY + 2 * ROWS.a > 4, "refuse", "grant"), class_weight="balanced"),
    "a score": lambda: found(NOISY, max_rules=4),
    "ranks": lambda: found(DATA.grade[:900], task="ordinal"),
    "a card": lambda: found(DECIDED, combine="points"),
    "a given list": lambda: given(GIVEN, "grant", DECIDED),
    "a useless list": lambda: given(["idle > 0 -> refuse"], "grant", DECIDED),
    "a given card": lambda: given(
        ["a > 0 -> 2 points", "b > 0 -> 1 point"], "grant", DECIDED, cutoffs={2: "refuse"}
    ),
}


@pytest.mark.parametrize("name", RULE_PAGES)
def test_each_number_in_a_summarys_findings_follows_from_its_predictions(name, findings_of):
    summary, decisions = RULE_PAGES[name]()
    held = np.asarray(summary.held_out)
    everyone = pd.Series(np.asarray(decisions))
    true, said = everyone[held], pd.Series(np.asarray(summary.predict(ROWS)))[held]

    def agreement(_):
        if name == "a score":
            return [100 * (1 - ((true - said) ** 2).mean() / true.var(ddof=0))]
        if name == "ranks":
            rank = {"low": 0, "mid": 1, "high": 2}
            return [
                abs(true.map(rank) - each).mean()
                for each in (said.map(rank), everyone[~held].map(rank).median())
            ]
        if name == "balanced":
            return [100 * (true == said).groupby(true).mean().mean(), 50]
        return [100 * (true == said).mean(), 100 * (true == everyone[~held].mode()[0]).mean()]

    def worst_class(_):
        by_class = (true == said).groupby(true)
        return [by_class.size()[by_class.mean().idxmin()], 100 * by_class.mean().min()]

    def card(_):
        best = rules.summarize(ROWS, decisions, combine="points", progress=False)
        return [About(100 * (np.asarray(best.predict(ROWS))[held] == true).mean(), 3)]

    patterns = {
        "This page sums up": lambda _: [len(summary.rules)],
        "All of this is about": lambda _: [len(summary.rules)],
        "took no part": lambda sentence: [held.sum(), *agreement(sentence)],
        "the rules find": worst_class,
        "on resamples": lambda _: [np.sum(np.array(summary.recurrence) >= 0.5), len(summary.rules)],
        "A card of points": card,
    }
    assert check(findings_of(summary), patterns) >= 3
