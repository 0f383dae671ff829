"""From settings to the data, the space and the recipes, with every check made before training."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mosearch import data as images
from mosearch import spaces
from mosearch.config import Settings, checked
from mosearch.data import Dataset, Split
from mosearch.data.named import NAMES
from mosearch.errors import InputError, unknown
from mosearch.family import Brief, Family
from mosearch.learn import published
from mosearch.learn.device import choose_device
from mosearch.learn.trainer import Trainer
from mosearch.learn.weights import Weights
from mosearch.objectives import COSTS, QUALITIES, Objectives
from mosearch.recipe import AUGMENTATIONS, Recipe
from mosearch.reporting.console import Monitor
from mosearch.runs import Run
from mosearch.space import NetworkSpace

FEW_IMAGES = 3000
FINE_TUNING = 0.3  # of the rate, for a network that is already trained
PUBLISHED_FINE_TUNING = 0.75  # published weights' rate is low to begin with


@dataclass(frozen=True)
class Recipes:
    base: Recipe
    candidate: Recipe
    final: Recipe

    @classmethod
    def stored(cls, run: Run) -> "Recipes":
        return cls(**{stage: Recipe(**values) for stage, values in run.config["recipes"].items()})


def use_device(settings: Settings) -> torch.device:
    if settings.threads:
        torch.set_num_threads(settings.threads)
    return choose_device(settings.device)


def located(source: str) -> str:
    """A name as it is, and a path in full, so that it means the same from another folder."""
    path = Path(source).expanduser()
    return str(path.resolve()) if path.exists() and source not in NAMES else source


def data_name(s: Settings) -> str:
    """What a paper's recipes go by."""
    return Path(s.data).stem.lower()


def load_data(s: Settings, like: dict[str, Any] | None = None) -> tuple[Dataset, Split]:
    """The data; given a description of earlier data, in its shape and scale."""
    options: dict[str, Any] = {
        "seed": s.split_seed,
        "validation": s.validation,
        "group": s.group,
        "skip_unreadable": s.skip_unreadable,
        "max_train": s.max_train,
    }
    if like:
        data, test = images.load(
            s.data, shape=tuple(like["shape"]), classes=like["classes"], **options
        )
        return replace(data, mean=tuple(like["mean"]), std=tuple(like["std"])), test
    if not s.weights:
        return images.load(s.data, image_size=s.image_size, **options)
    # Photos are kept large enough for a published network, which itself enlarges small arrays.
    side = s.image_size or published.SIDE
    if Path(s.data).is_dir():
        shape = side, side, 3
    else:
        height, width, _ = images.load(s.data, **options)[0].shape
        shape = (height, width, 3) if max(height, width) <= side else (side, side, 3)
    data, test = images.load(s.data, shape=shape, **options)
    return replace(data, mean=published.MEAN, std=published.STD), test


def adopt_weights(family: Family, name: str) -> tuple[dict[str, Any], Weights]:
    if not family.adopt:
        raise InputError("--weights works with gadnet and hdam; load them in your space's build")
    return family.adopt(published.fetch(name))


def with_weights(s: Settings, family: Family) -> tuple[Settings, Weights]:
    """The published weights, and the settings of the space that they fit."""
    name = located(s.weights or "")
    options, weights = adopt_weights(family, name)
    return s.changed(options=s.options | options, weights=name), weights


def check_objectives(s: Settings, own: Collection[str]) -> None:
    for name in set(s.aim().counted) - {*COSTS, *own}:
        raise unknown("objective or limit", name, [*QUALITIES, *COSTS, *own])


def aim_for(s: Settings, data: Dataset) -> Objectives:
    return s.aim("balanced_acc" if data.imbalanced and not s.preset else "acc")


def make_space(
    family: Family, settings: Settings, shape: tuple[int, int, int], classes: int
) -> NetworkSpace:
    brief = Brief(shape, classes, bool(settings.shapes), settings.size or 0, settings.image_size)
    return family.make(brief, checked(family.options, settings.options))


def trainer(space: NetworkSpace, data: Dataset, device: torch.device, s: Settings) -> Trainer:
    if (s.stack > 1 and not space.maskable) or (s.compile and s.stack == 1):
        raise InputError(
            "stack needs genomes that differ only in connections, as with gadnet --objectives "
            "acc; and compile needs a stack"
        )
    made = Trainer(space, data, device)
    made.stack, made.compiles = s.stack, s.compile
    return made


def check_network(trainer: Trainer, published: Weights | None, name: str | None) -> None:
    """Show a mistake in a space, or weights that leave part of it random, before any training."""
    if published and trainer.space.baseline:
        whole = trainer.space.build(trainer.space.baseline)
        *backbone, _, _ = whole.named_parameters()  # all but the classifier
        for key, parameter in backbone:
            if key not in published or published[key].shape != parameter.shape:
                raise InputError(
                    f"{name} has no weights that fit {key}: use a published network as it is"
                )
    network = trainer.network(trainer.space.at_level(0)).eval()
    pixels = trainer.training.pixels(np.arange(2))
    with torch.no_grad():
        found = getattr(network(trainer.normalise(pixels)), "shape", None)
    if found != (2, len(trainer.data.classes)):
        raise InputError(
            f"the network must give one score for each class, in shape [2, "
            f"{len(trainer.data.classes)}] for 2 images; "
            f"it gave {list(found) if found else 'no tensor'}"
        )


def choose_recipes(s: Settings, family: Family, data: Dataset, inherits: bool) -> Recipes:
    """Our recipe or the paper's, with the user's changes. Finalists that inherit are fine-tuned."""
    if s.preset and family.paper:
        paper = family.paper
        recipes = [
            paper.base or paper.candidate,
            paper.candidate,
            paper.final(data_name(s)),
        ]
        if s.fitness in ("parent", "scratch") and paper.base:
            recipes[1] = replace(paper.candidate, rate=paper.base.rate)
        recipes = [replace(r, flip=r.flip and data.flips) for r in recipes]
        if s.rate:
            recipes = [replace(r, rate=r.rate * s.rate / recipes[2].rate) for r in recipes]
    else:
        small = len(data.train) < 5000 or math.prod(data.shape[:2]) > 64 * 64
        base = Recipe(
            batch=64 if small else 128,
            flip=data.flips,
            balanced=s.aim().quality == "balanced_acc",
        )
        if s.weights:
            batch = 16 if len(data.train) < FEW_IMAGES else 32
            base = replace(base, optimizer="adam", rate=family.published_rate, batch=batch)
        base = replace(base, rate=s.rate or base.rate)
        share = PUBLISHED_FINE_TUNING if s.weights else FINE_TUNING
        tuning = replace(base, rate=base.rate * share)
        recipes = [base, tuning if s.fitness == "baseline" else base, tuning if inherits else base]
    changes = {k: v for k in ("batch", *AUGMENTATIONS) if (v := getattr(s, k)) is not None}
    return Recipes(*(replace(recipe, **changes) for recipe in recipes))


def steps_for(epochs: float, recipe: Recipe, data: Dataset) -> int:
    return math.ceil(epochs * max(1, len(data.train) // recipe.batch))


def introduce(data: Dataset, s: Settings, family: Family, recipe: Recipe, monitor: Monitor) -> None:
    monitor.say(f"Data: {data.source}")
    used = [name for name, off in AUGMENTATIONS.items() if getattr(recipe, name) != off]
    notes = [*data.notes, f"Augmentation: {', '.join(used) or 'none'}."]
    if data.imbalanced:
        balanced = s.aim().quality == "balanced_acc"
        notes.append(
            "The classes are imbalanced, so balanced_acc is the objective."
            if balanced
            else "The classes are imbalanced, so acc can mislead: prefer balanced_acc."
        )
    if (
        len(data.train) < FEW_IMAGES
        and min(data.shape[:2]) >= 28
        and not s.weights
        and family.suggested_weights
    ):
        notes.append(
            f"With so few images, --weights {family.suggested_weights} usually does far better."
        )
    for note in notes:
        monitor.say(f"  {note}")


def stored_family(run: Run, monitor: Monitor) -> Family:
    if spaces.is_file(run.space) and not spaces.is_table(run.space):
        monitor.say(f"Running the Python code in {run.space}, this run's copy of its space.")
    return spaces.family(run.space)


def reload_data(run: Run, s: Settings) -> tuple[Dataset, Split]:
    data, test = load_data(s, run.config["data"])
    if data.fingerprint != run.config["data"]["fingerprint"]:
        raise InputError(
            f"the data in {s.data} has changed since {run.path} began: point --data at the original"
        )
    return data, test
