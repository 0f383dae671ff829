"""After the search: predict, evaluate, export and train."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import torchvision
from conftest import TINY, save_arrays
from PIL import Image

import mosearch
from mosearch import spaces
from mosearch.cli import main
from mosearch.data import read_images
from mosearch.deploy.formats import import_onnxruntime
from mosearch.weights import save_weights

CLASSES = ["<b>", "=1+1", "$x$"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for split, count in ("train", 30), ("test", 8):
        for label, name in enumerate(CLASSES):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = rng.integers(200, size=(*rng.integers(20, 40, 2), 3), dtype=np.uint8)
                pixels[..., label] += np.uint8(rng.integers(25))
                Image.fromarray(pixels).save(root / split / name / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("deploy") / "run"
    settings = TINY | {"base_epochs": 20, "finalists": 1}
    return mosearch.search(
        "hdam", data=photos, image_size=16, objectives="acc,flops", out=out, **settings
    )


def test_predict_evaluate_and_onnx_all_give_the_reported_test_accuracy(run, photos, tmp_path):
    predictions, reported = list(mosearch.predict(run, photos / "test")), run.pick()["test_acc"]
    assert 100 * np.mean([p.label == p.path.parent.name for p in predictions]) == pytest.approx(
        reported, abs=1e-3
    )
    assert mosearch.evaluate(run, pick="best")[0]["acc"] == reported
    assert mosearch.evaluate(run, photos / "test", pick="best")[0]["acc"] == reported
    mosearch.export(run, tmp_path / "model.onnx")
    model = import_onnxruntime().InferenceSession(tmp_path / "model.onnx")
    classes = json.loads(model.get_modelmeta().custom_metadata_map["classes"])
    (chances,) = model.run(
        ["probabilities"], {"pixels": read_images([p.path for p in predictions], (16, 16, 3))}
    )
    assert [classes[i] for i in chances.argmax(1)] == [p.label for p in predictions]
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_class_names_stay_text_in_the_csv(run, photos, capsys):
    assert main(["predict", str(run.path), str(photos / "test"), "--probabilities"]) == 0
    header, *rows = csv.reader(capsys.readouterr().out.splitlines())
    assert sorted(header[3:]) == ["$x$", "'=1+1", "<b>"]
    assert len(rows) == 24
    assert all(
        row[1] in header[3:] and sum(map(float, row[3:])) == pytest.approx(1, abs=1e-4)
        for row in rows
    )


def test_a_pt2_file_runs_any_batch_without_mosearch(finished, tmp_path):
    assert (
        main(["export", str(finished.path), "--pick", "knee", "--out", str(tmp_path / "m.pt2")])
        == 0
    )
    script = (
        "import sys, json, torch; sys.modules['mosearch'] = None; extra = {'classes': ''}\n"
        "model = torch.export.load('m.pt2', extra_files=extra).module()\n"
        "x = torch.full((3, 8, 8, 1), 7, dtype=torch.uint8)\n"
        "print(json.dumps([json.loads(extra['classes']), model(x[:1]).tolist(), len(model(x))]))"
    )
    classes, chances, count = json.loads(
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    )
    assert (classes, count) == (list("0123456789"), 3)
    expected = mosearch.load(finished, "knee")(torch.full((1, 8, 8, 1), 7, dtype=torch.uint8))
    torch.testing.assert_close(torch.tensor(chances), expected)


def test_int8_is_measured_again(finished, tmp_path):
    (result,) = mosearch.export(finished, tmp_path / "m.onnx", int8=True)
    assert result["test_acc"] == finished.pick()["test_acc"]
    assert result["int8_test_acc"] == pytest.approx(result["test_acc"], abs=4)
    assert result["int8_latency"] > 0
    assert b"QuantizeLinear" in (tmp_path / "m.onnx").read_bytes()
    assert (
        "classes"
        in import_onnxruntime()
        .InferenceSession(tmp_path / "m.onnx")
        .get_modelmeta()
        .custom_metadata_map
    )


def test_an_exported_front_is_timed_elsewhere_and_redrawn(run, tmp_path):
    mosearch.export(run, tmp_path / "front", pick="all")
    timed = subprocess.check_output([sys.executable, tmp_path / "front" / "time_models.py"])
    (tmp_path / "pi.csv").write_bytes(timed)
    assert len(timed.splitlines()) == len(run.front()) + 1
    assert mosearch.report(run, latency=tmp_path / "pi.csv", out=tmp_path).is_file()


def test_a_pick_continues_from_its_weights_on_the_same_splits(finished, tmp_path):
    def trained(name, **how):
        return mosearch.train(finished, out=tmp_path / name, epochs=0, seed=7, quiet=True, **how)

    kept = trained("kept")
    assert kept.config["data"]["fingerprint"] == finished.config["data"]["fingerprint"]
    assert kept.pick()["test_acc"] == finished.pick()["test_acc"]
    assert trained("scratch", scratch=True).pick()["test_acc"] < 30
    with pytest.raises(mosearch.InputError, match="new splits"):
        trained("leaky", split_seed=1)
    with pytest.raises(mosearch.InputError, match="--scratch"):
        trained("changed", kind="bc")


def test_a_pick_moves_to_other_data_and_to_a_larger_network(finished, tmp_path):
    data = save_arrays(tmp_path / "data.npz", side=12)
    moved = mosearch.train(finished, data=data, epochs=5, out=tmp_path / "moved")
    assert mosearch.load(moved)(torch.zeros(1, 8, 8, 1, dtype=torch.uint8)).shape == (1, 3)
    grown = mosearch.train(
        finished, scratch=True, kind="bc", epochs=1, preset="paper", out=tmp_path / "grown"
    )
    assert grown.pick()["genome"] == finished.pick()["genome"]
    assert grown.pick()["params"] > finished.pick()["params"]


@pytest.mark.parametrize(
    ("name", "given", "dropout", "zoom"),
    [("svhn", {}, 0.2, 1), ("svhn", {"dropout": 0}, 0, 1), ("ImageNet", {}, 0, 1.875)],
)
def test_the_papers_recipe_follows_the_data(name, given, dropout, zoom, finished, tmp_path):
    how = {"data": save_arrays(tmp_path / f"{name}.npz"), "preset": "paper", "epochs": 1}
    run = mosearch.train(finished, scratch=True, out=tmp_path / "run", **how, **given)
    assert run.config["settings"]["options"]["dropout"] == dropout
    assert run.config["recipes"]["final"]["zoom"] == zoom


def test_a_search_starts_from_published_weights_in_a_file(tmp_path):
    weights, data = tmp_path / "resnet.safetensors", save_arrays(tmp_path / "data.npz", (15, 15))
    source = torchvision.models.resnet18()
    save_weights(weights, source.state_dict())
    settings = TINY | {
        "base_epochs": 1,
        "epochs": 0,
        "evaluations": 2,
        "finalists": 1,
        "rate": 1e-9,
    }
    run = mosearch.search("hdam", weights=weights, data=data, out=tmp_path / "run", **settings)
    torch.testing.assert_close(mosearch.load(run).network.stem.conv.weight, source.conv1.weight)
    with pytest.raises(mosearch.InputError, match="DenseNet-121"):
        mosearch.search("gadnet", weights=weights, out=tmp_path / "other")


@pytest.mark.slow
@pytest.mark.parametrize("name", spaces.named_models())
def test_each_named_model_takes_a_training_step_and_exports(name, tmp_path):
    data = save_arrays(tmp_path / "data.npz", (5, 5), side=32)
    run = mosearch.train(name, data=data, preset="paper", epochs=1, rate=1e-3, out=tmp_path / "run")
    assert run.trials[-1].steps == 1
    assert mosearch.export(run, tmp_path / "model.pt2")[0]["difference"] < 1e-4


def test_a_new_budget_keeps_the_training_done_so_far(finished, tmp_path, monkeypatch):
    def interrupt(monitor, stage, share=0, *rest):
        if stage == "final" and share > 0.1:
            raise KeyboardInterrupt

    monkeypatch.setattr("mosearch.learn.loop.CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mosearch.reporting.console.Monitor.show", interrupt)
        patch.setattr("mosearch.learn.loop.CHECKPOINT_SHARE", 1e9)
        mosearch.train(finished, scratch=True, out=tmp_path / "run")
    assert mosearch.resume(tmp_path / "run", budget="0.1s").pick()["test_acc"] > 60


def test_training_from_scratch_at_a_new_image_size_uses_that_size(finished, tmp_path):
    run = mosearch.train(finished, scratch=True, image_size=16, epochs=0, out=tmp_path / "run")
    assert run.pick()["flops"] > 3 * finished.pick()["flops"]
