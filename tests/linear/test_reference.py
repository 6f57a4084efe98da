"""Agreement with 50-digit arithmetic, with R, and with NIST's certified values."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es


def cases(shared, name):
    return json.loads((shared / "expected" / name).read_text())


@pytest.mark.parametrize("solver", [None, "exact"])
def test_every_form_agrees_with_50_digit_arithmetic(shared, solver):
    for case in cases(shared, "eerm.json"):
        data = pd.read_csv(shared / "data" / case["data"])
        res = es.eerm(case["formula"], data, weights=case["weights"]).fit(
            **case["fit"], solver=solver, cov_type="HC1"
        )
        rtol = 1e-5 if case["fit"].get("lam") == "e_star" else 1e-7
        for name in case.keys() - {"data", "formula", "weights", "fit"}:
            found = res.entropy_bounds.knee if name == "knee" else getattr(res, name)
            assert_allclose(
                found, case[name], rtol, 1e-9, err_msg=f"{name} of {case['formula']} {case['fit']}"
            )
        assert res.kkt.ok and res.kkt.worst < 1e-8


def as_r_names(name):
    name = re.sub(r"(poly\(.*\))\[(\d+)\]", lambda found: f"{found[1]}{int(found[2]) + 1}", name)
    return re.sub(r"\[(?:T\.)?(.*?)\]", r"\1", name).replace("Intercept", "(Intercept)")


def test_plain_erm_agrees_with_r(shared):
    for case in cases(shared, "r_formulas.json"):
        data = pd.read_csv(shared / "data" / "r" / f"{case['data']}.csv")
        model = es.eerm(f"{case['formula']} | 1", data, family=case["family"], weights=case["weights"])
        robust, plain = model.fit(lam=0, cov_type="HC1"), model.fit(lam=0, cov_type="nonrobust")
        found = {"params": robust.params, "bse_nonrobust": plain.bse, "bse_hc1": robust.bse}
        if case["family"] == "gamma":  # R's sandwich has the expected information, and ours the observed
            del found["bse_hc1"]
        rtol = 1e-8 if case["family"] == "gaussian" else 1e-6
        for name, values in found.items():
            assert_allclose(
                values.rename(as_r_names)[case["names"]], case[name], rtol, err_msg=case["formula"]
            )
        assert robust.nobs == case["nobs"]
        assert list(robust.params.index[robust.params.isna()]) == case["aliased"]
        assert_allclose(robust.predict(data.iloc[case["predict_rows"]]), case["predict"], rtol)


def powers(degree):
    return " + ".join(["x", *(f"I(x^{power})" for power in range(2, degree + 1))])


NIST = {
    "Norris": "x",
    "Pontius": powers(2),
    "NoInt1": "0 + x",
    "NoInt2": "0 + x",
    "Filip": powers(10),
    "Longley": "x + x2 + x3 + x4 + x5 + x6",
    **{f"Wampler{number}": powers(5) for number in range(1, 6)},
}


@pytest.mark.parametrize("name", NIST)
def test_weights_and_errors_have_nists_digits(shared, name):
    text = (shared / "data" / "nist" / f"{name}.dat").read_text()
    params, errors = np.array(re.findall(r"^\s*B\d+\s+(\S+)\s+(\S+)", text, re.MULTILINE), dtype=float).T
    rows = [line.split() for line in text.rsplit("Data:", 1)[1].splitlines()[1:] if line.strip()]
    data = pd.DataFrame(rows, dtype=float).rename(columns=lambda at: ["y", "x"][at] if at < 2 else f"x{at}")
    res = es.eerm(f"y ~ {NIST[name]} | 1", data).fit(lam=0, cov_type="nonrobust")
    assert_allclose(res.params, params, 10**-5.5 if name == "Wampler5" else 1e-7)
    assert_allclose(res.bse, errors, 1e-6, atol=1e-8 * (errors.max() == 0))
