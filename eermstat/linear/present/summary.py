"""What the summary of a fit says."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.inference.entropy import entropy
from eermstat.core.solve.certificate import CONDITIONS
from eermstat.formula import checking_once
from eermstat.linear.fit.coefficients import tests
from eermstat.linear.fit.record import OWN_PROGRAM, Fit
from eermstat.linear.fit.tables import printed
from eermstat.linear.present import patterns, shown, wording
from eermstat.linear.present.narrator import Narrator
from eermstat.linear.present.verdict import accounts
from eermstat.report import Facts, Note, Summary, Table
from eermstat.report.cells import format_value

MOST_SIGNAL_WEIGHTS = 12
LONGEST_FORMULA = 600
# The risk curve is shown this many nats below the knee, unless the fit itself is within the gap of that.
CURVE_STEPS = np.array([0.5, 2])
CURVE_GAP = 0.1


@checking_once()
def summarise(fit: Fit, alpha: float = 0.05, only: Any = None, drop: Any = None) -> Summary:
    sections = [
        _header(fit),
        _weights(fit, alpha, only, drop),
        *shown.few_levels(fit, alpha),
        _signal_weights(fit),
        _trade_off(fit),
        *_sources(fit),
        _bounds(fit),
        *_curve(fit),
        *_certificate(fit),
        Note(" ".join(Narrator(fit).technical())),
        Note(" ".join(wording.caveats(fit))),
    ]
    return Summary(f"EERM results: {fit.outcome.title}", sections)


def _header(fit: Fit) -> Facts:
    setup = fit.setup
    design = fit.design
    dropped = ", ".join(f"{count:,} ({reason})" for reason, count in setup.dropped.items() if count)
    if design.consulted:  # its first stage has used these rows
        dropped = dropped.replace("missing values", "no judgement")
    items: list[tuple[str, Any]] = [("Formula", _abridged(design.text)), ("Program", wording.program(fit))]
    if setup.terms:
        items.append(("With", ", ".join(setup.terms)))
    if zeros := _zeros(fit):
        items.append(("At zero", f"{len(zeros):,} of {setup.lasso_slopes:,} slopes, which are not listed"))
    if fit.survival is not None:
        items += [("Events", fit.survival.events), ("Concordance", fit.survival.concordance)]
    items += fit.outcome.facts()
    if design.left_out:
        items.append(("Left out of .", ", ".join(map(str, design.left_out))))
    if design.weights is not None:
        items.append(("Weights", str(design.weights)))
    if design.freq_weights is not None:
        items.append(("Frequencies", str(design.freq_weights)))
    explained = fit.outcome.explained_name + (" past known" if design.known else "")
    items += shown.facts(fit)
    figures: list[tuple[str, Any]] = [
        ("Rows used", fit.setup.nobs),
        ("Rows dropped", dropped or 0),
        ("Covariance", wording.covariance(fit)),
    ]
    figures += [
        ("Residual df", fit.setup.df_resid),
        (explained, fit.rsquared),
        ("Effective df", fit.df_effective),
    ]
    return Facts("", [*items[:2], *figures, *items[2:]])


def _abridged(formula: str) -> str:
    if len(formula) <= LONGEST_FORMULA:
        return formula
    head = formula[: LONGEST_FORMULA // 4]
    tail = formula[-LONGEST_FORMULA // 4 :]
    return f"{head.rpartition(' ')[0]} ... {tail.partition(' ')[2]}"


def _zeros(fit: Fit) -> list[str]:
    """The slopes that a lasso has removed."""
    return [
        name for name, weight in zip(fit.names, fit.point.params) if fit.setup.lasso_slopes and weight == 0
    ]


def _weights(fit: Fit, alpha: float, only: Any, drop: Any) -> Table:
    names = patterns.chosen(fit.names, only, drop)
    hidden = len(fit.names) - len(names)
    title = f"Weights, without {hidden:,} that only= or drop= hides" if hidden else ""
    unlisted = set() if only else {*shown.unlisted(fit), *_zeros(fit)}
    names = [name for name in names if name not in unlisted]

    def listed(table: pd.DataFrame) -> pd.DataFrame:
        return table if names == fit.names else table.loc[names]

    table = listed(tests(fit, alpha))
    erm = None if fit.erm is None else listed(tests(fit.erm))
    return printed(title, "coef", table, table if fit.is_plain_erm else erm, fit.df_tests, alpha)


def _signal_weights(fit: Fit) -> Facts:
    several = len(fit.users) > 1
    unlisted = set(shown.unlisted(fit))
    items: list[tuple[str, Any]] = [
        (f"{name} | {user}" if several else name, weight)
        for user, params in fit.signal_params.items()
        for name, weight in params.items()
        if name not in unlisted
    ]
    if (count := len(items)) > MOST_SIGNAL_WEIGHTS:
        items[MOST_SIGNAL_WEIGHTS - 1 :] = [
            (f"{count - MOST_SIGNAL_WEIGHTS + 1:,} more", "see signal_params")
        ]
    return Facts("The user's best guess at a prediction (signal weights)", items)


def _trade_off(fit: Fit) -> Table:
    fits = {"This fit": fit} if fit.erm is None else {"This fit": fit, "Plain ERM": fit.erm}
    rows = {}
    for label, each in fits.items():
        cond_var = fit.knee if each.is_plain_erm and each.infinite_weights else each.point.cond_var
        for at, user in enumerate(fit.user_names):
            rows[label if len(fit.users) == 1 else f"{label} | {user}"] = {
                "lam": each.point.lam[at],
                "risk": each.point.risk,
                "penalty": each.point.penalty,
                "cond var": cond_var[at],
                "entropy": entropy(cond_var[at]),
                "explainability": each.explainability[at],
                "signal R2": each.users[at].r2,
                "E*": each.e_star,
                "cond var with offset": each.users[at].total_cond_var,
            }
    is_idle = {"penalty": not fit.point.penalty, "cond var with offset": fit.design.offset is None}
    names = [name for name in next(iter(rows.values())) if not is_idle.get(name)]
    table = pd.DataFrame(
        np.array([[row[name] for name in names] for row in rows.values()]), list(rows), names
    )
    return Table("Trade-off", table, formats={"signal R2": ".3f", "E*": ".3f"})


def _sources(fit: Fit) -> Iterator[Facts]:
    """What is left of plain ERM's gain, and the two parts of each user's explainability."""
    if fit.is_plain_erm:
        return
    items: list[tuple[str, Any]] = [("Gain kept", fit.kept), ("Calibration slope", fit.calibration_slope)]
    items = [(name, round(value, 9)) for name, value in items if not np.isnan(value)]
    for user in accounts(fit):
        of_user = f" | {user.name}" if len(fit.users) > 1 else ""
        training, new, flattening = (
            np.round([fit.following[user.at], user.following, fit.flattening[user.at]], 9) + 0.0
        )
        if not np.isnan(flattening):
            items.append(
                (f"Following (new rows){of_user}", f"{format_value(training)} ({format_value(new)})")
            )
            items.append((f"Flattening{of_user}", flattening))
    yield Facts("", items)


def _bounds(fit: Fit) -> Table:
    bounds = fit.entropy_bounds
    low, high = np.transpose(bounds.conf_int)
    columns = {"bound": bounds.bound, "knee (ERM)": bounds.knee, "differential": bounds.differential}
    columns |= {
        "new rows": bounds.corrected,
        "[0.025": low,
        "0.975]": high,
    }
    return Table("Entropy given the signal, in nats", pd.DataFrame(columns, fit.user_names))


def _curve(fit: Fit) -> Iterator[Table]:
    """The curve is that of the paper's programs. A calibrated fit pays more for its entropy, and lies above it."""
    plain = fit.outcome.has_gaussian_curve and not fit.setup.terms and len(fit.users) == 1
    curve = fit.risk_curve
    if curve is None or not plain or fit.setup.form == OWN_PROGRAM or not np.isfinite(curve.knee):
        return
    own = float(fit.entropy[0])
    marks = {eta: "" for eta in curve.knee - CURVE_STEPS if abs(eta - own) > CURVE_GAP}
    if fit.is_plain_erm:
        marks[own] = "<- this fit, plain ERM"
    else:
        marks[curve.knee] = "plain ERM"
        marks[own] = "<- this fit's entropy" if fit.setup.calibrated else "<- this fit"
    etas = sorted(marks, reverse=True)
    risk = curve(etas)
    columns = {"eta": etas, "typical error": np.exp(etas), "risk": risk}
    columns |= {"times ERM's": risk / risk[0] if risk[0] else np.nan, "": [marks[eta] for eta in etas]}
    yield Table("Gaussian risk curve", pd.DataFrame(columns), index=False, formats={"times ERM's": ".2f"})


def _certificate(fit: Fit) -> Iterator[Facts | Table]:
    kkt = fit.kkt
    items = [
        (name.replace("_", " ").capitalize(), f"{getattr(kkt, name):.1e}" if getattr(kkt, name) else 0)
        for name in CONDITIONS
    ]
    account = "exact" if kkt.solver == "exact" else f"{kkt.solver}, {kkt.status}, {kkt.iterations} iterations"
    items.append(("Solver", account))
    if not np.isnan(kkt.polish):
        items.append(("Polish", f"{kkt.polish:.1e}" if kkt.polish else 0))
    yield Facts(f"KKT certificate: {'holds' if kkt.ok else 'fails'}", items)
    if any(row.kind != "bound" for row in kkt.constraints):
        table = pd.DataFrame(kkt.constraints).set_index("name").rename_axis(None)
        yield Table("Constraints", table[["slack", "multiplier", "active"]])
