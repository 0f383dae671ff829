"""Spaces of pretrained backbones."""

from typing import Any

import torch

from mosearch.budget import plan
from mosearch.data import Dataset, Split
from mosearch.family import Allowance
from mosearch.machine import cores
from mosearch.objectives import Objectives
from mosearch.pipeline.context import Context
from mosearch.pipeline.protocols.scratch import Protocol
from mosearch.recipe import Recipe
from mosearch.space import NetworkSpace, PretrainedSpace
from mosearch.weights import Weights

BUDGET = 180.0  # seconds, unless the user sets a budget or the run's length
GPU_CORES = 30  # a GPU's worth
MANY_IMAGES = 3000  # from here on, a larger backbone gains more


class Pretrained(Protocol):
    """Probe every cut, then fine-tune the best from their probes."""

    tuning = 1.0
    score_images = 500

    def defaults(self, command: str) -> dict[str, Any]:
        s = self.settings
        counted = command == "tune" or {"evaluations", "final_steps"} & {*s.fixed}
        return {"objectives": ("latency",)} | ({} if counted else {"budget": BUDGET})

    def load(self, **how: Any) -> tuple[Dataset, Split]:
        return super().load(longest=plan.stored_side(self._capacity()), **how)

    def options_for(self, data: Dataset, context: Context) -> dict[str, Any]:
        assert self.family.select
        s, images = self.settings, len(data.train)
        scored = min(len(data.validation), s.score_images or self.score_images)
        room = Allowance(
            self._capacity() * (2 if images >= MANY_IMAGES else 1),
            context.clock.left,
            plan.probe_images(images, len(data.classes), s.budget) + scored,
            s.image_size is not None,
            context.device,
        )
        return self.family.select(s.weights, data.shape, room) | self.options()

    def fitness(self, space: NetworkSpace) -> str:
        return "probe"

    def start(self, space: NetworkSpace) -> Weights:
        assert isinstance(space, PretrainedSpace)
        return space.published()

    def finalists(self, objectives: Objectives) -> int:
        return 8 if objectives.costs else 2

    def recipe(self, data: Dataset, objectives: Objectives) -> Recipe:
        return Recipe(
            rate=0.011,
            smoothing=0.05,
            adam_share=0.04,
            batch=32,
            frozen=0.25,
            adjusted=objectives.quality != "acc",
            flip=data.flips,
            vertical_flip=data.vertical_flips,
            shift=0,
            zoom=1.3,
            exposure=0.2,
        )

    def advice(self, data: Dataset) -> list[str]:
        return []

    def _capacity(self) -> float:
        """The run's work, in seconds of one core."""
        s = self.settings
        gpu = s.device != "cpu" and torch.cuda.is_available()
        return (s.budget or BUDGET) * (GPU_CORES if gpu else min(s.threads or cores(), cores()))
