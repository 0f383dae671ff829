"""Whole runs on data that only a leak, or a wrong flip, could make a network misjudge."""

import numpy as np
import pytest
from scenes import compressed, darker, figures, scenes, write

import mosearch

pytestmark = pytest.mark.slow

QUIET = {"device": "cpu", "quiet": True}
MEMORISING = {"epochs": 40, "flip": False, "shift": 0, "image_size": 8}
NETWORK = """
from torch import nn

GENES = {"width": [128]}


def build(genes, shape, classes):
    inputs, width = shape[0] * shape[1] * shape[2], genes["width"]
    hidden = nn.Linear(inputs, width)
    return nn.Sequential(nn.Flatten(), hidden, nn.ReLU(), nn.Linear(width, classes))
"""


@pytest.fixture
def train(tmp_path):
    (space := tmp_path / "space.py").write_text(NETWORK)
    return lambda name, **settings: mosearch.train(
        space, genome="0", out=tmp_path / name, **QUIET | settings
    )


def test_near_copies_lift_arbitrary_labels_only_when_the_check_is_off(train, tmp_path):
    images = scenes(range(200)) | scenes(range(200), ".", compressed, "{}_jpeg.png")
    data = write(tmp_path / "data", images | scenes(range(200), ".", darker, "{}_dark.png"))
    assert train("off", data=data, near_copies=False, **MEMORISING).pick()["test_acc"] > 85
    assert train("on", data=data, **MEMORISING).pick()["test_acc"] < 72


def test_memorised_images_lift_nothing_once_moved_and_added_to(train, tmp_path):
    data = write(tmp_path / "data", scenes(range(400)))
    run = train("run", data=data, **MEMORISING)
    moved = write((tmp_path / "data").rename(tmp_path / "moved"), scenes([400]))
    (row,) = mosearch.evaluate(run, moved)
    assert row["images"] == 81 and row["acc"] < 67
    further = mosearch.train(run, data=moved, epochs=2, out=tmp_path / "further", **QUIET)
    assert further.data["images"]["test"] == 80 and further.pick()["test_acc"] < 67


def test_mirror_classes_are_learnt_by_default(train, tmp_path):
    x, y = figures(["left", "right", "disc"], 80)
    np.savez(data := tmp_path / "data.npz", x=x, y=y)
    assert train("run", data=str(data), image_size=16, epochs=30).pick()["test_acc"] > 90
