#!/usr/bin/env python3
"""AutoGluon's medium_quality preset on a photo set, for `bench.py photos --keep KEEP`.

    python by_autogluon.py SET KEEP/SET/autogluon.json [SECONDS]

Run it on one core, from an environment with autogluon.multimodal and onnxruntime. Its latency is
that of its backbone, exported as the other sides' are.
"""

import io
import json
import sys
import tempfile
import time
from pathlib import Path

import onnxruntime
import pandas as pd
import torch
from autogluon.multimodal import MultiModalPredictor
from sklearn.metrics import balanced_accuracy_score


def table(folder):
    files = sorted(folder.glob("*/*"))
    return pd.DataFrame({"image": map(str, files), "label": [file.parent.name for file in files]})


def latency(predictor):
    model, file = predictor._learner._model, io.BytesIO()
    image = torch.zeros(1, 3, model.image_size, model.image_size)
    torch.onnx.export(model.model.float().eval(), (image,), file, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, times = onnxruntime.InferenceSession(file.getvalue(), options), []
    for _ in range(100):
        started = time.perf_counter()
        session.run(None, {"x": image.numpy()})
        times.append(1000 * (time.perf_counter() - started))
    return sorted(times)[len(times) // 4]


def main(data, out, seconds=300):
    train, val, test = (table(Path(data, split)) for split in ("train", "val", "test"))
    with tempfile.TemporaryDirectory() as folder:
        predictor = MultiModalPredictor(label="label", path=f"{folder}/model")
        workers = {"env.num_workers": 0, "env.num_workers_inference": 0}
        predictor.fit(
            train,
            tuning_data=val,
            presets="medium_quality",
            time_limit=int(seconds),
            hyperparameters=workers,
        )
        splits = {"val": val, "test": test}
        row = {
            k: 100 * balanced_accuracy_score(t.label, predictor.predict(t))
            for k, t in splits.items()
        }
        Path(out).write_text(json.dumps(row | {"ms": latency(predictor)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
