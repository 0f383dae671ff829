"""Searching a precomputed table. Nothing here imports torch."""

from pathlib import Path

from mosearch.budget.clock import Clock
from mosearch.budget.plan import Plan
from mosearch.config import Settings
from mosearch.errors import InputError
from mosearch.evolve.problem import SearchProblem
from mosearch.machine import processor
from mosearch.objectives import COSTS, Metrics
from mosearch.pipeline import evolution
from mosearch.reporting.console import Monitor
from mosearch.runs import Run, Trial
from mosearch.space import Genome
from mosearch.spaces.table import TableSpace

EVALUATIONS = 100
NEEDS_NETWORKS = ("budget", "preset", "fitness", "weights", "image_size", "workers", "scheduler")


def start(command: str, s: Settings, path: Path, space: TableSpace) -> Run:
    for name in [*s.options, *(n for n in NEEDS_NETWORKS if getattr(s, n))]:
        raise InputError(f"{name} is not a setting for a table, which is searched by --evaluations")
    objectives = s.objectives_with("acc" if "acc" in space.columns else "balanced_acc")
    for name in (*objectives.names, *objectives.limits):
        smallest = space.smallest(name)
        if smallest > objectives.limits.get(name, smallest):
            raise evolution.refuse_limit(name, objectives.limits[name], smallest)
    spec = evolution.resolve_search(command, s, objectives, {}, True)
    plan = Plan(evaluations=evolution.default_evaluations(command, s, EVALUATIONS))
    return Run.create(path, command, s, spec, plan, processor())


def carry_out(run: Run, space: TableSpace, clock: Clock, monitor: Monitor) -> None:
    spec, objectives = run.search_spec, run.objectives
    count = len(space.genomes)
    monitor.say(f"Plan: {spec.algorithm} over the table's {count:,} genomes, into {run.path}")

    def trials(genomes: list[Genome]) -> list[Trial]:
        asked = (Trial(space.format(g), "search", metrics=space.metrics(g)) for g in genomes)
        return [run.find(trial) or run.log(trial) for trial in asked]

    def costs(genome: Genome) -> Metrics:
        metrics = space.metrics(genome)
        return {name: metrics[name] for name in objectives.counted}

    def problem() -> SearchProblem:
        return evolution.make_problem(spec, space, trials, costs, free_costs=True)

    monitor.show(run.command)
    if run.command == "tune":
        with clock.stage("tune"):
            tuned = evolution.tune(run, problem, monitor)
        run.finish(clock.summary(), tuned=tuned)
        return
    with clock.stage("search"):
        history = evolution.search(run, problem())
    wanted = {*COSTS, *objectives.names, *objectives.limits}
    rows = [
        {"id": t.id, "genome": t.genome} | {k: v for k, v in t.metrics.items() if k in wanted}
        for t in evolution.front(run.trials, objectives)
    ]
    run.finish(clock.summary(), rows, generations=history)
