import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import mosearch

os.environ["HF_HUB_OFFLINE"] = "1"  # before the hub's library reads it
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=12, database=None)
settings.load_profile("quick")

EXAMPLE = str(Path(__file__).parent.parent / "scripts" / "examples" / "my_space.py")
# Enough to go through every stage in a second or two.
TINY = {
    "max_train": 256,
    "base_epochs": 5,
    "epochs": 2,
    "evaluations": 8,
    "finalists": 2,
    "size": 0,
    "population": 4,
    "device": "cpu",
}


def command(*words, **settings):
    """A command line, with the settings as --set options."""
    return [*map(str, words), *(f"--set={name}={value}" for name, value in settings.items())]


def logged(run):
    """A run's trials, without the times."""
    return [(t.key, t.metrics, t.error) for t in mosearch.Run(run).trials]


def save_arrays(path, counts=(40, 40, 40), side=8, seed=0, classes=None):
    """An .npz in which a class shows as a tint."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(counts)), counts)
    images = rng.integers(100, size=(len(labels), side, side, 3), dtype=np.uint8)
    images[np.arange(len(labels)), :, :, labels % 3] += 120
    np.savez(path, x=images, y=labels if classes is None else np.array(classes)[labels])
    return path


def backbone_file(folder, name):
    """A timm network's random weights, in a file that is named after it."""
    import timm
    import torch

    from mosearch.weights import save_weights

    torch.manual_seed(0)
    network, path = timm.create_model(name), folder / f"{name}.safetensors"
    torch.optim.swa_utils.update_bn(
        [torch.randn(8, *network.pretrained_cfg["input_size"])], network
    )
    save_weights(path, network.state_dict())
    return path


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MOSEARCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small finished search for accuracy and FLOPs, on digits. Tests must not change it."""
    out = tmp_path_factory.mktemp("finished") / "run"
    more = {"base_epochs": 20, "epochs": 5, "finalists": 3, "score_images": 100}
    return mosearch.search("gadnet", objectives="acc,flops", out=out, quiet=True, **TINY | more)
