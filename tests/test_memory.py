"""Passes and steps are sized by their activations, so a run stays within 3 GB."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import command
from torch import nn

import mosearch
from mosearch.data import Split
from mosearch.learn import scoring
from mosearch.learn.batches import PASS_BYTES, Batches, Normalise
from mosearch.learn.layers import memory


def test_a_network_that_enlarges_its_images_gets_small_passes():
    network = nn.Sequential(nn.Upsample(256), nn.Conv2d(1, 64, 1), nn.AdaptiveAvgPool2d(1))
    split = Split(np.zeros((99, 8, 8, 1), np.uint8), np.arange(99), np.zeros(99, int))
    peak = memory(network, (8, 8, 1)).peak
    sizes = [len(x) for x in Batches(split, Normalise([0], [1]), torch.device("cpu"), peak).plain()]
    assert sum(sizes) == 99
    assert PASS_BYTES / 8 < max(sizes) * 64 * 256 * 256 * 4 <= PASS_BYTES


def test_streamed_scores_equal_those_of_all_the_logits_at_once(monkeypatch):
    torch.manual_seed(0)
    logits, labels = torch.randn(50, 7), np.arange(50) % 7
    split = Split(np.zeros((50, 1, 1, 1), np.uint8), np.arange(50), labels)
    whole = scoring.summarise([logits], split)
    monkeypatch.setattr(scoring, "KEPT_LOGITS", 100)
    streamed = scoring.summarise(logits.split(8), split)
    assert (streamed.metrics, streamed.confusion) == (whole.metrics, whole.confusion)
    assert whole.logits.equal(logits) and streamed.logits is None
    loss = nn.functional.cross_entropy(logits, torch.tensor(labels))
    assert whole.metrics["loss"] == pytest.approx(loss.item(), abs=1e-4)


def test_a_batch_that_cannot_fit_is_refused_before_training(tmp_path, monkeypatch):
    monkeypatch.setattr("mosearch.pipeline.sizing.memory", lambda: 10**6)
    with pytest.raises(mosearch.InputError, match="GB of memory"):
        mosearch.search("gadnet", batch=512, out=tmp_path / "run", quiet=True)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
@pytest.mark.parametrize(("classes", "each", "size"), [(2, 60, 1024), (25_000, 1, 4)])
def test_the_largest_images_and_the_most_classes_fit_in_3_gb(classes, each, size, tmp_path):
    rng, data, arrays = np.random.default_rng(0), tmp_path / "data.npz", {}
    for split, count in ("train", classes * each), ("val", min(classes, 8000)), ("test", 2):
        arrays[f"x_{split}"] = rng.integers(256, size=(count, 4, 4, 3), dtype=np.uint8)
        arrays[f"y_{split}"] = np.arange(count) % classes
    np.savez(data, **arrays)
    short = 1 if size > 4 else 0.02
    settings = {"base_epochs": short, "epochs": short, "evaluations": 2, "finalists": 1}
    words = command(
        "gadnet", "--data", data, "--out", tmp_path / "run", image_size=size, **settings
    )
    # The process's own peak: the one that waiting for it gives includes this process's.
    script = (
        "import sys; from mosearch.cli import main; assert not main(sys.argv[1:])\n"
        "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, *words, "--objectives=acc,flops"]
    )
    assert 1024 * int(printed.split()[-1]) - classes * each * size * size * 3 < 3e9
