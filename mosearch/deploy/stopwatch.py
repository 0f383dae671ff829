"""Time exported models on the device that will run them.

    python time_models.py [THREADS] > latency.csv
    mosearch report RUN --latency latency.csv

This file needs only ONNX Runtime. It times each model listed in the models.csv beside it, on one
thread unless told otherwise.
"""

import csv
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

ROUNDS = 8

Timed = tuple[Callable[[np.ndarray], object], tuple[int, ...]]
"""A function of a batch of images, and the shape of one."""


def latencies(models: Sequence[Timed], seconds: float) -> list[float]:
    """Each model's milliseconds for one image, from about `seconds` of timing each.

    Models take turns, and each gets the median of its quietest round. A busy moment then costs a
    round, and can't make one model look slower than another.
    """
    rng = np.random.default_rng(0)
    images = [rng.integers(256, size=(1, *shape), dtype=np.uint8) for _, shape in models]
    medians: list[list[float]] = [[] for _ in models]
    end = time.perf_counter() + seconds * len(models)
    for number in range(ROUNDS):
        if number > 1 and time.perf_counter() > end + seconds:  # slow models need fewer rounds
            break
        for (run, _), pixels, found in zip(models, images, medians, strict=True):
            times: list[float] = []
            turn = time.perf_counter() + seconds / ROUNDS
            while (start := time.perf_counter()) < turn or len(times) < 2:
                run(pixels)
                times.append(time.perf_counter() - start)
            found.append(statistics.median(times[1:]))  # the first run fills the caches
    return [float(f"{1000 * min(found):.4g}") for found in medians]


def main() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    folder, options = Path(__file__).parent, onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(sys.argv[1]) if sys.argv[1:] else 1

    def timed(name: str) -> Timed:
        model = onnxruntime.InferenceSession(str(folder / f"{name}.onnx"), options)
        (pixels,) = model.get_inputs()
        kind = np.uint8 if "uint8" in pixels.type else np.float32
        return (
            lambda x: model.run(None, {pixels.name: x.astype(kind, copy=False)}),
            tuple(pixels.shape[1:]),
        )

    listing = (folder / "models.csv").read_text(encoding="utf-8-sig")
    rows = list(csv.DictReader(listing.splitlines()))
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["id", "genome", "latency"])
    for row, latency in zip(rows, latencies([timed(row["id"]) for row in rows], 1), strict=True):
        out.writerow([row["id"], row["genome"], latency])


if __name__ == "__main__":
    main()
