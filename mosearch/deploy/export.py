"""Writing models as files that run without mosearch, each verified against its source."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from mosearch import datasets
from mosearch.data import PREPROCESSING
from mosearch.deploy import formats, litert, stopwatch
from mosearch.deploy.classifier import TOLERANCE, FileRunner, difference
from mosearch.deploy.int8 import to_int8
from mosearch.deploy.models import Model
from mosearch.errors import InputError
from mosearch.files import check_replaceable, write_guarded
from mosearch.runs import Row, Run
from mosearch.weights import load_weights

# By suffix: how to make the file, and how to run it.
FORMATS: dict[str, tuple[Callable[..., bytes], Callable[[bytes], FileRunner]]] = {
    ".onnx": (formats.to_onnx, formats.onnx_outputs),
    ".pt2": (formats.to_pt2, formats.pt2_outputs),
    ".tflite": (litert.to_tflite, litert.tflite_outputs),
}


def export_model(model: Model, out: Path, int8: bool, data: str | None, force: bool) -> list[Row]:
    suffix = out.suffix.lower()
    if int8 and suffix != ".onnx":
        raise InputError(f"--int8 writes ONNX, not {out}: name it NAME.onnx")
    if suffix not in FORMATS:
        raise InputError(f"can't export {out}: name it NAME.onnx, NAME.tflite or NAME.pt2")
    if suffix == ".tflite":
        litert.check_installed()
    return _export(model.run, {out: model}, {}, int8, data, force)


def export_front(
    models: list[Model], folder: Path, int8: bool, data: str | None, force: bool
) -> list[Row]:
    """Write every model, with a script that times them on another device."""
    if folder.suffix.lower() in FORMATS:
        raise InputError(f"--pick all writes a folder, not {folder}: give --out a folder's name")
    listing = "id,genome\n" + "".join(f"{m.row['id']},{m.row['genome']}\n" for m in models)
    others = {
        folder / "models.csv": listing.encode(),
        folder / "time_models.py": Path(stopwatch.__file__).read_bytes(),
    }
    paths = {folder / f"{model.row['id']}.onnx": model for model in models}
    return _export(models[0].run, paths, others, int8, data, force)


def _export(
    run: Run,
    models: Mapping[Path, Model],
    others: Mapping[Path, bytes],
    int8: bool,
    data: str | None,
    force: bool,
) -> list[Row]:
    """Write all the files, or none."""
    signatures = _signatures(run)
    for path in models:  # before the work, and again with it done
        check_replaceable(path, *signatures, force=force)
    splits = datasets.reload(run, data) if int8 else None
    files, results = dict(others), []
    for path, model in models.items():
        make, runner = FORMATS[path.suffix.lower()]
        files[path] = make(model.classifier, _metadata(model))
        error = difference(runner(files[path]), model.classifier)
        if not error <= TOLERANCE:
            raise InputError(
                f"the exported model differs from its source by {error:.2g}, so {path} was not "
                "written: try another format"
            )
        shape = "×".join(map(str, model.shape))
        results.append(
            {"id": model.row["id"], "file": str(path), "input": shape, "difference": error}
        )
        if splits:
            files[path], figures = to_int8(model, files[path], *splits)
            results[-1] |= figures
    write_guarded(files, *signatures, force=force)
    return results


def _metadata(model: Model) -> dict[str, str]:
    height, width, channels = model.shape
    colours = "RGB" if channels == 3 else "grey"
    return {
        "classes": json.dumps(model.classes),
        "input": f"uint8, N×{height}×{width}×{channels}, {colours}; the model standardises it",
        "preprocessing": PREPROCESSING,
        "value_range": json.dumps(model.card["preprocessing"]["value_range"]),
        "genome": model.row["genome"],
        "run": model.run.signature,
    } | {k: json.dumps(model.card[k]) for k in ("operating_point", "source") if model.card.get(k)}


def _signatures(run: Run) -> list[str | bytes]:
    """What shows that a file is an earlier export of this run, or the timing script."""
    script = (stopwatch.__doc__ or "").partition("\n")[0]
    found: list[str | bytes] = [run.signature, *filter(None, [script])]
    if run.format == 1:  # whose exports were unsigned, but hold the classifier's biases
        for row in run.front():
            found += [
                tensor.numpy().tobytes()
                for name, tensor in load_weights(run.weights_file(row["id"])).items()
                if name.endswith("bias") and len(tensor.unique()) == len(run.data["classes"])
            ]
    return found
