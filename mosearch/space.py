"""Genes, genomes, and the contract that every search space keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mosearch.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor, nn

Genome = tuple[int, ...]
"""One choice index a gene."""


@dataclass(frozen=True)
class Gene:
    """A named decision. The choices of an `ordered` gene run from cheapest to costliest."""

    name: str
    choices: tuple[Any, ...]
    ordered: bool = False

    @property
    def categorical(self) -> bool:
        """Whether the choices can't be put on a line, as any two can."""
        return not self.ordered and len(self.choices) > 2


@dataclass(frozen=True)
class Preprocessing:
    """A network's images: height, width and channels, and each channel's scale from 0 to 255."""

    shape: tuple[int, int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]


class Space:
    """A set of genomes."""

    def __init__(self, genes: Sequence[Gene]) -> None:
        self.genes = tuple(genes)
        self.sizes = tuple(len(gene.choices) for gene in self.genes)

    def repair(self, genome: Genome) -> Genome:
        """Return the valid genome that stands for this one.

        Repairing twice changes nothing, and genomes of the same network repair to the same
        genome, so that they share a cache entry.
        """
        return genome

    def starts(self) -> list[Genome]:
        """Repaired genomes, cheapest first, that span the range of costs. May be empty."""
        return []

    def values(self, genome: Genome) -> dict[str, Any]:
        """Each gene's chosen value, by name."""
        return {g.name: g.choices[i] for g, i in zip(self.genes, genome, strict=True)}

    def format(self, genome: Genome) -> str:
        """The genome as text: a digit a gene, or with dashes where a digit is too small."""
        return ("-" if max(self.sizes) > 10 else "").join(map(str, genome))

    def parse(self, text: str) -> Genome:
        """The inverse of `format`, repaired."""
        parts = text.split("-") if max(self.sizes) > 10 else list(text)
        if len(parts) != len(self.sizes):
            raise InputError(f"the genome has {len(parts)} genes; this space has {len(self.sizes)}")
        for gene, part in zip(self.genes, parts, strict=True):
            if not part.isdecimal() or int(part) >= len(gene.choices):
                raise InputError(f"gene {gene.name} is {part!r}: use 0 to {len(gene.choices) - 1}")
        return self.repair(tuple(map(int, parts)))


class NetworkSpace(Space):
    """A space of classifiers. Only `build` is required.

    Attributes:
        largest: A genome whose network holds every other's weights under the same names. Given
            one, the space can share weights: a smaller tensor is the leading corner of the
            larger one, except as `columns` says.
        baseline: The reference network that results are shown beside, called `baseline_name`.
        maskable: Each genome is the largest network with some filters' inputs zeroed, so that
            many can run as one stack.
        modules_only: Every product is a convolution or linear module's, so thop sees them all.
        named: Genomes that `parse` knows by name.
        resolved_options: The options that make this same space again, whatever the defaults become.
        description: One line for the run's plan.
    """

    largest: Genome | None = None
    baseline: Genome | None = None
    baseline_name = "baseline"
    maskable = False
    modules_only = False
    description = ""

    def __init__(self, genes: Sequence[Gene]) -> None:
        super().__init__(genes)
        self.named: dict[str, Genome] = {}
        self.resolved_options: dict[str, Any] = {}

    def build(self, genome: Genome) -> "nn.Module":
        """A new network from standardised N×C×H×W images to class scores."""
        raise NotImplementedError

    def accelerate(self, network: "nn.Module") -> "nn.Module":
        """Turn a built network into a faster one with the same weights, names and results."""
        return network

    def input_size(self, genome: Genome) -> tuple[int, int] | None:
        """The height and width that the network resizes its images to, if it does."""
        return None

    def preprocessing(self, genome: Genome) -> Preprocessing | None:
        """What the network's images must be like, if not as the data's own."""
        return None

    def columns(self, genome: Genome) -> dict[str, list[int]]:
        """By module name, which of the largest network's input channels the module keeps."""
        return {}

    def at_level(self, level: float | np.ndarray, rng: np.random.Generator | None = None) -> Genome:
        """Ordered genes that far (0 to 1) through their choices; the rest first, or random."""
        sizes = np.array(self.sizes)
        ordered = np.clip(np.floor(level * sizes), 0, sizes - 1)
        others = rng.integers(sizes) if rng else 0
        chosen = np.where([gene.ordered for gene in self.genes], ordered, others)
        return self.repair(tuple(chosen.astype(int).tolist()))

    def smallest(self) -> Genome:
        return (self.starts() or [self.at_level(0)])[0]

    def sample(self, rng: np.random.Generator) -> Genome:
        """A genome for shared weights to train on. Unlike uniform ones, these span all costs."""
        return self.at_level(rng.random() + rng.normal(0, 0.25, len(self.genes)), rng)

    def starts(self) -> list[Genome]:
        if not any(gene.ordered for gene in self.genes):
            return []
        return list(dict.fromkeys(self.at_level(level) for level in np.linspace(0, 1, 8)))

    def labels(self, genome: Genome) -> dict[str, str]:
        """Columns of text for the tables."""
        return {}

    def source(self, genome: Genome) -> dict[str, str] | None:
        """The `name`, `revision` and `licence` of the published weights that it began from."""
        return None

    def diagram(self, genome: Genome) -> list[dict[str, Any]]:
        """The architecture as rows of nodes and edges, for the report."""
        nodes = [f"{name}: {value}" for name, value in self.values(genome).items()]
        return [{"title": "genes", "nodes": nodes, "edges": []}]

    def parse(self, text: str) -> Genome:
        return {"baseline": self.baseline, **self.named}.get(text) or super().parse(text)


class PretrainedSpace(NetworkSpace):
    """Published networks, cut short. Each is its `features` and a standardising linear `head`."""

    def published(self) -> "dict[str, Tensor]":
        """Every backbone's weights, which may need a download. Nothing else here does."""
        raise NotImplementedError

    def pretrained(self, genome: Genome, published: "Mapping[str, Tensor]") -> "dict[str, Tensor]":
        """Those of the genome's backbone, under its network's names."""
        raise NotImplementedError

    def whole(self, genome: Genome) -> Genome:
        """The same backbone and input, uncut."""
        raise NotImplementedError

    def extractor(self, genome: Genome) -> "nn.Module":
        """A network whose `features` are those of this cut and of every earlier one."""
        raise NotImplementedError

    def columns_read(self, genome: Genome) -> slice:
        """Which of those the genome's head reads."""
        raise NotImplementedError
