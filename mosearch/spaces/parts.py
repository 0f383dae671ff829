"""Pieces that both papers' networks use."""

import math
import re
from collections import OrderedDict
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator
from torch import Tensor, nn

from mosearch.family import SpaceConfig

SCALES = (0.5, 0.75, 1.0)
WIDTH_SHARES = (0.25, 0.375, 0.5, 0.75, 1.0)
PUBLISHED_SIDES = (32, 48, 64, 96, 128, 160, 192, 224)  # the largest at each size

Size = tuple[int, int]
Stride = Annotated[
    Literal[1, 2, 4, 8, 16, 32, 64, 128, "imagenet"],
    BeforeValidator(lambda value: int(value) if str(value).isdecimal() else value),
]


def named(**modules: nn.Module | None) -> nn.Sequential:
    """The modules in order, under names that stay put when one is absent."""
    return nn.Sequential(OrderedDict((k, m) for k, m in modules.items() if m is not None))


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)


def halving() -> nn.Module:
    return nn.AvgPool2d(2, ceil_mode=True)


def stem(
    channels: int, width: int, stride: int, resize: Size | None, activate: bool = True
) -> nn.Module:
    """The first convolution, with a kernel that sees every pixel at its stride."""
    return named(
        resize=_resizing(resize),
        conv=conv(channels, width, max(3, stride + 1), stride),
        norm=nn.BatchNorm2d(width) if activate else None,
        relu=nn.ReLU(inplace=True) if activate else None,
    )


def imagenet_stem(channels: int, width: int, resize: Size | None) -> nn.Module:
    return named(
        resize=_resizing(resize),
        conv=conv(channels, width, 7, 2),
        norm=nn.BatchNorm2d(width),
        relu=nn.ReLU(inplace=True),
        pool=nn.MaxPool2d(3, 2, 1),
    )


def stride_for(side: int, target: int) -> int:
    """The power of two that brings a side nearest to the target."""
    stride = 1
    while side / stride > target * 1.42:
        stride *= 2
    return stride


def sides(largest: int, shaped: bool) -> tuple[int, ...]:
    """Choices for the longer side that images are resized to: in effect, the stem's stride."""
    return tuple(sorted({max(1, round(largest * scale)) for scale in (SCALES if shaped else (1,))}))


def published_sides(config: SpaceConfig, largest: int | None) -> tuple[int, ...]:
    top = largest or config.side or PUBLISHED_SIDES[config.size]
    return (*(side for side in PUBLISHED_SIDES if top / 3 <= side < top), top)


def resized(config: SpaceConfig, side: int) -> Size | None:
    """The image's size with that longer side; None where nothing changes."""
    height, width, _ = config.shape
    scale = side / max(height, width)
    return None if scale == 1 else (max(1, round(height * scale)), max(1, round(width * scale)))


def later_depths(layers: int) -> tuple[int, ...]:
    """Choices of depth for a published network's block, which loses at most its second half."""
    return tuple(sorted({math.ceil(layers * share / 6) for share in (3, 4, 5, 6)}))


def renamed(weights: Mapping[str, Tensor], rules: Mapping[str, str]) -> dict[str, Tensor]:
    """Weights under our names, by regular expressions applied in order."""
    names = list(weights)
    for pattern, replacement in rules.items():
        names = [re.sub(pattern, replacement, name) for name in names]
    return dict(zip(names, weights.values(), strict=True))


def widths(widest: int) -> tuple[int, ...]:
    """Choices of width, in multiples that suit vector units."""
    unit = 8 if widest >= 32 else 2
    return tuple(
        sorted({max(unit, round(widest * s / unit) * unit) for s in WIDTH_SHARES[:-1]} | {widest})
    )


def _resizing(size: Size | None) -> nn.Module | None:
    return nn.Upsample(size, mode="bilinear") if size else None
