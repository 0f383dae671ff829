"""A ResNet with HDAM on the input of each block's residual branch.

The shortcut bypasses the module. Units 3 and 4 halve the map on entry, by a mean pool, so that
all the modules of a unit see the same size. A published network halves in its 3×3 convolutions.
"""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from mosearch.spaces.hdam.controls import Cbam, SqueezeExcitation
from mosearch.spaces.hdam.module import HDAM
from mosearch.spaces.parts import Size, conv, halving, imagenet_stem, named, stem

Attention = Literal["hdam", "none", "se", "cbam"]
Kind = Literal["bottleneck", "basic"]
CONTROLS = {"se": SqueezeExcitation, "cbam": Cbam}


@dataclass(frozen=True)
class Unit:
    width: int
    shares: tuple[float, ...]  # each block's patch share; 0 for no module


@dataclass(frozen=True)
class Architecture:
    channels: int
    classes: int
    stem: int
    units: tuple[Unit, ...]
    kind: Kind = "bottleneck"
    attention: Attention = "hdam"
    stride: int | Literal["imagenet"] = 2
    resize: Size | None = None

    @property
    def expansion(self) -> int:
        return 4 if self.kind == "bottleneck" else 1


class ResidualBlock(nn.Module):
    def __init__(
        self, inputs: int, width: int, share: float, halves: bool, projects: bool, a: Architecture
    ) -> None:
        super().__init__()
        outputs, bottleneck = width * a.expansion, a.kind == "bottleneck"
        stride = 2 if halves and a.stride == "imagenet" else 1
        self.pool = halving() if halves and stride == 1 else None
        self.hdam = HDAM(inputs, share) if share else None
        self.conv1 = conv(inputs, width, 1) if bottleneck else conv(inputs, width, 3, stride)
        self.rest = named(
            bn1=nn.BatchNorm2d(width),
            relu1=nn.ReLU(inplace=True),
            conv2=conv(width, width, 3, stride if bottleneck else 1),
            bn2=nn.BatchNorm2d(width),
            relu2=nn.ReLU(inplace=True) if bottleneck else None,
            conv3=conv(width, outputs, 1) if bottleneck else None,
            bn3=nn.BatchNorm2d(outputs) if bottleneck else None,
            control=CONTROLS[a.attention](outputs) if a.attention in CONTROLS else None,
        )
        shortcut = [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)] if projects else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        if self.pool:
            x = self.pool(x)
        return (self.rest(self.attended(x)) + self.downsample(x)).relu_()

    def attended(self, x: Tensor) -> Tensor:
        return self.conv1(self.hdam(x) if self.hdam else x)


class HdamResnet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        if a.stride == "imagenet":
            self.stem = imagenet_stem(a.channels, a.stem, a.resize)
        else:
            self.stem = stem(a.channels, a.stem, a.stride, a.resize)
        self.units = nn.Sequential()
        inputs, first_to_halve = a.stem, 1 if a.stride == "imagenet" else 2
        for u, unit in enumerate(a.units):
            blocks = []
            for b, share in enumerate(unit.shares):
                halves, projects = (
                    b == 0 and u >= first_to_halve,
                    b == 0 and (u > 0 or a.expansion > 1),
                )
                blocks.append(ResidualBlock(inputs, unit.width, share, halves, projects, a))
                inputs = unit.width * a.expansion
            self.units.append(nn.Sequential(*blocks))
        self.head = named(
            pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), linear=nn.Linear(inputs, a.classes)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.units(self.stem(x)))
