"""The transfer space, on timm's smallest networks with random weights in local files."""

import json
import shutil
import socket

import numpy as np
import pytest
import timm
import torch
from conftest import backbone_file, logged, save_arrays
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

import mosearch
from mosearch.cli import main
from mosearch.data import Split
from mosearch.deploy.formats import import_onnxruntime
from mosearch.learn import freezing, ridge
from mosearch.learn.batches import Batches, Normalise
from mosearch.recipe import Recipe
from mosearch.runs import Run
from mosearch.spaces.transfer import backbones, catalogue

SMALL = {"evaluations": 6, "epochs": 1, "finalists": 2, "objectives": "acc,flops", "quiet": True}


@given(width=st.sampled_from([5, 60]), balanced=st.booleans(), seed=st.integers(0, 99))
def test_the_probes_cross_validation_equals_refitting_without_each_group(width, balanced, seed):
    rng = np.random.default_rng(seed)
    labels, groups = rng.permutation(np.arange(30) % 4 % 3), rng.integers(12, size=30)
    features = torch.tensor(rng.normal(size=(30, width)) + labels[:, None]).float()
    probe = ridge.fit(features, labels, groups, 3, balanced, [0.4])
    weights = 1 / np.bincount(labels)[labels] if balanced else np.ones(30)
    design = np.c_[((features - probe.mean) * probe.scale).numpy() / width**0.5, np.ones(30)]

    def predicted(kept):
        weighted = design.T * weights / weights.mean() * kept
        gram = weighted @ design + 0.4 * np.eye(width + 1)
        return design @ np.linalg.solve(gram, weighted @ (np.eye(3)[labels] - 1 / 3))

    whole = predicted(groups >= 0)
    sharpness = probe(features).abs().sum().item() / np.abs(whole).sum()
    np.testing.assert_allclose(probe(features), sharpness * whole, atol=2e-3 * sharpness)
    held_out = np.array([predicted(groups != group)[i] for i, group in enumerate(groups)])
    np.testing.assert_allclose(probe.held_out, sharpness * held_out, atol=2e-3 * sharpness)


def test_adapted_norms_train_from_the_very_same_network():
    torch.manual_seed(0)
    network = nn.Sequential(
        *(m for groups in (1, 1, 4) for m in (nn.Conv2d(4, 4, 3, groups=groups), nn.BatchNorm2d(4)))
    ).eval()
    images = 3 * torch.randn(64, 4, 12, 12) + 1
    before = network(images)
    freezing.freeze(network, 0.5)
    freezing.adapt_norms(network, images)
    assert [module.weight.requires_grad for module in network] == [0, 0, 1, 1, 0, 1]
    torch.testing.assert_close(network(images), before, atol=2e-3, rtol=2e-3)
    torch.testing.assert_close(network.eval()(images), before, atol=2e-3, rtol=2e-3)


def test_resized_batches_match_pillow_and_augment_as_asked():
    pixels = np.random.default_rng(0).integers(50, 150, size=(32, 30, 40, 3), dtype=np.uint8)
    split = Split(pixels, np.arange(32), np.arange(32))
    batches = Batches(split, Normalise([0] * 3, [1] * 3), torch.device("cpu"), size=(12, 16))
    plain = next(batches.plain())
    pillow = [
        np.asarray(Image.fromarray(image).resize((16, 12), Image.BILINEAR)) for image in pixels
    ]
    assert np.abs(plain.permute(0, 2, 3, 1).numpy() - pillow).max() <= 1
    images, labels = batches.training(Recipe(flip=False, shift=0, vertical_flip=True), 0, 0)
    upright = [image.equal(plain[label]) for image, label in zip(images, labels, strict=True)]
    turned = [image.flip(1).equal(plain[i]) for image, i in zip(images, labels, strict=True)]
    assert np.logical_xor(upright, turned).all() and 8 < sum(turned) < 24
    images, labels = batches.training(Recipe(flip=False, shift=0, exposure=0.2), 0, 0)
    gains = (images / plain[labels]).log().flatten(1)
    assert gains.std(1).max() < 1e-5 and 0.15 < gains.abs().max() <= 0.2001


def test_every_default_backbone_allows_commercial_use():
    for name in catalogue.DEFAULTS:
        assert timm.get_pretrained_cfg(name.removeprefix("timm/")).license == "apache-2.0"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Wide, 16-bit and grey: stripes in two directions."""
    root, rng = tmp_path_factory.mktemp("stripes"), np.random.default_rng(0)
    for number in range(70):
        axis = np.mgrid[:60, :90][number % 2]
        values = 2000 + 900 * np.sin(axis / rng.uniform(1, 2)) + rng.normal(0, 300, axis.shape)
        folder = root / ("train" if number < 50 else "test") / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values.clip(0).astype(np.uint16)).save(folder / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    """Its weights' files are gone."""
    folder = tmp_path_factory.mktemp("transfer")
    files = [
        backbone_file(folder / "weights", name) for name in ("test_efficientnet", "test_resnet")
    ]
    how = {"data": photos, "weights": files, "near_copies": False, "image_size": "48x72"}
    run = mosearch.search("transfer", out=folder / "run", **SMALL | how)
    shutil.rmtree(folder / "weights")
    return run


def test_backbones_compete_at_the_photos_proportions_and_the_best_race(run):
    assert {trial.genome[0] for trial in run.scored("search")} == {"0", "1"}
    raced, finals = ({t.genome for t in run.scored(stage)} for stage in ("race", "final"))
    assert len(raced) == 4 and finals - raced <= {run.baseline["genome"]}
    assert run.pick()["test_acc"] >= 90
    for row in run.front():
        card = run.card(row["id"])
        height, width, channels = card["preprocessing"]["shape"]
        assert (row["input"], channels) == (f"{height}×{width}", 1)
        assert 1.3 < width / height < 1.7
        assert row["backbone"] in card["source"]["name"]
        assert card["source"]["revision"] and card["source"]["licence"] == "apache-2.0"


def test_a_model_works_offline_at_its_own_size_as_reported(run, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "__init__", lambda *a, **k: pytest.fail("a socket"))
    row = run.front()[0]
    right = [
        p.label == p.path.parent.name
        for p in mosearch.predict(run, photos / "test", pick=row["id"])
    ]
    assert 100 * np.mean(right) == pytest.approx(row["test_acc"])
    assert mosearch.evaluate(run, pick=row["id"])[0]["acc"] == pytest.approx(row["test_acc"])
    mosearch.export(run, tmp_path / "m.onnx", pick=row["id"])
    shape = import_onnxruntime().InferenceSession(tmp_path / "m.onnx").get_inputs()[0].shape
    assert shape[1:] == run.card(row["id"])["preprocessing"]["shape"]


def test_a_pick_trains_on_and_takes_a_new_head_for_new_classes(run, tmp_path):
    longer = mosearch.train(run, epochs=2, out=tmp_path / "longer", quiet=True)
    assert longer.pick()["test_acc"] >= 90
    data = save_arrays(tmp_path / "data.npz", (15, 15, 15))
    other = mosearch.train(run, data=data, epochs=0, out=tmp_path / "other", quiet=True)
    assert mosearch.load(other).network.head.linear.out_features == 3


def test_a_run_interrupted_in_each_stage_equals_an_unbroken_one(tmp_path, monkeypatch):
    data = save_arrays(tmp_path / "data.npz", (15, 15))
    how = SMALL | {
        "data": data,
        "weights": backbone_file(tmp_path, "test_efficientnet"),
        "image_size": 32,
    }
    how |= {"finalists": 1, "evaluations": 3}
    monkeypatch.setattr("mosearch.api.report", lambda run: None)
    unbroken, log = mosearch.search("transfer", out=tmp_path / "unbroken", **how), Run.log
    stops = {2, 4, len(unbroken.trials) - 1}

    def interrupting(run, trial):
        if len(run.trials) in stops:
            stops.remove(len(run.trials))
            raise KeyboardInterrupt
        return log(run, trial)

    monkeypatch.setattr(Run, "log", interrupting)
    with pytest.raises(KeyboardInterrupt):
        mosearch.search("transfer", out=tmp_path / "broken", **how)
    while stops:
        assert main(["resume", str(tmp_path / "broken")]) == 130
    assert mosearch.resume(tmp_path / "broken").front() == unbroken.front()
    assert logged(tmp_path / "broken") == logged(unbroken)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["test_vit", "test_convnext", "test_byobnet", "test_nfnet", "test_mambaout"]
)
def test_other_families_compete_and_export(name, tmp_path):
    data = save_arrays(tmp_path / "data.npz", (15, 15), side=40)
    how = {"data": data, "weights": backbone_file(tmp_path, name), "objectives": "acc,latency"}
    run = mosearch.search("transfer", out=tmp_path / "run", **SMALL | how)
    assert run.pick()["test_acc"] > 80
    assert len({trial.genome[2] for trial in run.scored("search")}) > 1
    assert mosearch.export(run, tmp_path / "m.onnx")[0]["difference"] < 1e-3


@pytest.mark.slow
def test_a_network_that_cannot_be_traced_competes_whole(tmp_path, monkeypatch):
    def forward(model, x):
        return model.forward_head(model.forward_features(x if x.isfinite().all() else x * 0))

    monkeypatch.setattr(timm.models.ResNet, "forward", forward)
    data = save_arrays(tmp_path / "data.npz", (15, 15))
    how = {"data": data, "weights": backbone_file(tmp_path, "resnet10t"), "image_size": 64}
    run = mosearch.search("transfer", out=tmp_path / "run", **SMALL | how)
    assert {run.card(row["id"])["genes"]["cut"] for row in run.front()} == {"none"}


@pytest.mark.slow
def test_with_only_data_it_picks_a_budget_and_says_so(photos, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(catalogue, "DEFAULTS", {str(backbone_file(tmp_path, "test_resnet")): 0})
    monkeypatch.setattr("mosearch.pipeline.protocols.pretrained.BUDGET", 20)
    assert main(["transfer", f"--data={photos}", f"--out={tmp_path / 'run'}"]) == 0
    assert "Budget: 20 s" in capsys.readouterr().err
    assert Run(tmp_path / "run").objectives.costs == ("latency",)


def test_a_file_is_known_by_the_config_beside_it(tmp_path):
    file = backbone_file(tmp_path, "test_resnet").rename(tmp_path / "model.safetensors")
    with pytest.raises(mosearch.InputError, match="name the file after it"):
        backbones.describe(str(file))
    config = {"architecture": "test_resnet", "pretrained_cfg": {"mean": [0, 0.2, 1]}}
    file.with_name("config.json").write_text(json.dumps(config))
    found = backbones.describe(str(file))
    assert (found.architecture, found.mean, found.licence) == (
        "test_resnet",
        (0, 51, 255),
        "unknown",
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("transfer --weights timm/regnety_002.pycls_in1k", "To work offline"),
        ("transfer --weights mobilenet_v9", "timm has no weights called"),
        ("transfer --weights test_vit.safetensors", "doesn't hold the weights of timm's test_vit"),
        ("transfer --weights test_resnet.safetensors --fitness shared", "leave the option out"),
        ("transfer --preset paper", "for gadnet and hdam"),
        ("gadnet --preset paper --weights test_resnet.safetensors", "leave out --weights"),
        ("gadnet --fitness probe", "leave the option out"),
        ("gadnet --weights a.safetensors --weights b.safetensors", "give one"),
        ("train transfer --genome 000", "train a pick"),
    ],
)
def test_bad_input_is_refused_before_a_run_is_made(line, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(backbone_file(tmp_path, "test_resnet"), "test_vit.safetensors")
    assert main([*line.split(), "--budget=20s"]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "runs").exists()
