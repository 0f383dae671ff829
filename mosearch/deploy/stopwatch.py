"""Time exported models on the device that will run them.

    python time_models.py > latency.csv
    mosearch report RUN --latency latency.csv

This file needs only ONNX Runtime. It times each model listed in the models.csv beside it.
"""

import csv
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np


def latency(run: Callable[[np.ndarray], object], shape: tuple[int, ...], seconds: float) -> float:
    """The median milliseconds for one image, after a warm-up."""
    pixels = np.random.default_rng(0).integers(256, size=(1, *shape), dtype=np.uint8)
    for duration, least in (seconds / 3, 2), (seconds, 5):
        times: list[float] = []
        end = time.perf_counter() + duration
        while (start := time.perf_counter()) < end or len(times) < least:
            run(pixels)
            times.append(time.perf_counter() - start)
    return float(f"{1000 * statistics.median(times):.4g}")


def main() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    folder = Path(__file__).parent
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["id", "genome", "latency"])
    for row in csv.DictReader((folder / "models.csv").read_text(encoding="utf-8-sig").splitlines()):
        model = onnxruntime.InferenceSession(str(folder / f"{row['id']}.onnx"))
        (pixels,) = model.get_inputs()
        run = lambda x, model=model, name=pixels.name: model.run(None, {name: x})  # noqa: E731
        out.writerow([row["id"], row["genome"], latency(run, tuple(pixels.shape[1:]), 1.0)])


if __name__ == "__main__":
    main()
