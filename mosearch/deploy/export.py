"""Writing models as files that run without mosearch, each verified against its source."""

import io
import json
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from mosearch.data import PREPROCESSING, Split
from mosearch.deploy import formats, stopwatch
from mosearch.deploy.models import Models
from mosearch.errors import InputError
from mosearch.files import write_atomically
from mosearch.runs import Row

TOLERANCE = 1e-3  # in probability
CALIBRATION_IMAGES = 512
BATCH = 64


def export_model(
    models: Models, row: Row, out: Path, int8: bool = False, data: str | None = None
) -> Row:
    """Write one model, and return what is known of the file."""
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".pt2") or (int8 and suffix != ".onnx"):
        raise InputError(f"can't export {out}: name it NAME.onnx{'' if int8 else ' or NAME.pt2'}")
    dataset, test = models.own_data(data) if int8 else (None, None)
    classifier = models.classifier(row)
    height, width, channels = models.shape
    metadata = {
        "classes": json.dumps(models.classes),
        "input": f"uint8, N×{height}×{width}×{channels}; the model standardises it",
        "preprocessing": PREPROCESSING,
        "value_range": json.dumps(models.data["value_range"]),
        "genome": row["genome"],
    }
    if suffix == ".onnx":
        content = formats.to_onnx(classifier, metadata)
        exported = formats.onnx_runner(content)
    else:
        content = formats.to_pt2(classifier, metadata)
        with warnings.catch_warnings(action="ignore"):
            exported = formats.torch_runner(torch.export.load(io.BytesIO(content)).module())
    source = formats.torch_runner(classifier)
    pixels = _probe(models.shape)
    error = max(float(np.abs(exported(x) - source(x)).max()) for x in (pixels, pixels[:1]))
    if not error <= TOLERANCE:
        raise InputError(
            f"the exported model differs from its source by {error:.2g}, so {out} was not written"
        )
    result = {"id": row["id"], "file": str(out), "difference": error}
    if dataset and test:
        result |= {"test_acc": _accuracy(exported, test), "latency": _latency(exported, models)}
        content = _quantised(content, dataset.train)
        exported = formats.onnx_runner(content)
        result |= {
            "int8_test_acc": _accuracy(exported, test),
            "int8_latency": _latency(exported, models),
        }
    write_atomically(out, content)
    return result


def export_front(models: Models, folder: Path, int8: bool, data: str | None) -> list[Row]:
    """Write every model, with a script that times them on another device."""
    if folder.suffix.lower() in (".onnx", ".pt2"):
        raise InputError(f"--pick all writes a folder, not {folder}: give --out a folder's name")
    rows = models.run.front()
    results = [export_model(models, row, folder / f"{row['id']}.onnx", int8, data) for row in rows]
    listing = "id,genome\n" + "".join(f"{row['id']},{row['genome']}\n" for row in rows)
    write_atomically(folder / "models.csv", listing.encode())
    write_atomically(folder / "time_models.py", Path(stopwatch.__file__).read_bytes())
    return results


def _probe(shape: tuple[int, int, int]) -> np.ndarray:
    """Random images, from noise to coarse blocks."""
    height, width, _ = shape
    rng = np.random.default_rng(0)
    blocks = (
        rng.integers(256, size=shape, dtype=np.uint8).repeat(n, 0).repeat(n, 1)
        for n in (1, 2, 4, 8, 16)
    )
    return np.stack([block[:height, :width] for block in blocks])


def _batches(split: Split, count: int) -> Iterator[np.ndarray]:
    for start in range(0, min(count, len(split)), BATCH):
        yield split.take(np.arange(start, min(start + BATCH, len(split))))


def _accuracy(run: formats.Runner, split: Split) -> float:
    predicted = np.concatenate([run(pixels).argmax(1) for pixels in _batches(split, len(split))])
    return round(100 * float(np.mean(predicted == split.labels)), 4)


def _latency(run: formats.Runner, models: Models) -> float:
    return stopwatch.latencies([(run, models.shape)], 0.5)[0]


def _quantised(model: bytes, training: Split) -> bytes:
    from onnxruntime import quantization

    feeds = ({formats.INPUT: pixels} for pixels in _batches(training, CALIBRATION_IMAGES))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(model)
        quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
        quantization.quantize_static(
            source,
            result,
            Reader(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Gemm", "Relu", "Concat", "AveragePool", "MaxPool"],
        )
        return result.read_bytes()
