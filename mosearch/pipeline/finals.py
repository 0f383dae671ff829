"""Training finalists. Under a budget, each one's time is decided when its turn comes."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mosearch.budget import clock
from mosearch.budget import plan as planning
from mosearch.budget.plan import Pace
from mosearch.learn.supernet import merged
from mosearch.learn.trainer import Task
from mosearch.objectives import Metrics
from mosearch.pipeline import evolution
from mosearch.pipeline.assembly import Job
from mosearch.pipeline.progress import Progress
from mosearch.pipeline.trials import Trials
from mosearch.pipeline.workers import Pool
from mosearch.runs import Trial
from mosearch.space import Genome
from mosearch.weights import Weights, load_weights

PROBE_SHARE = 0.3  # of a finalist's time, the most for fitting its head to further images


def train(
    job: Job,
    trials: Trials,
    progress: Progress,
    stage: str,
    costs: Mapping[Genome, Metrics],
    share: float = 1.0,
    start: Weights | None = None,
) -> list[Trial]:
    """Train these genomes in a share of the time left, or for that share of the plan's steps.

    In a relay, each puts its weights back among the shared ones for the next.
    """
    plan, relay, shared, genomes = job.run.plan, job.spec.relay, job.trainer.base, list(costs)
    timed = progress.budgeted and "final_steps" not in plan.fixed
    end = -math.inf if progress.over(stage) else clock.now() + share * progress.left
    if relay or timed:  # the cheapest come last, where they can best make up for a wrong forecast
        genomes.sort(key=lambda genome: -costs[genome]["flops"])
    factors = dict.fromkeys(genomes, 1.0)
    if "final_steps" not in plan.fixed and job.protocol.shortcuts:
        flops = [costs[genome]["flops"] for genome in genomes]
        steps = planning.step_factors(flops, relay, job.fitness.levelling)
        factors = dict(zip(genomes, steps, strict=True))
    paces = {g: job.pace.at(costs[g]["flops"], job.fitness.efficiency) for g in genomes}
    work = {genome: factors[genome] * paces[genome].step for genome in genomes}
    # A relay has one task at a time, so a worker would only give it fewer cores.
    pool = Pool() if relay else job.context.pool
    width = pool.speedup if relay or timed else len(genomes)
    done: dict[Genome, Trial] = {}
    measured: dict[Genome, float] = {}  # the seconds to score one image

    def on_step(step: int, steps: int) -> None:
        current = next(genome for genome in genomes if genome not in done)
        behind = sum(work[genome] for genome in done) + work[current] * step / steps
        progress.report(stage, behind / sum(work.values()), f"model {len(done) + 1} of {len(work)}")

    def task(genome: Genome) -> Task:
        steps = math.ceil(plan.final_steps * factors[genome] * share)
        made = trials.task(genome, steps, len(job.trainer.validation), True)
        raced = trials.finished("race", genome) if stage == "final" else None
        weights = load_weights(trials.weights_file(raced)) if raced and raced.steps else start
        made = replace(made, blends=bool(made.probe) and stage == "final")
        return replace(made, start=weights, parent=shared if relay else made.parent)

    with progress.stage(stage):
        while waiting := [genome for genome in genomes if genome not in done]:
            found = {g: trial for g in waiting[:width] if (trial := trials.finished(stage, g))}
            tasks = [task(genome) for genome in waiting[:width] if genome not in found]
            if timed and tasks:
                paces = _corrected(paces, measured)
                left, tested = end - clock.now(), 0
                if stage == "final":
                    left, tested = left - _testing(job, done, paces), len(job.test)
                rest = [work[g] for g in waiting], [paces[g] for g in waiting]
                tasks = _timed(job, tasks, *rest, max(0, left), tested)
                hopeless = left < paces[waiting[0]].image * (tested + len(job.trainer.validation))
                if hopeless and (waiting[1:] or any(not t.error for t in done.values())):
                    genomes.remove(tasks[0].genome)
                    continue
            done |= found
            for each, outcome in zip(
                tasks, trials.carry_out(stage, tasks, pool, on_step), strict=True
            ):
                done[each.genome] = trials.log(stage, each, outcome, costs[each.genome])
                measured[each.genome] = outcome.image_seconds or paces[each.genome].image
            if relay and shared and not (trial := done[waiting[0]]).error:
                own = load_weights(trials.weights_file(trial))
                shared = merged(own, job.trainer.space, waiting[0], shared)
    return [done[genome] for genome in genomes]


def delivered(job: Job, finals: list[Trial]) -> tuple[list[Trial], Trial | None]:
    """The finalists on the front that are worth having, and the baseline."""
    space, front = job.trainer.space, evolution.front(finals, job.objectives)
    baseline = (t for t in finals if not t.error and space.parse(t.genome) == space.baseline)
    return evolution.near_best(front, job.objectives, job.fitness.useful), next(baseline, None)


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
    job: Job,
    tasks: list[Task],
    work: Sequence[float],
    paces: Sequence[Pace],
    seconds: float,
    tested: int,
) -> list[Task]:
    """The next tasks with their time, of the `seconds` that all the waiting genomes have."""
    each = seconds * statistics.fmean(work[: len(tasks)]) / sum(work)
    images = planning.final_statistics(paces[0], each)
    scored = (images + len(job.trainer.validation) + tasks[0].probe * tasks[0].blends) / len(
        tasks
    ) + tested
    allowance = planning.next_training(seconds, work, [p.image * scored for p in paces], len(tasks))

    def timed(task: Task) -> Task:
        left, probe = allowance, task.probe
        more = min(len(job.trainer.training), int(PROBE_SHARE * left / paces[0].image))
        if probe and not task.start and more > 1.5 * probe:
            left, probe = left - more * paces[0].image, more
        untrained = probe and not task.start and left < planning.TUNING_STEPS * paces[0].step
        steps = 0 if untrained else max(1, task.steps)
        return replace(task, steps=steps, seconds=left, statistics=images, probe=probe)

    return list(map(timed, tasks))
