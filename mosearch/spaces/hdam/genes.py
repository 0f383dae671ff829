"""HDAM's genome: a patch size for each block and, where costs matter, the backbone's shape."""

import math
from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field
from torch import nn

from mosearch.family import Options, SpaceConfig
from mosearch.space import Gene, Genome, NetworkSpace
from mosearch.spaces import parts
from mosearch.spaces.hdam.fused import accelerate
from mosearch.spaces.hdam.network import Architecture, Attention, HdamResnet, Kind, Unit

MAP = 16  # the side of the first two units' maps, as in the paper
PATCHES = ("off", "1/2", "1/4", "1/8", "1/16")
SHARES = {patch: 0.0 if patch == "off" else float(Fraction(patch)) for patch in PATCHES}
PATCH_CHOICES = (5, 5, 4, 3)  # by unit
# By size: the first unit's width, and each unit's depth.
BACKBONES = (
    (4, (1, 1, 1, 1)), (8, (1, 1, 1, 1)), (8, (1, 1, 2, 2)), (16, (1, 1, 2, 1)),
    (16, (2, 2, 3, 2)), (32, (2, 2, 3, 2)), (32, (3, 4, 6, 3)), (64, (3, 4, 6, 3)),
)  # fmt: skip

Depth = Annotated[int, Field(ge=1, le=100)]


class HdamOptions(Options):
    attention: Attention = "hdam"
    kind: Kind = "bottleneck"
    width: Annotated[int, Field(ge=2, le=512)] | None = None
    depths: tuple[Depth, Depth, Depth, Depth] | None = None
    stride: parts.Stride | None = None
    side: Annotated[int, Field(ge=1, le=1024)] | None = (
        None  # the longer side of the input, at most
    )
    published: bool = False  # set by --weights: widths stay


class HdamSpace(NetworkSpace):
    baseline_name = "all-off baseline"
    modules_only = True

    def __init__(self, config: SpaceConfig, options: HdamOptions) -> None:
        self.config, self.options = config, options
        width, depths = BACKBONES[config.size]
        self.width, self.depths = options.width or width, options.depths or depths
        # Small images are enlarged, or different shares would make the same patch.
        side = options.side or max(MAP, *config.shape[:2])
        self.stride = options.stride or parts.stride_for(side, MAP)
        self._sides = parts.sides(side, config.shaped)
        if options.published:
            self._sides = parts.published_sides(config, options.side)
        elif config.shaped:  # the cheapest networks shrink even an image that the others enlarge
            own = parts.sides(min(side, max(config.shape[:2])), True)
            self._sides = tuple(sorted({*own, *self._sides}))
        shape: dict[str, tuple[int, ...]] = {"side": self._sides}
        patches = []
        for u, depth in enumerate(self.depths):
            if options.published:
                shape[f"unit{u + 1}.depth"] = parts.later_depths(depth)
            elif config.shaped:
                shape[f"unit{u + 1}.depth"] = tuple(range(1, depth + 1))
                shape[f"unit{u + 1}.width"] = parts.widths(self.width << u)
            choices = PATCHES[: PATCH_CHOICES[u] if options.attention == "hdam" else 1]
            patches += [Gene(f"unit{u + 1}.patch{b + 1}", choices) for b in range(depth)]
        super().__init__(
            patches + [Gene(k, c, ordered=True) for k, c in shape.items() if len(c) > 1]
        )
        self.baseline = self.named["off"] = self.at_level(1)
        for number, patch in enumerate(PATCHES[1:], 1):
            same = (min(number, len(gene.choices) - 1) for gene in patches)
            self.named[patch] = self.repair((*same, *self.baseline[len(patches) :]))
        self.largest = self.named["1/4"]
        self.resolved_options = options.model_dump() | {
            "width": self.width,
            "depths": self.depths,
            "stride": self.stride,
            "side": self._sides[-1],
        }
        maps = "/".join(str(height) for height, _ in self._maps(self._sides[-1]))
        self.description = (
            f"ResNet with {options.attention} attention, {'up to ' * config.shaped}"
            f"{'+'.join(map(str, self.depths))} {options.kind} blocks from width {self.width}, "
            f"maps of {maps}; {len(self.genes)} genes"
        )

    def _maps(self, side: int) -> list[tuple[int, int]]:
        """The size of each unit's maps."""
        height, width = parts.resized(self.config, side) or self.config.shape[:2]
        strides = (
            [4, 8, 16, 32] if self.stride == "imagenet" else [self.stride * s for s in (1, 1, 2, 4)]
        )
        return [(math.ceil(height / stride), math.ceil(width / stride)) for stride in strides]

    def repair(self, genome: Genome) -> Genome:
        """Switch off absent blocks' modules; of shares that make the same patch, take the first."""
        values, genes, at = self.values(genome), list(genome), 0
        for u, size in enumerate(self._maps(values.get("side", self._sides[-1]))):
            for b in range(self.depths[u]):
                # A published unit's first module comes before the halving.
                early = 2 if self.stride == "imagenet" and u and not b else 1
                patches = [[math.ceil(side * early * s) for side in size] for s in SHARES.values()]
                present = b < values.get(f"unit{u + 1}.depth", self.depths[u])
                genes[at] = patches.index(patches[genes[at]]) if present else 0
                at += 1
        return tuple(genes)

    def architecture(self, genome: Genome) -> Architecture:
        values, o, units = self.values(genome), self.options, []
        for u, depth in enumerate(self.depths):
            name = f"unit{u + 1}"
            blocks = range(values.get(f"{name}.depth", depth))
            shares = tuple(SHARES[values[f"{name}.patch{b + 1}"]] for b in blocks)
            units.append(Unit(values.get(f"{name}.width", self.width << u), shares))
        # A narrow bottleneck unit still has a wide enough stream; a narrow stem would starve it.
        stem = units[0].width if o.kind == "basic" else min(max(64, self.width), 4 * units[0].width)
        resize = parts.resized(self.config, values.get("side", self._sides[-1]))
        return Architecture(
            self.config.shape[2],
            self.config.classes,
            stem,
            tuple(units),
            o.kind,
            o.attention,
            self.stride,
            resize,
        )

    def build(self, genome: Genome) -> nn.Module:
        return HdamResnet(self.architecture(genome))

    def accelerate(self, network: nn.Module) -> nn.Module:
        assert isinstance(network, HdamResnet)
        return accelerate(network)

    def input_size(self, genome: Genome) -> tuple[int, int] | None:
        return self.architecture(genome).resize

    def diagram(self, genome: Genome) -> list[dict[str, Any]]:
        values = self.values(genome)
        maps = self._maps(values.get("side", self._sides[-1]))
        return [
            {
                "title": f"unit {u + 1}: width {unit.width}, "
                f"patches as shares of {maps[u][0]}×{maps[u][1]} maps",
                "nodes": [values[f"unit{u + 1}.patch{b + 1}"] for b in range(len(unit.shares))],
                "edges": [[b, b + 1] for b in range(len(unit.shares) - 1)],
            }
            for u, unit in enumerate(self.architecture(genome).units)
        ]
