"""What a run does, once the user's settings have been resolved against the data and the machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mosearch.evolve.settings import GaSettings
from mosearch.objectives import Objectives
from mosearch.recipe import Recipes


@dataclass(frozen=True)
class SearchSpec:
    """How genomes are chosen, in a table or among networks."""

    objectives: Objectives
    algorithm: str
    ga: GaSettings
    seed: int
    start: str = ""  # a genome within the limits, which is scored first


@dataclass(frozen=True)
class SpaceSpec:
    """All that makes the same space again, besides the data's shape and classes."""

    name: str  # a built-in's, or a file's path
    options: Mapping[str, Any]
    size: int
    shapes: bool
    side: int  # the longer side of the images that the user asked for; 0 if they didn't
    weights: tuple[str, ...]


@dataclass(frozen=True)
class Spec:
    """A run over networks. Nothing is left open, and nothing changes when it resumes."""

    command: str  # search, tune or train
    search: SearchSpec
    space: SpaceSpec
    fitness: str
    relay: bool
    recipes: Recipes
    genome: str = ""  # the network that `train` trains
    origin: tuple[str, int] | tuple[()] = ()  # the run and model whose weights it begins from


def longer_side(size: int | tuple[int, int] | None) -> int:
    return max(size) if isinstance(size, tuple) else size or 0
