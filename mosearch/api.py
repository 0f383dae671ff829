"""The Python API: one function for each command. Heavy libraries load only when one needs them."""

import os
from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mosearch import picking, spaces
from mosearch.budget import clock
from mosearch.config import gather
from mosearch.errors import InputError
from mosearch.objectives import COSTS, QUALITIES
from mosearch.reporting.console import Monitor
from mosearch.runs import Row, Run
from mosearch.spaces.table import TableSpace

if TYPE_CHECKING:
    from mosearch.deploy.classifier import Classifier
    from mosearch.deploy.models import Model
    from mosearch.deploy.predict import Prediction

Place = str | PathLike[str]
Pick = str | int  # best, knee, an id, or limits such as latency<2ms
Aims = str | Sequence[str | Callable[[Any], float]] | None
MOVABLE = ("data", "device", "threads", "workers", "scheduler", "stack", "compile", "budget")
RESERVED = (
    *QUALITIES, *COSTS, "id", "genome", "model", "name", "loss", "likelihood",
    "balanced_likelihood", "input", "backbone", "test_acc", "test_balanced_acc",
    "specificity", "recall", "test_specificity", "test_recall",
)  # fmt: skip


def search(
    space: Place = "gadnet",
    *,
    objectives: Aims = None,
    out: Place | None = None,
    config: Place | None = None,
    quiet: bool = False,
    started: float | None = None,
    **settings: Any,
) -> Run:
    """Search a space, and train, test and plot the models on its Pareto front.

    Args:
        space: `transfer`, `gadnet`, `hdam`, your own space's .py file, or a table's .csv.
        objectives: Names, such as `["acc", "flops"]`. A function among them is a cost of your
            own: it takes the untrained network, and returns a number to minimise.
        out: The run's folder, which must not exist yet. By default a new one under `runs/`.
        config: A TOML file of settings.
        quiet: Print no progress.
        started: The `time.monotonic()` from which a budget counts. By default, now.
        settings: Any setting in docs/settings.md, such as `data="photos"` or `budget="10m"`.

    Raises:
        InputError: An option or a file is unusable.
    """
    return _start("search", space, objectives, out, config, quiet, started or clock.now(), settings)


def tune(
    space: Place = "gadnet",
    *,
    objectives: Aims = None,
    out: Place | None = None,
    config: Place | None = None,
    quiet: bool = False,
    started: float | None = None,
    **settings: Any,
) -> Run:
    """Tune the GA's rates with Optuna. The arguments are `search`'s, and `trials`.

    The result is in `summary()["tuned"]`, and in `best.toml` for `config`.
    """
    return _start("tune", space, objectives, out, config, quiet, started or clock.now(), settings)


def resume(
    run: Place,
    *,
    objectives: Aims = None,
    quiet: bool = False,
    started: float | None = None,
    **settings: Any,
) -> Run:
    """Finish an interrupted search, tuning or training.

    `budget` is a new time for what remains. `data`, and the settings for where work runs, may
    change too. A run with objectives of your own needs those functions again.
    """
    monitor, opened, started = Monitor(quiet), Run(Path(run)), started or clock.now()
    given = {name: value for name, value in settings.items() if value is not None}
    for name in given.keys() - MOVABLE:
        raise InputError(f"{name} can't change in a resumed run; only {', '.join(MOVABLE)} can")
    with opened.writing(), monitor.running():
        if opened.finished:
            monitor.say(f"{opened.path} is already finished.")
        elif spaces.is_table(opened.space):
            from mosearch.pipeline import tables

            tables.carry_out(opened, TableSpace(opened.space), clock.Clock(started), monitor)
        else:
            from mosearch.pipeline import commands

            # A run may have moved to another machine, so it brings no device or cluster with it.
            device = "cpu" if opened.settings.device == "cpu" else "auto"
            here = {"budget": None, "workers": None, "scheduler": None, "device": device}
            s = opened.settings.changed(**here | given)
            commands.resume(opened, s, started, monitor, _functions(objectives))
        return _reported(opened, monitor)


def train(
    source: Place,
    *,
    pick: Pick = "best",
    latency: Place | None = None,
    genome: str | None = None,
    scratch: bool = False,
    out: Place | None = None,
    config: Place | None = None,
    quiet: bool = False,
    started: float | None = None,
    **settings: Any,
) -> Run:
    """Train one network, as a new run with one model.

    Args:
        source: A run, whose `pick` continues from its weights unless `scratch`; a paper's model
            by name; or a space, with a `genome`.
        latency: A target device's timings, for `pick` to go by.
        settings: As for `search`. `epochs` or `budget` sets the length, and `preset="paper"`
            the recipe.
    """
    monitor, started = Monitor(quiet), started or clock.now()
    path = Run.free_folder(_path(out), "train")
    asked = gather(_path(config), settings, {"space": os.fspath(source)})
    if latency is not None:
        pick = _picked(Run(Path(source)), pick, latency)["id"]
    with monitor.running():
        from mosearch.pipeline import commands, sources

        found = sources.find(asked, monitor, pick=pick, genome=genome, scratch=scratch)
        return _reported(commands.train(found, path, started, monitor), monitor)


def evaluate(
    run: Place,
    data: Place | None = None,
    *,
    pick: Pick | None = None,
    latency: Place | None = None,
    csv: Place | None = None,
    force: bool = False,
    device: str = "auto",
    skip_unreadable: bool = False,
) -> list[Row]:
    """Score delivered models on labelled data: by default, all of them on the run's test split.

    Each row has the model's `id`, `acc` and `balanced_acc`, and each one's 95% interval, as
    `acc_low` and `acc_high`. At an operating point it also has `recall`, `specificity`, `misses`
    and `false_alarms`. `csv` is a file to get a line an image; `pick` is then `best` by default.
    """
    pick = ("best" if csv else "all") if pick is None else pick
    models = _models(run, pick, latency, device, several=True)
    from mosearch import datasets
    from mosearch.deploy.evaluate import answers, scores, write_answers

    split, _, notes = datasets.evaluation_images(models[0].run, _source(data), skip_unreadable)
    for note in notes:
        Monitor().say(note)
    found = answers(models, split)
    if csv:
        write_answers(Path(csv), models, found, split, force)
    return [scores(model, each) for model, each in zip(models, found, strict=True)]


def predict(
    run: Place,
    *images: Place,
    pick: Pick = "best",
    latency: Place | None = None,
    device: str = "auto",
    skip_unreadable: bool = False,
) -> "Iterator[Prediction]":
    """Label image files and folders: `path`, `label`, `confidence` and `probabilities` for each."""
    (model,) = _models(run, pick, latency, device)
    from mosearch.deploy.predict import predictions

    skip = Monitor().say if skip_unreadable else None
    return predictions(model, [Path(image) for image in images], skip)


def export(
    run: Place,
    out: Place,
    *,
    pick: Pick = "best",
    latency: Place | None = None,
    int8: bool = False,
    data: Place | None = None,
    force: bool = False,
) -> list[Row]:
    """Write a model as `NAME.onnx`, `NAME.tflite` or `NAME.pt2`, verified against its source.

    `pick="all"` writes the front into the folder `out`, with a script that times it. `int8`
    quantises an ONNX model, and measures its quality and latency again; for that it needs the
    run's data, from `data` if that has moved. `force` replaces files that aren't from this run.
    """
    models = _models(run, pick, latency, several=True)
    from mosearch.deploy.export import export_front, export_model

    if pick == "all":
        return export_front(models, Path(out), int8, _source(data), force)
    return export_model(models[0], Path(out), int8, _source(data), force)


def load(run: Place, pick: Pick = "best", *, latency: Place | None = None) -> "Classifier":
    """A model as an `nn.Module`, from uint8 N×H×W×C images to probabilities.

    Its `shape` is one image's. Its `network` is the compact network alone, which takes
    standardised N×C×H×W images. Its `labels(probabilities)` applies any operating point.
    """
    return _models(run, pick, latency)[0].classifier


def report(
    *runs: Place,
    out: Place | None = None,
    format: str = "png",
    latency: Place | None = None,
    pictures: bool = True,
    force: bool = False,
) -> Path:
    """Write the plots and the HTML page of one run, or of several overlaid; return the page.

    `format` is `png`, `svg` or `pdf`. `latency` is the CSV file from an exported front's script.
    Without `pictures`, the page holds none of your images. `force` replaces others' files.
    """
    from mosearch.reporting.page import write_report

    return write_report(
        [Run(Path(run)) for run in runs],
        _path(out),
        image_format=format,
        latency=_path(latency),
        pictures=pictures,
        force=force,
    )


def _start(
    command: str,
    space: Place,
    objectives: Aims,
    out: Place | None,
    config: Place | None,
    quiet: bool,
    started: float,
    given: dict[str, Any],
) -> Run:
    monitor, functions = Monitor(quiet), _functions(objectives)
    if objectives and not isinstance(objectives, str):
        objectives = [getattr(objective, "__name__", objective) for objective in objectives]
    settings = gather(_path(config), given | {"space": os.fspath(space), "objectives": objectives})
    path = Run.free_folder(_path(out), settings.space if command == "search" else command)
    with monitor.running():
        if not spaces.is_table(settings.space):
            from mosearch.pipeline import commands

            run = commands.search(command, settings, path, started, monitor, functions)
            return _reported(run, monitor)
        from mosearch.pipeline import tables

        table = TableSpace(settings.space)
        run = tables.start(command, settings, path, table)
        with run.writing():
            tables.carry_out(run, table, clock.Clock(started), monitor)
        return _reported(run, monitor)


def _reported(run: Run, monitor: Monitor) -> Run:
    if run.front() and not run.page_file.exists():
        monitor.show("writing the report")
        report(run)
    return run


def _functions(objectives: Aims) -> dict[str, Callable[[Any], float]]:
    functions = {getattr(o, "__name__", ""): o for o in objectives or () if callable(o)}
    for name in functions:
        if not name.isidentifier() or name in RESERVED:
            raise InputError(
                f"an objective can't be called {name!r}: use a def with a name of its own"
            )
    return functions


def _picked(run: Run, pick: Pick, latency: Place | None) -> Row:
    if latency is None:
        return run.pick(pick)
    from mosearch.reporting.latency import retimed
    from mosearch.reporting.results import read

    timed = retimed(read([run])[0], Path(latency))
    return picking.pick(timed.delivered, timed.objectives, pick)


def _models(
    run: Place, pick: Pick, latency: Place | None, device: str = "cpu", several: bool = False
) -> "list[Model]":
    # A wrong pick, or an unfinished run, is refused before torch loads.
    opened, every = Run(Path(run)), several and pick == "all"
    picked = _picked(opened, "best" if every else pick, latency)
    from mosearch.deploy.models import load_models
    from mosearch.learn.device import choose_device

    Monitor().announce_code(opened.space)
    return load_models(opened, opened.front() if every else [picked], choose_device(device))


def _source(data: Place | None) -> str | None:
    return None if data is None else os.fspath(data)


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place)
