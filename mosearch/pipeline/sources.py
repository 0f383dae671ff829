"""What `train` is asked to train: a run's pick, a paper's model, or a space's genome."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mosearch import datasets, spaces
from mosearch.config import Settings, gather
from mosearch.data.manifest import Manifest
from mosearch.errors import InputError, unknown
from mosearch.family import Family
from mosearch.objectives import COSTS, QUALITIES
from mosearch.pipeline.protocols import data_name
from mosearch.recipe import AUGMENTATIONS
from mosearch.reporting.console import Monitor
from mosearch.runs import Run

# What a pick keeps from its run: its space, and how data is split.
SPACE_SETTINGS = (
    "space",
    "options",
    "size",
    "shapes",
    "runtime",
    "latency_threads",
    "image_size",
    *AUGMENTATIONS,
)
SPLIT_SETTINGS = ("validation", "group", "near_copies", "skip_unreadable", "split_seed")
FOLLOW_THE_IMAGE = ("side", "stride")


@dataclass(frozen=True)
class Source:
    family: Family
    settings: Settings
    genome: str
    recipe: Mapping[str, Any] = field(default_factory=dict)  # changes to the final recipe
    parent: Run | None = None
    like: Run | None = None  # the run whose data's shape and scale the network keeps
    origin: tuple[str, int] | tuple[()] = ()  # the run and model whose weights it starts from
    earlier: Manifest | None = None  # the images that keep their splits


def find(
    asked: Settings, monitor: Monitor, *, pick: str | int, genome: str | None, scratch: bool
) -> Source:
    """`asked` holds only what the user set, with the source's name as its space."""
    name = asked.space
    if name in spaces.BUILT_IN or spaces.is_file(name):
        if genome is None:
            raise InputError(f"say which network of {name} to train, with --genome")
        family = spaces.family(name)
        options = family.paper.options if asked.preset and family.paper else {}
        source = Source(family, asked.changed(options=options), genome)
    elif Path(name).is_dir():
        parent = Run(name)
        monitor.announce_code(parent.space)
        source = _picked(parent, spaces.family(parent.space), asked, pick, genome, scratch)
    elif name in (models := spaces.named_models()):
        space, model = models[name]
        settings = asked.changed(space=space, options=model.options)
        source = Source(spaces.family(space), settings, genome or model.genome, model.recipe)
    else:
        raise unknown("run, space or model", name, [*models, *spaces.BUILT_IN])
    s, paper = source.settings, source.family.paper
    regularisers = paper.final_options(data_name(s)) if s.preset and paper else {}
    s = s.changed(options={**s.options, **regularisers, **asked.options})
    return replace(source, settings=datasets.with_located_files(s))


def _picked(
    parent: Run, family: Family, asked: Settings, pick: str | int, genome: str | None, scratch: bool
) -> Source:
    row, stored = parent.pick(pick), parent.settings.model_dump()
    given = asked.model_dump(include=asked.model_fields_set - {"space", "options"})
    kept = {name: stored[name] for name in (*SPACE_SETTINGS, *SPLIT_SETTINGS)}
    kept["weights"] = None if scratch else stored["weights"]
    if datasets.located(given.get("data", stored["data"])) == stored["data"]:
        kept |= {name: stored[name] for name in ("data", "max_train", "normal", "recall")}
        kept["objectives"] = [name for name in stored["objectives"] if name in QUALITIES + COSTS]
    s = gather(None, given, kept)
    resized = s.image_size != stored["image_size"]
    if resized:
        s = s.changed(options={k: v for k, v in s.options.items() if k not in FOLLOW_THE_IMAGE})
    like = None if resized else parent
    source = Source(family, s, genome or row["genome"], parent=parent, like=like)
    resplit = any(getattr(s, name) != stored[name] for name in SPLIT_SETTINGS)
    if scratch:
        # The genome was chosen on the run's validation images, so its splits still matter.
        return source if resplit else replace(source, earlier=datasets.manifest(parent, s.data))
    if "data" in kept and resplit:
        raise InputError(
            "new splits would test the model on images that it was trained on: add --scratch"
        )
    if resized:
        raise InputError("a model's weights are for its run's image size: add --scratch")
    if source.genome != row["genome"] or s.options | asked.options != stored["options"]:
        raise InputError("a changed network can't keep the model's weights: add --scratch")
    origin = str(parent.path.resolve()), row["id"]
    return replace(source, origin=origin, earlier=datasets.inherited_manifest(parent, s.data))
