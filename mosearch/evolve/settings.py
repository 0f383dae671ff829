"""The names and settings of the search algorithms, importable without the algorithms."""

from dataclasses import dataclass

ALGORITHMS = ("ga", "nsga2", "surrogate", "random")
TUNABLE = ("p_c", "pb_c", "p_m", "pb_m", "population", "tournament")


@dataclass(frozen=True)
class GaSettings:
    """A genetic algorithm's settings. The defaults are GADNet's."""

    population: int = 20
    tournament: int = 3
    p_c: float = 0.2  # the chance that a pair is crossed
    pb_c: float = 0.2  # the chance that a crossed pair swaps a gene
    p_m: float = 0.8  # the chance that an individual is mutated
    pb_m: float = 0.05  # the chance that a mutated individual's gene changes
    at_least_one: bool = False  # a mutated individual always changes, as in HDAM
    elitist: bool = False  # parents compete with offspring (HDAM), or give way to them (GADNet)
