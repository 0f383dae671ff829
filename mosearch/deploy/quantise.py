"""An ONNX model in int8, in versions from the quickest to the most faithful."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, numpy_helper

from mosearch.deploy import formats
from mosearch.deploy.classifier import INPUT

LAYERS = ("Conv", "Gemm")
BETWEEN = ("Relu", "Clip", "Concat", "Add", "AveragePool", "MaxPool")
# The first layers lose most in int8, above all in MobileNets, and hold the fewest weights.
FLOAT_SHARES = (0, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 7 / 8)
# Without VNNI, x86 adds pairs of products in 16 bits, which larger weights overflow.
LARGEST_WEIGHT = 64
# A range is the mean of the extremes over batches of this many pixels, so outliers are clipped.
PIXELS_A_BATCH = 128 * 128


@dataclass(frozen=True)
class Quantised:
    content: bytes
    layers: int  # in int8
    of: int


def versions(content: bytes, images: np.ndarray) -> Iterator[Quantised]:
    """The model with ever more of its first layers left in float, calibrated on the images."""
    size = max(1, PIXELS_A_BATCH // math.prod(images.shape[1:3]))
    batches = np.array_split(images, math.ceil(len(images) / size))
    model = onnx.load_from_string(content)
    count = len(_layers(model))
    cuts = {_cut(model, math.floor(share * count)) for share in FLOAT_SHARES if count}
    means = _input_means(model, batches)
    for first in sorted(cuts):
        model = onnx.load_from_string(content)
        layers = _layers(model)[first:]
        _round_weights(model, layers, means)
        yield Quantised(_quantised(model, layers, batches), len(layers), count + 1)


def _cut(model: onnx.ModelProto, first: int) -> int:
    """The last layer up to `first` from which int8 can begin: not inside a residual or dense block.

    There a float layer would read an int8 map, and ONNX Runtime would quantise it as it loads the
    file, with weights that overflow.
    """
    nodes, layers = list(model.graph.node), _layers(model)
    places = {node.name: place for place, node in enumerate(nodes)}
    for index in range(first, 0, -1):
        later = nodes[places[layers[index].name] : places[layers[-1].name] + 1]
        read = {name for node in later if node.op_type in LAYERS + BETWEEN for name in node.input}
        if not any(layer.input[0] in read for layer in layers[:index]):
            return index
    return 0


def _layers(model: onnx.ModelProto) -> list[NodeProto]:
    """All but the last: a head magnifies its inputs' errors, and 8-bit scores would tie."""
    stored = {tensor.name for tensor in model.graph.initializer}
    return [n for n in model.graph.node if n.op_type in LAYERS and n.input[1] in stored][:-1]


def _input_means(model: onnx.ModelProto, batches: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """The mean of each channel that a convolution reads."""
    names = list({node.input[0] for node in _layers(model) if node.op_type == "Conv"})
    known = len(model.graph.output)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    run = formats.onnx_outputs(model.SerializeToString())
    means = [
        [x.reshape(*x.shape[:2], -1).mean((0, 2)) for x in run(pixels)[known:]]
        for pixels in batches
    ]
    return {name: np.mean([each[i] for each in means], 0) for i, name in enumerate(names)}


def _round_weights(
    model: onnx.ModelProto, layers: Sequence[NodeProto], means: dict[str, np.ndarray]
) -> None:
    """Round each convolution's weights now, and take the mean error out of its bias.

    This is the bias correction of Nagel et al. 2019.
    """
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    readers = Counter(name for node in model.graph.node for name in node.input)
    for node in layers:
        own = [stored[name] for name in node.input[1:] if name in stored and readers[name] == 1]
        if node.op_type != "Conv" or len(own) < 2:
            continue
        weight, bias = map(numpy_helper.to_array, own)
        kernels = weight.reshape(*weight.shape[:2], -1)  # outputs × a group's inputs × positions
        step = np.maximum(np.abs(kernels).max((1, 2), keepdims=True) / LARGEST_WEIGHT, 1e-30)
        rounded = np.round(kernels / step) * step
        inputs = means[node.input[0]].reshape(-1, weight.shape[1])  # a row a group
        shift = ((rounded - kernels).sum(2) * inputs.repeat(len(weight) // len(inputs), 0)).sum(1)
        for tensor, array in zip(own, (rounded.reshape(weight.shape), bias - shift), strict=True):
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _quantised(
    model: onnx.ModelProto, layers: Sequence[NodeProto], batches: Sequence[np.ndarray]
) -> bytes:
    formats.import_onnxruntime()
    from onnxruntime import quantization

    feeds = ({INPUT: pixels} for pixels in batches)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict | None:
            return next(feeds, None)

    nodes = list(model.graph.node)
    names = [node.name for node in nodes]
    start, end = names.index(layers[0].name), names.index(layers[-1].name) + 1
    end += nodes[end].op_type == "Relu"
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(model.SerializeToString())
        # Its optimiser would add operator sets that older runtimes refuse.
        quantization.quant_pre_process(
            source, source, skip_optimization=True, skip_symbolic_shape=True
        )
        quantization.quantize_static(
            source,
            result,
            Reader(),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=[*LAYERS, *BETWEEN],
            nodes_to_quantize=names[start:end],
            extra_options={"CalibMovingAverage": True},
        )
        return result.read_bytes()
