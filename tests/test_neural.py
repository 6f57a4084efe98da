"""The penalty for PyTorch, against the exact linear fits and on rows that the network has not seen."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_friedman1
from torch import nn

import eermstat as es
from eermstat.neural import Surprise

torch.set_num_threads(1)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(512, 3))
Y = X @ [1, -0.5, 0.3] + 2 + RNG.normal(size=512)
U = 50 + 10 * (X[:, 0] + X[:, 1] ** 2 / 2 + RNG.normal(size=512))
V = X[:, 2] + RNG.normal(size=512)
DATA = pd.DataFrame(X, columns=list("abc")).assign(y=Y, z=X[:, 1] - Y, u=U, v=V)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def train(network, penalty, x, y, u, batch, epochs, rate, dtype=torch.float32):
    x, y, u = (torch.tensor(np.array(values), dtype=dtype) for values in (x, y, u))
    optimiser = torch.optim.Adam([*network.parameters(), *penalty.parameters()], lr=rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(batch):
            out = network(x[rows])
            loss = (out - y[rows].reshape(out.shape)).square().sum(1).mean() + penalty(out, u[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        schedule.step()
    return network


def weights(linear):
    return np.vstack([linear.bias.detach(), linear.weight.detach().T]).squeeze()


@pytest.mark.parametrize(("batch", "epochs", "rate"), [(8, 120, 0.004), (256, 400, 0.03)])
@pytest.mark.parametrize("form", [{"lam": 1}, {"eta": -1}])
def test_a_linear_network_reaches_the_primal_and_the_dual(form, batch, epochs, rate):
    exact = es.eerm("y ~ a + b + c | u", DATA).fit(**form)
    penalty = Surprise(**form)
    network = train(nn.Linear(3, 1), penalty, X, Y, U, batch, epochs, rate)
    np.testing.assert_allclose(weights(network), exact.params, atol=1e-3)
    assert penalty.lam == pytest.approx(exact.lam, rel=0.02)
    assert penalty.entropy == pytest.approx(exact.entropy, abs=0.02)
    assert penalty.signal_r2 == pytest.approx(exact.signal_r2, abs=0.02)


def test_several_outputs_and_aliased_columns_of_signal_in_double_precision():
    signal = np.column_stack([U + 1e9, V, U - V])
    network = nn.Linear(3, 2, dtype=torch.float64)
    train(network, Surprise(3, lam=2), X, DATA[["y", "z"]], signal, 256, 400, 0.03, torch.float64)
    exact = [es.eerm(f"{y} ~ a + b + c | u + v", DATA).fit(lam=2).params for y in "yz"]
    np.testing.assert_allclose(weights(network), np.transpose(exact), atol=1e-3)


def test_with_gaps_the_variance_is_that_of_the_rated_rows_and_the_risk_that_of_all():
    rated = np.arange(512) % 16 == 0  # a third of the batches have no rating
    design = np.column_stack([np.ones(512), X])
    signal = np.column_stack([np.ones(32), U[rated]])
    hidden = design[rated] - signal @ np.linalg.lstsq(signal, design[rated])[0]
    exact = np.linalg.solve(design.T @ design / 512 + hidden.T @ hidden / 32, design.T @ Y / 512)
    network = train(nn.Linear(3, 1), Surprise(), X, Y, np.where(rated, U, np.nan), 16, 100, 0.01)
    np.testing.assert_allclose(weights(network), exact, atol=5e-3)


def test_calibrated_it_follows_without_flattening():
    fitted = train(nn.Linear(3, 1), Surprise(lam=2, calibrate=True), X, Y, U, 256, 400, 0.03)
    predictions = fitted(torch.tensor(X, dtype=torch.float32)).detach().numpy()[:, 0]
    followed = np.corrcoef(predictions, U)[0, 1] ** 2
    model = es.eerm("y ~ a + b + c | u", DATA)
    assert np.polyfit(predictions, Y, 1)[0] == pytest.approx(1, abs=0.01)
    assert followed > model.fit(lam=0).signal_r2 + 0.05
    np.testing.assert_allclose(weights(fitted), model.fit(signal_r2=followed).params, atol=0.01)


def small_network():
    return nn.Sequential(nn.Linear(5, 32), nn.Tanh(), nn.Linear(32, 1))


@pytest.mark.parametrize(("level", "eta"), [(0, -1.5), (30, 0.5)])
def test_a_small_network_meets_eta_on_new_rows_whatever_the_level_of_the_response(level, eta):
    x, y = make_friedman1(6000, 5, noise=1, random_state=0)
    x = (x - 0.5) * 3
    y = y + level if level else (y - 14) / 5
    u = y + np.random.default_rng(1).normal(0, y.std(), 6000)
    network = train(small_network(), Surprise(eta=eta), x[:2000], y[:2000], u[:2000], 64, 40, 0.02)
    new = network(torch.tensor(x[2000:], dtype=torch.float32)).detach().numpy()[:, 0]
    assert es.measure(new, u[2000:]).corrected == pytest.approx(eta, abs=0.1)
    assert new.mean() == pytest.approx(y.mean(), abs=0.05 * y.std())


def test_a_slack_bound_costs_nothing():
    penalty = Surprise(eta=3)
    network = train(nn.Linear(3, 1), penalty, X, Y, U, 256, 300, 0.05)
    assert penalty.lam == 0
    np.testing.assert_allclose(
        weights(network), es.eerm("y ~ a + b + c | u", DATA).fit(lam=0).params, atol=1e-3
    )


def first_batch(dtype=torch.float32):
    return torch.tensor(Y, dtype=dtype, requires_grad=True), torch.tensor(U, dtype=torch.float32)


EXPECTED = Y.var() * (1 - np.corrcoef(Y, U)[0, 1] ** 2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_any_precision_gives_the_conditional_variance(dtype):
    out, signal = first_batch(dtype)
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        value = Surprise(lam=3).to(dtype)(out, signal)
    value.backward()
    assert value.item() == pytest.approx(3 * EXPECTED, rel=2e-3) and out.grad.dtype == dtype


@pytest.mark.parametrize("form", [{"eta": 0}, {"calibrate": True}])
def test_it_runs_on_a_device_from_which_nothing_can_be_read_back(form):
    with torch.device("meta"):
        penalty = Surprise(**form)
    for _ in range(3):
        assert penalty(torch.empty(16, 2, device="meta", requires_grad=True), torch.zeros(16)).is_meta


@pytest.mark.parametrize("form", [{"eta": -1}, {"calibrate": True}])
def test_it_compiles_to_one_graph_with_the_same_values(form):
    plain = Surprise(**form)
    compiled = torch.compile(Surprise(**form), backend="aot_eager", fullgraph=True)
    for _ in range(4):
        found = []
        for penalty in (plain, compiled):
            out, signal = first_batch()
            value = penalty(out, signal)
            found.append(torch.cat([value.detach()[None], torch.autograd.grad(value, out)[0]]))
        torch.testing.assert_close(*found)
    assert found[0][0] > 0


def test_its_state_is_saved_and_evaluation_leaves_it_alone():
    out, signal = first_batch()
    trained = Surprise()
    trained(out, signal)
    restored = Surprise().eval()
    restored.load_state_dict(trained.state_dict())
    assert restored(out + 5, signal).item() == pytest.approx(EXPECTED + 25, rel=1e-4)
    assert restored(out, signal).item() == pytest.approx(EXPECTED, rel=1e-4)
    assert restored(out, signal * np.nan).item() == 0


@pytest.mark.parametrize("options", [{"lam": 1, "eta": 0}, {"eta": 0, "calibrate": True}, {"lam": -1}])
def test_bad_options_are_refused(options):
    with pytest.raises(es.EERMError):
        Surprise(**options)


def test_a_signal_of_the_wrong_shape_is_refused():
    with pytest.raises(es.DataError, match=r"shape \(512, 2\)"):
        Surprise(2)(*first_batch())


def test_nothing_else_imports_pytorch():
    script = "import sys, eermstat as es; es.eerm, es.rules, es.estimators, es.tree; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
