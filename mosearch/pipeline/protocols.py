"""Protocols: what a run's open settings become, and how each of its stages trains."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from mosearch import datasets
from mosearch.budget import plan
from mosearch.config import Settings
from mosearch.data import Dataset, Split
from mosearch.errors import InputError
from mosearch.family import SIZES, Family
from mosearch.learn import published
from mosearch.learn.weights import Weights
from mosearch.objectives import Objectives
from mosearch.recipe import Recipe, Recipes

FEW_IMAGES = 3000


class Protocol:
    """Our own, from random weights."""

    tuning = 0.3  # of the rate, for a network that is already trained
    least_steps = plan.STEPS[0]  # of a full training
    shortcuts = True  # shape genes, sizing, the surrogate, likelihood, second looks, the relay

    def __init__(self, family: Family, settings: Settings) -> None:
        self.family, self.settings = family, settings

    def defaults(self, command: str) -> dict[str, Any]:
        """Settings that it fills in where the user left them open."""
        return {}

    def options(self) -> dict[str, Any]:
        return dict(self.settings.options)

    def load(self, **how: Any) -> tuple[Dataset, Split]:
        return datasets.load(self.settings, **how)

    def start(self) -> Weights | None:
        """The largest network's weights before any training."""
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


class Published(Protocol):
    """Ours, from the ImageNet weights of a network that is one of the space's genomes."""

    tuning = 0.75  # the rate is low to begin with
    least_steps = plan.STEPS[0] // 4

    def _adopted(self) -> tuple[dict[str, Any], Weights]:
        if not self.family.adopt:
            raise InputError("--weights works with built-in spaces; load them in your own's build")
        if len(self.settings.weights) > 1:
            raise InputError("several --weights compete only in `mosearch transfer`: give one")
        return self.family.adopt(published.fetch(self.settings.weights[0]))

    def options(self) -> dict[str, Any]:
        return super().options() | self._adopted()[0]

    def start(self) -> Weights:
        return self._adopted()[1]

    def load(self, **how: Any) -> tuple[Dataset, Split]:
        """Photos are kept large enough for the network, which itself enlarges small arrays."""
        size = self.settings.image_size or published.SIDE
        height, width = size if isinstance(size, tuple) else (size, size)
        if not datasets.has_files(self.settings.data):
            own = super().load(**how)[0].shape
            height, width = own[:2] if max(own[:2]) <= max(height, width) else (height, width)
        data, test = super().load(shape=(height, width, 3), **how)
        return replace(data, mean=published.MEAN, std=published.STD), test

    def sizes(self, images: int, gpu: bool) -> tuple[int, int]:
        return (SIZES - 1 if gpu else 2), (SIZES - 1 if gpu or self.settings.budget else 2)

    def finalists(self, objectives: Objectives) -> int:
        return 6 if objectives.costs else 2

    def recipe(self, data: Dataset, objectives: Objectives) -> Recipe:
        batch, rate = 16 if len(data.train) < FEW_IMAGES else 32, self.family.published_rate
        return replace(super().recipe(data, objectives), optimizer="adam", rate=rate, batch=batch)


class Faithful(Protocol):
    """A paper's, with none of our shortcuts."""

    shortcuts = False

    def __init__(self, family: Family, settings: Settings) -> None:
        if not family.paper or settings.weights:
            raise InputError("--preset paper is for gadnet and hdam, without --weights")
        super().__init__(family, settings)
        self.paper = family.paper

    def defaults(self, command: str) -> dict[str, Any]:
        counted = self.settings.budget or self.settings.evaluations or command != "search"
        return {k: v for k, v in self.paper.settings.items() if k != "generations" or not counted}

    def options(self) -> dict[str, Any]:
        return {**self.paper.options, **super().options()}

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


def protocol_for(family: Family, s: Settings) -> Protocol:
    return (Faithful if s.preset else Published if s.weights else Protocol)(family, s)


def data_name(s: Settings) -> str:
    """What a paper's recipes go by."""
    return Path(s.data).stem.lower()
