"""--preset paper."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mosearch.config import Settings
from mosearch.data import Dataset
from mosearch.errors import InputError
from mosearch.family import Family
from mosearch.objectives import Objectives
from mosearch.pipeline.protocols.scratch import Protocol
from mosearch.recipe import Recipes
from mosearch.space import NetworkSpace


class Faithful(Protocol):
    """A paper's, with none of our shortcuts."""

    score_images = 10**9
    shortcuts = False

    def __init__(self, family: Family, settings: Settings) -> None:
        if not family.paper:
            raise InputError("--preset paper is for gadnet and hdam")
        super().__init__(family, settings)
        self.paper = family.paper

    def defaults(self, command: str) -> dict[str, Any]:
        counted = self.settings.budget or self.settings.evaluations or command != "search"
        return {k: v for k, v in self.paper.settings.items() if k != "generations" or not counted}

    def options(self) -> dict[str, Any]:
        return {**self.paper.options, **super().options()}

    def start(self, space: NetworkSpace) -> None:
        if self.settings.weights:
            raise InputError("--preset paper starts from random weights: leave out --weights")

    def finalists(self, objectives: Objectives) -> int:
        return super().finalists(objectives) if objectives.costs else 1

    def recipes(self, data: Dataset, objectives: Objectives, tuned: tuple[bool, bool]) -> Recipes:
        base, candidate = self.paper.base or self.paper.candidate, self.paper.candidate
        final = self.paper.final(data_name(self.settings))
        recipes = base, candidate if tuned[0] else replace(candidate, rate=base.rate), final
        factor = (self.settings.rate or final.rate) / final.rate
        return Recipes(
            *(replace(r, flip=r.flip and data.flips, rate=r.rate * factor) for r in recipes)
        )


def data_name(s: Settings) -> str:
    """What a paper's recipes go by."""
    return Path(s.data).stem.lower()
