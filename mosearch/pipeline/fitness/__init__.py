"""The ways of scoring a genome. A new one is a subclass of `Fitness`, and a line here."""

from mosearch.errors import unknown
from mosearch.pipeline.fitness.inherited import Baseline, Parent, Shared
from mosearch.pipeline.fitness.probe import Probe
from mosearch.pipeline.fitness.scratch import Fitness

FITNESSES: dict[str, Fitness] = {
    "shared": Shared(),
    "baseline": Baseline(),
    "parent": Parent(),
    "scratch": Fitness(),
    "probe": Probe(),
}


def fitness_named(name: str) -> Fitness:
    if name not in FITNESSES:
        raise unknown("fitness", name, FITNESSES)
    return FITNESSES[name]
