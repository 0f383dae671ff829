"""Exported files in other runtimes, by the manual's examples. `.ci/runtimes` installs those."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import timm
import torch
from PIL import Image

from mosearch import spaces
from mosearch.deploy import formats, quantise
from mosearch.deploy.classifier import Classifier, OperatingPoint, difference, torch_runner
from mosearch.family import SpaceConfig
from mosearch.learn.batches import Normalise

ROOT = Path(__file__).parent.parent
MANUAL = (ROOT / "docs" / "deploying.md").read_text(encoding="utf-8")
CLASSES = ["good", "scratch", "dent", "érosion"]
MODELS = [("gadnet", False), ("hdam", True), ("mobilenetv3_small_100", True)]  # with a threshold?
SHAPE = (46, 34, 3)  # maps of odd sides, which pooling and patches don't divide
PIXELS = np.random.default_rng(0).integers(256, size=(6, *SHAPE), dtype=np.uint8)
PIXELS //= np.arange(1, 7, dtype=np.uint8).reshape(-1, 1, 1, 1)


def python_for(runtime):
    path = Path(os.environ.get("MOSEARCH_RUNTIMES", sys.prefix), runtime, "bin", "python")
    if not path.exists():
        pytest.skip(f"{runtime} is not installed: run .ci/runtimes")
    return path


def classifier(name, operating_point=True):
    """An untrained network with real BN statistics; its threshold flags half of `PIXELS`."""
    torch.manual_seed(0)
    if name in ("gadnet", "hdam"):
        family = spaces.family(name)
        space = family.make(SpaceConfig(SHAPE, len(CLASSES), True, 1), family.options())
        # The smallest input size, so that the network resizes, and attention in every block.
        network = space.build(space.repair((0, *(min(2, size - 1) for size in space.sizes[1:]))))
        for module in network.modules():
            if hasattr(module, "squeeze"):
                torch.nn.init.normal_(module.expand.weight)
    else:
        network = timm.create_model(name, num_classes=len(CLASSES))
    normalise = Normalise([120, 110, 100], [60, 50, 70])
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum, module.eps = 1, 0.1
    with torch.no_grad():
        network(normalise(torch.from_numpy(PIXELS)))
    made = Classifier(normalise, network, SHAPE, temperature=1.5)
    if operating_point:
        made.operating_point = OperatingPoint(1, np.median(1 - torch_runner(made)(PIXELS)[:, 1]))
    return made


def run_example(python, heading, made, folder):
    """The labels that a section's example prints for `PIXELS`, as photos."""
    card = {"classes": CLASSES, "preprocessing": {"shape": SHAPE}}
    card |= {"operating_point": {}} if made.operating_point else {}
    (folder / "card.json").write_text(json.dumps(card))
    (folder / "photos/test/a").mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(folder / f"photos/test/a/{number}.png")
    shared = re.search(r"^```python\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)[1]
    example = re.search(rf"^### {heading}\n.*?^```py\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
    script = f"{shared}\nfor photo in sorted(photo.parent.iterdir()): exec({example[1]!r})"
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONUTF8": "1"}
    printed = subprocess.check_output([python, "-c", script], cwd=folder, env=environment)
    return printed.decode().split()


def expected_labels(made):
    return [CLASSES[label] for label in made.labels(torch_runner(made)(PIXELS))]


@pytest.fixture(scope="module", params=MODELS, ids=lambda param: param[0])
def exported(request):
    made = classifier(*request.param)
    return made, formats.to_onnx(made, {"classes": json.dumps(CLASSES)})


@pytest.mark.parametrize("name", ["gadnet", "hdam"])
def test_the_file_is_the_timed_graph_and_reproduces_the_decision(name):
    made = classifier(name)
    content = formats.to_onnx(made)
    assert content == formats.sketch_onnx(made)
    assert b"Shape" not in content
    probabilities, labels = formats.onnx_outputs(content)(PIXELS)
    np.testing.assert_allclose(probabilities, torch_runner(made)(PIXELS), atol=1e-5)
    assert [CLASSES[label] for label in labels] == expected_labels(made)
    assert (labels == 1).sum() == 3


@pytest.mark.slow
@pytest.mark.parametrize("side", [1, 3], ids=["len", "a pooling that can't be traced"])
def test_a_network_that_tracing_gets_wrong_is_still_exported(side):
    class Awkward(torch.nn.Linear):
        def forward(self, x):
            x = torch.nn.functional.adaptive_avg_pool2d(x, side)
            return super().forward(x.reshape(len(x) if side == 1 else x.size(0), -1))

    made = Classifier(Normalise([0] * 3, [99] * 3), Awkward(3 * side**2, 4), SHAPE)
    assert difference(formats.onnx_outputs(formats.to_onnx(made)), made) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("heading", ["ONNX Runtime", "OpenCV", "OpenVINO"])
def test_the_manuals_example_gives_the_models_labels(heading, exported, tmp_path):
    made, content = exported
    (tmp_path / "model.onnx").write_bytes(content)
    python = python_for(heading.lower().replace(" ", ""))
    assert run_example(python, heading, made, tmp_path) == expected_labels(made)


@pytest.mark.slow
def test_no_float_layer_is_left_for_the_runtime_to_quantise(exported):
    for version in quantise.versions(exported[1], PIXELS):
        graph = onnx.load_from_string(version.content).graph
        int8 = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
        convs = [node for node in graph.node if node.op_type == "Conv"]
        assert all(conv.input[1] in int8 for conv in convs if conv.input[0] in int8)


@pytest.mark.slow
def test_an_int8_file_runs_alike_in_the_oldest_onnx_runtime(exported, tmp_path):
    made, content = exported
    content = next(quantise.versions(content, PIXELS)).content
    (tmp_path / "model.onnx").write_bytes(content)
    labels = made.labels(formats.onnx_runner(content)(PIXELS))
    found = run_example(python_for("onnxruntime"), "ONNX Runtime", made, tmp_path)
    assert sum(CLASSES[label] != other for label, other in zip(labels, found, strict=True)) <= 1


@pytest.mark.slow
def test_litert_gives_the_models_labels(finished, tmp_path):
    python = python_for("litert")
    script = (
        "import mosearch, test_runtimes as t\n"
        "from mosearch.deploy.litert import to_tflite\n"
        f"mosearch.export({str(finished.path)!r}, 'own.tflite')\n"
        f"for name, point in {MODELS!r}:\n"
        "    open(name, 'wb').write(to_tflite(t.classifier(name, point), {}))"
    )
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    environment = os.environ | {"PYTHONPATH": paths}
    assert not subprocess.check_output([python, "-c", script], cwd=tmp_path, env=environment)
    assert finished.pick()["genome"].encode() in (tmp_path / "own.tflite").read_bytes()
    for name, point in MODELS:
        made = classifier(name, point)
        (tmp_path / name).replace(tmp_path / "model.tflite")
        assert run_example(python, "LiteRT", made, tmp_path) == expected_labels(made)
