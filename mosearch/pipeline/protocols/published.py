"""gadnet and hdam with --weights."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from mosearch import datasets
from mosearch.budget import plan
from mosearch.data import Dataset, Split
from mosearch.errors import InputError
from mosearch.family import SIZES
from mosearch.learn import published
from mosearch.objectives import Objectives
from mosearch.pipeline.protocols.scratch import FEW_IMAGES, Protocol
from mosearch.recipe import Recipe
from mosearch.space import NetworkSpace
from mosearch.weights import Weights


class Published(Protocol):
    """Ours, from the ImageNet weights of a network that is one of the space's genomes."""

    tuning = 0.75  # the rate is low to begin with
    least_steps = plan.STEPS[0] // 4

    @cached_property
    def _adopted(self) -> tuple[dict[str, Any], Weights]:
        if not self.family.adopt:
            raise InputError("--weights works with built-in spaces; load them in your own's build")
        if len(self.settings.weights) > 1:
            raise InputError("several --weights compete only in `mosearch transfer`: give one")
        return self.family.adopt(published.fetch(self.settings.weights[0]))

    def options(self) -> dict[str, Any]:
        return super().options() | self._adopted[0]

    def start(self, space: NetworkSpace) -> Weights:
        return self._adopted[1]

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
