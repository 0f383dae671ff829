"""Scoring with inherited weights."""

from dataclasses import replace

import numpy as np

from mosearch.budget.plan import HALVING, Plan, Shares
from mosearch.learn.trainer import Task
from mosearch.pipeline.fitness.scratch import Earlier, Fitness
from mosearch.weights import Weights


class Baseline(Fitness):
    """GADNet's: each candidate is fine-tuned from the trained largest network."""

    inherits = True
    base_passes = 1.0
    tuned = True, True
    final_share = 0.25

    def shares(self, relay: bool, rechecks: bool) -> Shares:
        return Shares(0.3, 0.45, 0)

    def rechecks(self, plan: Plan, evaluations: int, validation: int) -> list[tuple[int, int]]:
        return []

    def task(self, task: Task, plan: Plan, base: Weights | None, earlier: Earlier) -> Task:
        return replace(task, inherits=True)


class Shared(Baseline):
    """Each candidate takes its part of a supernet's weights, and is not trained."""

    base_passes = 1.5
    supernet = True
    trains_candidates = False
    tuned = False, True
    evaluations = 120, 200

    def shares(self, relay: bool, rechecks: bool) -> Shares:
        return Shares(0.27 if relay else 0.42, 0.09, 0.04)  # a relay goes on training the base

    def rechecks(self, plan: Plan, evaluations: int, validation: int) -> list[tuple[int, int]]:
        return [(min(evaluations, HALVING * plan.finalists), 0)] * (plan.score_images < validation)


class Parent(Baseline):
    """Each candidate is trained on from the nearest earlier genome; on ties, from the latest."""

    base_passes = 0.0
    tuned = False, True

    def shares(self, relay: bool, rechecks: bool) -> Shares:
        return Shares(0, 0.6, 0)

    def task(self, task: Task, plan: Plan, base: Weights | None, earlier: Earlier) -> Task:
        genomes, weights = list(reversed(earlier[0])), earlier[1]
        if genomes:
            distances = np.count_nonzero(np.array(genomes) != task.genome, axis=1)
            base = weights(genomes[distances.argmin()])
        return replace(task, inherits=True, parent=base)
