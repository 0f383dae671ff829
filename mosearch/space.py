"""Genes, genomes and the part of a search space that the search sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mosearch.errors import InputError

Genome = tuple[int, ...]
"""One choice index a gene."""


@dataclass(frozen=True)
class Gene:
    """A named decision. The choices of an `ordered` gene run from cheapest to costliest."""

    name: str
    choices: tuple[Any, ...]
    ordered: bool = False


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
