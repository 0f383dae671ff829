"""A classifier as a file that runs without mosearch: ONNX or torch.export's .pt2."""

import io
import logging
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import torch

from mosearch.deploy.classifier import (
    INPUT,
    TOLERANCE,
    Classifier,
    FileRunner,
    Runner,
    difference,
    torch_runner,
)
from mosearch.deploy.portable import portable
from mosearch.errors import InputError
from mosearch.machine import cores

__all__ = ["Classifier", "torch_runner"]

# ONNX Runtime 1.16 reads up to IR 9 and opset 19. The tracer's newest native opset is 17, and
# torch.export's oldest is 18.
IR_VERSION, TRACED_OPSET, CAPTURED_OPSET = 8, 17, 18


def to_pt2(classifier: Classifier, metadata: Mapping[str, str]) -> bytes:
    file = io.BytesIO()
    torch.export.save(_program(classifier), file, extra_files=dict(metadata))
    return file.getvalue()


def pt2_outputs(content: bytes) -> FileRunner:
    with warnings.catch_warnings(action="ignore"):
        module = torch.export.load(io.BytesIO(content)).module()

    @torch.inference_mode()
    def run(pixels: np.ndarray) -> list[np.ndarray]:
        outputs = module(torch.from_numpy(pixels))
        return [x.numpy() for x in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def to_onnx(classifier: Classifier, metadata: Mapping[str, str] = {}) -> bytes:
    """The traced graph, which is quick to make and which OpenCV reads, wherever it is right."""
    with suppress(Exception):  # the tracer's errors share no base
        traced = _traced(classifier)
        if _is_right(content := _serialised(traced, metadata), classifier):
            return content
        if _is_right(content := _serialised(_freed_of_length(traced), metadata), classifier):
            return content
    return _serialised(_captured(classifier), metadata)


def sketch_onnx(classifier: Classifier) -> bytes:
    """`to_onnx`'s graph without its check, for timing one image."""
    try:
        return _serialised(_traced(classifier))
    except Exception:
        return _serialised(_captured(classifier))


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def onnx_outputs(model: bytes, threads: int | None = None) -> FileRunner:
    """Run on `threads` threads: by default, and at most, one for each core that we may use."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised too
    # Left to itself, ONNX Runtime pins a thread to each of the machine's cores, ours or not.
    options.intra_op_num_threads = min(threads or cores(), cores())
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {INPUT: pixels})


def onnx_runner(model: bytes, threads: int | None = None) -> Runner:
    outputs = onnx_outputs(model, threads)
    return lambda pixels: outputs(pixels)[0]


def _is_right(content: bytes, classifier: Classifier) -> bool:
    try:
        return difference(onnx_outputs(content), classifier) <= TOLERANCE
    except Exception:  # nor do ONNX Runtime's
        return False


def _program(classifier: Classifier) -> torch.export.ExportedProgram:
    # A batch of one would be taken for a constant.
    example, batch = classifier.example(2), {0: torch.export.Dim("batch", min=1)}
    try:
        return torch.export.export(classifier.exportable(), (example,), dynamic_shapes=(batch,))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"torch can't export this network ({cause}): in its forward, write x.size(0) for "
            "len(x), and don't branch on a tensor's values"
        ) from None


def _traced(classifier: Classifier) -> onnx.ModelProto:
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            portable(classifier.exportable()),
            (classifier.example(1),),
            file,
            input_names=[INPUT],
            output_names=classifier.output_names,
            dynamic_axes={name: {0: "batch"} for name in (INPUT, *classifier.output_names)},
            opset_version=TRACED_OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _freed_of_length(model: onnx.ModelProto) -> onnx.ModelProto:
    """In `x.view(len(x), -1)` the tracer sees a constant 1. A 0 keeps the input's size."""
    shapes = {node.input[1] for node in model.graph.node if node.op_type == "Reshape"}
    for node in model.graph.node:
        if node.op_type == "Constant" and node.output[0] in shapes:
            first, *rest = onnx.numpy_helper.to_array(node.attribute[0].t)
            if first == 1:
                node.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.array([0, *rest])))
    return model


def _captured(classifier: Classifier) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _program(classifier),
            input_names=[INPUT],
            output_names=classifier.output_names,
            dynamic_shapes=({0: "batch"},),
            opset_version=CAPTURED_OPSET,
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto


def _serialised(model: onnx.ModelProto, metadata: Mapping[str, str] = {}) -> bytes:
    _mend_pooling(model)
    model.ir_version = IR_VERSION
    onnx.helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()


def _mend_pooling(model: onnx.ModelProto) -> None:
    """Without padding, don't count it: ONNX Runtime would count what `ceil_mode` overhangs.

    Version 1.16 does so in float, and later ones in int8.
    """
    for node in model.graph.node:
        if node.op_type == "AveragePool":
            attributes = {attribute.name: attribute for attribute in node.attribute}
            padded = "pads" in attributes and any(attributes["pads"].ints)
            if "count_include_pad" in attributes and not padded:
                attributes["count_include_pad"].i = 0
