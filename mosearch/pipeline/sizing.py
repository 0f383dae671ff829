"""Choosing how large a space to search, and checking that its limits can be kept."""

from collections.abc import Callable

from mosearch import plan as planner
from mosearch.config import Settings
from mosearch.data import Dataset
from mosearch.family import SIZES
from mosearch.pipeline import pacing, setup
from mosearch.pipeline.costing import Costing
from mosearch.pipeline.job import refuse_limit


def fitting_size(
    s: Settings,
    data: Dataset,
    gpu: bool,
    recipes: setup.Recipes,
    costing_at: Callable[[int], Costing],
) -> int:
    """The largest size that suits the data and the limits, and that the budget can train."""
    usual = planner.size_for(len(data.train), gpu, False)
    top = planner.size_for(len(data.train), gpu, bool(s.budget))
    if s.weights:
        usual, top = (SIZES - 1 if gpu else 2), (SIZES - 1 if gpu or s.budget else 2)

    def oversized(size: int) -> bool:
        """Whether even the next size down goes well past a limit, or this one can't keep it."""
        here, below = costing_at(size), costing_at(size - 1)
        least, most = here.all(here.smallest()), below.all(below.trainer.space.at_level(1))
        return here.aim.excess(least) > 0 or here.aim.excess(most) > 0.5

    while s.limit and top and oversized(top):
        top -= 1
    if not s.budget:
        return top
    full = planner.full_training(setup.steps_for(1, recipes.base, data), bool(s.weights))
    seconds = s.budget * (planner.SHARES[s.fitness or ""][0] or 0.1)

    def room(size: int) -> float:
        """The steps that the budget buys at a size, over those that it needs."""
        trainer = costing_at(size).trainer
        step = pacing.base_step_seconds(trainer, recipes.base, s.fitness == "shared")
        return seconds / step / planner.least_training(size, full)

    size = min(usual, top)
    spare = room(size)
    if spare < 1:
        return next((lower for lower in range(size - 1, 0, -1) if room(lower) >= 1), 0)
    while size < top and spare > planner.NEXT_SIZE and (spare := room(size + 1)) >= 1:
        size += 1
    return size


def within_limits(costing: Costing) -> str | None:
    """One genome that keeps the limits, for the search to start from."""
    if not costing.aim.limits:
        return None
    genome, costs = costing.cheapest()
    for name, limit in costing.aim.limits.items():
        if costs[name] > limit:
            raise refuse_limit(name, limit, costs[name])
    return costing.trainer.space.format(genome)
