"""Searching a precomputed table. Nothing here imports torch."""

from pathlib import Path

from mosearch.config import Settings
from mosearch.errors import InputError
from mosearch.machine import processor
from mosearch.objectives import Metrics
from mosearch.pipeline.job import Job, new_run, refuse_limit, with_algorithm
from mosearch.reporting.console import Monitor
from mosearch.runs import Run, Trial
from mosearch.space import Genome
from mosearch.spaces.table import TableSpace

EVALUATIONS = 100
NEEDS_NETWORKS = ("budget", "preset", "fitness", "weights", "image_size", "workers", "scheduler")


def start(command: str, settings: Settings, path: Path, monitor: Monitor) -> "TableJob":
    for name in [*settings.options, *(n for n in NEEDS_NETWORKS if getattr(settings, n))]:
        raise InputError(f"{name} is not a setting for a table, which is searched by --evaluations")
    space = TableSpace(settings.space)
    aim = settings.aim("acc" if "acc" in space.columns else "balanced_acc")
    for name in (*aim.names, *aim.limits):
        smallest = space.smallest(name)
        if smallest > aim.limits.get(name, smallest):
            raise refuse_limit(name, aim.limits[name], smallest)
    settings = with_algorithm(settings, aim, command, {})
    if settings.generations is None:
        settings = settings.filled(evaluations=EVALUATIONS)
    run = new_run(
        path, command, settings, {}, settings.space, data=None, plan={}, hardware=processor()
    )
    monitor.say(
        f"Plan: {settings.algorithm} over the table's {len(space.genomes):,} genomes, into {path}"
    )
    return TableJob(run, monitor, space)


class TableJob(Job):
    space: TableSpace
    free_costs = True

    def __init__(self, run: Run, monitor: Monitor, space: TableSpace | None = None) -> None:
        super().__init__(run, monitor)
        self.space = space or TableSpace(run.space)

    def costs(self, genome: Genome) -> Metrics:
        metrics = self.space.metrics(genome)
        return {name: metrics[name] for name in self.objectives.counted}

    def scores(self, genomes: list[Genome]) -> list[Trial]:
        space, run = self.space, self.run
        asked = (Trial(space.format(g), "search", metrics=space.metrics(g)) for g in genomes)
        return self.watched((run.find(t) or run.log(t) for t in asked), self.objectives.quality)

    def carry_out(self) -> None:
        if self.run.config["command"] == "tune":
            self.tune()
            return
        history = self.search(
            self.settings.evaluations, self.settings.evaluations or len(self.space.genomes)
        )
        wanted = {"flops", "params", "latency", *self.objectives.names, *self.objectives.limits}
        rows = [
            {"id": t.id, "genome": t.genome} | {k: v for k, v in t.metrics.items() if k in wanted}
            for t in self.front(self.run.trials)
        ]
        self.finish(rows, generations=history)
