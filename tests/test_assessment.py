"""Activation maps, and the answers that a delivered model is judged by."""

import numpy as np
import pytest
import timm
import torch
from scipy.special import softmax
from torch import nn

from mosearch import spaces, thresholds
from mosearch.data import Split
from mosearch.learn.activation_maps import ActivationMaps
from mosearch.learn.batches import Batches, Normalise
from mosearch.learn.scoring import outputs
from mosearch.pipeline import assessment
from mosearch.reporting.gallery import find_suspects
from mosearch.spec import SpaceSpec


def maps_of(network, images):
    mapper = ActivationMaps(network, images[:1], lambda logits: logits.argmax(1))
    torch.testing.assert_close(mapper(images), network(images))
    assert torch.is_grad_enabled() and all(p.grad is None for p in network.parameters())
    return torch.cat(mapper.maps) if mapper.maps else None


class Reusing(nn.Module):
    """Written as users do: one activation for all, in place, and pooling as a function."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, 2, 1)
        self.relu, self.linear = nn.ReLU(inplace=True), nn.Linear(8, 4)

    def features(self, x):
        return self.relu(self.second(self.relu(self.first(x))))

    def forward(self, x):
        return self.linear(self.relu(self.features(x).mean((2, 3))))


class Tapped(Reusing):
    """Its head also pools an earlier map, and here it uses nothing else."""

    def __init__(self):
        super().__init__()
        self.pool, self.linear = nn.AdaptiveAvgPool2d(1), nn.Linear(16, 4)
        nn.init.zeros_(self.linear.weight[:, 8:])

    def features(self, x):
        return self.first(x)

    def forward(self, x):
        early = self.features(x)
        return self.linear(torch.cat([*map(self.pool, (early, self.second(early)))], 1).flatten(1))


@pytest.mark.parametrize("build", [Reusing, Tapped])
def test_a_map_is_the_class_activation_map(build):
    torch.manual_seed(0)
    network, images = build(), torch.randn(5, 3, 16, 24)
    weights = (network.linear.weight - network.linear.weight.mean(0))[network(images).argmax(1)]
    plain = (network.features(images) * weights[:, :8, None, None]).sum(1)
    plain = plain - plain.amin((1, 2), keepdim=True)
    plain = 255 * plain / plain.amax((1, 2), keepdim=True)
    assert (maps_of(network, images) - plain).abs().max() <= 1


class Detached(Reusing):
    def forward(self, x):
        return self.linear(self.features(x).detach().mean((2, 3)))


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: timm.create_model("mobilenetv3_small_050"), (2, 3)),
        (lambda: timm.create_model("test_convnext"), (2, 3)),
        (lambda: timm.create_model("test_mambaout"), (2, 3)),  # its channels come last
        (lambda: timm.create_model("test_vit", img_size=(64, 96)), None),
        (lambda: nn.Sequential(nn.Flatten(), nn.Linear(3 * 64 * 96, 2)), None),
        (Detached, None),
        (Reusing, (12, 12)),
    ],
)
def test_networks_without_a_feature_map_are_still_scored(build, shape):
    maps = maps_of(build(), torch.randn(2, 3, 64, 96))
    assert (None if maps is None else maps.shape[1:]) == shape


@pytest.mark.parametrize("name", ["gadnet", "hdam"])
def test_the_built_in_spaces_have_maps(name):
    space = spaces.make(SpaceSpec(name, {}, 0, True, 0, ()), (32, 32, 3), 4)
    maps = maps_of(space.build(space.baseline), torch.randn(2, 3, 32, 32))
    assert (maps.flatten(1).amax(1) == 255).all()


@pytest.mark.parametrize("normal", [None, 1])
def test_streamed_answers_are_the_plain_ones(normal, monkeypatch):
    monkeypatch.setattr(assessment, "HELD_LOGITS", 0)  # so that only some are held
    random = np.random.default_rng(0)
    labels = random.integers(3, size=1500)
    pixels = (random.integers(200, size=(1500, 3)) + 55 * np.eye(3)[labels]).astype(np.uint8)
    images = np.broadcast_to(pixels[:, None, None], (1500, 32, 32, 3))
    splits = (Split(images, rows, labels[rows]) for rows in np.split(np.arange(1500), [900]))
    batches = [Batches(s, Normalise([0] * 3, [1] * 3), torch.device("cpu")) for s in splits]
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    alarm = (normal, 0.9) if normal else None
    found = assessment.Assessment(outputs(network, batches[0], exact=True), batches[0].split, alarm)
    found.test(network, batches[1], maps=True)
    found.finish(batches[1].split)
    probabilities, test = softmax(pixels[900:] / found.temperature, 1), found.outcomes["test"]
    expected = probabilities.argmax(1)
    if normal:
        expected = thresholds.decide(probabilities, normal, found.threshold)
        assert 90 < found.outcomes["validation"].score("recall") < 94
    assert (test.predicted == expected).all() and len(found.outcomes["validation"]) == 900
    np.testing.assert_allclose(test.confidence, probabilities[np.arange(600), expected], 1e-5)


def test_the_labels_most_at_odds_with_the_model_come_first():
    probabilities = np.array([[0.9, 0.1], [0.4, 0.6], [0.02, 0.98], [0.2, 0.8]])
    suspects = find_suspects(np.log(probabilities), np.array([0, 0, 0, 1, 1]), True)
    assert (suspects.positions.tolist(), suspects.suggested.tolist()) == ([2, 1], [1, 1])
