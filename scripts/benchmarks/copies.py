"""Near copies and flips: what the checks find in real sets, and what they cost.

"Left out" counts the given validation and test images that aren't scored. "Found" is the share of
planted copies that join their originals, for each of: JPEG at quality 60, 40% darker, a mirror
image, and crops to 90% and 80% of the sides. Seconds are CPU time for the near copies and the
flips, from decoded pixels. Memory is the peak of Python's and numpy's allocations, whose
tracing is in the seconds.

The magnetic tiles' names don't say which tile a shot is of, so a run of rising exposure numbers
counts as one. Runs of up to 7 shots show one scene; longer runs mostly show several.
"""

import argparse
import io
import re
import time
import tracemalloc
from pathlib import Path

import numpy as np
import scipy.sparse.csgraph  # noqa: F401  # or its import would count as the first set's memory
from PIL import Image

from mosearch.data import load
from mosearch.data.arrays import from_arrays
from mosearch.data.assembly import subset
from mosearch.data.collection import TEST, TRAIN, VALIDATION, Collection
from mosearch.data.grouping import find_groups
from mosearch.data.mirroring import allowed_flips
from mosearch.data.sources import read
from mosearch.data.splitting import separate
from mosearch.data.summary import Summary

PLANTED = 500
SEEDS = 5


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sets", nargs="*", default=[], help="folders or .npz files, as they are")
    parser.add_argument(
        "--sides", nargs="*", type=int, default=[64, 320], help="to store photos at"
    )
    parser.add_argument("--tiles", help="the Magnetic Tile Defect repository, as downloaded")
    parser.add_argument("--large", help="an .npz to pad to 100,000 images with transposed ones")


def cropped(image: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    size = np.array(image.shape[1::-1])
    corner = rng.uniform(0, 1 - share, 2) * size
    box = (*corner, *(corner + share * size))
    return np.asarray(Image.fromarray(image).resize(tuple(size), box=box))


def compressed(image: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=60)
    return np.asarray(Image.open(file))


def planted_copies(images: Collection) -> str:
    rng = np.random.default_rng(0)
    kinds = [
        compressed,
        lambda image: (image * 0.6).astype(np.uint8),
        np.fliplr,
        lambda image: cropped(image, 0.9, rng),
        lambda image: cropped(image, 0.8, rng),
    ]
    chosen = rng.permutation(len(images.rows))[:PLANTED]
    originals = [images.pixels[row].squeeze() for row in images.rows[chosen]]
    copies = [kinds[i % len(kinds)](image) for i, image in enumerate(originals)]
    pair = np.stack(originals + copies), np.tile(images.labels[chosen], 2)
    groups = find_groups(from_arrays({TRAIN: pair}, None, None), None, near_copies=True).groups
    found = np.equal(*np.split(groups, 2))
    return ", ".join(f"{found[i :: len(kinds)].mean():.0%}" for i in range(len(kinds)))


def measure(name: str, images: Collection) -> dict:
    tracemalloc.start()
    start = time.process_time()
    grouping = find_groups(images, None, near_copies=True)
    train = np.flatnonzero(images.parts == TRAIN)
    flips = allowed_flips(subset(images, grouping.groups, train))
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    parts, sizes = separate(images, grouping, Summary()), np.bincount(grouping.groups)
    left_out = [
        f"{np.count_nonzero(given & (parts != part))} of {given.sum():,}"
        for part in (VALIDATION, TEST)
        if (given := images.parts == part).any()
    ]
    return {
        "set": name,
        "images": len(images.rows),
        "side": max(images.pixels.shape[1:3]),
        "in groups": int(sizes[sizes > 1].sum()),
        "largest group": f"{sizes.max()} ({sizes.max() / len(images.rows):.1%})",
        "left out": "; ".join(left_out) or "-",
        "found": planted_copies(images),
        "flips": ("none", "left-right", "both")[sum(flips)],
        "seconds": round(seconds, 2),
        "memory, MB": round(peak / 1e6),
    }


def tile_pairs(source: str) -> dict[str, float]:
    """The share of same-tile pairs that are in one split, averaged over seeds."""
    shares = []
    for seed in range(SEEDS):
        dataset, test = load(source, seed=seed)
        shots = sorted(
            (int(found[2]), int(found[1]), part)
            for part, split in enumerate((dataset.train, dataset.validation, test))
            for path in split.paths
            if (found := re.search(r"exp(\d)_num_(\d+)\.jpg", path))
        )
        number, exposure, parts = np.array(shots).T
        tiles = np.append(0, np.cumsum((np.diff(exposure) <= 0) & (np.diff(number) > 150)))
        pairs = np.triu(tiles[:, None] == tiles, 1)
        together, short = parts[:, None] == parts, np.bincount(tiles)[tiles, None] <= 7
        shares.append([together[pairs].mean(), together[pairs & short].mean()])
    every, one_scene = np.mean(shares, axis=0).round(3).tolist()
    return {"tile_pairs_in_one_split": every, "in_runs_of_up_to_7": one_scene}


def run(args: argparse.Namespace) -> tuple[list[dict], dict]:
    rows = [measure("digits, as if unnamed", read("digits"))]
    for source in [*args.sets, *filter(None, [args.tiles])]:
        for side in args.sides if Path(source).is_dir() else [None]:
            rows.append(measure(Path(source).stem, read(source, image_size=side)))
    if args.large:
        images = read(args.large)
        pixels = np.concatenate([images.pixels, images.pixels.swapaxes(1, 2)])[:100_000]
        pair = pixels, np.tile(images.labels, 2)[:100_000]
        padded = from_arrays({TRAIN: pair}, None, None)
        rows.append(measure(f"{Path(args.large).stem}, padded", padded))
    return rows, tile_pairs(args.tiles) if args.tiles else {}
