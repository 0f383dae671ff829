"""Training one network: a run's pick, a paper's model, or a space's genome."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mosearch import plan as planner
from mosearch import spaces
from mosearch.config import Settings, gather
from mosearch.errors import InputError, unknown
from mosearch.learn.sharing import inherit
from mosearch.learn.trainer import Trainer
from mosearch.learn.weights import Weights, load_weights, snapshot
from mosearch.objectives import COSTS, QUALITIES
from mosearch.pipeline import pacing, setup
from mosearch.pipeline.costing import Costing
from mosearch.pipeline.job import new_run, with_algorithm
from mosearch.pipeline.networks import NetworkJob
from mosearch.plan import Plan
from mosearch.recipe import AUGMENTATIONS
from mosearch.reporting.console import Monitor
from mosearch.runs import Run
from mosearch.space import Genome
from mosearch.workers import Pool

# What a pick keeps from its run: its space, and the same splits of the same data.
SPACE_SETTINGS = ("space", "options", "size", "shapes", "runtime", *AUGMENTATIONS)
DATA_SETTINGS = (
    "data",
    "image_size",
    "validation",
    "group",
    "skip_unreadable",
    "max_train",
    "split_seed",
)
FOLLOW_THE_IMAGE = ("side", "stride")
LONGER = 2  # times a full training


def start(
    source: str,
    path: Path,
    monitor: Monitor,
    config: str | Path | None,
    given: Mapping[str, Any],
    *,
    pick: str | int,
    genome: str | None,
    scratch: bool,
) -> "TrainingJob":
    parent, origin, changes = None, None, {}
    if source in spaces.BUILT_IN or spaces.is_file(source):
        if genome is None:
            raise InputError(f"say which network of {source} to train, with --genome")
        family, s = spaces.family(source), gather(config, given, {"space": source})
        if s.preset and family.paper:
            s = s.changed(options={**family.paper.options, **s.options})
    elif Path(source).is_dir():
        parent = Run(source)
        family, row = setup.stored_family(parent, monitor), parent.pick(pick)
        s, genome = _picked_settings(parent, config, given, scratch), genome or row["genome"]
        if not scratch:
            if genome != row["genome"] or s.options != parent.config["settings"]["options"]:
                raise InputError("a changed network can't keep the model's weights: add --scratch")
            origin = {"run": str(parent.path.resolve()), "model": row["id"]}
    elif source in (models := spaces.named_models()):
        name, model = models[source]
        family, genome, changes = spaces.family(name), genome or model.genome, dict(model.recipe)
        s = gather(config, given, {"space": name, "options": model.options})
    else:
        raise unknown("run, space or model", source, [*models, *spaces.BUILT_IN])
    if s.preset and not family.paper:
        raise InputError("--preset paper is for gadnet and hdam")
    if s.preset and family.paper:
        regularisers = family.paper.final_options(setup.data_name(s))
        asked = gather(config, given, {"space": s.space}).options
        s = s.changed(options={**s.options, **regularisers, **asked})
    device, published = setup.use_device(s), None
    s = s.changed(data=setup.located(s.data), fitness="scratch", workers=None, scheduler=None)
    if s.weights and not origin:
        s, published = setup.with_weights(s, family)
    resized = parent and s.image_size != parent.config["settings"]["image_size"]
    if resized:
        if origin:
            raise InputError("a model's weights are for its run's image size: add --scratch")
        s = s.changed(
            options=s.options | {key: given.get(key) for key in s.options.keys() & FOLLOW_THE_IMAGE}
        )
    data, test = setup.load_data(s, parent.config["data"] if parent and not resized else None)
    if origin and parent and data.fingerprint != parent.config["data"]["fingerprint"]:
        monitor.say(
            "This is other data than the model's. Any images in both will flatter its scores."
        )
    aim = s.aim("balanced_acc" if data.imbalanced and not s.preset else "acc")
    for name in set(aim.counted) - set(COSTS):
        raise unknown("objective", name, [*QUALITIES, *COSTS])
    s = with_algorithm(s, aim, "train", family.ga).filled(
        shapes=bool(aim.counted),
        size=planner.size_for(len(data.train), device.type != "cpu", False),
    )
    space = setup.make_space(family, s, data.shape, len(data.classes))
    s, chosen = s.changed(options=space.settled), space.parse(genome)
    costing = Costing(Trainer(space, data, device), aim, s.runtime, {})
    setup.check_network(costing.trainer)
    if published:
        setup.check_fit(costing.trainer, published, s.weights or "")
    recipes = setup.choose_recipes(s, family, data, inherits=False)
    final = replace(recipes.final, **({k: v for k, v in changes.items() if getattr(s, k) is None}))
    if origin and not s.rate:
        final = replace(final, rate=final.rate * setup.FINE_TUNING**0.5)
    setup.introduce(data, s, family, final, monitor)
    epochs = final.epochs if s.epochs is None else s.epochs
    steps = LONGER * planner.full_training(setup.steps_for(1, final, data), bool(s.weights))
    plan = Plan(
        evaluations=0,
        finalists=0,
        final_steps=steps if epochs is None else setup.steps_for(epochs, final, data),
    )
    pace = pacing.candidate_pace(costing, [chosen], final)
    if s.budget:
        plan = planner.fit_final(plan, s, pace, s.budget - monitor.elapsed)
    copy = (parent.space if parent else s.space) if spaces.is_file(s.space) else None
    run = new_run(
        path,
        "train",
        s,
        {},
        copy,
        data=data.describe(),
        plan=asdict(plan),
        hardware=costing.hardware(),
        recipes=asdict(setup.Recipes(final, final, final)),
        genome=space.format(chosen),
        origin=origin,
    )
    return TrainingJob(run, monitor, costing, test, Pool(), pace, s.budget)


def _picked_settings(
    parent: Run, config: str | Path | None, given: Mapping[str, Any], scratch: bool
) -> Settings:
    stored = parent.config["settings"]
    kept = {name: stored[name] for name in SPACE_SETTINGS}
    kept |= {"weights": None if scratch else stored["weights"]}
    s = gather(config, given, kept | {name: stored[name] for name in DATA_SETTINGS})
    if setup.located(s.data) != stored["data"]:
        return gather(config, given, kept | {"image_size": stored["image_size"]})
    if not scratch and any(
        getattr(s, name) != stored[name] for name in DATA_SETTINGS[1:] if name != "max_train"
    ):
        raise InputError(
            "new splits would test the model on images that it was trained on: add --scratch"
        )
    return s.changed(
        objectives=s.objectives
        or [name for name in stored["objectives"] if name in (*QUALITIES, *COSTS)]
    )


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
