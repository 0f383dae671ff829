"""Fitting a run to this machine before it starts: the space's size, the batch, the least time."""

import math
from dataclasses import replace
from functools import cache

from mosearch.budget import plan as planning
from mosearch.budget.plan import Pace, Plan
from mosearch.config import Settings
from mosearch.data import Dataset
from mosearch.errors import InputError
from mosearch.learn.trainer import STEP_BYTES, Trainer
from mosearch.machine import memory
from mosearch.pipeline.context import Context
from mosearch.pipeline.costs import Costs
from mosearch.pipeline.fitness import fitness_named
from mosearch.pipeline.protocols import Protocol
from mosearch.recipe import Recipes
from mosearch.reporting.console import duration
from mosearch.spec import Spec

TYPICAL = 0.35  # a candidate's FLOPs, over the largest network's
SIZE_EFFICIENCY = 0.85  # a larger size's steps take this power of its FLOPs, at most
CLOSING_SECONDS = 3.0  # a first guess at the report's time


def fit_space(spec: Spec, protocol: Protocol, data: Dataset, context: Context) -> Spec:
    """The largest size that suits the data and the limits, and that the budget can train."""
    s, fitness = context.settings, fitness_named(spec.fitness)
    if s.size is not None or not protocol.family.sized or not protocol.shortcuts:
        return spec
    usual, top = protocol.sizes(len(data.train), context.device.type != "cpu")

    @cache
    def at(size: int) -> Costs:
        trainer = context.trainer(replace(spec.space, size=size), data)
        return Costs(trainer, spec.search.objectives, context)

    def oversized(size: int) -> bool:
        """Whether this size can't keep a limit, or even the one below goes well past it."""
        here, below = at(size), at(size - 1)
        return here.excess(here.space.smallest()) > 0 or below.excess(below.space.at_level(1)) > 0.5

    while s.limit and top and oversized(top):
        top -= 1
    if not s.budget:
        return replace(spec, space=replace(spec.space, size=top))
    recipes = fit_memory(spec.recipes, at(min(usual, top)).trainer, protocol)
    pace = first_pace(replace(spec, recipes=recipes), at(min(usual, top)))
    full = planning.full_training(recipes.base.batch, len(data.train), protocol.least_steps)
    seconds = context.clock.left * (fitness.shares(False, True).base or 0.1)

    def affordable(size: int) -> bool:
        ratio = at(size).counted(at(size).space.at_level(1))["flops"] / pace.flops
        power = SIZE_EFFICIENCY if ratio > 1 else planning.EFFICIENCY
        step = pace.step * ratio**power * (fitness.base_passes or 1)
        return planning.trains_enough(size, seconds / step, full)

    size = min(usual, top)
    while size and not affordable(size):
        size, top = size - 1, 0
    while size < top and affordable(size + 1):
        size += 1
    return replace(spec, space=replace(spec.space, size=size))


def fit_memory(recipes: Recipes, trainer: Trainer, protocol: Protocol) -> Recipes:
    """A default batch shrinks until its step fits. One that was asked for must fit the machine."""
    if trainer.device.type != "cpu" or recipes.final.frozen is not None:  # fitted to each network
        return recipes
    each, images = trainer.memory.training, len(trainer.data.train)
    if protocol.shortcuts and not protocol.settings.batch:
        most = max(2, STEP_BYTES // each)
        recipes = Recipes(*(replace(r, batch=min(r.batch, most)) for r in vars(recipes).values()))
        room = 2.0 * STEP_BYTES
    else:
        room = memory()
    if (needed := each * min(recipes.final.batch, images)) > room:
        raise InputError(
            f"a training step would need about {needed / 1e9:.1f} GB of memory: lower "
            "--image-size, or --set batch=..."
        )
    return recipes


def first_pace(spec: Spec, costs: Costs) -> Pace:
    """The pace of the network that `train` trains, or else of the largest."""
    space = costs.space
    genome = space.parse(spec.genome) if spec.genome else space.largest or space.baseline
    genome = genome or space.at_level(1)
    return costs.trainer.pace(genome, costs.counted(genome)["flops"], spec.recipes.base)


def typical(spec: Spec, pace: Pace) -> Pace:
    return pace.at(pace.flops * TYPICAL) if spec.space.shapes and not spec.genome else pace


def evaluations(spec: Spec, plan: Plan, s: Settings, genomes: int) -> int:
    """How many genomes a search will score."""
    generations = math.inf if s.generations is None else s.generations + 1
    most = math.inf if plan.evaluations is None else plan.evaluations
    return int(min(most, generations * spec.search.ga.population, genomes))


def forecast(
    spec: Spec, plan: Plan, pace: Pace, trainer: Trainer, context: Context
) -> dict[str, float]:
    count = evaluations(spec, plan, context.settings, math.prod(trainer.space.sizes))
    base_step, data = pace.step * fitness_named(spec.fitness).base_passes, trainer.data
    seconds = planning.forecast(
        plan, count, base_step, typical(spec, pace), len(data.validation), data.test_images
    )
    shared = {"search", "recheck"} | (set() if spec.relay else {"final"})
    return {k: v / (context.pool.speedup if k in shared else 1) for k, v in seconds.items()}


def check_budget(spec: Spec, plan: Plan, pace: Pace, trainer: Trainer, context: Context) -> None:
    s, clock = context.settings, context.clock
    least = planning.least_plan(plan, evaluations(spec, plan, s, math.prod(trainer.space.sizes)))
    needed = sum(forecast(spec, least, pace, trainer, context).values()) + CLOSING_SECONDS
    if s.budget and needed > clock.left:
        raise InputError(
            f"a budget of {duration(s.budget)} is too short: this run needs "
            f"{duration(clock.elapsed + needed)} or more here. Raise --budget, or ask for less"
        )
