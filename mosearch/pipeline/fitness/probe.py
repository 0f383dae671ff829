"""Scoring pretrained networks without training them."""

from dataclasses import replace

import numpy as np

from mosearch import pareto
from mosearch.budget.plan import Pace, Plan, Shares
from mosearch.learn.trainer import Task
from mosearch.pipeline.fitness.scratch import Earlier, Fitness
from mosearch.weights import Weights


class Probe(Fitness):
    """A candidate gets a linear head on its published features, and is cross-validated."""

    pretrained = True
    trains_candidates = False
    tuned = True, True
    final_share = 0.5
    evaluations = 48, 48
    most_evaluations = 72
    promising = useful = 0.6  # a front reaches far down, for the smallest devices
    efficiency = 0.9
    levelling = 0.45
    race = 0.15

    def shares(self, relay: bool, rechecks: bool) -> Shares:
        return Shares(0, 0.36, 0)  # at most: the space was made to need less

    def rechecks(self, plan: Plan, evaluations: int, validation: int) -> list[tuple[int, int]]:
        return []

    def fit_trials(self, plan: Plan, pace: Pace, seconds: float, validation: int) -> Plan:
        return plan

    def choose(self, ranked: np.ndarray, shown: np.ndarray, count: int, places: int) -> list[int]:
        return pareto.banded(ranked, count, places)

    def task(self, task: Task, plan: Plan, base: Weights | None, earlier: Earlier) -> Task:
        return replace(task, probe=plan.probe_images)
