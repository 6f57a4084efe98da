"""The one narrator of a fit: what it gave up, how well each user can anticipate it, and whether their signal helped.

Each `Finding` is decided once, from the fit's stored figures, and then worded twice: for the summary, and for the page
of a reader who knows no statistics. So the two cannot disagree.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eermstat.core.inference.gains import kept as share_kept
from eermstat.formula import Design
from eermstat.linear.fit.record import OWN_PROGRAM, Fit
from eermstat.linear.present.verdict import NEGLIGIBLE, WORTHWHILE, UserAccount, Verdict, accounts
from eermstat.linear.present.wording import cost_name
from eermstat.report.prose import counted, joined, percent, rounded

SLIGHT = 1.01  # a smaller ratio of risks would be rounded to 1, so it is given as a percentage
FLATTERED = 0.9  # the training rows' typical error is given too, where it is below this share of new rows'
MOST_NAMED = 6  # inputs; more are counted
SOLVER_NOISE = 1e-6  # a smaller share of the risk, or of the gain, is none


class Finding(NamedTuple):
    """One fact in two wordings. Either is empty if that reader has no use for the fact."""

    technical: str
    plain: str


def _miss_on_link_scale(user: UserAccount) -> str:
    return f"off by {rounded(user.error)}"


@dataclass(frozen=True)
class Narrator:
    """Tells the findings of a ``fit``.

    Attributes
    ----------
    miss : function
        Puts a user's typical error into plain words, such as "off by 3 percentage points".
    free_risk : float
        The risk of plain ERM with no penalty or constraint, if it is known.
    level : function, optional
        Puts a group's mean into plain words, if those differ from the summary's.
    """

    fit: Fit
    miss: Callable[[UserAccount], str] = _miss_on_link_scale
    free_risk: float = np.nan
    level: Callable[[float], str] | None = None

    def technical(self) -> list[str]:
        return [each.technical for each in self.findings() if each.technical]

    def plain(self) -> list[str]:
        return [each.plain for each in self.findings() if each.plain]

    def findings(self) -> Iterator[Finding]:
        yield from self._judgement()
        yield from self._price()
        for user in accounts(self.fit):
            yield self._anticipation(user)
            yield from self._verdict(user)
            yield from self._flattening(user)
            yield from self._ceiling(user)
            yield from self._marginal_price(user)
        yield from self._payer()
        yield from self._showing()

    def _judgement(self) -> Iterator[Finding]:
        fit = self.fit
        if not fit.design.consulted or np.isnan(fit.judgement_share):
            return
        share = percent(fit.judgement_share)
        yield Finding(
            f"The judgement adds {share} of the predictions' variance to what the model predicts. A row without it "
            "gets the model's prediction alone.",
            f"The model consults {knowledge(fit.design)[0]}: {share} of how the predictions vary comes from that "
            "judgement, beyond what the other inputs say. A case without it is predicted from those inputs alone.",
        )

    def _price(self) -> Iterator[Finding]:
        fit = self.fit
        known = fit.design.known
        null = f"using only {listed(known.variables)}" if known else "ignoring the inputs"
        gains = f"the {ordinary_name(fit)} gains"
        if fit.erm is None:
            gains = "the most accurate weights would gain"
            yield Finding(
                "Plain ERM has no solution, since the data are perfectly separated.",
                "There is no ordinary fit to compare with: the inputs separate the outcomes, so its weights have "
                "no end.",
            )
        if fit.is_plain_erm:
            so = "" if fit.setup.terms else ", so no accuracy was given up"
            yield Finding(
                "This is plain ERM: nothing was traded.",
                f"The model was not adjusted to be easier to anticipate{so}.",
            )
        elif np.isnan(fit.kept):
            if np.isfinite(fit.ends[0]):
                yield Finding("Plain ERM gains nothing over the null model, so there is no gain to keep.", "")
        elif fit.kept < -SOLVER_NOISE:
            yield Finding(
                f"The fit has a higher {cost_name(fit)} than the null model: it gives up all of plain ERM's gain.",
                f"The price is high: this model is less accurate than {null}.",
            )
        elif fit.setup.form != OWN_PROGRAM or fit.kept <= 1:
            technical = f"The fit gives up {_given_up(fit.kept)} of plain ERM's gain over the null model"
            accuracy = accuracy_kept(fit)
            plain = f"The price is accuracy: the model gives up {_given_up(accuracy)} of what {gains} over {null}."
            if fit.point.penalty or (fit.erm and fit.erm.point.penalty):
                technical += ", counting the penalty"
                if fit.erm and np.isfinite(accuracy):
                    technical += f", and {_given_up(accuracy)} in risk alone"
            if accuracy > 1 + SOLVER_NOISE:
                plain = f"On these cases the model is no less accurate than the {ordinary_name(fit)}."
            yield Finding(f"{technical}.", "" if np.isnan(accuracy) else plain)
        if fit.erm is not None and fit.erm.point.risk > self.free_risk * (1 + SOLVER_NOISE) > 0:
            in_all = float(share_kept(fit.point.risk, self.free_risk, fit.null_risk))
            lost = (
                f"gives up {_given_up(in_all)} of the gain"
                if in_all >= 0
                else "gives up the whole gain, and more"
            )
            yield Finding(
                "",
                f"Its penalties or limits on the weights cost accuracy on these cases: in all, against a fit without "
                f"them, it {lost}.",
            )

    def _anticipation(self, user: UserAccount) -> Finding:
        fit = self.fit
        given = "Knowing nothing" if user.name == "1" else f"Given {user.name}"
        scale = fit.outcome.scale_words
        technical = f"{given}, the typical error in anticipating a prediction{scale} is {rounded(user.error)}"
        if user.error > 0:
            technical += " on new rows"
        if user.training_error < FLATTERED * user.error:
            technical += f" ({rounded(user.training_error)} on the training rows)"

        told = listed(
            [*offset_columns(fit.design), *(fit.design.known.variables if fit.design.known else ())]
        )
        someone = f"Someone who knows {knowledge(fit.design)[user.at]}" + (
            f", and is told {told}," if told else ""
        )
        plain = f"{someone} can work out each prediction exactly."
        if user.error:
            plain = f"{someone} can guess a new prediction, and would typically be {self.miss(user)}."

        if user.erm is not None:
            technical += f", against {rounded(user.erm.error)} for ERM"
            plain += (
                f" With the {ordinary_name(fit)}, which takes no account of what they know, they would be "
                f"{self.miss(user.erm) if user.erm.error else 'exactly right'}."
            )
        # Most of Cox's risk comes from the size of the risk sets, so a ratio of two risks says nothing.
        if fit.erm is not None and not fit.is_plain_erm and not fit.design.response.survival:
            technical += f", at {_risk_beside_erm(fit.point.risk, fit.erm.point.risk)}"
        return Finding(f"{technical}.", plain)

    def _verdict(self, user: UserAccount) -> Iterator[Finding]:
        fit = self.fit
        known = knowledge(fit.design)[user.at]
        less = percent(user.less_surprise)
        match user.verdict:
            case Verdict.NOISE:
                share = percent((fit.erm or fit).users[user.at].r2)
                whose = "plain ERM's" if fit.erm else "the"
                yield Finding(
                    f"The signal {user.name} does not help, as far as these rows show: it accounts for {share} of the "
                    f"variance of {whose} predictions, which is no better than noise (p = {user.noise_p:.2f}).",
                    f"Knowing {known} does not help, as far as these cases show: it tells no more of the predictions "
                    "than random numbers could.",
                )
            case Verdict.NO_GAIN if fit.design.signals[user.at].variables:
                yield Finding(
                    "Following the signal gains nothing on new rows.",
                    f"On new cases the predictions follow {known} no more closely than the {ordinary_name(fit)}'s do.",
                )
            case Verdict.BARELY | Verdict.HELPS as verdict:
                helps = "helps" if verdict is Verdict.HELPS else "barely helps"
                yield Finding(
                    f"Following the signal {helps}: on new rows the surprise is {less} below plain ERM's.",
                    f"Adjusting the model to {known} {helps}: the predictions follow it more closely, which by "
                    f"itself cuts the error of a guess by {less}.",
                )
            case Verdict.EXACT:
                yield Finding(
                    "The predictions now follow the signal exactly.",
                    f"Adjusting the model to {known} helps: the predictions now follow it exactly.",
                )

    def _flattening(self, user: UserAccount) -> Iterator[Finding]:
        """Any signal, even noise, buys flatter predictions."""
        if user.verdict is Verdict.EXACT or not user.flatter >= NEGLIGIBLE:
            return
        if user.flatter == 1:
            yield Finding(
                "All of that comes from flatter predictions: nothing is left of the features' effects.",
                "The predictions are easier to guess only because they vary less.",
            )
            return
        flatter = percent(user.flatter)
        also = " also" if user.verdict in (Verdict.HELPS, Verdict.BARELY) else ""
        yield Finding(
            f"The predictions are{also} {flatter} flatter, which any signal would buy.",
            f"The predictions{also} vary less, by {flatter}, which makes them easier for anyone to guess.",
        )

    def _ceiling(self, user: UserAccount) -> Iterator[Finding]:
        """How much of the predictions the signal accounts for, beside the most that it could."""
        r2 = self.fit.users[user.at].r2
        ceiling = self.fit.ceiling[user.at]
        if user.verdict in (Verdict.NOISE, Verdict.EXACT) or np.isnan(r2) or not round(ceiling, 9) > 0:
            return
        most = "" if round(ceiling, 9) == 1 else f", and no weights could pass {percent(ceiling)}"
        yield Finding(
            f"The signal accounts for {percent(r2)} of the predictions' variance{most}.",
            f"What they know accounts for {percent(r2)} of how the predictions vary{most}.",
        )

    def _marginal_price(self, user: UserAccount) -> Iterator[Finding]:
        fit = self.fit
        lam = fit.point.lam[user.at]
        cond_var = fit.point.cond_var[user.at]
        if 0 < lam < np.inf and cond_var > 0 and not fit.setup.calibrated:
            price = rounded(2 * lam * cond_var)
            yield Finding(
                f"At the margin, each nat less of entropy adds {price} to the {cost_name(fit)}.", ""
            )

    def _payer(self) -> Iterator[Finding]:
        fit = self.fit
        if (group := fit.payer) is None:
            return
        who = f"where {group.column} is {group.level}"
        what = f"their {fit.outcome.mean_name(group.place)} is" if fit.outcome.classes else "they are"

        def sentence(start: str, words: Callable[[float], str], erm_has: str) -> str:
            observed, erm, fitted = map(words, (group.observed, group.erm, group.fitted))
            seen = "" if np.isnan(group.observed) else f"{observed} is observed and "
            return (
                "" if fitted == erm else f"{start} {what} predicted at {fitted}, where {seen}{erm_has} {erm}."
            )

        yield Finding(
            sentence(f"The rows {who} pay most:", fit.outcome.mean_in_words, "plain ERM has"),
            sentence(
                f"The cases {who} pay most: on average",
                self.level or fit.outcome.mean_in_words,
                f"the {ordinary_name(fit)} says",
            ),
        )

    def _showing(self) -> Iterator[Finding]:
        """Where following has gained little for some user: what showing a few inputs would give them."""
        little = (Verdict.NOISE, Verdict.NO_GAIN, Verdict.BARELY)
        users = [user.at for user in accounts(self.fit) if user.verdict in little]
        if not users or (best := self.fit.to_show) is None:
            return
        less = 1 - float(np.max(best.surprise[users]))
        if less < WORTHWHILE:
            return
        inputs = listed(best.inputs)
        cut = f"by {'at least ' if len(users) > 1 else ''}{percent(less)}"
        yield Finding(
            f"Showing the user {inputs} would cut plain ERM's surprise {cut}, at no cost in accuracy. "
            f"To follow those too, use fit(show={list(best.inputs)!r}).",
            f"Showing them {inputs} would cut the error of their guess at the {ordinary_name(self.fit)}'s "
            f"predictions {cut}, at no cost in accuracy.",
        )


def accuracy_kept(fit: Fit) -> float:
    """`Fit.kept` in risk alone. A penalty is no part of accuracy, and a fit can save on it by predicting worse."""
    if fit.erm is None or not (fit.point.penalty or fit.erm.point.penalty):
        return fit.kept
    return float(share_kept(fit.point.risk, fit.erm.point.risk, fit.null_risk))


def _given_up(kept: float) -> str:
    return percent(max(round(1 - kept, 9), 0))


def _risk_beside_erm(risk: float, erm_risk: float) -> str:
    if not erm_risk:
        return f"a risk of {rounded(risk)}"
    ratio = risk / erm_risk
    return f"{percent(ratio - 1)} more risk" if 1 < ratio < SLIGHT else f"{rounded(ratio)} times the risk"


def knowledge(design: Design) -> list[str]:
    """What each user knows, beside the terms that all are shown, to follow "someone who knows"."""
    shown = design.known.variables if design.known else ()
    own = ([name for name in signal.variables if name not in shown] for signal in design.signals)
    return [listed(names) or ("nothing else" if shown else "nothing about a case") for names in own]


def ordinary_name(fit: Fit) -> str:
    """What a page calls plain ERM. It has the fit's penalties and constraints, so with any it is not ordinary."""
    return "unadjusted fit" if fit.setup.terms else "ordinary fit"


def listed(names: Sequence[Hashable]) -> str:
    return joined(list(map(str, names))) if len(names) <= MOST_NAMED else counted(len(names), "input")


def offset_columns(design: Design) -> list[str]:
    recipe = () if design.offset is None else design.recipes[design.offset]
    return [column for number, _ in recipe for column in design.evaluated[number].expression.columns()]
