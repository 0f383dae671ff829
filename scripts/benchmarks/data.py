"""Loading a folder of JPEGs at 224 pixels: mosearch's cache against ImageFolder with a DataLoader.

Each pass is one shuffled epoch of uint8 batches over every image, with no augmentation. Both
loaders use every core, and each of mosearch's passes includes `load`. The first starts with an
empty cache. Memory is the peak of Python's and numpy's allocations, which leaves out the cache.
"""

import argparse
import os
import shutil
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from mosearch.data import load
from mosearch.machine import cores

SIDE, BATCH, CLASSES = 224, 64, 10
PHOTO = (500, 375)  # ImageNet's commonest size


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=int, default=500, help="also run at ten times this")
    parser.add_argument("--repeats", type=int, default=3)


def write_photos(root: Path, count: int) -> None:
    """Distinct JPEGs with detail at every scale, so that they compress as photos do."""
    rng = np.random.default_rng(0)
    scene = np.full((1024, 1024, 3), 128.0)
    for cells, strength in ((4, 50), (16, 30), (64, 20), (256, 12), (1024, 7)):
        noise = rng.normal(0, strength, (cells, cells, 1)) + rng.normal(0, 5, (cells, cells, 3))
        layer = Image.fromarray((noise + 128).clip(0, 255).astype(np.uint8))
        scene += np.asarray(layer.resize((1024, 1024), Image.Resampling.BICUBIC)) - 128.0
    picture = Image.fromarray(scene.clip(0, 255).astype(np.uint8))
    for number, corner in enumerate(rng.choice(512 * 512, count, replace=False)):
        left, top = divmod(int(corner), 512)
        path = root / f"class{number % CLASSES}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.crop((left, top, left + PHOTO[0], top + PHOTO[1])).save(path, quality=90)


def textbook_epoch(root: Path) -> int:
    resize = transforms.Compose([transforms.Resize((SIDE, SIDE)), transforms.PILToTensor()])
    loader = DataLoader(ImageFolder(root, resize), BATCH, shuffle=True, num_workers=cores())
    return sum(len(images) for images, _ in loader)


def our_epoch(root: Path) -> int:
    dataset, test = load(str(root), image_size=SIDE, near_copies=False)  # all are one scene
    rng, seen = np.random.default_rng(0), 0
    for split in (dataset.train, dataset.validation, test):
        order = rng.permutation(len(split))
        seen += sum(len(split.take(order[i : i + BATCH])) for i in range(0, len(order), BATCH))
    return seen


def seconds(epoch: Callable[[], int], count: int) -> float:
    start = time.perf_counter()
    assert epoch() == count
    return time.perf_counter() - start


def measure(folder: Path, count: int, repeats: int) -> dict[str, float]:
    root, cache = folder / str(count), folder / "cache"
    os.environ["MOSEARCH_CACHE"] = str(cache)
    write_photos(root, count)
    ours = partial(our_epoch, root)
    passes = {"textbook": partial(textbook_epoch, root), "first": ours, "later": ours}
    times: dict[str, list[float]] = {name: [] for name in passes}
    for _ in range(repeats):
        for name, epoch in passes.items():
            times[name].append(seconds(epoch, count))
        shutil.rmtree(cache)
    tracemalloc.start()  # in a pass of its own, because tracing slows Python down
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    shutil.rmtree(cache)
    return {name: median(values) for name, values in times.items()} | {"megabytes": peak / 1e6}


def run(args: argparse.Namespace) -> tuple[list[dict], dict]:
    with tempfile.TemporaryDirectory() as folder:
        small = measure(Path(folder), args.images, args.repeats)
        large = measure(Path(folder), 10 * args.images, args.repeats)
    rows = [
        {
            "images": count,
            "ImageFolder, images/s": round(count / result["textbook"]),
            "first pass, images/s": round(count / result["first"]),
            "later passes, images/s": round(count / result["later"]),
            "peak memory, MB": round(result["megabytes"], 1),
        }
        for count, result in ((args.images, small), (10 * args.images, large))
    ]
    return rows, {
        "ratio": round(large["textbook"] / large["later"], 1),
        "first_pass_ratio": round(large["textbook"] / large["first"], 2),
        "time_at_10x": round(large["first"] / small["first"], 1),
        "memory_at_10x": round(large["megabytes"] / small["megabytes"], 2),
    }
