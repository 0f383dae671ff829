from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from mosearch import spaces
from mosearch.data import Split, load
from mosearch.family import SpaceConfig
from mosearch.learn import loop, muon
from mosearch.learn.batches import Batches, Normalise
from mosearch.learn.costs import count_flops
from mosearch.learn.scoring import recompute_statistics, score, summarise
from mosearch.learn.trainer import Task, Trainer
from mosearch.recipe import Recipe
from mosearch.spaces.gadnet.paper import SGD

CPU = torch.device("cpu")


def batches_of(count=32, labels=None, shape=(8, 12, 3)):
    pixels = np.random.default_rng(0).integers(1, 256, size=(count, *shape), dtype=np.uint8)
    split = Split(
        pixels, np.arange(count), np.arange(count) if labels is None else np.array(labels)
    )
    return Batches(split, Normalise([0] * shape[2], [1] * shape[2]), CPU)


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Flatten(),
        nn.Linear(240, 32),
    )


@pytest.mark.parametrize("blank", [False, True])
def test_augmentation_is_a_padded_crop_of_the_image_or_its_mirror(blank):
    batches = batches_of()
    images, labels = batches.training(Recipe(shift=0.25, blank_edges=blank), 0, 0)
    moves = set()
    for image, label in zip(images, labels, strict=True):
        source = torch.tensor(batches.split.pixels[label]).permute(2, 0, 1).float()
        padded = F.pad(source, (3, 3, 2, 2), "constant" if blank else "replicate")
        crops = {(y, x): padded[:, y : y + 8, x : x + 12] for y in range(5) for x in range(7)}
        (move,) = [
            (at, flip)
            for at, c in crops.items()
            for flip in (0, 1)
            if image.equal(c.flip(2) if flip else c)
        ]
        moves.add(move)
    assert len(moves) > 16
    assert sorted(labels.tolist()) == list(range(32))


def test_each_augmentation_switches_off_and_cutout_blanks_a_square():
    batches, still = batches_of(), Recipe(flip=False, shift=0)
    images, labels = batches.training(still, 0, 0)
    assert images.equal(next(batches.plain())[labels])
    blanked = (batches.training(replace(still, cutout=0.5), 0, 0)[0] == 0).all(1).sum((1, 2))
    assert blanked.max() == 4 * 6
    assert blanked.min() > 0


def test_zoom_enlarges_a_part_that_lies_inside_the_image():
    ramp = np.broadcast_to(np.arange(40, dtype=np.uint8)[:, None], (32, 40, 40, 1))
    batches = Batches(Split(ramp, np.arange(32), np.arange(32)), Normalise([0], [1]), CPU)
    images, _ = batches.training(Recipe(flip=False, shift=0, zoom=2), 0, 0)
    slopes = images[:, 0, 0, 1:-1].diff()
    torch.testing.assert_close(slopes, slopes[:, :1].expand_as(slopes), atol=1e-4, rtol=0)
    assert 0.5 <= slopes.min() < 0.6 < 0.9 < slopes.max() <= 1
    assert images[:, 0, 0, 0].std() > 2


def test_lighting_follows_the_colours_principal_components():
    grey = np.random.default_rng(0).integers(256, size=(512, 8, 8, 1), dtype=np.uint8)
    split = Split(grey.repeat(3, 3), np.arange(512), np.arange(512))
    batches, still = Batches(split, Normalise([0] * 3, [255] * 3), CPU), Recipe(batch=512, shift=0)
    lit, plain = (batches.training(replace(still, lighting=s), 0, 0)[0] for s in (0.1, 0))
    offsets = lit - plain
    # Grey has one component, (1, 1, 1) / √3, whose variance is 3 / 12.
    torch.testing.assert_close(offsets, offsets[:, :1, :1, :1].expand_as(lit), atol=1e-5, rtol=0)
    assert offsets.std() == pytest.approx(0.1 * 0.25 / 3**0.5, rel=0.15)


def test_likelihood_is_blind_to_timid_scores_and_balanced_by_class():
    chances = torch.tensor([[0.75, 0.25]] * 4)
    for factor in 1, 0.25:
        metrics = summarise(
            (chances.log() * factor).split(3), batches_of(4, [0, 0, 0, 1]).split
        ).metrics
        assert metrics["likelihood"] == pytest.approx(100 * 0.75**0.75 * 0.25**0.25, abs=1e-3)
        assert metrics["balanced_likelihood"] < 50 == metrics["balanced_acc"]


def test_balanced_batches_draw_a_rare_class_as_often():
    batches = batches_of(200, [0] * 190 + [1] * 10)
    labels = torch.cat([batches.training(Recipe(balanced=True), 0, step)[1] for step in range(20)])
    assert labels.float().mean() == pytest.approx(0.5, abs=0.04)


@given(rows=st.integers(1, 12), columns=st.integers(1, 12))
def test_muons_batched_iteration_equals_the_plain_one(rows, columns):
    torch.manual_seed(0)
    matrices = [
        torch.randn(r, c, dtype=torch.float64)
        for r, c in [(rows, columns), (columns, rows), (rows, 20)]
    ]
    a, b, c = muon.QUINTIC
    for matrix, found in zip(matrices, muon.orthogonalised(matrices), strict=True):
        x = matrix / matrix.norm()
        for _ in range(muon.ITERATIONS):
            x = a * x + b * x @ x.T @ x + c * x @ x.T @ x @ x.T @ x
        torch.testing.assert_close(found, x)


@pytest.mark.parametrize("recipe", [Recipe(), SGD, replace(SGD, optimizer="adam", rate=0.01)])
@pytest.mark.parametrize("damaged", [False, True])
def test_interrupted_training_ends_as_unbroken_training_does(
    recipe, damaged, tmp_path, monkeypatch
):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(loop, "CHECKPOINT_SHARE", -1)
    recipe, path, steps = replace(recipe, batch=8), tmp_path / "checkpoint", []

    def trained(**how):
        network = small_network()
        loop.train(
            network,
            batches_of(),
            recipe,
            12,
            5,
            validate=lambda: -score(network, batches_of()).metrics["loss"] + 1e6,
            **how,
        )
        return network.state_dict()

    def interrupt(step, steps):
        if step == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(checkpoint=path, on_step=interrupt)
    if damaged:
        path.write_bytes(path.read_bytes()[:-9])
    torch.testing.assert_close(
        trained(checkpoint=path, on_step=lambda step, _: steps.append(step)),
        trained(),
        rtol=0,
        atol=0,
    )
    assert steps[0] == (1 if damaged else 8)


def test_the_papers_schedule_drops_at_half_and_three_quarters():
    assert [SGD.rate_factor(epoch / 300) for epoch in (0, 149, 150, 224, 225)] == [
        1,
        1,
        0.1,
        0.1,
        0.01,
    ]


def test_recomputed_statistics_are_the_datas():
    batches, norm = batches_of(600, [0] * 600, (32, 32, 3)), nn.BatchNorm2d(3)
    recompute_statistics(norm, batches, 600)
    pixels = torch.tensor(batches.split.pixels).flatten(0, 2).float()
    torch.testing.assert_close(norm.running_mean, pixels.mean(0), rtol=1e-3, atol=0)
    torch.testing.assert_close(norm.running_var, pixels.var(0), rtol=1e-3, atol=0)
    assert (norm.momentum, norm.training) == (0.1, False)


def test_always_naming_the_largest_class_scores_badly_on_balanced_accuracy():
    network = nn.Sequential(nn.Flatten(), nn.Linear(288, 3))
    network[1].weight.data.zero_()
    network[1].bias.data = torch.tensor([1.0, 0, 0])
    scored = score(network, batches_of(20, [0] * 18 + [1, 2]))
    assert (scored.metrics["acc"], scored.metrics["balanced_acc"]) == (90, 33.3333)
    assert scored.confusion == [[0, 0, 18], [1, 0, 1], [2, 0, 1]]


def test_flops_count_functional_and_shared_convolutions():
    class Awkward(nn.Module):
        def __init__(self):
            super().__init__()
            conv = nn.Conv2d(2, 2, 3, padding=1)
            self.first, self.second = nn.Sequential(conv), nn.Sequential(conv)
            self.weight = nn.Parameter(torch.ones(5, 2, 1, 1))

        def forward(self, x):
            return F.conv2d(self.second(self.first(x)), self.weight)

    assert count_flops(Awkward(), torch.zeros(1, 2, 4, 4)) == 16 * (2 * 2 * 2 * 9 + 5 * 2)


@pytest.fixture(scope="module")
def trainer():
    data, family = load("digits", max_train=256)[0], spaces.family("gadnet")
    trainer = Trainer(
        family.make(SpaceConfig(data.shape, 10), family.options(layers=3, blocks=2, stem=8)),
        data,
        CPU,
    )
    trainer.base = trainer.train_base(Recipe(batch=32, flip=False), 200, 0, shared=True)[0]
    return trainer


def test_shared_weights_serve_a_genome_without_training(trainer):
    task = Task(trainer.space.starts()[0], Recipe(), 0, 200, 0)
    assert trainer.evaluate(task).metrics["acc"] < 30
    assert trainer.evaluate(replace(task, inherits=True)).metrics["acc"] > 60


def test_a_diverged_candidate_is_a_failed_trial(trainer):
    outcome = trainer.evaluate(Task(trainer.space.largest, replace(SGD, rate=1e30), 5, 50, 0))
    assert outcome.error.startswith("diverged")
    assert outcome.metrics == {}


@pytest.fixture
def tasks(trainer, monkeypatch):
    monkeypatch.setattr("mosearch.learn.device.has_bf16", lambda device: False)
    monkeypatch.setattr(trainer, "stack", 4)
    rng = np.random.default_rng(0)
    return [
        Task(trainer.space.sample(rng), Recipe(batch=32), 0, 100, seed, True) for seed in range(4)
    ]


@pytest.mark.parametrize(
    ("optimizer", "steps"), [("muon", 0), ("muon", 4), ("adam", 4), ("sgd", 4)]
)
def test_a_stack_agrees_with_one_genome_at_a_time(trainer, tasks, optimizer, steps):
    tasks = [replace(t, recipe=Recipe(optimizer, 0.01, 32), steps=steps) for t in tasks]
    stacked = [outcome.metrics["loss"] for outcome in trainer._evaluate_stack(tasks)]
    assert stacked == pytest.approx(
        [trainer.evaluate(task).metrics["loss"] for task in tasks], abs=2e-3
    )
    assert len(set(stacked)) > 1


def test_a_stack_shrinks_when_memory_runs_out(trainer, tasks, monkeypatch):
    expected, evaluate = trainer.evaluate_group(tasks), trainer._evaluate_stack

    def small(group):
        if len(group) > 2:
            raise torch.OutOfMemoryError
        return evaluate(group)

    monkeypatch.setattr(trainer, "_evaluate_stack", small)
    found = trainer.evaluate_group(tasks)
    assert [o.metrics["loss"] for o in found] == pytest.approx(
        [o.metrics["loss"] for o in expected], abs=1e-3
    )
    assert [len(group) for group in trainer.groups(tasks)] == [2, 2]


def test_one_diverged_genome_fails_alone_in_a_stack(trainer, tasks):
    start = {"stem.conv.weight": torch.full_like(trainer.base["stem.conv.weight"], torch.nan)}
    tasks[2] = replace(tasks[2], inherits=False, start=start)
    assert [bool(outcome.error) for outcome in trainer.evaluate_group(tasks)] == [
        False,
        False,
        True,
        False,
    ]
