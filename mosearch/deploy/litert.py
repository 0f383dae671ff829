"""A classifier as a LiteRT (.tflite) file, through Google's converter."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
from torch import Tensor, nn

from mosearch.deploy.classifier import INPUT, LABEL, OUTPUT, Classifier, FileRunner
from mosearch.deploy.portable import portable
from mosearch.errors import InputError


class _Named(nn.Module):
    """The argument's name and the result's keys become the file's signature."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.module, self.names = portable(classifier.exportable()), classifier.output_names
        self.eval()

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        outputs = self.module(pixels)
        outputs = outputs if isinstance(outputs, tuple) else [outputs]
        return dict(zip(self.names, outputs, strict=True))


def check_installed() -> None:
    if not find_spec("litert_torch"):
        raise InputError(
            "a .tflite file needs LiteRT's converter: in mosearch's folder, run "
            '`pip install ".[litert]"`'
        )


def to_tflite(classifier: Classifier, metadata: Mapping[str, str]) -> bytes:
    """For one image at a time, since accelerators on phones need fixed shapes."""
    os.environ.setdefault("LITERT_TORCH_SHOW_PROGRESS", "n")  # it would go to standard output
    with warnings.catch_warnings(action="ignore"), _without_logged_warnings():
        import litert_torch
        from ai_edge_litert import schema_py_generated as schema
        from ai_edge_litert.tools import flatbuffer_utils

        try:
            example = {INPUT: classifier.example(1)}
            converted = litert_torch.convert(_Named(classifier), sample_kwargs=example)
        except Exception as error:  # its errors share no base
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"LiteRT's converter can't take this network ({cause}): export it as .onnx"
            ) from None
    model = flatbuffer_utils.read_model_from_bytearray(converted.model_content())
    for name, text in metadata.items():
        entry, buffer = schema.MetadataT(), schema.BufferT()
        entry.name, entry.buffer = name, len(model.buffers)
        buffer.data = np.frombuffer(text.encode(), np.uint8)
        model.metadata, model.buffers = [*(model.metadata or ()), entry], [*model.buffers, buffer]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def tflite_outputs(content: bytes) -> FileRunner:
    from ai_edge_litert.interpreter import Interpreter

    signature = Interpreter(model_content=content).get_signature_runner()
    names = [name for name in (OUTPUT, LABEL) if name in signature.get_output_details()]

    def run(pixels: np.ndarray) -> list[np.ndarray]:
        results = [signature(**{INPUT: image[None]}) for image in pixels]
        return [np.concatenate([result[name] for result in results]) for name in names]

    return run


@contextmanager
def _without_logged_warnings() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
