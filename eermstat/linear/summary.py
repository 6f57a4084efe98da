"""What the summary of a fit says."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from eermstat.core.entropy import entropy
from eermstat.core.kkt import CONDITIONS
from eermstat.linear import wording
from eermstat.linear.fit import OWN_PROGRAM
from eermstat.linear.tradeoff import TradeOff
from eermstat.report import Facts, Note, Summary, Table

if TYPE_CHECKING:
    from eermstat.linear.results import Results

MOST_SIGNAL_WEIGHTS = 12


def summarise(res: "Results", alpha: float) -> Summary:
    erm = res._fit.erm and TradeOff(res._fit.erm)
    sections = [
        _header(res),
        _weights(res, erm, alpha),
        _signal_weights(res),
        _trade_off(res, erm),
        _bounds(res),
        *_curve(res),
        *_certificate(res),
        Note(" ".join(wording.findings(res))),
        Note(" ".join(wording.caveats(res))),
    ]
    return Summary(f"EERM results: {wording.loss(res)}", sections)


def _header(res: "Results") -> Facts:
    setup, design = res._fit.setup, res._fit.design
    dropped = ", ".join(f"{count:,} ({reason})" for reason, count in setup["dropped"].items() if count)
    items: list[tuple[str, Any]] = [("Formula", design.text), ("Program", wording.program(res))]
    if setup["terms"]:
        items.append(("With", ", ".join(setup["terms"])))
    if design.response.positive is not None:
        items.append(("Response", f"1 where {design.response.name} is {design.response.positive}"))
    if design.left_out:
        items.append(("Left out of .", ", ".join(map(str, design.left_out))))
    if design.weights is not None:
        items.append(("Weights", str(design.weights)))
    fit = {"moments": "R-squared", "newton": "Deviance explained", "rows": "Loss explained"}[res._loss.method]
    figures: list[tuple[str, Any]] = [
        ("Rows used", res.nobs),
        ("Rows dropped", dropped or 0),
        ("Covariance", wording.covariance(res)),
    ]
    figures += [("Residual df", res.df_resid), (fit, res.rsquared), ("Effective df", res.df_effective)]
    return Facts("", [*items[:2], *figures, *items[2:]])


def _weights(res: "Results", erm: TradeOff | None, alpha: float) -> Table:
    letter = "t" if res.use_t else "z"
    names = ["coef", "std err", letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    table = res.tidy(alpha).set_axis(names, axis=1).rename_axis(None)
    if res.no_errors_reason:
        table = table[["coef"]]
    if erm is not None:
        table = table.assign(
            **{"ERM coef": erm.params}, **{} if erm.no_errors_reason else {"ERM P": erm.pvalues}
        )
    formats = {letter: ".2f", names[3]: "p", "ERM P": "p"}
    return Table("", table, formats={name: spec for name, spec in formats.items() if name in table})


def _signal_weights(res: "Results") -> Facts:
    params = res.signal_params
    names = [name if len(res._users) == 1 else f"{name[1]} | {name[0]}" for name in params.index]
    items: list[tuple[str, Any]] = list(zip(names, params))
    if len(items) > MOST_SIGNAL_WEIGHTS:
        items[MOST_SIGNAL_WEIGHTS - 1 :] = [
            (f"{len(items) - MOST_SIGNAL_WEIGHTS + 1} more", "see signal_params")
        ]
    return Facts("The user's best guess at a prediction (signal weights)", items)


def _trade_off(res: "Results", erm: TradeOff | None) -> Table:
    fits = {"This fit": res} if erm is None else {"This fit": res, "Plain ERM": erm}
    labels, rows = [], []
    for label, fit in fits.items():
        names = ("lam", "cond_var", "entropy", "explainability", "signal_r2")
        for at, user in enumerate(res._users):
            lam, *measures = (np.atleast_1d(getattr(fit, name))[at] for name in names)
            labels.append(label if len(res._users) == 1 else f"{label} | {user}")
            row = [lam, fit.risk, *[fit.penalty] * bool(res.penalty), *measures, fit.e_star]
            rows.append(row + [fit._fit.users[at]["total_cond_var"]] * (res._fit.design.offset is not None))
    columns = [
        "lam",
        "risk",
        *["penalty"] * bool(res.penalty),
        "cond var",
        "entropy",
        "explainability",
        "signal R2",
    ]
    columns += ["E*", "cond var with offset"][: len(rows[0]) - len(columns)]
    return Table("Trade-off", pd.DataFrame(rows, labels, columns), formats={"signal R2": ".3f", "E*": ".3f"})


def _bounds(res: "Results") -> Table:
    bounds = res.entropy_bounds
    low, high = np.reshape([user["conf_int"] for user in res._fit.users], (-1, 2)).T
    columns = {"bound": bounds.bound, "knee (ERM)": bounds.knee, "differential": bounds.differential}
    columns |= {"corrected": bounds.corrected, "[0.025": low, "0.975]": high}
    table = pd.DataFrame({name: np.atleast_1d(values) for name, values in columns.items()}, res._users)
    return Table("Entropy given the signal, in nats", table)


def _curve(res: "Results") -> Iterator[Table]:
    curve, setup = res.risk_curve, res._fit.setup
    plain = res._loss.name == "squared" and not setup["terms"] and len(res._users) == 1
    if curve is None or not plain or setup["form"] == OWN_PROGRAM or not np.isfinite(curve.knee):
        return
    own = float(entropy(res.cond_var))
    marks = {eta: "" for eta in curve.knee - np.array([0.5, 2]) if abs(eta - own) > 0.1}
    marks |= {curve.knee: "plain ERM", own: "<- this fit"} if res.lam else {own: "<- this fit, plain ERM"}
    etas = sorted(marks, reverse=True)
    risk = curve(etas)
    columns = {"eta": etas, "typical error": np.exp(etas), "risk": risk}
    columns |= {"times ERM's": risk / risk[0] if risk[0] else np.nan, "": [marks[eta] for eta in etas]}
    yield Table("Gaussian risk curve", pd.DataFrame(columns), index=False, formats={"times ERM's": ".2f"})


def _certificate(res: "Results") -> Iterator[Facts | Table]:
    kkt = res.kkt
    items = [
        (name.replace("_", " ").capitalize(), f"{getattr(kkt, name):.1e}" if getattr(kkt, name) else 0)
        for name in CONDITIONS
    ]
    account = "exact" if kkt.solver == "exact" else f"{kkt.solver}, {kkt.status}, {kkt.iterations} iterations"
    yield Facts(f"KKT certificate: {'holds' if kkt.ok else 'fails'}", [*items, ("Solver", account)])
    if any(row.kind != "bound" for row in kkt.constraints):
        table = pd.DataFrame(kkt.constraints).set_index("name").rename_axis(None)
        yield Table("Constraints", table[["slack", "multiplier", "active"]])
