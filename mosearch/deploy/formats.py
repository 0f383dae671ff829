"""A classifier as a file that runs without mosearch: ONNX or torch.export's .pt2."""

import io
import logging
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mosearch.learn.batches import Normalise
from mosearch.machine import cores

INPUT, OUTPUT = "pixels", "probabilities"

Runner = Callable[[np.ndarray], np.ndarray]


class Classifier(nn.Module):
    """From bytes, N×H×W×C, to each class's probability."""

    def __init__(self, normalise: Normalise, network: nn.Module, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.normalise, self.network, self.shape = normalise, network, shape
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(self.normalise(pixels)).softmax(1)

    def example(self, count: int) -> Tensor:
        return torch.zeros(
            count, *self.shape, dtype=torch.uint8, device=self.normalise.scale.device
        )


def to_program(classifier: Classifier) -> torch.export.ExportedProgram:
    # A batch of one would be taken for a constant.
    batch = {0: torch.export.Dim("batch", min=1)}
    return torch.export.export(classifier, (classifier.example(2),), dynamic_shapes=(batch,))


def to_pt2(classifier: Classifier, metadata: Mapping[str, str]) -> bytes:
    file = io.BytesIO()
    torch.export.save(to_program(classifier), file, extra_files=dict(metadata))
    return file.getvalue()


def to_onnx(classifier: Classifier, metadata: Mapping[str, str] = {}) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            to_program(classifier),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(metadata)
    return program.model_proto.SerializeToString()


def sketch_onnx(classifier: Classifier) -> bytes:
    """Nearly the same graph, by the tracing exporter: some 20 times as quick to make."""
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            classifier,
            (classifier.example(1),),
            file,
            input_names=[INPUT],
            dynamic_axes={INPUT: [0]},
            dynamo=False,
        )
    return file.getvalue()


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def onnx_runner(model: bytes, threads: int | None = None) -> Runner:
    """Run on `threads` threads: by default, and at most, one for each core that we may use."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    # Left to itself, ONNX Runtime pins a thread to each of the machine's cores, ours or not.
    options.intra_op_num_threads = min(threads or cores(), cores())
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {INPUT: pixels})[0]


def torch_runner(module: Callable[[Tensor], Tensor], device: torch.device | str = "cpu") -> Runner:
    @torch.inference_mode()
    def run(pixels: np.ndarray) -> np.ndarray:
        return module(torch.from_numpy(pixels).to(device)).cpu().numpy()

    return run
