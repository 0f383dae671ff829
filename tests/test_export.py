"""What `export`, `predict` and `evaluate` promise of a delivered model."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY
from PIL import Image

import mosearch
from mosearch.cli import main
from mosearch.data import read_images
from mosearch.deploy import formats, quantise
from mosearch.deploy.classifier import Classifier, torch_runner
from mosearch.deploy.models import load_models
from mosearch.learn.batches import Normalise

QUICK = TINY | {"base_epochs": 8, "evaluations": 2, "finalists": 1, "quiet": True}


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Imbalanced photos in which a faint tint shows the class."""
    root, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    for label, (name, count) in enumerate([("dent", 25), ("good", 120), ("rust", 25)]):
        (root / name).mkdir()
        for number in range(count):
            pixels = rng.integers(200, size=(20, 20, 3), dtype=np.uint8)
            pixels[..., label] += np.uint8(rng.integers(30))
            Image.fromarray(pixels).save(root / name / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def imbalanced(parts, tmp_path_factory):
    out = tmp_path_factory.mktemp("imbalanced") / "run"
    return mosearch.search(data=parts, image_size=8, objectives="balanced_acc", out=out, **QUICK)


def with_card(run, folder, **changes):
    """A copy of a run, whose best model has these changes to its card."""
    copy, model = mosearch.Run(shutil.copytree(run.path, folder)), run.pick()["id"]
    copy.write_card(model, run.card(model) | changes)
    return copy


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_evaluate_gives_the_interval_of_the_runs_own_measure(imbalanced, capsys):
    (row,) = mosearch.evaluate(imbalanced)
    assert row["balanced_acc"] == imbalanced.pick()["test_balanced_acc"]
    assert row["balanced_acc_low"] < row["balanced_acc"] <= row["balanced_acc_high"]
    assert row["acc_low"] < row["acc"] <= row["acc_high"]
    assert row["balanced_acc_low"] != row["acc_low"]
    assert main(["evaluate", str(imbalanced.path)]) == 0
    header = capsys.readouterr().out.split()
    assert "balanced_acc_low" in header
    assert "acc_low" not in header


def test_every_use_follows_the_card(imbalanced, tmp_path):
    pixels = {"shape": [12, 10, 3], "mean": [90] * 3, "std": [50] * 3, "value_range": [0, 255]}
    source = {"name": "some/backbone", "licence": "apache-2.0"}
    run = with_card(imbalanced, tmp_path / "a", preprocessing=pixels, temperature=3, source=source)
    mosearch.evaluate(run, csv=tmp_path / "plain.csv")
    paths = [line["path"] for line in table(tmp_path / "plain.csv")]
    images, network = read_images(paths, (12, 10, 3)), mosearch.load(run).network
    with torch.no_grad():
        logits = network((torch.from_numpy(images).permute(0, 3, 1, 2) - 90.0) / 50)
    expected = (logits / 3).softmax(1).numpy()
    abnormal = 1 - expected[:, 1]
    threshold = float(np.sort(abnormal)[10:12].mean())
    labels = np.where(abnormal >= threshold, 2 * (expected[:, 2] > expected[:, 0]), 1)
    names = np.array(["dent", "good", "rust"])[labels].tolist()
    assert (labels != expected.argmax(1)).any()

    point = {"normal": "good", "recall": 0.9, "threshold": threshold}
    run = with_card(run, tmp_path / "b", operating_point=point)
    assert [p.label for p in mosearch.predict(run, *paths)] == names
    (row,) = mosearch.evaluate(run, csv=tmp_path / "point.csv")
    lines = table(tmp_path / "point.csv")
    assert [line["label"] for line in lines] == names
    confidences = [float(line["confidence"]) for line in lines]
    assert confidences == pytest.approx(expected[np.arange(len(labels)), labels], abs=1e-5)
    good = np.array([line["true"] == "good" for line in lines])
    assert row["misses"] == (~good & (labels == 1)).sum()
    assert row["false_alarms"] == (good & (labels != 1)).sum()

    mosearch.export(run, tmp_path / "model.onnx")
    model = formats.import_onnxruntime().InferenceSession(tmp_path / "model.onnx")
    assert [output.name for output in model.get_outputs()] == ["probabilities", "label"]
    probabilities, decided = model.run(None, {"pixels": images})
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)
    assert decided.tolist() == labels.tolist()
    assert json.loads(model.get_modelmeta().custom_metadata_map["source"]) == source


def test_one_corrupt_file_gives_no_csv_unless_skipped(
    imbalanced, parts, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("mosearch.deploy.models.IMAGES_A_PASS", 4)
    photos = shutil.copytree(parts / "dent", tmp_path / "photos")
    (photos / "zz.png").write_bytes((photos / "0.png").read_bytes()[:99])
    words = ["predict", str(imbalanced.path), str(photos)]
    assert main(words) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert "zz.png" in printed.err
    assert main([*words, "--skip-unreadable"]) == 0
    printed = capsys.readouterr()
    assert len(printed.out.splitlines()) == 1 + 25
    assert "zz.png" in printed.err


def test_only_this_runs_files_are_replaced(imbalanced, finished, tmp_path):
    out = tmp_path / "model.onnx"
    mosearch.export(finished, out, pick="flops<1G")
    mosearch.export(finished, out, pick=finished.front()[0]["id"])
    kept = out.read_bytes()
    with pytest.raises(mosearch.InputError, match="--force"):
        mosearch.export(imbalanced, out)
    assert out.read_bytes() == kept
    assert main(["export", str(imbalanced.path), "--out", str(out), "--force"]) == 0
    assert out.read_bytes() != kept

    (front := tmp_path / "front").mkdir()
    (front / "models.csv").write_text("mine")
    with pytest.raises(mosearch.InputError, match=r"models\.csv"):
        mosearch.export(imbalanced, front, pick="all")
    with pytest.raises(mosearch.InputError, match=r"models\.csv"):
        mosearch.evaluate(imbalanced, csv=front / "models.csv")
    assert [path.read_text() for path in front.iterdir()] == ["mine"]
    for force in True, False:
        mosearch.export(imbalanced, front, pick="all", force=force)


def test_picks_go_by_a_target_devices_timings(finished, tmp_path):
    first, *rest = finished.front()
    lines = [f"{row['id']},{row['genome']},{1.5 if row is first else 9}" for row in (first, *rest)]
    (timings := tmp_path / "board.csv").write_text("\n".join(["id,genome,latency", *lines]))
    how = {"pick": "latency<2ms", "latency": timings}
    assert first != finished.pick()
    assert mosearch.evaluate(finished, **how)[0]["id"] == first["id"]
    assert mosearch.export(finished, tmp_path / "model.onnx", **how)[0]["id"] == first["id"]
    assert sum(p.numel() for p in mosearch.load(finished, **how).parameters()) == first["params"]
    trained = mosearch.train(finished, epochs=0, out=tmp_path / "run", quiet=True, **how)
    assert trained.pick()["genome"] == first["genome"]
    with pytest.raises(mosearch.InputError, match="--latency"):
        mosearch.load(finished, "latency=2ms")


def test_int8_is_compared_by_the_runs_own_measure(imbalanced, tmp_path, monkeypatch):
    monkeypatch.setattr("mosearch.deploy.int8.CAREFUL_SECONDS", 0.01)
    (row,) = mosearch.export(imbalanced, tmp_path / "model.onnx", int8=True)
    assert row["test_balanced_acc"] == imbalanced.pick()["test_balanced_acc"]
    assert row["int8_balanced_acc"] >= row["balanced_acc"] - 2
    assert row["difference"] > 1e-4  # a float file's is rounding alone


def test_an_int8_file_that_loses_too_much_is_not_written(finished, tmp_path, monkeypatch):
    versions = quantise.versions
    monkeypatch.setattr(quantise, "versions", lambda model, x: [next(versions(model, x // 64))])
    with pytest.raises(mosearch.InputError, match="validation acc falls"):
        mosearch.export(finished, tmp_path / "model.onnx", int8=True)
    assert not list(tmp_path.iterdir())


def test_int8_pools_odd_maps_rightly_and_cannot_overflow():
    torch.manual_seed(0)
    first, second = (torch.nn.Conv2d(n, 32, 3, padding=1) for n in (3, 32))
    for weight in first.weight, second.weight:  # large products of one sign, as overflow needs
        torch.nn.init.uniform_(weight, 0.008, 0.01)
    pool, head = torch.nn.AvgPool2d(2, ceil_mode=True), torch.nn.Linear(32 * 4, 5)
    network = torch.nn.Sequential(first, torch.nn.ReLU(), pool, second, torch.nn.Flatten(), head)
    made = Classifier(Normalise([0] * 3, [10] * 3), network, (3, 3, 3))
    pixels = np.random.default_rng(0).integers(150, 256, size=(64, 3, 3, 3), dtype=np.uint8)
    version = next(quantise.versions(formats.to_onnx(made), pixels))
    assert (version.layers, version.of) == (2, 3)
    found = formats.onnx_runner(version.content)(pixels)
    np.testing.assert_allclose(found, torch_runner(made)(pixels), atol=0.01)


@pytest.mark.slow
def test_passes_shrink_as_activations_grow(imbalanced, tmp_path):
    pixels = imbalanced.card(imbalanced.pick()["id"])["preprocessing"] | {"shape": [1024, 1024, 3]}
    run = with_card(imbalanced, tmp_path / "run", preprocessing=pixels)
    (model,) = load_models(run, [run.pick()], torch.device("cpu"))
    assert 1 <= model.pass_size <= 5


def test_a_format_1_runs_unsigned_export_is_known_by_its_weights(finished, tmp_path):
    stored = Path(__file__).parent / "stored" / "format-1" / "gadnet"
    out = tmp_path / "model.onnx"
    out.write_bytes(formats.to_onnx(mosearch.load(finished)))
    with pytest.raises(mosearch.InputError, match="--force"):
        mosearch.export(stored, out)
    out.write_bytes(formats.to_onnx(mosearch.load(stored)))
    assert mosearch.export(stored, out, pick="knee")


@pytest.mark.slow
def test_a_pt2_file_has_the_decision_too(imbalanced, tmp_path):
    point = {"normal": "good", "recall": 0.9, "threshold": 0.0}
    mosearch.export(
        with_card(imbalanced, tmp_path / "run", operating_point=point), tmp_path / "m.pt2"
    )
    pixels = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
    probabilities, labels = formats.pt2_outputs((tmp_path / "m.pt2").read_bytes())(pixels)
    assert labels.tolist() == (2 * (probabilities[:, 2] > probabilities[:, 0])).tolist()


@pytest.mark.slow
def test_a_report_replaces_a_users_page_only_by_force(imbalanced, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    words = ["report", str(imbalanced.path), "--out", str(tmp_path), "--no-pictures"]
    assert main(words) == 2
    assert (tmp_path / "report.html").read_text() == "mine"
    assert main([*words, "--force"]) == 0
