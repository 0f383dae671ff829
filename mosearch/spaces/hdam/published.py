"""ResNet-50's or ResNet-18's ImageNet weights as the backbone's: they are the all-off network."""

import re
from typing import Any

from torch import Tensor

from mosearch.errors import InputError
from mosearch.spaces.parts import renamed
from mosearch.spaces.plain import check_plain

NAMES = {
    r"^conv1": "stem.conv",
    r"^bn1": "stem.norm",
    r"^fc": "head.linear",
    r"\.(bn\d|conv[23])": r".rest.\1",
    **{rf"^layer{u + 1}": f"units.{u}" for u in range(4)},
}
ADVICE = "HDAM starts from a plain ResNet's weights: try timm/resnet18.a1_in1k"


def adopt(weights: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    depths = [
        sum(bool(re.fullmatch(rf"layer{u}\.\d+\.conv1\.weight", k)) for k in weights)
        for u in "1234"
    ]
    if not all(depths):
        raise InputError(ADVICE)
    kind = "bottleneck" if "layer1.0.conv3.weight" in weights else "basic"
    _check(weights, depths, 3 if kind == "bottleneck" else 2)
    options = {"kind": kind, "width": 64, "depths": depths, "stride": "imagenet", "published": True}
    return options, renamed(weights, NAMES)


def _check(weights: dict[str, Tensor], depths: list[int], convs: int) -> None:
    pairs = [("conv1", "bn1")]
    for unit, depth in enumerate(depths, 1):
        blocks = [f"layer{unit}.{block}" for block in range(depth)]
        pairs += [(f"{b}.conv{n}", f"{b}.bn{n}") for b in blocks for n in range(1, convs + 1)]
        if unit > 1 or convs == 3:
            pairs.append((f"{blocks[0]}.downsample.0", f"{blocks[0]}.downsample.1"))
    check_plain(weights, dict(pairs), dict(pairs).values(), "fc", ADVICE)
