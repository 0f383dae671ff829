"""Spaces with instant scores, for testing the search."""

import numpy as np

from mosearch.evolve.algorithms import run_search
from mosearch.evolve.problem import SearchProblem
from mosearch.evolve.settings import GaSettings
from mosearch.objectives import Objectives
from mosearch.space import Gene, Space


class Bits(Space):
    """Accuracy and cost both rise with a weighted sum of the genes."""

    def __init__(self, sizes=(2,) * 30):
        super().__init__([Gene(f"g{i}", tuple(range(n))) for i, n in enumerate(sizes)])
        self.worth = np.random.default_rng(0).uniform(0.1, 1, len(sizes))

    def starts(self):
        return [(0,) * len(self.sizes)]

    def truth(self, genome):
        share = self.worth @ genome / max(self.worth @ (np.array(self.sizes) - 1), 1e-9)
        return {"acc": 50 + 40 * float(share), "flops": 1.0 + sum(genome)}

    measure = truth


class Networks(Space):
    """Like a space of real networks: 15 shape genes and 27 bits, costs that multiply, noise."""

    def __init__(self):
        sizes = [3, 4, 5, 6, 4] * 3
        shapes = [Gene(f"s{i}", tuple(range(n)), ordered=True) for i, n in enumerate(sizes)]
        super().__init__(shapes + [Gene(f"b{i}", (0, 1)) for i in range(27)])
        rng = np.random.default_rng(0)
        self.top = np.array(self.sizes) - 1
        scale = np.repeat([1, 0.1], [15, 27])
        self.flops, self.params, self.worth = (
            weights / weights.sum() for weights in rng.exponential(size=(3, 42)) * scale
        )

    def repair(self, genome):
        # A block's depth gene leaves some of its nine bits unused.
        bits = (b * (i % 9 < 3 * (1 + genome[i // 9 * 5])) for i, b in enumerate(genome[15:]))
        return (*genome[:15], *bits)

    def starts(self):
        return [self.repair(tuple(np.rint(self.top * t).astype(int).tolist())) for t in (0, 0.5, 1)]

    def truth(self, genome):
        x = np.array(genome) / self.top
        blocks = np.arange(42) // 5 % 3
        flops = np.exp(np.bincount(blocks, 14 * self.flops * x)).sum()
        capacity = (0.6 * self.worth + 0.4 * self.flops) @ np.sqrt(x) - 0.1 * abs(x[1] - x[6])
        return {
            "acc": 92 - 50 * float(np.exp(-2.5 * capacity)),
            "flops": 1e5 * float(flops),
            "params": 1e3 * float(np.exp(4 * self.params @ x)),
        }

    def measure(self, genome):
        metrics = self.truth(genome)
        return metrics | {"acc": metrics["acc"] + np.random.default_rng(genome).normal(0, 0.7)}


def problem_for(space, costs=(), limits=None, fails=lambda genome: False):
    """A problem that keeps the `batches` that it scored and the genomes that it `counted`."""

    def score(genomes):
        problem.batches.append(genomes)
        return [None if fails(genome) else space.measure(genome) for genome in genomes]

    def count(genome):
        problem.counted.append(genome)
        return {name: value for name, value in space.truth(genome).items() if name != "acc"}

    problem = SearchProblem(space, Objectives("acc", costs, limits or {}), score, count)
    problem.batches, problem.counted = [], []
    return problem


def search(problem, algorithm, evaluations=None, generations=None, seed=0, **settings):
    ga = GaSettings(**settings)
    problem.history = run_search(
        problem, algorithm, ga, evaluations=evaluations, generations=generations, seed=seed
    )
    return problem
