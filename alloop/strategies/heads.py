"""Strategies that fit a small head of their own on the reference's activations and true labels."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from alloop.errors import counted
from alloop.numerics import in_double, log_softmax
from alloop.seeds import seeded
from alloop.signals.batch import RowBuffer, Signals, class_task, rows_at_once
from alloop.signals.reference import ReferenceNeeds
from alloop.strategies.base import Layered, Reduce
from alloop.strategies.context import Context
from alloop.strategies.dropout import mean_entropy, variance
from alloop.strategies.geometry import narrowed
from alloop.strategies.idle import warn_if_set
from alloop.tasks.base import Task, Trait

_BATCH = 128
_MIN_STEPS = 300
_MOST_DRAWN = 2**24  # weights of all passes together
_PRIOR = 4.0  # the standard deviation of each Bayesian weight, and so about that of a logit

Transform = Callable[[Tensor], Tensor]


class FittedHead(Layered):
    def reference_needs(self) -> ReferenceNeeds:
        return ReferenceNeeds(kept=self.layers, labels=True)


class SecondOpinion(FittedHead):
    """How likely a second head, trained on the reference, is to deny the model's answer.

    Our own method. It reads the model's own activations, so it gains over `deepgini` only where the model
    is underfitted. `cross-check` does not depend on that.
    """

    name = "second-opinion"
    hidden: PositiveInt = 256
    epochs: PositiveInt = 5

    def prepare(self, context: Context) -> Reduce:
        points = context.reference.activations(self.layers)
        targets = context.reference.targets
        if self.epochs * math.ceil(len(points) / _BATCH) < _MIN_STEPS:
            labels = counted(len(points), "label")
            reason = f"the head trains for at least {_MIN_STEPS} steps, which is more on {labels}."
            warn_if_set(self, "epochs", reason)
        head = trained_head(points, targets, context.task.width, self.hidden, self.epochs, context.rng)

        def denial(signals: Signals) -> Tensor:
            log_probs = log_softmax(head(signals.activations(self.layers)))
            of_prediction = log_probs.gather(1, signals.predictions[:, None])[:, 0]
            return -of_prediction.expm1()

        return denial


class BayesianHead(FittedHead):
    """The uncertainty of a variational last layer fitted on the reference. Needs no dropout.

    Byun et al. 2019, "Input Prioritization for Testing Neural Networks".
    """

    name = "bayesian-head"
    revision = 2
    requires = (Trait.ONE_CLASS, Trait.CLASS_SET, Trait.NUMBERS)
    passes: int = Field(100, ge=2)

    def prepare(self, context: Context) -> Reduce:
        task = context.task
        targets = context.reference.targets
        points = narrowed(context.reference.activations(self.layers))
        scale = _scaler(points)
        units = task.scales(targets)

        def with_bias(values: Tensor) -> Tensor:
            return F.pad(scale(values) / math.sqrt(points.shape[1]), (0, 1), value=1.0)

        with _learning(context.rng):
            if Trait.NUMBERS in task.traits:
                mean, std = _fit_linear(with_bias(points), targets)
            else:
                mean, std = _fit_variational(with_bias, points, targets, task)
            sample = _sampling(mean, std, self.passes)

        def uncertainty(inputs: Tensor) -> Tensor:
            samples = sample(inputs)
            if Trait.NUMBERS in task.traits:
                return variance(samples, units)
            with_classes = class_task(task)
            return with_classes.pool_choices(mean_entropy(with_classes.choices(samples)), samples[:, 0])

        def reduce(signals: Signals) -> Tensor:
            inputs = with_bias(narrowed(signals.activations(self.layers)))
            scores = RowBuffer(len(inputs))
            for part in inputs.split(rows_at_once(self.passes * task.width)):
                scores.extend(uncertainty(part))
            return scores.values

        return reduce


def trained_head(
    points: Tensor, targets: Tensor, classes: int, hidden: int, epochs: int, rng: np.random.Generator
) -> Transform:
    """What maps points (n, units) to logits (n, classes), by a network of one hidden layer."""
    scale = _scaler(points)
    with _learning(rng):
        head = nn.Sequential(
            nn.Linear(points.shape[1], hidden), nn.ReLU(), nn.Dropout(0.3), nn.Linear(hidden, classes)
        ).to(points.device)

        def loss(rows: Tensor) -> Tensor:
            return F.cross_entropy(head(scale(points[rows])), targets[rows])

        _minimise(loss, head.parameters(), len(points), epochs, lr=2e-3)
    head.eval().requires_grad_(False)
    return lambda values: head(scale(values))


def _sampling(mean: Tensor, std: Tensor, passes: int) -> Transform:
    """Maps inputs (n, units) to outputs (n, passes, width) under Gaussian weights (width, units)."""
    if passes * mean.numel() <= _MOST_DRAWN:
        weights = mean + std * torch.randn(passes, *mean.shape, device=mean.device)
        return lambda inputs: F.linear(inputs, weights.flatten(0, 1)).unflatten(1, (passes, -1))
    # Too many weights to keep. Each output is Gaussian as well, so the outputs are drawn instead.
    noise = torch.randn(passes, len(mean), device=mean.device)
    variances = std.square()

    def sample(inputs: Tensor) -> Tensor:
        spread = F.linear(inputs.square(), variances).sqrt()
        return F.linear(inputs, mean)[:, None] + spread[:, None] * noise

    return sample


def _scaler(points: Tensor) -> Transform:
    """Centres, and divides all units by one number, so that nearly dead ones are not blown up."""
    mean = points.mean(0)
    spread = float(points.var(0, correction=0).mean().sqrt()) or 1.0
    return lambda values: (values - mean) / spread


@contextmanager
def _learning(rng: np.random.Generator) -> Iterator[None]:
    """Seeded, and with gradients whatever the caller's mode."""
    with seeded(rng.integers(2**31)), torch.inference_mode(False), torch.enable_grad():
        yield


def _minimise(loss: Transform, parameters: Iterable[Tensor], count: int, epochs: int, lr: float) -> None:
    """Adam on random batches of rows. No Trainer: prioritizing does without Lightning."""
    batches_per_epoch = math.ceil(count / _BATCH)
    steps = max(_MIN_STEPS, epochs * batches_per_epoch)
    optimizer = torch.optim.Adam(parameters, lr, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, steps, pct_start=0.15)
    batches: list[Tensor] = []
    for _ in range(steps):
        if not batches:
            batches = list(torch.randperm(count).tensor_split(batches_per_epoch))
        optimizer.zero_grad()
        loss(batches.pop()).backward()
        optimizer.step()
        schedule.step()


def _fit_variational(
    with_bias: Transform, points: Tensor, targets: Tensor, task: Task
) -> tuple[Tensor, Tensor]:
    """The means and deviations of Gaussian weights that maximise a linear layer's evidence lower bound."""
    mean = torch.zeros(task.width, points.shape[1] + 1, device=points.device, requires_grad=True)
    log_std = torch.full_like(mean, -1.0, requires_grad=True)

    def loss(rows: Tensor) -> Tensor:
        inputs = with_bias(points[rows])
        variances = (2 * log_std).exp()
        # Sampling the logits has less noise than sampling the weights.
        spread = (inputs.square() @ variances.T).sqrt()
        logits = inputs @ mean.T + spread * torch.randn_like(spread)
        divergence = ((variances + mean.square()) / (2 * _PRIOR**2) - log_std).sum()
        return task.losses(logits, targets[rows]).mean() + divergence / len(points)

    _minimise(loss, [mean, log_std], len(points), epochs=5, lr=0.1)
    return mean.detach(), log_std.detach().exp()


def _fit_linear(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The same for a linear layer with Gaussian noise, where the best fit has a closed form."""
    gram = in_double(inputs.T @ inputs)
    columns = targets.reshape(len(targets), -1).T
    means, deviations = zip(*(_fit_output(inputs, gram, column) for column in columns), strict=True)
    return torch.cat(means), torch.cat(deviations)


def _fit_output(inputs: Tensor, gram: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each output has a noise of its own."""
    unit = float(targets.std(correction=0)) or 1.0
    standardised = (targets - targets.mean()) / unit
    moments = in_double(inputs.T @ standardised)
    noise = 1.0
    for _ in range(5):  # the noise and the weights, each from the other
        precision = gram / noise + torch.eye(len(gram), device=gram.device) / _PRIOR**2
        mean = torch.linalg.solve(precision, moments / noise).float().to(inputs.device)
        variances = 1 / precision.diag()
        squared_error = float((inputs @ mean - standardised).square().mean())
        noise = max(1e-4, squared_error + float(gram.diag() @ variances) / len(inputs))
    return unit * mean[None], unit * variances.sqrt().float().to(inputs.device)[None]
