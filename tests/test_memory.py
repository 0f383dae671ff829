"""Passes and steps are sized by their activations, so a run stays within 3 GB."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import command, save_arrays
from torch import nn

import mosearch
from mosearch.data import Split
from mosearch.learn import scoring
from mosearch.learn.batches import PASS_BYTES, Batches, Normalise
from mosearch.learn.layers import memory, trace


def test_a_network_that_enlarges_its_images_gets_small_passes():
    network = nn.Sequential(nn.Upsample(256), nn.Conv2d(1, 64, 1), nn.AdaptiveAvgPool2d(1))
    split = Split(np.zeros((99, 8, 8, 1), np.uint8), np.arange(99), np.zeros(99, int))
    peak = memory(trace(network, (8, 8, 1)), (8, 8, 1)).peak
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
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak in Linux's units")
@pytest.mark.parametrize(("counts", "size"), [((60, 60), 1024), ((3,) * 25_000, 4)])
def test_the_largest_images_and_the_most_classes_fit_in_3_gb(counts, size, tmp_path):
    data = save_arrays(tmp_path / "data.npz", counts, side=min(size, 8))
    short = 1 if size > 4 else 0.02
    settings = {"base_epochs": short, "epochs": short, "evaluations": 2, "finalists": 1}
    words = command(
        "gadnet", "--data", data, "--out", tmp_path / "run", image_size=size, **settings
    )
    process = subprocess.Popen([sys.executable, "-m", "mosearch", *words, "--objectives=acc,flops"])
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    assert 1024 * usage.ru_maxrss - sum(counts) * size * size * 3 < 3e9
