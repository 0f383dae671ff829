"""The Python API: one function for each command. Heavy libraries load only when one needs them."""

import os
from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mosearch import spaces
from mosearch.budget import clock
from mosearch.config import gather
from mosearch.errors import InputError
from mosearch.objectives import COSTS, QUALITIES
from mosearch.reporting.console import Monitor
from mosearch.runs import Row, Run
from mosearch.spaces.table import TableSpace

if TYPE_CHECKING:
    from mosearch.deploy.formats import Classifier
    from mosearch.deploy.models import Models, Prediction

Place = str | PathLike[str]
Aims = str | Sequence[str | Callable[[Any], float]] | None
MOVABLE = ("data", "device", "threads", "workers", "scheduler", "stack", "compile", "budget")
RESERVED = (
    *QUALITIES, *COSTS, "id", "genome", "model", "name", "loss", "likelihood",
    "balanced_likelihood", "input", "backbone", "test_acc", "test_balanced_acc",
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
        space: `gadnet`, `hdam`, your own space's .py file, or a table's .csv.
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
    pick: str | int = "best",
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
        settings: As for `search`. `epochs` or `budget` sets the length, and `preset="paper"`
            the recipe.
    """
    monitor, started = Monitor(quiet), started or clock.now()
    path = Run.free_folder(_path(out), "train")
    asked = gather(_path(config), settings, {"space": os.fspath(source)})
    with monitor.running():
        from mosearch.pipeline import commands, sources

        found = sources.find(asked, monitor, pick=pick, genome=genome, scratch=scratch)
        return _reported(commands.train(found, path, started, monitor), monitor)


def evaluate(
    run: Place,
    data: Place | None = None,
    *,
    pick: str | int = "all",
    device: str = "auto",
    skip_unreadable: bool = False,
) -> list[Row]:
    """Score delivered models on labelled data: by default, the run's own test split.

    Each row has the model's `id`, `acc` with its 95% interval, and `balanced_acc`.
    """
    models = _models(run, device)
    rows = models.run.front() if pick == "all" else [models.run.pick(pick)]
    split = models.labelled(None if data is None else os.fspath(data), skip_unreadable)
    return [models.evaluate(row, split) for row in rows]


def predict(
    run: Place, *images: Place, pick: str | int = "best", device: str = "auto"
) -> "Iterator[Prediction]":
    """Label image files and folders: `path`, `label`, `confidence` and `probabilities` for each."""
    models = _models(run, device)
    return models.predict(models.run.pick(pick), [Path(image) for image in images])


def export(
    run: Place,
    out: Place,
    *,
    pick: str | int = "best",
    int8: bool = False,
    data: Place | None = None,
) -> list[Row]:
    """Write a model as `NAME.onnx` or `NAME.pt2`, verified against its source.

    `pick="all"` writes the front into the folder `out`, with a script that times it. `int8`
    quantises an ONNX model, and measures its test accuracy and latency again; for that it needs
    the run's data, from `data` if that has moved.
    """
    from mosearch.deploy.export import export_front, export_model

    models, source = _models(run), None if data is None else os.fspath(data)
    if pick == "all":
        return export_front(models, Path(out), int8, source)
    return [export_model(models, models.run.pick(pick), Path(out), int8, source)]


def load(run: Place, pick: str | int = "best") -> "Classifier":
    """A model as an `nn.Module`, from uint8 N×H×W×C images to probabilities.

    Its `network` is the compact network alone, which takes standardised N×C×H×W images.
    """
    models = _models(run)
    return models.classifier(models.run.pick(pick))


def report(
    *runs: Place, out: Place | None = None, format: str = "png", latency: Place | None = None
) -> Path:
    """Write the plots and the HTML page of one run, or of several overlaid; return the page.

    `format` is `png`, `svg` or `pdf`. `latency` is the CSV file from an exported front's script.
    """
    from mosearch.reporting.page import write_report

    return write_report(
        [Run(Path(run)) for run in runs], _path(out), image_format=format, latency=_path(latency)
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


def _models(run: Place, device: str = "cpu") -> "Models":
    opened = Run(Path(run))
    opened.pick()  # an unfinished run is refused before torch loads
    from mosearch.deploy.models import Models

    return Models(opened, Monitor(), device)


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place)
