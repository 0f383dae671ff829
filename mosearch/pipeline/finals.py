"""Final training. Under a budget, each finalist's time is decided when its turn comes."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from mosearch.budget import plan as planning
from mosearch.budget.plan import Pace
from mosearch.learn.supernet import merged
from mosearch.learn.trainer import Task
from mosearch.learn.weights import Weights, load_weights
from mosearch.pipeline import evolution
from mosearch.pipeline.assembly import Job
from mosearch.pipeline.progress import Progress
from mosearch.pipeline.trials import Trials
from mosearch.pipeline.workers import Pool
from mosearch.runs import Trial
from mosearch.space import Genome

USEFUL = 0.75  # a delivered model has at least this share of the best one's accuracy


def train_finalists(
    job: Job,
    trials: Trials,
    progress: Progress,
    genomes: list[Genome],
    start: Weights | None = None,
) -> list[Trial]:
    """In a relay, each finalist puts its weights back among the shared ones for the next."""
    plan, relay, shared = job.run.plan, job.spec.relay, job.trainer.base
    costs = dict(zip(genomes, trials.final_costs(genomes), strict=True))
    timed = progress.budgeted and "final_steps" not in plan.fixed
    if relay or timed:  # the cheapest come last, where they can best make up for a wrong forecast
        genomes = sorted(genomes, key=lambda genome: -costs[genome]["flops"])
    factors = dict.fromkeys(genomes, 1.0)
    if "final_steps" not in plan.fixed and job.protocol.shortcuts:
        flops = [costs[genome]["flops"] for genome in genomes]
        factors = dict(zip(genomes, planning.step_factors(flops, relay), strict=True))
    paces = {genome: job.pace.at(costs[genome]["flops"]) for genome in genomes}
    work = {genome: factors[genome] * paces[genome].step for genome in genomes}
    # A relay has one task at a time, so a worker would only give it fewer cores.
    pool = Pool() if relay else job.context.pool
    width = pool.speedup if relay or timed else len(genomes)
    done: dict[Genome, Trial] = {}
    measured: dict[Genome, float] = {}  # the seconds to score one image

    def on_step(step: int, steps: int) -> None:
        current = next(genome for genome in genomes if genome not in done)
        share = sum(work[genome] for genome in done) + work[current] * step / steps
        progress.report(
            "final", share / sum(work.values()), f"model {len(done) + 1} of {len(work)}"
        )

    with progress.stage("final"):
        while waiting := [genome for genome in genomes if genome not in done]:
            found = {genome: t for genome in waiting[:width] if (t := trials.finished(genome))}
            tasks = [
                trials.task(
                    g, math.ceil(plan.final_steps * factors[g]), len(job.trainer.validation), True
                )
                for g in waiting[:width]
                if g not in found
            ]
            tasks = [replace(t, start=start, parent=shared if relay else t.parent) for t in tasks]
            if timed and tasks:
                paces = _corrected(paces, measured)
                left = progress.left - _testing(job, done, paces)
                tasks = _timed(
                    job, tasks, [work[g] for g in waiting], [paces[g] for g in waiting], left
                )
                if not tasks[0].seconds and any(not trial.error for trial in done.values()):
                    genomes = [genome for genome in genomes if genome != tasks[0].genome]
                    continue  # there is no time left for this one
            done |= found
            for task, outcome in zip(
                tasks, trials.carry_out("final", tasks, pool, on_step), strict=True
            ):
                done[task.genome] = trials.log("final", task, outcome, costs[task.genome])
                measured[task.genome] = outcome.image_seconds or paces[task.genome].image
            if relay and shared and not (trial := done[waiting[0]]).error:
                own = load_weights(trials.weights_file(trial))
                shared = merged(own, job.trainer.space, waiting[0], shared)
    return [done[genome] for genome in genomes]


def delivered(job: Job, finals: list[Trial]) -> tuple[list[Trial], Trial | None]:
    """The finalists on the front that are worth having, and the baseline."""
    space, front = job.trainer.space, evolution.front(finals, job.objectives)
    baseline = (t for t in finals if not t.error and space.parse(t.genome) == space.baseline)
    return evolution.near_best(front, job.objectives, USEFUL), next(baseline, None)


def _corrected(paces: dict[Genome, Pace], measured: dict[Genome, float]) -> dict[Genome, Pace]:
    """Each pace as measured, or else by the error in the latest forecasts."""
    errors = [seconds / paces[genome].image for genome, seconds in measured.items()]
    error = errors[-1] if errors else 1
    return {g: replace(p, image=measured.get(g, p.image * error)) for g, p in paces.items()}


def _testing(job: Job, done: dict[Genome, Trial], paces: dict[Genome, Pace]) -> float:
    """The time to test those of the finished finalists that would be delivered."""
    sound = [trial for trial in done.values() if not trial.error]
    front, baseline = delivered(job, sound) if sound else ([], None)
    return len(job.test) * sum(paces[g].image for g, t in done.items() if t in (*front, baseline))


def _timed(
    job: Job, tasks: list[Task], work: Sequence[float], paces: Sequence[Pace], seconds: float
) -> list[Task]:
    """The next tasks with their time, of the `seconds` that all the waiting finalists have."""
    each = seconds * statistics.fmean(work[: len(tasks)]) / sum(work)
    images = planning.final_statistics(paces[0], each)
    scored = (images + len(job.trainer.validation)) / len(tasks) + len(job.test)
    overheads = [pace.image * scored for pace in paces]
    allowance = planning.next_training(seconds, work, overheads, len(tasks))
    return [replace(t, steps=max(1, t.steps), seconds=allowance, statistics=images) for t in tasks]
