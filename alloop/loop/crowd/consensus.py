"""The label that should stand on each disputed item, for each kind of label."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from alloop.data.dataset import Id
from alloop.loop.crowd import dawid_skene
from alloop.loop.crowd.opinions import Opinion
from alloop.loop.crowd.votes import Poll, Voter, Votes, as_numbers, spreads
from alloop.numerics import to_numpy
from alloop.tasks.base import ClassTask, Label, Task, Trait

_DIGITS = 4  # of a confidence. Beyond them it is a tie, which the earliest vote wins
_MODEL = Voter("model", is_data=True)
_ITERATIONS = 30
_NOISE_PRIOR = 5.0  # how many votes' worth an annotator's variance is drawn towards the team's
_LEAST_VARIANCE = 1e-12
_DEGREES = 4  # of Student's t, under which a slipped decimal point counts for little


class Verdict(NamedTuple):
    label: Label
    confidence: float


def decide(task: Task, polls: Iterable[Poll], opinions: Mapping[Id, Opinion]) -> dict[Id, Verdict]:
    """For the disputed ones of `polls`. The others show how far each annotator and the model can be trusted."""
    polls = [poll for poll in polls if len(poll.votes) > 1 or (poll.votes and poll.id in opinions)]
    if not any(poll.is_disputed for poll in polls):
        return {}
    if task.traits & {Trait.ONE_CLASS, Trait.CLASS_SET}:
        assert isinstance(task, ClassTask)
        return _of_classes(task, Votes.of(polls), opinions)
    if Trait.NUMBERS in task.traits:
        return _of_numbers(task, polls, opinions)
    return {poll.id: _by_count(poll) for poll in polls if poll.is_disputed}


def _by_count(poll: Poll) -> Verdict:
    label = poll.plurality()
    return Verdict(label, poll.labels.count(label) / len(poll.votes))


def _of_classes(task: ClassTask, votes: Votes, opinions: Mapping[Id, Opinion]) -> dict[Id, Verdict]:
    """The likeliest of the labels that were voted for."""
    choices, options = task.choices(torch.zeros(task.width)).shape
    chosen = to_numpy(task.encode(votes.labels).long()).reshape(-1, choices)
    ruled = to_numpy(task.encode(votes.rulings).long()).reshape(-1, choices)
    truth = dawid_skene.posterior(votes, chosen, ruled, options, _belief(task, votes, opinions))
    chances = truth[votes.item[:, None], np.arange(choices), chosen]
    scores = np.log(np.maximum(chances, np.finfo(chances.dtype).tiny)).sum(1, dtype=float)
    verdicts = {}
    for poll, start in zip(votes.polls, votes.starts.tolist(), strict=True):
        if poll.is_disputed:
            own = scores[start : start + len(poll.votes)]
            best = int((own - own.max()).round(_DIGITS).argmax())
            verdicts[poll.id] = Verdict(poll.labels[best], round(float(np.exp(own[best])), _DIGITS))
    return verdicts


def _belief(task: ClassTask, votes: Votes, opinions: Mapping[Id, Opinion]) -> dawid_skene.Belief | None:
    judged = {item: opinions[poll.id] for item, poll in enumerate(votes.polls) if poll.id in opinions}
    if not judged:
        return None
    outputs = torch.stack([opinion.outputs for opinion in judged.values()])
    probabilities = to_numpy(task.choices(outputs).exp().float())
    weights = np.array([opinion.weight for opinion in judged.values()])
    return dawid_skene.Belief(np.array(list(judged)), probabilities, weights)


def _of_numbers(task: Task, polls: list[Poll], opinions: Mapping[Id, Opinion]) -> dict[Id, Verdict]:
    """A mean weighted by precision, with the model as one more voter. It stays within people's votes."""
    votes = Votes.of(_with_model(task, poll, opinions.get(poll.id)) for poll in polls)
    values = as_numbers(votes.labels)
    scale = spreads(values)
    rulings = as_numbers(votes.rulings, values.shape[1])
    means = _weighted_means(votes, values / scale, rulings / scale) * scale
    verdicts = {}
    for poll, mean in zip(polls, means, strict=True):
        if poll.is_disputed:
            own = as_numbers(poll.labels)
            value = mean.clip(own.min(0), own.max(0))
            scatter = float(np.mean(((own - value) / scale) ** 2))
            label = task.check(value.reshape(np.shape(poll.labels[0])).tolist())
            verdicts[poll.id] = Verdict(label, round(1 / (1 + scatter), _DIGITS))
    return verdicts


def _with_model(task: Task, poll: Poll, opinion: Opinion | None) -> Poll:
    if opinion is None:
        return poll
    [prediction] = task.decode(task.predict(opinion.outputs[None]))
    return poll._replace(votes=poll.votes | {_MODEL: prediction})


def _weighted_means(votes: Votes, values: np.ndarray, rulings: np.ndarray) -> np.ndarray:
    """(items, outputs). Each voter has a variance for each output, found by expectation-maximisation."""
    is_person = np.array([voter != _MODEL for voter in votes.voters])[votes.voter]
    counts = np.bincount(votes.voter)[:, None]
    is_open = ~votes.is_ruled[:, None]
    means = pd.DataFrame(values).groupby(votes.item).median().to_numpy(copy=True)
    means[votes.is_ruled] = rulings
    squares = (values - means[votes.item]) ** 2
    trust = np.ones_like(values)
    for _ in range(_ITERATIONS):
        errors = trust * squares
        team = errors[is_person].mean(0) + _LEAST_VARIANCE
        variances = ((votes.by_voter(errors) + _NOISE_PRIOR * team) / (counts + _NOISE_PRIOR))[votes.voter]
        trust = (_DEGREES + 1) / (_DEGREES + squares / variances)
        precisions = votes.by_item(trust / variances)
        means = np.where(is_open, votes.by_item(trust / variances * values) / precisions, means)
        squares = (values - means[votes.item]) ** 2 + (is_open / precisions)[votes.item]
    return means
