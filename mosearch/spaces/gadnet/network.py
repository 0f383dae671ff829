"""GADNet (Fang et al. 2021) as a compact network: a layer holds weights only for what it reads.

A transition pools before its 1×1 convolution, which gives the paper's result for a quarter of
the work. The separable layer and the head's hidden layer are ours.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from mosearch.spaces.parts import Size, conv, halving, imagenet_stem, named, stem

Kind = Literal["plain", "separable", "bc", "mobile"]
PRE_ACTIVATED = ("bc", "mobile")


@dataclass(frozen=True)
class Reads:
    """A layer's input: these sources (0 is the block's input) and, of their channels, these."""

    sources: tuple[int, ...]
    channels: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Block:
    inputs: int
    growth: int
    layers: tuple[Reads, ...]

    @property
    def widths(self) -> list[int]:
        return [self.inputs] + [self.growth] * len(self.layers)

    def columns(self, reads: Reads | None = None, within: "Block | None" = None) -> list[int]:
        """Where the channels read (by default all) lie in this or a larger block's output."""
        starts, widths = [0, *accumulate((within or self).widths)], self.widths
        sources = reads.sources if reads else range(len(widths))
        columns = [c for s in sources for c in range(starts[s], starts[s] + widths[s])]
        return [columns[c] for c in reads.channels] if reads and reads.channels else columns


@dataclass(frozen=True)
class Architecture:
    kind: Kind
    channels: int
    classes: int
    blocks: tuple[Block, ...]
    stride: int | Literal["imagenet"] = 1
    resize: Size | None = None
    dropout: float = 0.0
    path_dropout: float = 0.0
    auxiliary: bool = False
    hidden: int = 0  # the width of a layer between the pooled features and the classifier


class DenseBlock(nn.Module):
    def __init__(self, block: Block, architecture: Architecture) -> None:
        super().__init__()
        self.block = block
        self.layers = nn.ModuleList(
            _layer(len(block.columns(reads)), block.growth, architecture) for reads in block.layers
        )

    def forward(self, x: Tensor) -> Tensor:
        sources = [x]
        for reads, layer in zip(self.block.layers, self.layers, strict=True):
            x = self.join([sources[s] for s in reads.sources])
            sources.append(layer(x[:, list(reads.channels)] if reads.channels else x))
        return self.join(sources)

    @staticmethod
    def join(maps: list[Tensor]) -> Tensor:
        return torch.cat(maps, 1) if len(maps) > 1 else maps[0]


class Gadnet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        late = a.kind in PRE_ACTIVATED
        first, last = a.blocks[0].inputs, sum(a.blocks[-1].widths)
        if a.stride == "imagenet":
            self.stem = imagenet_stem(a.channels, first, a.resize)
        else:
            self.stem = stem(a.channels, first, a.stride, a.resize, activate=not late)
        self.blocks = nn.ModuleList(DenseBlock(block, a) for block in a.blocks)
        self.transitions = nn.ModuleList(
            _transition(sum(block.widths), following.inputs, a.kind)
            for block, following in pairwise(a.blocks)
        )
        self.head = _head(last, a.classes, late, a.hidden)
        self.auxiliary = _head(a.blocks[-1].inputs, a.classes, True) if a.auxiliary else None

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        x = self.stem(x)
        for block, transition in zip(self.blocks, self.transitions, strict=False):
            x = transition(block(x))
        scores = self.head(self.blocks[-1](x))
        return (scores, self.auxiliary(x)) if self.auxiliary and self.training else scores


class PathDropout(nn.Module):
    """Drops a layer's whole output for some images."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return x * nn.functional.dropout(x.new_ones(len(x), 1, 1, 1), self.rate)


# In every part, `conv` or `linear` is the module that reads the concatenation, and `before`
# is the BN that does.
def _layer(inputs: int, growth: int, a: Architecture) -> nn.Sequential:
    modules: dict[str, nn.Module | None]
    if a.kind in PRE_ACTIVATED:
        inner = 4 * growth
        mobile = a.kind == "mobile"
        modules = _activation(inputs) | {
            "conv": conv(inputs, inner, 1),
            "norm": nn.BatchNorm2d(inner),
            "relu": nn.ReLU(inplace=True),
            "depthwise": conv(inner, inner, 3, groups=inner) if mobile else None,
            "out": conv(inner, growth, 1 if mobile else 3),
        }
    else:
        separable = a.kind == "separable"
        modules = {
            "conv": conv(inputs, growth, 1 if separable else 3),
            "depthwise": conv(growth, growth, 3, groups=growth) if separable else None,
            "norm": nn.BatchNorm2d(growth),
            "relu": nn.ReLU(inplace=True),
        }
    return named(
        **modules,
        dropout=nn.Dropout(a.dropout) if a.dropout else None,
        path_dropout=PathDropout(a.path_dropout) if a.path_dropout else None,
    )


def _transition(inputs: int, outputs: int, kind: Kind) -> nn.Sequential:
    return named(
        **_activation(inputs) if kind in PRE_ACTIVATED else {},
        pool=halving(),
        conv=conv(inputs, outputs, 1),
        norm=nn.BatchNorm2d(outputs) if kind == "separable" else None,
        relu=nn.ReLU(inplace=True) if kind == "separable" else None,
    )


def _head(inputs: int, classes: int, activate: bool, hidden: int = 0) -> nn.Sequential:
    pooled = {**(_activation(inputs) if activate else {}), "pool": nn.AdaptiveAvgPool2d(1)}
    if not hidden:
        return named(**pooled, flatten=nn.Flatten(), linear=nn.Linear(inputs, classes))
    # Its BN also makes up for the features that a genome lacks, so shared weights fit better.
    return named(
        **pooled,
        conv=conv(inputs, hidden, 1),
        norm=nn.BatchNorm2d(hidden),
        relu=nn.ReLU(inplace=True),
        flatten=nn.Flatten(),
        out=nn.Linear(hidden, classes),
    )


def _activation(width: int) -> dict[str, nn.Module | None]:
    return {"before": nn.BatchNorm2d(width), "before_relu": nn.ReLU(inplace=True)}
