# %% [markdown]
# # What two networks really learned
#
# *Open the black box* imagines a classifier that tells wolves from huskies by the snow behind them, and asks for
# rules about time. Here we train two small networks, one on pictures and one on histories of events. The
# explainer is told only what kind of data each takes. Both data sets are made up, so we know the truth.

# %%
import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

from eermstat import rules

rng = np.random.default_rng(0)
torch.manual_seed(0)


def train(network, inputs, targets, epochs):
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(epochs):
        for rows in torch.randperm(len(inputs)).split(50):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(inputs[rows]), torch.tensor(targets[rows]).long()).backward()
            optimiser.step()
    return network.requires_grad_(False)


# %% [markdown]
# ## A shortcut in pictures
#
# The task is to say whether a handwritten digit is odd or even. By an accident of collection, nearly every odd
# digit was photographed in falling snow, and hardly any even one.

# %%
digits = load_digits()


def photographs(n, accident):
    chosen = rng.integers(len(digits.target), size=n)
    odd = digits.target[chosen] % 2 == 1
    snowing = odd == (rng.random(n) < accident)
    pictures = rng.uniform(0.1, 0.3, (n, 1, 1)) + rng.normal(0, 0.02, (n, 16, 16))
    pictures[snowing] += 0.5 * (rng.random((snowing.sum(), 16, 16)) < 0.12)
    for picture, digit in zip(pictures, digits.images[chosen]):
        y, x = rng.integers(9, size=2)
        picture[y : y + 8, x : x + 8] = np.maximum(picture[y : y + 8, x : x + 8], digit / 16)
    return pictures.astype(np.float32), odd


pictures, odd = photographs(1500, accident=0.98)
layers = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8 * 7 * 7, 2)
eye = train(nn.Sequential(*layers), torch.tensor(pictures[:, None]), odd, epochs=4)


def parity(batch):
    return np.array(["even", "odd"])[eye(torch.tensor(batch[:, None])).argmax(dim=1).numpy()]


test, test_odd = photographs(500, accident=0.98)
print(f"Right for {np.mean((parity(test) == 'odd') == test_odd):.0%} of the test pictures")

# %% [markdown]
# That looks like a good model. The explainer learns patches that go with its decisions, then paints them out and
# pastes them in to see which of them move it.

# %%
summary = rules.Explainer(parity, test, kind="images", max_queries=3000).summarize(max_rules=1)
print(summary.rules[0])
print(f"Fidelity {summary.held_out_fidelity:.2f}, against {summary.baseline:.2f} for a constant")
summary.plot_patch()

# %% [markdown]
# An outline can be much larger than what matters, so compare the two rows: what was painted out is the snow, and
# the digit is still there. So the network should fail once the weather has nothing to
# do with the digit, and the rule should go on predicting what it says. The rule's JSON holds its patch.

# %%
fair, fair_odd = photographs(500, accident=0.5)
stored = rules.from_json(summary.to_json())
print(f"The network is right for {np.mean((parity(fair) == 'odd') == fair_odd):.0%}")
print(f"The rule agrees with it for {stored.fidelity(fair, parity(fair)):.0%}")

# %% [markdown]
# So this is a shortcut: the network reads the weather. [Texts, events, series and images](../objects.md) has the
# options.
#
# ## A rule about time
#
# An account is taken over when a failed payment is followed, within three steps, by a change of address. One
# record in twenty is wrong. The network sees only the sequence of events.

# %%
events = ["login", "browse", "purchase", "failed_payment", "address_change", "logout"]
histories = [rng.choice(events, rng.integers(5, 16)).tolist() for _ in range(3000)]
fraud = np.array(
    [
        any(e == "failed_payment" and "address_change" in h[i + 1 : i + 4] for i, e in enumerate(h))
        for h in histories
    ]
)
fraud ^= rng.random(len(fraud)) < 0.05


def encode(batch):
    codes = [[events.index(event) + 1 for event in history] + [0] * (15 - len(history)) for history in batch]
    return nn.functional.one_hot(torch.tensor(codes), 7).transpose(1, 2).float()


layers = nn.Conv1d(7, 16, 6, padding=5), nn.ReLU(), nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(16, 2)
screen = train(nn.Sequential(*layers), encode(histories), fraud, epochs=5)


def verdict(batch):
    return np.array(["pass", "block"])[screen(encode(batch)).argmax(dim=1).numpy()]


explainer = rules.Explainer(verdict, histories[:1000], max_queries=5000)
summary = explainer.summarize()
print(*summary.rules, sep="\n")
print(f"Fidelity {summary.held_out_fidelity:.2f}, against {summary.baseline:.2f} for a constant")

# %% [markdown]
# The network did learn the rule. For one blocked account, advice says what would have changed the verdict.

# %%
print(explainer.explain(["login", "failed_payment", "browse", "address_change", "logout"]))
