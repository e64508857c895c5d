import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import alloop
from alloop import AlloopError
from alloop.data.convert import as_inputs
from alloop.models.networks import CNN
from alloop.signals import sampler
from alloop.signals.batch import Needs
from alloop.signals.scorer import Scorer
from alloop.tasks.classification import Classification


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.inner, self.head = nn.Linear(16, 8), nn.Linear(8, 8), nn.Linear(8, 3)
        self.norm, self.drop = nn.BatchNorm1d(8), nn.Dropout(0.3, inplace=True)

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.norm(x + self.drop(self.inner(x))).relu_())


class Functional(Residual):
    def forward(self, x):
        return self.head(F.dropout(self.stem(x), 0.4, self.training))


class OnlyInTraining(Residual):
    def forward(self, x):
        x = self.norm(self.stem(x))
        return self.head(F.dropout(x, 0.4) if self.training else x)


class Untraceable(Residual):
    def forward(self, x):
        self.last = x
        return super().forward(x if x.sum() > -1e9 else -x)


class Transformer(nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        self.batch_first, self.head = batch_first, nn.Linear(4, 3)
        self.block = nn.TransformerEncoderLayer(4, 2, 8, 0.3, batch_first=batch_first)

    def forward(self, x):
        x = x.unflatten(1, (4, 4))
        return self.head(self.block(x).mean(1) if self.batch_first else self.block(x.transpose(0, 1)).mean(0))


class SteadyAttention(Transformer):
    """Its attention has no dropout, and ignores the last position."""

    def __init__(self, norm_first=False):
        super().__init__()
        self.block.norm_first = norm_first
        self.block.self_attn.dropout = 0.0

    def forward(self, x):
        x = x.unflatten(1, (4, 4))
        padding = (x[:, :, 0] > -1e9).cumsum(1) == 4
        return self.head(self.block(x, src_key_padding_mask=padding).mean(1))


class Attention(nn.Module):
    """Its only dropout is on the attention weights."""

    def __init__(self):
        super().__init__()
        self.attention, self.head = nn.MultiheadAttention(4, 2, 0.4, batch_first=True), nn.Linear(4, 3)

    def forward(self, x):
        x = x.unflatten(1, (4, 4))
        return self.head(self.attention(x, x, x)[0].mean(1))


class ScaledDotProduct(Attention):
    def forward(self, x):
        x = x.unflatten(1, (4, 4))
        return self.head(
            F.scaled_dot_product_attention(x, x, x, dropout_p=0.4 * self.training, is_causal=True)[:, -1]
        )


def channels():
    layers = nn.Unflatten(1, (1, 4, 4)), nn.Conv2d(1, 6, 2), nn.Dropout2d(0.4), nn.Flatten(), nn.Linear(54, 3)
    return nn.Sequential(*layers)


MODULES = {
    "cnn": (lambda: CNN((16,), 3), "folded"),
    "functional": (Functional, "folded"),
    "residual": (Residual, "prefix"),
    "only in training": (OnlyInTraining, "folded"),
    "untraceable": (Untraceable, "plain"),
    "transformer": (Transformer, "prefix"),
    "sequence first": (lambda: Transformer(False), "prefix"),
    "steady attention": (SteadyAttention, "prefix"),
    "norm first": (lambda: SteadyAttention(True), "prefix"),
    "attention": (Attention, "prefix"),
    "scaled dot product": (ScaledDotProduct, "prefix"),
    "channels": (channels, "prefix"),
    "alpha": (
        lambda: nn.Sequential(nn.Linear(16, 8), nn.SELU(), nn.AlphaDropout(0.2), nn.Linear(8, 3)),
        "prefix",
    ),
}
X = 2 * torch.randn(7, 16, generator=torch.Generator().manual_seed(0))


def build(name):
    torch.manual_seed(0)
    return MODULES[name][0]()


def samples(module, passes, batch_size=None):
    parts = []
    scorer = Scorer(module, as_inputs(X), Classification((0, 1, 2)), batch_size)
    scorer.scan(np.arange(len(X)), Needs(passes=passes), 0, lambda signals: parts.append(signals.samples))
    return torch.cat(parts)


@pytest.mark.parametrize("name", MODULES)
def test_samples_are_distributed_as_torchs_own_dropout(name):
    module = build(name)
    ours = samples(module, 600)
    for part in module.train().modules():
        if isinstance(part, nn.BatchNorm1d):
            part.eval()
    with torch.no_grad():
        theirs = module(X.repeat_interleave(3000, 0)).view(7, 3000, 3)
    assert (ours.mean(1) - theirs.mean(1)).abs().max() < 0.2 * theirs.std(1).max()
    assert float((ours.std(1) / theirs.std(1)).mean()) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("name", MODULES)
def test_the_fast_path_is_taken_and_equals_the_plain_one_at_any_batch_size(name, monkeypatch):
    module, paths, speed_up = build(name), [], sampler.Sampler._speed_up

    def watched(self, probe):
        paths.append(self)
        speed_up(self, probe)

    monkeypatch.setattr(sampler.Sampler, "_speed_up", watched)
    fast = samples(module, 6)
    assert paths[0].path == MODULES[name][1]
    monkeypatch.setattr(sampler.Sampler, "_speed_up", lambda self, probe: None)
    assert torch.allclose(fast, samples(module, 6, batch_size=2), atol=1e-5)


def test_attention_without_dropout_runs_once_for_all_passes():
    def calls(passes):
        module, seen = build("steady attention"), []
        module.block.self_attn.register_forward_hook(lambda *_: seen.append(1))
        samples(module, passes)
        return len(seen)

    assert calls(30) == calls(5)


@pytest.mark.parametrize("name", MODULES)
def test_scoring_leaves_the_module_and_the_global_generator_alone(name):
    module = build(name).train()
    next(module.children()).eval()
    before, modes, state = (
        copy.deepcopy(module.state_dict()),
        [m.training for m in module.modules()],
        torch.get_rng_state(),
    )

    @alloop.acquisition(passes=3)
    def broken(signals):
        raise ValueError("midway")

    ranking = alloop.prioritize(module, X, "bald")
    with pytest.raises(AlloopError, match="midway"):
        alloop.prioritize(module, X, broken)
    assert [part.training for part in module.modules()] == modes
    assert all(torch.equal(value, before[key]) for key, value in module.state_dict().items())
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())
    assert torch.equal(state, torch.get_rng_state())
    assert ranking.predictions.tolist() == module.eval()(X).argmax(1).tolist()


def test_the_part_before_dropout_runs_once_whatever_the_passes():
    module, rows = Residual(), []
    module.stem.register_forward_hook(lambda part, args, output: rows.append(len(output)))
    alloop.prioritize(module, torch.randn(500, 16), alloop.strategy("bald", passes=40))
    assert max(rows) == 500
    assert sum(rows) < 600  # the pool once, and a few probes


def test_dropout_inside_a_recurrent_layer_is_sampled():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(4, 3, 2, dropout=0.5, batch_first=True)

        def forward(self, x):
            return self.lstm(x.unflatten(1, (4, 4)))[0][:, -1]

    module = Recurrent()
    assert samples(module, 5).std(1).min() > 0
    assert torch.equal(samples(module, 5), samples(module, 5))


def test_a_model_without_dropout_is_refused():
    with pytest.raises(AlloopError, match="no dropout"):
        alloop.prioritize(nn.Linear(16, 3), X, "bald")


def test_a_module_that_cannot_take_channels_last_still_scores():
    class Viewing(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.head = nn.Conv2d(1, 4, 2), nn.Linear(36, 3)

        def forward(self, x):
            return self.head(self.conv(x).view(len(x), -1))

    module, pictures = Viewing(), X.view(7, 1, 4, 4)
    expected = 1 - module(pictures).softmax(1).amax(1).detach()
    assert np.allclose(alloop.prioritize(module, pictures, "least-confidence").scores, expected, atol=1e-6)
