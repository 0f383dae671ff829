"""The plain way of scoring, which the others vary."""

from collections.abc import Callable, Sequence

import numpy as np

from mosearch import pareto
from mosearch.budget.plan import EFFICIENCY, Pace, Plan, Shares, fit_trials, halving
from mosearch.learn.trainer import Task
from mosearch.space import Genome
from mosearch.weights import Weights

Earlier = tuple[Sequence[Genome], Callable[[Genome], Weights]]
"""The genomes of earlier generations, oldest first, and a way to get each one's weights."""


class Fitness:
    """Each candidate is trained briefly from random weights, and the best again for longer."""

    inherits = False  # weights come from a largest network
    pretrained = False  # or from published backbones
    base_passes = 0.0  # the time of a step of base training, in plain steps; 0 for none
    supernet = False  # base training serves every genome, so that finalists can relay
    trains_candidates = True
    tuned = False, False  # whether a candidate, and a finalist, begins from trained weights
    final_share = 1.0  # of a full training, for a finalist
    evaluations = 40, 40  # without a budget, and the aim with one
    most_evaluations = 4000  # however much time there is
    promising = 0.55  # of the best proxy score, for a finalist: proxies underrate small networks
    useful = 0.75  # of the best model's accuracy, for a delivered one
    efficiency = EFFICIENCY  # a network's time goes as this power of its FLOPs
    levelling = 0.3  # and a finalist's steps as minus this one
    race = 0.0  # of final training, the share that goes to a race for the finalists' places

    def shares(self, relay: bool, rechecks: bool) -> Shares:
        return Shares(0, 0.15, 0.3) if rechecks else Shares(0, 0.6, 0)

    def rechecks(self, plan: Plan, evaluations: int, validation: int) -> list[tuple[int, int]]:
        """The second looks that keep a lucky score from choosing the finalists."""
        return halving(evaluations, plan.finalists, plan.candidate_steps)

    def fit_trials(self, plan: Plan, pace: Pace, seconds: float, validation: int) -> Plan:
        """The plan with which one evaluation takes these seconds."""
        return fit_trials(plan, pace, seconds, validation)

    def choose(self, ranked: np.ndarray, shown: np.ndarray, count: int, places: int) -> list[int]:
        """Which trials go on, for so many places, by their proxy points and their accuracies'."""
        return pareto.spread(ranked, count, shown)  # so few go where accuracy has levelled off

    def task(self, task: Task, plan: Plan, base: Weights | None, earlier: Earlier) -> Task:
        """The task with the weights that it begins from."""
        return task
