"""EERM for PyTorch: a penalty to add to the loss in your own training loop. It needs the extra ``torch``."""

import math
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin

from eermstat.errors import DataError, EERMError
from eermstat.inputs import arguments

MAX_LAM = 1e6
_WINDOW = 1 / 30  # the running moments cover about this share of the ratings so far
_LEAST_WINDOW = 256  # ratings
_MOST_BATCHES = 32  # between updates of the moments, which would otherwise cost more than the penalty
_RIDGE = 1e-5  # on the signal's correlations, so that its columns may be aliased
_TINY = 1e-30
_FIRST_STEP = 0.05  # of the ascent in ln(1 + lam)
_LONGEST_STEP = 20  # times the usual one, for a batch of outliers
_STEADY_STEPS = 100  # after about this many, the ascent's steps shrink


class Surprise(LazyModuleMixin, nn.Module):
    """``lam`` times the variance of a network's outputs given a person's signal.

    Call it with a batch's outputs and signal, and add the result to the loss. The person's guess is a line in the
    signal. Running moments keep that line near the outputs at any scale, and the module's parameters correct it,
    so give them to the optimiser too. In ``eval()`` mode nothing is updated.

    Parameters
    ----------
    signal_columns : int
        The signal's columns, all numbers. A row with NaN in any of them is one that the person did not rate.
    lam : float, default 1
        The price of conditional variance, beside a loss that is a mean over rows. Those of several outputs add up.
    eta : float, optional
        In place of ``lam``: the most that the entropy may be, in nats. ``lam`` then moves until it is met.
    calibrate : bool
        Follow the signal without flattening: only the *share* of the outputs' variance that the signal leaves
        unexplained is lowered. For class logits, pass ``out - out.mean(1, keepdim=True)``, as a shift of all of
        them changes no prediction.

    Attributes
    ----------
    lam, cond_var, entropy, signal_r2 : float
        On the recent batches.

    Examples
    --------
    >>> x = torch.linspace(-1, 1, 64)[:, None]
    >>> network, penalty = nn.Linear(1, 1), Surprise(signal_columns=1, lam=1)
    >>> optimiser = torch.optim.SGD([*network.parameters(), *penalty.parameters()], lr=0.1)
    >>> for _ in range(300):
    ...     out = network(x)
    ...     loss = (out - 3 * x).square().mean() + penalty(out, x.abs())
    ...     optimiser.zero_grad()
    ...     loss.backward()
    ...     optimiser.step()
    >>> round(network.weight.item(), 2)  # this signal tells nothing, so the slope is 3 / (1 + lam)
    1.5
    """

    multiplier: Tensor
    counts: Tensor
    means: Tensor
    covariance: Tensor

    def __init__(
        self,
        signal_columns: int = 1,
        lam: float | None = None,
        *,
        eta: float | None = None,
        calibrate: bool = False,
    ) -> None:
        super().__init__()
        self.signal_columns = arguments.whole_number("signal_columns", signal_columns, 0, 1_000)
        self.calibrate = arguments.flag("calibrate", calibrate)
        self.eta = None if eta is None else arguments.number("eta", eta, -30)
        if eta is not None and (lam is not None or calibrate):
            raise EERMError(
                "eta chooses lam itself, and is met by flattening; give it without lam or calibrate."
            )
        start = 0.0 if eta is not None else 1.0 if lam is None else arguments.number("lam", lam, 0)
        self.register_buffer("multiplier", torch.tensor(start))
        self.register_buffer("counts", torch.zeros(3, dtype=torch.long))  # of batches, rows and rated rows
        self.register_buffer("rated_share", torch.tensor(1.0))
        self.register_buffer("unexplained_share", torch.tensor(0.0))
        # The first batch sets the sizes of these. The moments are those of the signal and the outputs, side by side.
        self.correction = nn.UninitializedParameter()
        for name in ("means", "covariance", "shift", "stretch", "line"):
            self.register_buffer(name, nn.UninitializedBuffer())
        self._batches: list[Tensor] = []
        self._squares: list[Tensor] = []
        self._calls = 0

    def initialize_parameters(self, out: Tensor, signal: Tensor) -> None:
        """PyTorch calls this before the first batch."""
        if not self.has_uninitialized_params():
            return
        columns = self.signal_columns
        outputs = out.shape[1:].numel()
        shapes = {
            "means": (columns + outputs,),
            "covariance": (columns + outputs, columns + outputs),
            "shift": (columns + 1,),
            "stretch": (columns, columns + 1),
            "line": (columns + 1, outputs),
            "correction": (columns + 1, outputs),
        }
        self.to(out.device, torch.promote_types(out.dtype, torch.float32))
        with torch.no_grad():
            for name, shape in shapes.items():
                getattr(self, name).materialize(shape)
                getattr(self, name).zero_()
            self.shift[0] = 1

    def forward(self, out: Tensor, signal: Tensor) -> Tensor:
        """The penalty for a batch. Both arguments have a row for each case."""
        device = out.device.type
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            with torch.autocast(device, enabled=False):
                return self.forward(out, signal)
        rows = len(out)
        if len(signal) != rows or signal.numel() != rows * self.signal_columns:
            raise DataError(
                f"the signal must have shape ({rows}, {self.signal_columns}), not {tuple(signal.shape)}."
            )
        out = (out if out.ndim == 2 else out.reshape(rows, -1)).to(self.line)
        signal = signal.detach().reshape(rows, self.signal_columns).to(out)
        if self.training:
            self._observe(signal, out)

        # A column of ones, and the standardised signal. A gap spreads along its row, which then becomes zeros.
        design = torch.addmm(self.shift, signal, self.stretch).nan_to_num_(0, 0, 0)
        rated = design[:, :1]
        line = self.line + self.correction
        squares = nn.functional.mse_loss(out * rated, design @ line, reduction="sum")
        if not self.training:
            return squares * self.multiplier / rated.sum().clamp(min=1)
        if self.eta is not None:
            self._squares.append(squares.detach())
        if self.calibrate:  # take away the pull towards flatter outputs, and leave the value as it is
            total = nn.functional.mse_loss(out * rated, rated @ line[:1], reduction="sum")
            squares = torch.addcmul(squares, self.unexplained_share, total - total.detach(), value=-1)
        # Over the ratings that a batch has on average, and not its own, which keeps the mean unbiased.
        return squares * (self.multiplier / (rows * self.rated_share))

    @property
    def lam(self) -> float:
        return float(self.multiplier)

    @property
    def cond_var(self) -> float:
        return float(self._total_variance() * self.unexplained_share)

    @property
    def entropy(self) -> float:
        return float(torch.tensor(self.cond_var).log() / 2)

    @property
    def signal_r2(self) -> float:
        return 1 - float(self.unexplained_share)

    def _total_variance(self) -> Tensor:
        return self.covariance.diagonal()[self.signal_columns :].sum()

    def _observe(self, signal: Tensor, out: Tensor) -> None:
        """Update the running state from the batches so far: at first after each, and later after every few."""
        self._batches.append(torch.cat([signal, out.detach()], 1))
        if not torch.compiler.is_compiling():  # compiled code cannot count its calls, and updates at each
            self._calls += 1
            if len(self._batches) < min(self._calls * _WINDOW, _MOST_BATCHES):
                return
        joint = torch.cat(self._batches)
        self._update_moments(joint, len(self._batches))
        self._update_line()
        if self._squares:
            self._ascend(torch.stack(self._squares) * len(self._batches) / (len(joint) * self.rated_share))
        self._batches.clear()
        self._squares.clear()

    def _update_moments(self, joint: Tensor, batches: int) -> None:
        rated = joint.isfinite().all(1, keepdim=True)
        count = rated.sum()
        self.counts = self.counts + torch.stack(
            [count.new_full((), batches), count.new_full((), len(joint)), count]
        )
        ratings = self.counts[2].clamp(min=1)
        self.rated_share = ratings.to(joint) / self.counts[1]
        weight = count.to(joint) / torch.maximum(ratings * _WINDOW, ratings.clamp(max=_LEAST_WINDOW))
        weight = weight.clamp(max=1)
        count = count.clamp(min=1)
        move = torch.where(rated, joint - self.means, 0).sum(0) / count
        spread = torch.where(rated, joint - self.means - move, 0)
        within = spread.T @ spread / count
        self.covariance = self.covariance.lerp(within + (1 - weight) * torch.outer(move, move), weight)
        self.means = self.means + weight * move

    def _update_line(self) -> None:
        """Regress the outputs on the standardised signal, by the running moments."""
        columns = self.signal_columns
        variances = self.covariance.diagonal()[:columns]
        inverse_sd = torch.where(variances > _TINY, variances.rsqrt(), 0)
        correlations = self.covariance[:columns, :columns] * torch.outer(inverse_sd, inverse_sd)
        cross = self.covariance[:columns, columns:] * inverse_sd[:, None]
        ridge = torch.diag(torch.full_like(variances, _RIDGE))
        slopes = torch.linalg.solve_ex(correlations + ridge, cross).result
        self.line = torch.cat([self.means[None, columns:], slopes])
        self.shift = nn.functional.pad(-self.means[:columns] * inverse_sd, (1, 0), value=1.0)
        self.stretch = nn.functional.pad(torch.diag(inverse_sd), (1, 0))
        self.unexplained_share = (1 - (slopes * cross).sum() / (self._total_variance() + _TINY)).clamp(0, 1)

    def _ascend(self, variances: Tensor) -> None:
        """Raise ``lam`` while the conditional variance is above its bound, and lower it while it is below."""
        bound = math.exp(2 * (self.eta or 0.0))
        usual = (self._total_variance() * self.unexplained_share).clamp(min=bound)
        excess = ((variances - bound) / usual).clamp(max=_LONGEST_STEP).sum()
        step = _FIRST_STEP / (1 + self.counts[0].to(excess) / _STEADY_STEPS) ** 0.75
        self.multiplier = (self.multiplier.log1p() + step * excess).expm1().clamp(0, MAX_LAM)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow ``to``, ``half`` and their like, but never below single precision, which the moments need."""

        def at_least_single(tensor: Tensor) -> Tensor:
            converted = fn(tensor)
            return (
                tensor.to(converted.device)
                if converted.dtype in (torch.float16, torch.bfloat16)
                else converted
            )

        return super()._apply(at_least_single, recurse)
