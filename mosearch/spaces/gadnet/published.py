"""DenseNet-121's ImageNet weights as GADNet's: it is the all-ones network of BC layers."""

import re
from typing import Any

from torch import Tensor

from mosearch.errors import InputError
from mosearch.spaces.parts import renamed
from mosearch.spaces.plain import check_plain

LAYERS = (6, 12, 24, 16)
OPTIONS = {
    "kind": "bc",
    "layers": LAYERS,
    "growth": 32,
    "stem": 64,
    "stride": "imagenet",
    "published": True,
}
NAMES = {
    r"^features\.(conv|norm)0": r"stem.\1",
    r"^features\.norm5": "head.before",
    r"^classifier": "head.linear",
    r"^features\.denseblock": "blocks.",
    r"denselayer": "layers.",
    r"^features\.transition(\d)\.norm": r"transitions.\1.before",
    r"^features\.transition": "transitions.",
    r"norm1": "before",
    r"conv1": "conv",
    r"norm2": "norm",
    r"conv2": "out",
}
ADVICE = "GADNet starts from DenseNet-121's weights: try timm/densenet121.tv_in1k"


def adopt(weights: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if "features.denseblock3.denselayer24.conv1.weight" not in weights:
        raise InputError(ADVICE)
    pairs = ["features.{}0", *(f"features.transition{block}.{{}}" for block in (1, 2, 3))]
    for block, layers in enumerate(LAYERS, 1):
        prefix = f"features.denseblock{block}.denselayer"
        pairs += [f"{prefix}{layer + 1}.{{}}{n}" for layer in range(layers) for n in (1, 2)]
    convs, norms = ([pair.format(kind) for pair in pairs] for kind in ("conv", "norm"))
    check_plain(weights, convs, [*norms, "features.norm5"], "classifier", ADVICE)
    # The published names count from 1.
    ours = renamed(weights, NAMES)
    return OPTIONS, {re.sub(r"\d+", lambda n: str(int(n[0]) - 1), k): t for k, t in ours.items()}
