"""Starting a run that trains one network."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from mosearch import datasets
from mosearch.budget import plan as planning
from mosearch.data import Dataset, Split
from mosearch.errors import InputError
from mosearch.learn.supernet import inherit
from mosearch.pipeline import evolution, resolve, sizing
from mosearch.pipeline.assembly import Job, assemble
from mosearch.pipeline.context import Context
from mosearch.pipeline.costs import Costs
from mosearch.pipeline.protocols import Protocol, protocol_for
from mosearch.pipeline.sources import Source
from mosearch.recipe import Recipes
from mosearch.runs import Run
from mosearch.spec import SpaceSpec, Spec, longer_side
from mosearch.weights import Weights, load_weights, snapshot

LONGER = 2  # times a full training


def start(source: Source, context: Context, path: Path) -> Job:
    s, protocol = context.settings, protocol_for(source.family, context.settings)
    resolve.check_objectives(context)
    data, test = _load(source, protocol, context)
    options = s.options if source.origin or not s.weights else protocol.options()
    objectives = resolve.resolve_objectives(protocol, data)
    gpu, images = context.device.type != "cpu", len(data.train)
    space = SpaceSpec(
        source.parent.space if source.parent else s.space,
        options,
        planning.size_for(images, gpu, False) if s.size is None else s.size,
        bool(objectives.counted) if s.shapes is None else s.shapes,
        longer_side(s.image_size),
        s.weights,
    )
    costs = Costs(context.trainer(space, data), objectives, context)
    genome = costs.space.format(costs.space.parse(source.genome))
    resolve.check_network(costs.trainer, None if source.origin else protocol)
    recipe = replace(protocol.recipes(data, objectives, (False, False)).final, **source.recipe)
    if source.origin and not s.rate:
        recipe = replace(recipe, rate=recipe.rate * Protocol.tuning**0.5)
    recipes = resolve.with_changes(Recipes(recipe, recipe, recipe), s)
    recipes = sizing.fit_memory(recipes, costs.trainer, protocol)
    resolve.introduce(data, protocol, objectives, recipes.final, context)

    search = evolution.resolve_search("train", s, objectives, {}, protocol.shortcuts)
    space = replace(space, options=costs.space.resolved_options)
    spec = Spec(
        "train",
        search,
        space,
        "probe" if source.family.select else "scratch",
        False,
        recipes,
        genome,
        source.origin,
    )
    epochs, batch = recipe.epochs if s.epochs is None else s.epochs, recipes.final.batch
    steps = LONGER * planning.full_training(batch, images, protocol.least_steps)
    steps = steps if epochs is None else planning.steps_for(epochs, batch, images)
    probed = planning.probe_images(images, len(data.classes), s.budget)
    plan = planning.Plan(
        probe_images=probed, evaluations=0, finalists=0, final_steps=steps, fixed=s.fixed
    )
    run = Run.create(path, "train", s, spec, plan, costs.hardware(), data.describe(), data.manifest)
    datasets.save_groups(run, data)
    return assemble(run, context, data, test)


def _load(source: Source, protocol: Protocol, context: Context) -> tuple[Dataset, Split]:
    like, s = source.like, context.settings
    load = partial(datasets.load_like, like, s) if like else protocol.load
    try:
        return load(earlier=source.earlier, on_progress=context.monitor.reading)
    except InputError:
        if source.origin or not source.earlier:
            raise
        return load()  # new weights have seen no image, so the old splits may give way


def weights(job: Job) -> Weights | None:
    """The weights to begin from. Other classes need a new classifier, even if as many."""
    space = job.trainer.space
    network = space.build(genome := space.parse(job.spec.genome))
    if job.spec.origin:
        parent = Run(job.spec.origin[0])
        found = load_weights(parent.weights_file(job.spec.origin[1]))
        if parent.data["classes"] == list(job.trainer.data.classes):
            return found
    elif space.largest and (published := job.protocol.start(space)):
        largest = job.trainer.network(space.largest, job.spec.search.seed, published)
        inherit(network, space, genome, largest.state_dict())
        found = snapshot(network)
    else:
        return None
    classifier = [name for name, _ in network.named_parameters()][-1].rpartition(".")[0]
    return {k: t for k, t in found.items() if k.rpartition(".")[0] != classifier}
