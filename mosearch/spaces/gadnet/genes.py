"""GADNet's genome: the paper's connection bits and, where costs matter, our shape genes."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from torch import nn

from mosearch.errors import InputError
from mosearch.family import Options, SpaceConfig
from mosearch.space import Gene, Genome, NetworkSpace
from mosearch.spaces import parts
from mosearch.spaces.gadnet import table2
from mosearch.spaces.gadnet.network import PRE_ACTIVATED, Architecture, Block, Gadnet, Kind, Reads
from mosearch.spaces.gadnet.regrouped import accelerate

MAX_GENES = 50_000
# By size: the first map's side, and the growth of the paper's 3×10 network.
WIRED_SIZES = ((8, 4), (16, 4), (16, 8), (16, 12), (16, 16), (32, 12), (32, 16), (32, 32))
# By size: the first map's side, and the widest stem. Other widths are multiples of that.
SHAPED_SIZES = ((16, 8), (16, 16), (16, 24), (16, 32), (16, 48), (16, 64), (32, 64), (32, 96))
# A stem no wider than this is for few images, where accuracy levels off among small networks.
NARROW_STEM = 16
# Networks on the front keep their input large, and are shallow, narrow early and wide late.
LEANING = {"side": 0.3, "depth": -0.15, "block1": -0.2, "block3": 0.15, "hidden": 0.3}

Count = Annotated[int, Field(ge=1, le=1024)]
Share = Annotated[float, Field(ge=0, lt=1)]


class GadnetOptions(Options):
    kind: Kind | None = None
    coding: Literal["layer", "channel"] = "layer"
    blocks: Annotated[int, Field(ge=1, le=8)] | None = None
    layers: Count | tuple[Count, ...] | None = None
    growth: Count | tuple[Count, ...] | None = None
    stem: Count | None = None
    hidden: Annotated[int, Field(ge=0, le=4096)] | None = None
    stride: parts.Stride | None = None
    side: Count | None = None  # images are resized to this longer side, at most
    dropout: Share = 0.0
    path_dropout: Share = 0.0
    auxiliary: bool = False
    published: bool = False  # set by --weights: widths stay, and connections go by reach


class GadnetSpace(NetworkSpace):
    baseline_name = "dense baseline"
    modules_only = True

    def __init__(self, config: SpaceConfig, options: GadnetOptions) -> None:
        self.config, self.options = config, options
        self.shaped = config.shaped and options.coding == "layer" and not options.published
        self._fit_defaults()
        genes = self._shape_genes()
        self._shape_count = len(genes)
        # For each block and layer, where its connection bits start and stop in the genome.
        self._bits: list[list[tuple[int, int]]] = []
        for b, layers in enumerate(() if options.published else self.layers):
            self._bits.append([])
            for layer in range(layers):
                count = len(self._bit_sources(b, layer))
                if len(genes) + count > MAX_GENES:
                    raise InputError(f"that makes over {MAX_GENES:,} genes: use fewer layers")
                self._bits[b].append((len(genes), len(genes) + count))
                prefix = f"block{b + 1}.layer{layer + 1}.reads"
                genes += [Gene(f"{prefix}{i}", (0, 1), ordered=True) for i in range(count)]
        if not genes:
            raise InputError("a block of one layer has no connections to search: set layers=2")
        super().__init__(genes)
        self.largest = self.baseline = self.named["dense"] = self.at_level(1)
        if options.coding == "layer" and not self._shape_count and self.layers == (10, 10, 10):
            self.named["table2"] = self.parse(table2.genome(self.layers))
        self.resolved_options = options.model_dump() | {
            "kind": self.kind,
            "layers": self.layers,
            "growth": self.growth,
            "stem": self.stem,
            "hidden": self.hidden,
            "stride": self.stride,
            "side": self._sides[-1],
        }
        self.maskable = self.kind == "plain" and not (self._shape_count or options.auxiliary)
        self._largest = self.architecture(self.largest)
        self.description = (
            f"GADNet, {'up to ' if self._shape_count else ''}{'+'.join(map(str, self.layers))} "
            f"{self.kind} layers, growth {'/'.join(map(str, self.growth))}, stem {self.stem} at "
            f"stride {self.stride}, {self._sides[-1]}-pixel input; {len(genes)} genes"
        )

    def _fit_defaults(self) -> None:
        o, side = self.options, self.options.side or max(self.config.shape[:2])
        target, width = (SHAPED_SIZES if self.shaped else WIRED_SIZES)[self.config.size]
        listed = [len(v) for v in (o.layers, o.growth) if isinstance(v, tuple)]
        blocks = o.blocks or max(listed, default=3)
        if not blocks or any(length != blocks for length in listed):
            raise InputError(
                f"layers and growth need one number, or one for each of {blocks} blocks"
            )

        def each(given: int | tuple[int, ...] | None, default: list[int]) -> tuple[int, ...]:
            return given if isinstance(given, tuple) else tuple(given or d for d in default)

        self.kind: Kind = o.kind or ("separable" if self.shaped else "plain")
        self.stride = o.stride or parts.stride_for(side, target)
        self.stem = o.stem or (width if self.shaped else 32)
        self.hidden = 8 * width * self.shaped if o.hidden is None else o.hidden
        if self.shaped:
            self.layers = each(o.layers, [min(b + 2, 4) for b in range(blocks)])
            self.growth = each(o.growth, [width * (b + 1) for b in range(blocks)])
        else:
            self.layers, self.growth = (
                each(o.layers, [10] * blocks),
                each(o.growth, [width] * blocks),
            )
        self._inputs = [self.stem]
        for layers, growth in zip(self.layers[:-1], self.growth, strict=False):
            outputs = (self._inputs[-1] + layers * growth) // (
                2 if self.kind in PRE_ACTIVATED else 1
            )
            self._inputs.append(2 * self._inputs[-1] if self.shaped else outputs)
        self._sides = (
            parts.published_sides(self.config, o.side)
            if o.published
            else parts.sides(side, self.shaped)
        )

    def _shape_genes(self) -> list[Gene]:
        choices: dict[str, tuple[Any, ...]] = {"side": self._sides}
        narrow = self.stem <= NARROW_STEM

        def widths(widest: int) -> tuple[int, ...]:
            usual = parts.widths(widest)
            return (usual[0] // 2, *usual) if narrow and usual[0] >= 8 else usual

        for b, layers in enumerate(self.layers):
            name = f"block{b + 1}"
            if self.options.published:
                choices |= {f"{name}.depth": parts.later_depths(layers), f"{name}.reach": (0.5, 1)}
            elif self.shaped:
                choices[f"{name}.inputs"] = widths(self._inputs[b])
                choices[f"{name}.depth"] = tuple(range(0 if narrow and not b else 1, layers + 1))
                choices[f"{name}.growth"] = widths(self.growth[b])
        if self.shaped and self.hidden:
            choices["hidden"] = widths(self.hidden)
        return [Gene(name, c, ordered=True) for name, c in choices.items() if len(c) > 1]

    def _bit_sources(self, block: int, layer: int) -> list[int]:
        """The source that each of a layer's bits gates (Eq. 1 and 2)."""
        if self.options.coding == "channel":
            return [0] * self._inputs[block] + [
                s + 1 for s in range(layer) for _ in range(self.growth[block])
            ]
        return list(range(layer + 1)) if layer else []  # the first layer has only one choice

    def _shape(self, genome: Genome) -> dict[str, Any]:
        return {
            g.name: g.choices[i]
            for g, i in zip(self.genes[: self._shape_count], genome, strict=False)
        }

    def repair(self, genome: Genome) -> Genome:
        shape, genes = self._shape(genome), list(genome)
        for b, spans in enumerate(self._bits):
            depth = shape.get(f"block{b + 1}.depth", len(spans))
            for layer, (start, stop) in enumerate(spans):
                if layer >= depth:
                    genes[start:stop] = [0] * (stop - start)
                elif not any(genes[start:stop]):
                    genes[start:stop] = [int(s in (0, layer)) for s in self._bit_sources(b, layer)]
        return tuple(genes)

    def starts(self) -> list[Genome]:
        """The cheapest genome, whose layers read one thing each, then dense ones of each shape."""
        count = self._shape_count
        bits = [0] * len(self.genes)
        for b, spans in enumerate(self._bits):
            narrow_input = self._inputs[b] < self.growth[b] or self.options.coding == "channel"
            for start, stop in spans:
                if stop > start:
                    bits[start if narrow_input else stop - 1] = 1
        dense = [(*g[:count], *[1] * (len(g) - count)) for g in super().starts()]
        return list(dict.fromkeys(self.repair(g) for g in [tuple(bits), *dense]))

    def sample(self, rng: np.random.Generator) -> Genome:
        """With shape genes, training leans toward where fronts lie, and keeps most connections."""
        if not self.shaped:
            return super().sample(rng)
        shape = self.genes[: self._shape_count]
        leaning = [sum(by for part, by in LEANING.items() if part in gene.name) for gene in shape]
        levels = rng.random() + rng.normal(leaning, 0.2)
        bits = rng.random(len(self.genes) - len(shape)) < 0.9
        return self.at_level(np.concatenate([levels, bits]))

    def architecture(self, genome: Genome) -> Architecture:
        shape, o, blocks = self._shape(genome), self.options, []
        for b, layers in enumerate(self.layers):
            name = f"block{b + 1}"
            reach = shape.get(f"{name}.reach")
            reads = [
                Reads((0, *range(n - math.ceil(n * reach) + 1, n + 1)))
                if reach
                else self._reads(genome, b, n)
                for n in range(shape.get(f"{name}.depth", layers))
            ]
            inputs = shape.get(f"{name}.inputs", self._inputs[b])
            blocks.append(Block(inputs, shape.get(f"{name}.growth", self.growth[b]), tuple(reads)))
        resize = parts.resized(self.config, shape.get("side", self._sides[-1]))
        return Architecture(
            self.kind,
            self.config.shape[2],
            self.config.classes,
            tuple(blocks),
            self.stride,
            resize,
            o.dropout,
            o.path_dropout,
            o.auxiliary,
            shape.get("hidden", self.hidden),
        )

    def _reads(self, genome: Genome, block: int, layer: int) -> Reads:
        gated = list(
            zip(
                self._bit_sources(block, layer),
                genome[slice(*self._bits[block][layer])],
                strict=True,
            )
        )
        sources = {source for source, bit in gated if bit} or {0}
        bits = [bit for source, bit in gated if source in sources]
        channels = None if all(bits) else tuple(i for i, bit in enumerate(bits) if bit)
        return Reads(tuple(sorted(sources)), channels)

    def build(self, genome: Genome) -> nn.Module:
        return Gadnet(self.architecture(genome))

    def accelerate(self, network: nn.Module) -> nn.Module:
        assert isinstance(network, Gadnet)
        return accelerate(network)

    def columns(self, genome: Genome) -> dict[str, list[int]]:
        blocks = self.architecture(genome).blocks
        columns: dict[str, list[int]] = {}
        for b, (block, largest) in enumerate(zip(blocks, self._largest.blocks, strict=True)):
            readers: dict[str, Reads | None] = {
                f"blocks.{b}.layers.{n}": r for n, r in enumerate(block.layers)
            }
            readers["head" if b == len(blocks) - 1 else f"transitions.{b}"] = None
            for name, reads in readers.items():
                kept = block.columns(reads, largest)
                columns |= {f"{name}.{module}": kept for module in ("before", "conv", "linear")}
        return columns

    def input_size(self, genome: Genome) -> tuple[int, int] | None:
        return self.architecture(genome).resize

    def diagram(self, genome: Genome) -> list[dict[str, Any]]:
        architecture = self.architecture(genome)
        size = "×".join(map(str, architecture.resize or self.config.shape[:2]))
        return [
            {
                "title": f"block {b + 1}: {self.kind} layers"
                + ("" if b else f", from {size} images"),
                "nodes": [f"in {block.inputs}", *[f"+{block.growth}"] * len(block.layers)],
                "edges": [
                    [s, n + 1] for n, reads in enumerate(block.layers) for s in reads.sources
                ],
            }
            for b, block in enumerate(architecture.blocks)
        ]
