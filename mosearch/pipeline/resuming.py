"""Reopening an unfinished run over networks."""

import math
from dataclasses import replace

from mosearch import plan as planner
from mosearch.config import Settings
from mosearch.errors import InputError
from mosearch.learn.loop import steps_done
from mosearch.objectives import COSTS
from mosearch.pipeline import pacing, setup
from mosearch.pipeline.costing import Costing, Functions
from mosearch.pipeline.networks import REPORT_SECONDS, NetworkJob
from mosearch.pipeline.training import TrainingJob
from mosearch.reporting.console import Monitor
from mosearch.runs import Run
from mosearch.workers import Pool


def reopen(run: Run, s: Settings, monitor: Monitor, functions: Functions, pool: Pool) -> NetworkJob:
    """`s` is the run's settings with this machine's data path, device, workers and budget."""
    for name in set(run.objectives.counted) - {*COSTS, *functions}:
        raise InputError(
            f"this run has your own objective {name}: "
            f"pass it to mosearch.resume(run, objectives=[{name}])"
        )
    family = setup.stored_family(run, monitor)
    data, test = setup.reload_data(run, s)
    space = setup.make_space(family, s, data.shape, len(data.classes))
    costing = Costing(
        setup.trainer(space, data, setup.use_device(s), s), run.objectives, s.runtime, functions
    )
    recipes = setup.Recipes.stored(run)
    if run.config["command"] == "train":
        pace = pacing.candidate_pace(costing, [space.parse(run.config["genome"])], recipes.final)
        return TrainingJob(run, monitor, costing, test, pool, pace, s.budget)
    base = run.config["plan"]["base_steps"] and not run.work_file("base").exists()
    pace = pacing.search_pace(costing, recipes, s, pool, base)
    job = NetworkJob(run, monitor, costing, test, pool, pace, s.budget)
    if s.budget and run.config["command"] == "search":
        _refit(job, s.budget - monitor.elapsed - REPORT_SECONDS)
    return job


def _refit(job: NetworkJob, seconds: float) -> None:
    """Fit the stages that haven't begun, and an unfinished base training, to a new budget."""
    begun = {trial.stage for trial in job.run.trials}
    if begun & {"recheck", "final"}:
        return  # final training fits itself to the time left
    stages = set(job.remaining()) | ({"fidelity"} if "search" not in begun else set())
    plan = planner.fit(
        job.plan,
        job.settings,
        job.pace,
        seconds,
        math.prod(job.space.sizes),
        job.validation,
        stages,
    )
    if "base" in stages and not job.settings.base_epochs:
        plan = replace(plan, base_steps=plan.base_steps + steps_done(job.base_checkpoint))
    if plan.evaluations:
        done = sum(trial.stage == "search" for trial in job.run.trials)
        plan = replace(plan, evaluations=max(plan.evaluations, done))
    job.replan(plan)
