"""Starting a search over networks: size the space, fit the plan, and create the run."""

import math
from dataclasses import asdict
from pathlib import Path

from mosearch import plan as planner
from mosearch import spaces
from mosearch.config import Settings, checked
from mosearch.data import Dataset
from mosearch.errors import InputError
from mosearch.family import Family
from mosearch.pipeline import pacing, setup, sizing
from mosearch.pipeline.costing import Costing, Functions
from mosearch.pipeline.job import new_run, with_algorithm
from mosearch.pipeline.networks import REPORT_SECONDS, NetworkJob
from mosearch.plan import Pace, Plan
from mosearch.recipe import Recipe
from mosearch.reporting.console import Monitor, duration
from mosearch.workers import Pool

EVALUATIONS = {"shared": 120, "baseline": 40, "parent": 40, "scratch": 40}
SCORE_IMAGES = 2000
TOLERANCE = 1.15
RELAY_WORTH = 2  # about the factor on every finalist's steps that gains as much as a relay


def start(
    command: str, s: Settings, path: Path, monitor: Monitor, functions: Functions, pool: Pool
) -> NetworkJob:
    family = spaces.family(s.space)
    s = _with_preset(s.changed(data=setup.located(s.data)), family, command)
    checked(family.options, s.options)
    setup.check_objectives(s, functions)
    device, published = setup.use_device(s), None
    if s.weights:
        s, published = setup.with_weights(s, family)
    data, test = setup.load_data(s)
    aim = setup.aim_for(s, data)
    s = with_algorithm(s, aim, command, family.ga).filled(shapes=bool(aim.counted) and not s.preset)

    def costing_at(size: int | None) -> Costing:
        space = setup.make_space(family, s.changed(size=size), data.shape, len(data.classes))
        return Costing(setup.trainer(space, data, device, s), aim, s.runtime, functions)

    first = costing_at(s.size).trainer
    setup.check_network(first, published, s.weights)
    shares = first.space.largest is not None
    del first
    s = s.filled(fitness="shared" if shares else "scratch")
    if (s.fitness != "scratch" and not shares) or (s.weights and s.fitness == "scratch"):
        raise InputError(
            "--weights are inherited, which --fitness scratch rules out"
            if s.weights
            else f"--fitness {s.fitness} inherits weights: give the space a LARGEST genome"
        )
    s = _with_relay(s, command, pool)
    recipes = setup.choose_recipes(s, family, data, s.fitness != "scratch")
    setup.introduce(data, s, family, recipes.base, monitor)
    if s.size is None and family.sized and not s.preset:
        s = s.changed(size=sizing.fitting_size(s, data, device.type != "cpu", recipes, costing_at))
    costing = costing_at(s.size)
    space = costing.trainer.space
    s = s.changed(options=space.settled)
    within = sizing.within_limits(costing)

    plan = _unbudgeted(s, recipes, data, math.prod(space.sizes))
    pace = pacing.search_pace(costing, recipes, s, pool, bool(plan.base_steps))
    if s.budget:
        plan = _budgeted(plan, s, pace, monitor, math.prod(space.sizes), len(data.validation))
    run = new_run(
        path,
        command,
        s,
        family.ga,
        s.space if spaces.is_file(s.space) else None,
        data=data.describe(),
        plan=asdict(plan),
        recipes=asdict(recipes),
        within_limits=within,
        hardware=costing.hardware(),
    )
    return NetworkJob(run, monitor, costing, test, pool, pace, s.budget)


def _with_preset(s: Settings, family: Family, command: str) -> Settings:
    if not s.preset:
        return s
    if not family.paper or s.weights:
        raise InputError("--preset paper is for gadnet and hdam, without --weights")
    defaults = dict(family.paper.settings)
    if s.budget or s.evaluations or command == "tune":
        del defaults["generations"]
    return s.filled(**defaults).changed(options={**family.paper.options, **s.options})


def _with_relay(s: Settings, command: str, pool: Pool) -> Settings:
    """With one objective, a relay would give the winner more training than the baseline."""
    possible = s.fitness == "shared" and not s.preset
    if s.relay and not possible:
        raise InputError("relay passes shared weights on: it needs --fitness shared and no preset")
    outrun = s.budget and pool.speedup > RELAY_WORTH
    return s.filled(relay=possible and command == "search" and bool(s.aim().costs) and not outrun)


def _unbudgeted(s: Settings, recipes: setup.Recipes, data: Dataset, genomes: int) -> Plan:
    """A plan that depends on the data alone, so that a seed gives the same run every time."""
    full = planner.full_training(setup.steps_for(1, recipes.base, data), bool(s.weights))

    def steps(epochs: float | None, recipe: Recipe, default: int) -> int:
        epochs = recipe.epochs if epochs is None else epochs
        return default if epochs is None else setup.steps_for(epochs, recipe, data)

    fitness, validation = s.fitness or "", len(data.validation)
    base_steps = steps(s.base_epochs, recipes.base, full)
    candidate_steps = steps(s.candidate_epochs, recipes.candidate, full // 12)
    plan = Plan(
        base_steps=base_steps if fitness in ("shared", "baseline") else 0,
        evaluations=s.evaluations or (EVALUATIONS[fitness] if s.generations is None else None),
        candidate_steps=0 if fitness == "shared" else candidate_steps,
        score_images=min(validation, s.score_images or (validation if s.preset else SCORE_IMAGES)),
        finalists=s.finalists or _finalists(s),
        final_steps=steps(s.epochs, recipes.final, full if fitness == "scratch" else full // 4),
    )
    return planner.with_rechecks(plan, s, genomes, validation)


def _finalists(s: Settings) -> int:
    if not s.aim().costs:
        return 1 if s.preset else 2
    return 6 if s.weights else 8 if s.budget else 12  # fewer where they compete for time


def _budgeted(
    plan: Plan, s: Settings, pace: Pace, monitor: Monitor, genomes: int, validation: int
) -> Plan:
    assert s.budget
    spent = monitor.elapsed + REPORT_SECONDS
    stages = {"base", "fidelity", "search", "recheck", "final"}
    plan = planner.fit(plan, s, pace, s.budget - spent, genomes, validation, stages)
    evaluations = planner.expected_evaluations(plan, s, genomes)
    total = spent + sum(plan.seconds(pace, evaluations, validation).values())
    if total > s.budget * TOLERANCE:
        raise InputError(
            f"a budget of {duration(s.budget)} is too short: this search needs "
            f"{duration(total)} or more here. Raise --budget, or ask for less"
        )
    return plan
