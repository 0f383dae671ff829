"""The stages of a search: base training, the search itself, and the choice of finalists."""

import math
from dataclasses import replace

from mosearch.budget import clock
from mosearch.budget import plan as planning
from mosearch.errors import InputError
from mosearch.evolve.problem import SearchProblem
from mosearch.learn.loop import Diverged
from mosearch.objectives import show
from mosearch.pipeline import evolution, finals, sizing
from mosearch.pipeline.assembly import Job
from mosearch.pipeline.progress import Progress
from mosearch.pipeline.trials import Trials
from mosearch.runs import Trial
from mosearch.space import Genome
from mosearch.weights import Weights, intact_weights, save_weights


def train_base(job: Job, progress: Progress) -> Weights | None:
    run, plan, path = job.run, job.run.plan, job.run.work_file("base")
    if not job.fitness.inherits:
        return job.protocol.start(job.trainer.space)
    if weights := intact_weights(path):
        return weights
    timed = progress.budgeted and plan.base_steps and "base_steps" not in plan.fixed
    with progress.stage("base"):
        try:
            weights, steps = job.trainer.train_base(
                job.spec.recipes.base,
                plan.base_steps,
                job.spec.search.seed,
                shared=job.fitness.supernet,
                start=job.protocol.start(job.trainer.space),
                seconds=progress.allowance("base") if timed else None,
                checkpoint=run.work_file("checkpoint-base"),
                on_step=lambda done, steps: progress.report("base", done / steps),
            )
        except Diverged as error:
            raise InputError(
                f"base training diverged ({error}): start again with a lower --set rate=..."
            ) from None
        run.replan(replace(plan, base_steps=steps))
        save_weights(path, weights)
    return weights


def problem(
    job: Job, trials: Trials, progress: Progress, seconds: float = math.inf
) -> SearchProblem:
    """The problem that the GA sees. It gives no new score once its time has gone."""
    plan, started = job.run.plan, clock.now()
    scores: list[float] = []
    count = sizing.evaluations(job.spec, plan, job.run.settings, math.prod(job.trainer.space.sizes))

    def has_time() -> bool:
        return len(scores) < planning.MIN_EVALUATIONS or clock.now() < started + seconds

    def scored(genomes: list[Genome]) -> list[Trial]:
        found, quality = [], job.objectives.quality
        steps, images = plan.candidate_steps, plan.score_images
        for trial in trials.score("search", genomes, steps, images, has_time):
            found.append(trial)
            scores.append(trial.metrics.get(quality, 0))
            if job.spec.command == "search":
                share = max(len(scores) / count, (clock.now() - started) / max(seconds, 1e-3))
                progress.report("search", share, f"best proxy score {show(quality, max(scores))}")
        return found

    return evolution.make_problem(
        job.spec.search, job.trainer.space, scored, trials.costs, modelled=job.ranking
    )


def search(job: Job, trials: Trials, progress: Progress) -> evolution.History:
    run, seconds = job.run, progress.allowance("search")
    timed = (
        progress.budgeted and "evaluations" not in run.plan.fixed and not progress.over("search")
    )
    with progress.stage("search"):
        if progress.budgeted and not any(trial.stage == "search" for trial in run.trials):
            _fit_trials(job, seconds)
        if timed:
            run.replan(replace(run.plan, evaluations=job.fitness.most_evaluations))
        history = evolution.search(
            run, problem(job, trials, progress, seconds if timed else math.inf)
        )
        if timed:
            count, plan = sum(trial.stage == "search" for trial in run.trials), run.plan
            run.replan(_fit_finalists(job, replace(plan, evaluations=count), progress))
    return history


def finalists(job: Job, trials: Trials, progress: Progress) -> list[Genome]:
    """Genomes from along the front that keep the limits when measured, and then the baseline."""
    space = job.trainer.space
    scored = _raced(job, trials, progress, _rechecked(job, trials, progress))
    baseline, over = [space.baseline] if space.baseline else [], set()
    if (
        job.objectives.limits
        and baseline
        and job.objectives.excess(trials.costs(baseline[0])) > 0.3
    ):
        baseline = []  # too far over to be worth timing
    with progress.stage("timing"):
        while True:
            kept = [trial for trial in scored if space.parse(trial.genome) not in over]
            chosen = _promising(job, kept, job.run.plan.finalists, job.fitness.promising)
            genomes = list(dict.fromkeys([*chosen, *(g for g in baseline if g not in over)]))
            costs = zip(genomes, trials.final_costs(genomes), strict=True)
            if not (found := {g for g, metrics in costs if job.objectives.excess(metrics)}):
                return genomes
            if found.isdisjoint(chosen):
                return [genome for genome in genomes if genome not in found]
            over |= found
            scored = scored if len(kept) > len(found) else job.run.scored("search")


def _rechecked(job: Job, trials: Trials, progress: Progress) -> list[Trial]:
    """The best that is known of the most promising genomes, after any second looks."""
    scored, plan = [t for t in job.run.trials if t.stage == "search"], job.run.plan
    if not plan.rechecks:
        return scored
    end = (
        -math.inf
        if progress.over("recheck") and progress.budgeted
        else clock.now() + progress.allowance("recheck")
    )
    validation = len(job.trainer.validation)
    with progress.stage("recheck"):
        for count, steps in plan.rechecks:
            chosen = _promising(job, scored, count)
            found = list(
                trials.score("recheck", chosen, steps, validation, lambda: clock.now() < end)
            )
            if len(found) < min(len(chosen), plan.finalists):  # time ran out
                break
            scored = found
    return scored


def _raced(job: Job, trials: Trials, progress: Progress, scored: list[Trial]) -> list[Trial]:
    """Probes underrate what fine-tunes well, so more begin to train than will finish.

    Only those race that can take enough steps to tell. Each one's gain corrects its proxy score.
    """
    run, space, fitness = job.run, job.trainer.space, job.fitness
    if not fitness.race or not run.plan.final_steps:
        return scored
    count = run.plan.finalists + max(2, run.plan.finalists * 3 // 4)
    chosen = _promising(job, scored, count, fitness.promising)
    costs = {g: trials.costs(g) for g in sorted(chosen, key=lambda g: trials.costs(g)["flops"])}
    if not any(trial.stage == "race" for trial in run.trials) and not progress.over("race"):
        paces = [job.pace.at(each["flops"], fitness.efficiency) for each in costs.values()]
        seconds, images = fitness.race * progress.left, len(job.trainer.validation)
        run.replan(replace(run.plan, entrants=planning.entrants(paces, seconds, images)))
    racing = dict(list(costs.items())[: run.plan.entrants])
    raced = finals.train(job, trials, progress, "race", racing, fitness.race) if racing else []
    proxies, name = {trial.genome: trial for trial in scored}, job.ranking.quality
    gains = {
        t.genome: t.metrics[name] - proxies[t.genome].metrics[name] for t in raced if not t.error
    }
    usual = sum(gains.values()) / max(1, len(gains))
    for genome, gain in gains.items():
        metrics = proxies[genome].metrics
        corrected = metrics | {name: metrics[name] + (gain - usual) / 2}
        proxies[genome] = replace(proxies[genome], metrics=corrected)
    return [proxies[space.format(genome)] for genome in chosen]


def _promising(job: Job, trials: list[Trial], count: int, share: float = 0) -> list[Genome]:
    """Genomes from along the front, of those that score at least a share of the best."""
    useful = evolution.near_best(evolution.allowed(trials, job.objectives), job.objectives, share)
    metrics = [trial.metrics for trial in useful]
    points = job.ranking.points(metrics), job.objectives.points(metrics)
    chosen = job.fitness.choose(*points, count, job.run.plan.finalists)
    return [job.trainer.space.parse(useful[i].genome) for i in chosen]


def _fit_trials(job: Job, seconds: float) -> None:
    plan, genomes = job.run.plan, math.prod(job.trainer.space.sizes)
    count = min(job.fitness.evaluations[1], genomes)
    if "evaluations" in plan.fixed:
        count = sizing.evaluations(job.spec, plan, job.run.settings, genomes)
    each, validation = seconds * job.context.pool.speedup / count, len(job.trainer.validation)
    plan = job.fitness.fit_trials(plan, sizing.typical(job.spec, job.pace), each, validation)
    job.run.replan(_with_rechecks(job, plan, count))


def _fit_finalists(job: Job, plan: planning.Plan, progress: Progress) -> planning.Plan:
    held_out = len(job.trainer.validation) + len(job.test)
    plan = planning.fit_finalists(plan, sizing.typical(job.spec, job.pace), progress.left, held_out)
    return _with_rechecks(job, plan, plan.evaluations or 0)


def _with_rechecks(job: Job, plan: planning.Plan, evaluations: int) -> planning.Plan:
    rechecks = job.fitness.rechecks(plan, evaluations, len(job.trainer.validation))
    return replace(plan, rechecks=rechecks if job.protocol.shortcuts else [])
