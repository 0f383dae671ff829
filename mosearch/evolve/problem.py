"""A search space and its scoring, as a pymoo problem."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from pymoo.core.problem import Problem

from mosearch.objectives import Metrics, Objectives
from mosearch.space import Genome, Space

FAILED = 1e9  # the violation of a failed genome: worse than any excess over a limit


class OutOfTime(Exception):
    """`score` answered for only the first of its genomes, which ends the search."""


class SearchProblem(Problem):
    """A problem that any pymoo algorithm can drive, and that pays for no genome twice.

    A row of `X` is a choice index a gene; it is rounded, clipped and repaired. `F` is the error
    in percent, then the scaled costs. The one constraint is 0 for a feasible genome, the excess
    for one over a limit, and `FAILED` for one that can't be built or scored.

    Args:
        space: The genes and their repair.
        objectives: What to optimise, and the limits.
        score: Evaluates a batch of repaired, distinct, new genomes, in order. It gives each
            one's metrics, costs included, or None where it failed. Fewer answers end the search.
        costs: A genome's exact values of `objectives.counted`, NaN if it can't be built. A
            genome over a limit is rejected on these, and is never scored.
        free_costs: `costs` is a look-up, which a search may call for thousands of genomes.
        modelled: A less noisy stand-in for `objectives`, for the surrogate to model.

    Attributes:
        scores: Every answer from `score`, in order. Its length is the number of evaluations.
        known_costs: Every answer from `costs`.
    """

    def __init__(
        self,
        space: Space,
        objectives: Objectives,
        score: Callable[[list[Genome]], list[Metrics | None]],
        costs: Callable[[Genome], Metrics],
        free_costs: bool = False,
        modelled: Objectives | None = None,
    ) -> None:
        self.sizes = np.array(space.sizes)
        super().__init__(
            n_var=len(self.sizes),
            n_obj=len(objectives.names),
            n_ieq_constr=1,
            xl=np.zeros_like(self.sizes),
            xu=self.sizes - 1,
            vtype=int,
        )
        self.space, self.objectives, self.free_costs = space, objectives, free_costs
        self.modelled = modelled or objectives
        self._score, self._costs = score, costs
        self.scores: dict[Genome, Metrics | None] = {}
        self.known_costs: dict[Genome, Metrics] = {}
        self.rejected: dict[Genome, float] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> "SearchProblem":
        # pymoo copies an algorithm with its problem, which would split the cache.
        return self

    def genomes(self, X: np.ndarray) -> list[Genome]:
        """The repaired genome for each row."""
        rows = np.clip(np.rint(np.asarray(X, dtype=float)), 0, self.sizes - 1).astype(int)
        return [self.space.repair(tuple(row)) for row in rows.tolist()]

    def costs(self, genome: Genome) -> Metrics:
        """A genome's exact costs, counted at most once."""
        if genome not in self.known_costs:
            self.known_costs[genome] = self.scores.get(genome) or self._costs(genome)
        return self.known_costs[genome]

    def seen(self, genome: Genome) -> bool:
        """Whether the genome has been scored or rejected."""
        return genome in self.scores or genome in self.rejected

    def admits(self, genome: Genome) -> bool:
        """Whether the genome is within the limits. One that isn't is kept in `rejected`."""
        if self.objectives.limits and not self.seen(genome):
            costs = self.costs(genome)
            if not all(math.isfinite(costs[name]) for name in self.objectives.counted):
                self.rejected[genome] = FAILED
            elif excess := self.objectives.excess(costs):
                self.rejected[genome] = excess
        return genome not in self.rejected

    def score(self, genomes: Iterable[Genome], cap: int | None = None) -> None:
        """Score the new, admitted genomes as one batch, up to `cap` evaluations in all."""
        batch: list[Genome] = []
        for genome in dict.fromkeys(genomes):
            if cap is not None and len(self.scores) + len(batch) >= cap:
                break
            if genome not in self.scores and self.admits(genome):
                batch.append(genome)
        names = (self.objectives.quality, *self.objectives.counted)
        answers = self._score(batch) if batch else []
        for genome, metrics in zip(batch, answers, strict=False):
            # A NaN objective would take over pymoo's first front.
            sound = metrics is not None and all(math.isfinite(metrics[name]) for name in names)
            self.scores[genome] = metrics if sound else None
        if len(answers) < len(batch):
            raise OutOfTime

    def violation(self, genome: Genome) -> float:
        """The constraint's value for a genome that has been seen."""
        metrics = self.scores.get(genome)
        return self.objectives.excess(metrics) if metrics else self.rejected.get(genome, FAILED)

    def feasible(self, genomes: Iterable[Genome]) -> list[Metrics]:
        """The metrics of those genomes that were scored, didn't fail and keep the limits."""
        return [m for g in genomes if (m := self.scores.get(g)) and not self.objectives.excess(m)]

    def _evaluate(self, X: np.ndarray, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        genomes = self.genomes(X)
        self.score(genomes)
        violations = np.array([self.violation(genome) for genome in genomes], dtype=float)
        out["F"] = np.full((len(genomes), self.n_obj), FAILED)
        out["F"][violations == 0] = self.objectives.points(self.feasible(genomes))
        out["G"] = violations[:, None]
