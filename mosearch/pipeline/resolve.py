"""From what the user asked for to a run on disk, with every check made before any training."""

import math
from dataclasses import replace
from pathlib import Path

import torch

from mosearch import datasets, thresholds
from mosearch.budget import plan as planning
from mosearch.budget.plan import Plan
from mosearch.config import Settings, checked
from mosearch.data import Dataset
from mosearch.errors import InputError, unknown
from mosearch.learn.trainer import Trainer
from mosearch.objectives import COSTS, QUALITIES, Objectives
from mosearch.pipeline import evolution, sizing
from mosearch.pipeline.assembly import Job, assemble
from mosearch.pipeline.context import Context
from mosearch.pipeline.costs import Costs
from mosearch.pipeline.fitness import Fitness, fitness_named
from mosearch.pipeline.protocols import Protocol
from mosearch.recipe import AUGMENTATIONS, Recipe, Recipes
from mosearch.runs import Run
from mosearch.space import PretrainedSpace
from mosearch.spec import SpaceSpec, Spec, longer_side

RELAY_WORTH = 2  # about the factor on every finalist's steps that gains as much as a relay


def start_search(command: str, protocol: Protocol, context: Context, path: Path) -> Job:
    s = context.settings
    checked(protocol.family.options, protocol.options())
    check_objectives(context)
    data, test = protocol.load(on_progress=context.monitor.reading)
    if s.budget and context.clock.budget is None:  # a default one, which reading must not use up
        context.clock.budget = context.clock.elapsed + s.budget
    objectives = resolve_objectives(protocol, data)
    search = evolution.resolve_search(
        command, s, objectives, protocol.family.ga, protocol.shortcuts
    )
    shapes = bool(objectives.counted) and protocol.shortcuts if s.shapes is None else s.shapes
    options = protocol.options_for(data, context)
    space = SpaceSpec(s.space, options, s.size or 0, shapes, longer_side(s.image_size), s.weights)
    trainer = context.trainer(space, data)
    check_network(trainer, protocol)
    name = s.fitness or protocol.fitness(trainer.space)
    fitness = _checked_fitness(name, trainer, s)
    relay = _relay(command, fitness, protocol, objectives, context)
    recipes = with_changes(protocol.recipes(data, objectives, fitness.tuned), s)
    introduce(data, protocol, objectives, recipes.base, context)

    spec = Spec(command, search, space, name, relay, recipes)
    spec = sizing.fit_space(spec, protocol, data, context)
    trainer = trainer if spec.space == space else context.trainer(spec.space, data)
    costs = Costs(trainer, objectives, context)
    spec = replace(
        spec,
        space=replace(spec.space, options=costs.space.resolved_options),
        search=replace(search, start=costs.within_limits()),
        recipes=sizing.fit_memory(recipes, costs.trainer, protocol),
    )
    plan = _plan(spec, protocol, costs.trainer)
    pace = sizing.first_pace(spec, costs)
    sizing.check_budget(spec, plan, pace, costs.trainer, context)
    run = Run.create(path, command, s, spec, plan, costs.hardware(), data.describe(), data.manifest)
    datasets.save_groups(run, data)
    return assemble(run, context, data, test, pace)


def check_objectives(context: Context) -> None:
    s, known = context.settings, [*COSTS, *context.functions]
    objectives = s.objectives_with("acc")
    for name in set(objectives.counted) - {*known}:
        raise unknown("objective or limit", name, [*QUALITIES, *known])
    if bool(s.normal) != bool(s.recall) or (objectives.quality == "specificity" and not s.recall):
        raise InputError("an operating point needs both: such as --normal good --recall 90%")


def resolve_objectives(protocol: Protocol, data: Dataset) -> Objectives:
    s, validation = protocol.settings, data.validation
    if s.normal and s.recall:
        thresholds.check(data.classes, validation.labels, validation.groups, s.normal, s.recall)
        return s.objectives_with("specificity")
    return s.objectives_with("balanced_acc" if data.imbalanced and protocol.shortcuts else "acc")


def check_network(trainer: Trainer, protocol: Protocol | None) -> None:
    """Show a mistake in a space, or weights that leave part of it random."""
    space, classes = trainer.space, len(trainer.data.classes)
    published = protocol.start(space) if protocol else None
    if published and isinstance(space, PretrainedSpace):
        for genome in space.starts():
            space.pretrained(genome, published)
    elif published and space.baseline:
        *backbone, _, _ = space.build(space.baseline).named_parameters()  # less the classifier
        for key, parameter in backbone:
            if key not in published or published[key].shape != parameter.shape:
                raise InputError(f"no --weights fit {key}: use a published network as it is")
    height, width, channels = trainer.preprocessing(space.at_level(0)).shape
    images = torch.zeros(2, height, width, channels)
    with torch.no_grad():
        scores = space.build(space.at_level(0)).eval()(images.permute(0, 3, 1, 2))
    if (found := getattr(scores, "shape", None)) != (2, classes):
        raise InputError(
            f"the network must give one score for each class, in shape [2, {classes}] for 2 "
            f"images; it gave {list(found) if found else 'no tensor'}"
        )


def with_changes(recipes: Recipes, s: Settings) -> Recipes:
    changes = s.model_dump(include={"batch", *AUGMENTATIONS}, exclude_none=True)
    return Recipes(*(replace(recipe, **changes) for recipe in vars(recipes).values()))


def introduce(
    data: Dataset, protocol: Protocol, objectives: Objectives, recipe: Recipe, context: Context
) -> None:
    used = [name for name, off in AUGMENTATIONS.items() if getattr(recipe, name) != off]
    notes = [*data.notes, f"Augmentation: {', '.join(used) or 'none'}."]
    if data.imbalanced:
        notes.append(
            "The classes are imbalanced, so acc can mislead: prefer balanced_acc."
            if objectives.quality == "acc"
            else f"The classes are imbalanced, so {objectives.quality} is the objective."
        )
    context.monitor.say("\n  ".join([f"Data: {data.source}", *notes, *protocol.advice(data)]))
    context.monitor.show("planning")


def _checked_fitness(name: str, trainer: Trainer, s: Settings) -> Fitness:
    fitness = fitness_named(name)
    if fitness.pretrained != isinstance(trainer.space, PretrainedSpace):
        raise InputError("--fitness probe is transfer's, and its only one: leave the option out")
    if fitness.inherits and trainer.space.largest is None:
        raise InputError(f"--fitness {name} inherits weights: give the space a LARGEST genome")
    if s.weights and not fitness.tuned[1]:
        raise InputError(f"--weights are inherited, which --fitness {name} rules out")
    return fitness


def _relay(
    command: str, fitness: Fitness, protocol: Protocol, objectives: Objectives, context: Context
) -> bool:
    """With one objective, a relay would give the winner more training than the baseline."""
    s, possible = context.settings, fitness.supernet and protocol.shortcuts
    if s.relay and not possible:
        raise InputError("relay passes shared weights on: it needs --fitness shared and no preset")
    outrun = s.budget and context.pool.speedup > RELAY_WORTH
    usual = possible and command == "search" and bool(objectives.costs) and not outrun
    return usual if s.relay is None else s.relay


def _plan(spec: Spec, protocol: Protocol, trainer: Trainer) -> Plan:
    """A plan that depends on the data alone, so that a seed gives the same run every time."""
    s, fitness, recipes = protocol.settings, fitness_named(spec.fitness), spec.recipes
    images, validation = len(trainer.data.train), len(trainer.data.validation)
    full = planning.full_training(recipes.base.batch, images, protocol.least_steps)

    def steps(epochs: float | None, recipe: Recipe, default: float) -> int:
        epochs = recipe.epochs if epochs is None else epochs
        return int(default) if epochs is None else planning.steps_for(epochs, recipe.batch, images)

    scored = s.score_images or protocol.score_images
    plan = Plan(
        base_steps=steps(s.base_epochs, recipes.base, full) * bool(fitness.base_passes),
        evaluations=evolution.default_evaluations(spec.command, s, fitness.evaluations[0]),
        candidate_steps=steps(s.candidate_epochs, recipes.candidate, full / 12)
        * fitness.trains_candidates,
        score_images=min(validation, scored),
        probe_images=planning.probe_images(images, len(trainer.data.classes), s.budget)
        * fitness.pretrained,
        finalists=s.finalists or protocol.finalists(spec.search.objectives),
        final_steps=steps(s.epochs, recipes.final, full * fitness.final_share),
        fixed=s.fixed,
    )
    count = sizing.evaluations(spec, plan, s, math.prod(trainer.space.sizes))
    rechecks = fitness.rechecks(plan, count, validation) if protocol.shortcuts else []
    return replace(plan, rechecks=rechecks)
