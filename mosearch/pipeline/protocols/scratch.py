"""The plain protocol, which the others vary."""

import math
from dataclasses import replace
from typing import Any

from mosearch import datasets
from mosearch.budget import plan
from mosearch.config import Settings
from mosearch.data import Dataset, Split
from mosearch.family import Family
from mosearch.objectives import Objectives
from mosearch.pipeline.context import Context
from mosearch.recipe import Recipe, Recipes
from mosearch.space import NetworkSpace
from mosearch.weights import Weights

FEW_IMAGES = 3000


class Protocol:
    """Our own, from random weights."""

    tuning = 0.3  # of the rate, for a network that is already trained
    least_steps = plan.STEPS[0]  # of a full training
    score_images = 2000  # of validation, behind a proxy score
    shortcuts = True  # shape genes, sizing, the surrogate, likelihood, second looks, the relay

    def __init__(self, family: Family, settings: Settings) -> None:
        self.family, self.settings = family, settings

    def defaults(self, command: str) -> dict[str, Any]:
        """Settings that it fills in where the user left them open."""
        return {}

    def options(self) -> dict[str, Any]:
        """The space's options, as far as they are known before the data is read."""
        return dict(self.settings.options)

    def options_for(self, data: Dataset, context: Context) -> dict[str, Any]:
        return self.options()

    def fitness(self, space: NetworkSpace) -> str:
        return "scratch" if space.largest is None else "shared"

    def load(self, **how: Any) -> tuple[Dataset, Split]:
        return datasets.load(self.settings, **how)

    def start(self, space: NetworkSpace) -> Weights | None:
        """The published weights that the run begins from."""
        return None

    def sizes(self, images: int, gpu: bool) -> tuple[int, int]:
        """The usual size of space, and the largest that this run may have."""
        budgeted = bool(self.settings.budget)
        return plan.size_for(images, gpu, False), plan.size_for(images, gpu, budgeted)

    def finalists(self, objectives: Objectives) -> int:
        return 2 if not objectives.costs else 8 if self.settings.budget else 12

    def recipe(self, data: Dataset, objectives: Objectives) -> Recipe:
        small = len(data.train) < 5000 or math.prod(data.shape[:2]) > 64 * 64
        balanced = objectives.quality != "acc"
        return Recipe(batch=64 if small else 128, flip=data.flips, balanced=balanced)

    def recipes(self, data: Dataset, objectives: Objectives, tuned: tuple[bool, bool]) -> Recipes:
        """`tuned` says whether a candidate, and a finalist, begins from trained weights."""
        base = self.recipe(data, objectives)
        base = replace(base, rate=self.settings.rate or base.rate)
        tuning = replace(base, rate=base.rate * self.tuning)
        return Recipes(base, *(tuning if each else base for each in tuned))

    def advice(self, data: Dataset) -> list[str]:
        photos = data.train.paths and min(data.shape[:2]) >= 28
        few = len(data.train) < FEW_IMAGES and min(data.shape[:2]) >= 28
        return ["For photos, `mosearch transfer` usually does far better."] * bool(photos or few)
