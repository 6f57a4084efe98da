"""From ``family=`` and ``loss=`` to a loss, and from a loss to plain values and back."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from eermstat.core.data.quantiles import gathered, quantile
from eermstat.core.data.sample import Batch, Sample
from eermstat.core.geometry.canonical import Geometry
from eermstat.core.objective import class_risks  # noqa: F401  (registers its objective)
from eermstat.core.objective.classes import Multinomial, Ordinal
from eermstat.core.objective.counts import NegativeBinomial, QuasiPoisson
from eermstat.core.objective.cox import Cox
from eermstat.core.objective.families import FAMILIES
from eermstat.core.objective.links import CONVEX_LINKS, BinomialWithLink, FamilyWithLink
from eermstat.core.objective.losses import LOSSES, Loss, Squared
from eermstat.errors import DataError, EERMError
from eermstat.formula import Design
from eermstat.inputs import arguments

NORMAL_MAD = 0.6744897501960817  # the median absolute deviation of a standard normal
NO_RESIDUAL = 1e-8  # beside the predictions, smaller residuals are too near rounding to set a scale
HUBER_EFFICIENT = 1.345  # the delta, in standard deviations, that is 95% efficient under normal noise

CLASS_FAMILIES = (Multinomial.name, Ordinal.name)
_NAMED = FAMILIES | {each.name: each for each in (QuasiPoisson, NegativeBinomial, Multinomial, Ordinal, Cox)}
_CLASSES: dict[str, Any] = {**LOSSES, **_NAMED, "statsmodels": FamilyWithLink}
_OWN = {("Gaussian", "Identity"): "squared", ("Binomial", "Logit"): "binomial"}
_OWN |= {("Poisson", "Log"): "poisson", ("Gamma", "Log"): "gamma"}


def describe(family: Any, loss: str | None, quantile: Any, delta: Any) -> dict[str, Any]:
    """The loss as plain values: its ``kind``, and its parameters."""
    found = {"kind": "squared"} if family is None else _family(family)
    if loss is not None:
        if found["kind"] != "squared":
            raise EERMError("give family or loss, not both: a family's loss is its deviance.")
        found = {"kind": arguments.choice("loss", loss, LOSSES)}
    given: dict[str, Any] = {}
    if quantile is not None:
        given["quantile"] = arguments.share("quantile", quantile)
    if delta is not None:
        given["delta"] = arguments.number("delta", delta, np.finfo(float).tiny)
    for name in given.keys() - {field.name for field in fields(_CLASSES[found["kind"]])}:
        raise EERMError(f"{name} is a parameter of loss={'huber' if name == 'delta' else name!r} alone.")
    return found | given


def _family(family: Any) -> dict[str, Any]:
    if isinstance(family, str):
        name = arguments.choice("family", family, ["gaussian", *_NAMED])
        return {"kind": "squared" if name == "gaussian" else name}
    family = family() if isinstance(family, type) else family
    if not type(family).__module__.startswith("statsmodels.genmod.families"):
        raise EERMError(
            f"family must be a name, such as 'binomial', or a statsmodels family; got {family!r}."
        )
    name = type(family).__name__
    link = next((each for each in sum(CONVEX_LINKS.values(), ()) if _is_link(family.link, each)), None)
    parameters = {key: float(getattr(family, key)) for key in ("alpha", "var_power") if hasattr(family, key)}
    if link not in CONVEX_LINKS.get(name, ()) or not 1 <= parameters.get("var_power", 1) <= 2:
        allowed = "; ".join(f"{each} with {' or '.join(links)}" for each, links in CONVEX_LINKS.items())
        raise EERMError(
            f"the deviance of {name} with the {type(family.link).__name__} link is not convex in the weights, so "
            f"the KKT conditions would prove nothing. Use {allowed} (and a power from 1 to 2)."
        )
    if (name, link) in _OWN:
        return {"kind": _OWN[name, link]}
    return {"kind": "statsmodels", "family": name, "link_name": link, "parameters": parameters}


def _is_link(link: Any, name: str) -> bool:
    return type(link).__name__.replace("_", "").lower() == name.lower()


def build(described: dict[str, Any]) -> Loss:
    kind = BinomialWithLink if described.get("family") == "Binomial" else _CLASSES[described["kind"]]
    return kind(**{key: value for key, value in described.items() if key != "kind"})


def plain(loss: Loss) -> dict[str, Any]:
    """The inverse of `build`."""
    kinds = {each: kind for kind, each in _CLASSES.items()} | {BinomialWithLink: "statsmodels"}
    return {"kind": kinds[type(loss)], **asdict(loss)}


def huber_delta(sample: Sample, geometry: Geometry) -> float:
    """The default delta, from a robust standard deviation of the least-squares residuals."""
    coefs, origin = geometry.predictor @ geometry.least_squares[0], geometry.origin
    count = sample.count

    def read(batch: Batch) -> list[Any]:
        y, eta = Squared().arguments(batch, batch.z.dot(coefs), origin)
        return gathered(batch, y - eta, count)

    residuals, *weights = np.hstack(sample.sum(read))

    def median(values: Any) -> float:
        return quantile(values, 0.5, *weights)

    whole = float(np.linalg.norm(geometry.least_squares[0]))
    deviation = np.sqrt(np.cov(residuals, aweights=weights[0] if weights else None, ddof=0))
    spreads = median(np.abs(residuals - median(residuals))) / NORMAL_MAD, float(deviation)
    return HUBER_EFFICIENT * next((each for each in spreads if each > NO_RESIDUAL * whole), whole or 1.0)


def completed(described: dict[str, Any], design: Design) -> dict[str, Any]:
    """The loss as plain values, with what only the response can say."""
    response, kind = design.response, described["kind"]
    if response.survival and kind not in ("squared", Cox.name):
        raise EERMError(f"{response.name} is fitted by Cox's model, so leave out family and loss.")
    if response.survival:
        return {"kind": Cox.name, "exact": response.matched}
    if kind == Cox.name:
        raise EERMError("Cox's model needs the response Surv(time, event).")
    if kind in CLASS_FAMILIES and response.levels is None:
        raise DataError(
            f"family={kind!r} takes one column of classes as the response, and not {response.name}."
        )
    return described | {"classes": response.levels} if kind in CLASS_FAMILIES else described
