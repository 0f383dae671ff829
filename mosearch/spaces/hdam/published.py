"""ResNet-50's or ResNet-18's ImageNet weights as the backbone's: they are the all-off network."""

import re
from typing import Any

from torch import Tensor

from mosearch.errors import InputError
from mosearch.spaces.parts import renamed

NAMES = {
    r"^conv1": "stem.conv",
    r"^bn1": "stem.norm",
    r"^fc": "head.linear",
    r"\.(bn\d|conv[23])": r".rest.\1",
    **{rf"^layer{u + 1}": f"units.{u}" for u in range(4)},
}


def adopt(weights: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    depths = [
        sum(bool(re.fullmatch(rf"layer{u}\.\d+\.conv1\.weight", k)) for k in weights)
        for u in "1234"
    ]
    if not all(depths):
        raise InputError("HDAM starts from a ResNet's weights: try timm/resnet18.a1_in1k")
    kind = "bottleneck" if "layer1.0.conv3.weight" in weights else "basic"
    options = {"kind": kind, "width": 64, "depths": depths, "stride": "imagenet", "published": True}
    return options, renamed(weights, NAMES)
