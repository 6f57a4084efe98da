"""Which `Outcome` a loss gives. To add a kind of response, subclass `Outcome` and list it here."""

from eermstat.core.objective.classes import Multinomial, Ordinal
from eermstat.core.objective.counts import NegativeBinomial
from eermstat.core.objective.cox import Cox
from eermstat.core.objective.losses import Absolute, Hinge, Huber, Loss, Quantile, Squared
from eermstat.formula import Design
from eermstat.linear.responses.amounts import AmountOutcome, MeanOutcome, QuantileOutcome
from eermstat.linear.responses.binary import ChanceOutcome, LabelOutcome
from eermstat.linear.responses.classes import MultinomialOutcome, OrdinalOutcome
from eermstat.linear.responses.outcome import Outcome
from eermstat.linear.responses.positive import CountOutcome, NegativeBinomialOutcome, PositiveOutcome
from eermstat.linear.responses.times import SurvivalOutcome

OUTCOMES: dict[type[Loss], type[Outcome]] = {
    Squared: MeanOutcome,
    Huber: AmountOutcome,
    Absolute: QuantileOutcome,
    Quantile: QuantileOutcome,
    Hinge: LabelOutcome,
    NegativeBinomial: NegativeBinomialOutcome,
    Multinomial: MultinomialOutcome,
    Ordinal: OrdinalOutcome,
    Cox: SurvivalOutcome,
}


def outcome_of(loss: Loss, design: Design) -> Outcome:
    """Any family that is not listed is told by the range of its response, and by its dispersion."""
    if type(loss) in OUTCOMES:
        return OUTCOMES[type(loss)](loss, design)
    if loss.classifies:
        return ChanceOutcome(loss, design)
    return CountOutcome(loss, design) if loss.unit_dispersion else PositiveOutcome(loss, design)
