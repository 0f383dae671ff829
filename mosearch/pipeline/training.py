"""Training one network, as a run with one model."""

from dataclasses import asdict, replace
from pathlib import Path

from mosearch import plan as planner
from mosearch import spaces
from mosearch.config import Settings
from mosearch.data import Dataset
from mosearch.learn.sharing import inherit
from mosearch.learn.trainer import Trainer
from mosearch.learn.weights import Weights, load_weights, snapshot
from mosearch.pipeline import pacing, setup
from mosearch.pipeline.costing import Costing
from mosearch.pipeline.job import new_run, with_algorithm
from mosearch.pipeline.networks import NetworkJob
from mosearch.pipeline.sources import Source
from mosearch.plan import Plan
from mosearch.recipe import Recipe
from mosearch.reporting.console import Monitor
from mosearch.runs import Run
from mosearch.space import Genome
from mosearch.workers import Pool

LONGER = 2  # times a full training


def start(source: Source, path: Path, monitor: Monitor) -> "TrainingJob":
    family, parent = source.family, source.parent
    s = source.settings.changed(fitness="scratch", relay=None, workers=None, scheduler=None)
    setup.check_objectives(s, ())
    device, published = setup.use_device(s), None
    if s.weights and not source.origin:
        s, published = setup.with_weights(s, family)
    data, test = setup.load_data(s, source.like)
    if source.origin and source.like and data.fingerprint != source.like["fingerprint"]:
        monitor.say(
            "This is other data than the model's. Any images in both will flatter its scores."
        )
    aim = setup.aim_for(s, data)
    s = with_algorithm(s, aim, "train", family.ga).filled(
        shapes=bool(aim.counted),
        size=planner.size_for(len(data.train), device.type != "cpu", False),
    )
    space = setup.make_space(family, s, data.shape, len(data.classes))
    s, genome = s.changed(options=space.settled), space.parse(source.genome)
    costing = Costing(Trainer(space, data, device), aim, s.runtime, {})
    setup.check_network(costing.trainer, published, s.weights)
    recipe = _recipe(source, s, data)
    setup.introduce(data, s, family, recipe, monitor)

    plan = Plan(evaluations=0, finalists=0, final_steps=_steps(s, recipe, data))
    pace = pacing.candidate_pace(costing, [genome], recipe)
    if s.budget:
        plan = planner.fit_final(plan, s, pace, s.budget - monitor.elapsed)
    run = new_run(
        path,
        "train",
        s,
        {},
        (parent.space if parent else s.space) if spaces.is_file(s.space) else None,
        data=data.describe(),
        plan=asdict(plan),
        hardware=costing.hardware(),
        recipes=asdict(setup.Recipes(recipe, recipe, recipe)),
        genome=space.format(genome),
        origin=source.origin,
    )
    return TrainingJob(run, monitor, costing, test, Pool(), pace, s.budget)


def _recipe(source: Source, s: Settings, data: Dataset) -> Recipe:
    recipe = setup.choose_recipes(s, source.family, data, inherits=False).final
    recipe = replace(recipe, **{k: v for k, v in source.recipe.items() if getattr(s, k) is None})
    if source.origin and not s.rate:
        return replace(recipe, rate=recipe.rate * setup.FINE_TUNING**0.5)
    return recipe


def _steps(s: Settings, recipe: Recipe, data: Dataset) -> int:
    epochs = recipe.epochs if s.epochs is None else s.epochs
    if epochs is not None:
        return setup.steps_for(epochs, recipe, data)
    return LONGER * planner.full_training(setup.steps_for(1, recipe, data), bool(s.weights))


class TrainingJob(NetworkJob):
    @property
    def expected_evaluations(self) -> int:
        return 0

    def carry_out(self) -> None:
        self.begin()
        self.pool.share(self.trainer)
        genome = self.space.parse(self.run.config["genome"])
        self.deliver(self.train_finalists([genome], self._start(genome)), [])

    def _start(self, genome: Genome) -> Weights | None:
        """The weights to begin from. Other classes need a new classifier, even if as many."""
        s, network = self.settings, self.space.build(genome)
        if origin := self.run.config["origin"]:
            parent = Run(origin["run"])
            weights = load_weights(parent.weights_file(origin["model"]))
            if parent.config["data"]["classes"] == list(self.trainer.data.classes):
                return weights
        elif s.weights and self.space.largest:
            published = setup.adopt_weights(spaces.family(self.run.space), s.weights)[1]
            largest = self.trainer.network(self.space.largest, s.seed, published)
            inherit(network, self.space, genome, largest.state_dict())
            weights = snapshot(network)
        else:
            return None
        classifier = [name for name, _ in network.named_parameters()][-1].rpartition(".")[0]
        return {k: t for k, t in weights.items() if k.rpartition(".")[0] != classifier}
