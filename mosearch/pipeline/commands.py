"""Search, tune, train and resume, over networks: each gets a job, and all carry it out alike."""

from pathlib import Path

from mosearch import datasets, spaces
from mosearch.budget import clock
from mosearch.budget.clock import Clock
from mosearch.config import Settings
from mosearch.data import read_at, scale_for
from mosearch.errors import InputError
from mosearch.machine import cores
from mosearch.objectives import COSTS
from mosearch.pipeline import delivery, evolution, finals, resolve, stages, training
from mosearch.pipeline.assembly import Job, assemble
from mosearch.pipeline.context import Functions, opened
from mosearch.pipeline.progress import Progress
from mosearch.pipeline.protocols import protocol_for
from mosearch.pipeline.sources import Source
from mosearch.pipeline.trials import Trials
from mosearch.reporting.console import Monitor, duration
from mosearch.runs import Run

REPORT_SHEETS = 5  # the report, and ending the process, take about as long as drawing this many


def search(
    command: str, s: Settings, path: Path, started: float, monitor: Monitor, functions: Functions
) -> Run:
    family = spaces.family(s.space)
    s = datasets.with_located_files(s)
    defaults, asked = protocol_for(family, s).defaults(command), s.budget
    s = s.changed(
        **{name: value for name, value in defaults.items() if getattr(s, name) in (None, ())}
    )
    if s.budget and not asked:
        monitor.say(
            f"Budget: {duration(s.budget)} once the images are read. Set another with --budget."
        )
    with opened(s, Clock(started, asked), monitor, functions) as context:
        job = resolve.start_search(command, protocol_for(family, s), context, path)
        with job.run.writing():
            return carry_out(job)


def train(source: Source, path: Path, started: float, monitor: Monitor) -> Run:
    s = source.settings.changed(workers=None, scheduler=None)
    with opened(s, Clock(started, s.budget), monitor, {}) as context:
        job = training.start(source, context, path)
        with job.run.writing():
            return carry_out(job)


def resume(run: Run, s: Settings, started: float, monitor: Monitor, functions: Functions) -> Run:
    """`s` is the run's settings with this machine's data, device, workers and any new budget."""
    for name in set(run.objectives.counted) - {*COSTS, *functions}:
        raise InputError(
            f"this run has your own objective {name}: "
            f"pass it to mosearch.resume(run, objectives=[{name}])"
        )
    monitor.announce_code(run.space)
    data, test = datasets.reload(run, s.data)
    run.move_data(data.source)
    with opened(s, Clock(started, s.budget), monitor, functions) as context:
        job = assemble(run, context, data, test)
        if not s.budget and run.budget_left is not None:  # starting again is not held against it
            context.clock.budget = context.clock.elapsed + run.budget_left
        return carry_out(job)


def carry_out(job: Job) -> Run:
    """Starting and resuming are the same: the log answers what it can."""
    run, trials, begun = job.run, Trials(job), clock.now()
    delivery.save_samples(job)
    progress = Progress(job, REPORT_SHEETS * (clock.now() - begun) + _rereading(job))
    progress.announce()
    history: evolution.History = []
    if (not job.spec.origin and job.fitness.pretrained) or job.spec.command != "train":
        job.trainer.base = stages.train_base(job, progress)
    if job.spec.command == "train":
        chosen, start = [job.trainer.space.parse(job.spec.genome)], training.weights(job)
    else:
        if job.spec.command == "tune":
            with progress.stage("tune"):
                tuned = evolution.tune(
                    run, lambda: stages.problem(job, trials, progress), job.context.monitor
                )
            run.finish(job.context.clock.summary(), tuned=tuned)
            return run
        history = stages.search(job, trials, progress)
        chosen, start = stages.finalists(job, trials, progress), None
    costs = dict(zip(chosen, trials.final_costs(chosen), strict=True))
    trained = finals.train(job, trials, progress, "final", costs, start=start)
    with progress.stage("delivery"):
        front, baseline = delivery.deliver(job, trials, *finals.delivered(job, trained))
    run.finish(job.context.clock.summary(), front, baseline, history)
    return run


def _rereading(job: Job) -> float:
    """The time to decode the test files again, which models of their own input sizes need."""
    if not job.fitness.pretrained or not len(job.test.paths) or job.context.clock.budget is None:
        return 0
    data, genomes = job.trainer.data, job.trainer.space.starts()
    shapes = [*{job.trainer.preprocessing(genome).shape for genome in genomes}]
    files = data.train.paths[: 8 * cores()]
    scale, begun = scale_for(data.train.paths, data.value_range, job.run.format), clock.now()
    read_at(files, shapes, scale)
    return (clock.now() - begun) * len(job.test) / len(files)
