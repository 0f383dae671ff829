"""Turning a budget, or the lack of one, into counts of steps and evaluations."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mosearch.config import Settings
from mosearch.family import SIZES

EPOCHS = 12  # of a full training, without a budget
STEPS = 320, 20_000  # its least and most steps
NEXT_SIZE = 1.7  # the least factor by which the next size needs more time
MIN_STEPS = 10
MIN_IMAGES = 256
# By fitness: the budget's shares for base training and for search, and the evaluations wanted.
SHARES = {
    "shared": (0.42, 0.09, 200),
    "baseline": (0.3, 0.45, 40),
    "parent": (0, 0.6, 40),
    "scratch": (0, 0.15, 40),
}
RELAY_BASE = 0.27  # base training's share before a relay, which goes on training the same weights
RELAY_LEAD = 2.2  # times the steps for a relay's first finalist, which has none before it
HALVING = 3  # each round keeps a third of the candidates, and trains three times as long


@dataclass(frozen=True)
class Pace:
    """Seconds that things take here. A candidate's are means over the space's range."""

    base_step: float = 0.0
    step: float = 0.0
    candidate: float = 0.0  # building one, counting its costs and renewing its BN statistics
    image: float = 0.0  # scoring one image
    finalist: float = 0.0  # validating and testing one
    timing: float = 0.0  # measuring a finalist's latency

    def shared_by(self, workers: float, settings: Settings) -> "Pace":
        """The pace when workers take candidates side by side. A relay's steps stay in turn."""
        step = self.step if settings.relay else self.step / workers
        return replace(self, step=step, image=self.image / workers)


@dataclass(frozen=True)
class Plan:
    base_steps: int = 0
    evaluations: int | None = None
    candidate_steps: int = 0
    score_images: int = 0
    rechecks: tuple[tuple[int, int], ...] = ()  # rounds of (candidates, steps) on all of validation
    finalists: int = 1
    final_steps: int = 0

    def seconds(self, pace: Pace, evaluations: int, validation: int) -> dict[str, float]:
        """The expected time of each stage."""

        def trial(steps: int, images: int) -> float:
            return pace.candidate + steps * pace.step + images * pace.image

        return {
            "base": self.base_steps * pace.base_step,
            "search": evaluations * trial(self.candidate_steps, self.score_images),
            "recheck": sum(count * trial(steps, validation) for count, steps in self.rechecks),
            "final": (self.finalists + 1)
            * (self.final_steps * pace.step + pace.finalist + pace.timing),
        }


def size_for(images: int, gpu: bool, budgeted: bool) -> int:
    """The size of space that this many training images deserve; with a budget, at most."""
    size = sum(images >= least for least in (300, 4000, 15_000))
    return min(SIZES - 1, size + 2 * gpu + 2 * budgeted)


def full_training(steps_an_epoch: int, pretrained: bool = False) -> int:
    least, most = STEPS
    return min(max(EPOCHS * steps_an_epoch, least // (4 if pretrained else 1)), most)


def least_training(size: int, full: int) -> float:
    """The steps that a budget must buy before a size beats the one below it."""
    return max(0.3 * 1.7 ** (size - 3) * full, min(full, STEPS[0]) / 2)


def expected_evaluations(plan: Plan, settings: Settings, genomes: int) -> int:
    by_generations = math.inf
    if settings.generations is not None:
        by_generations = (settings.generations + 1) * (settings.population or 1)
    return int(min(plan.evaluations or math.inf, by_generations, genomes))


def with_rechecks(plan: Plan, settings: Settings, genomes: int, validation: int) -> Plan:
    """Add the second looks that keep a lucky score from choosing the finalists."""
    count, steps = expected_evaluations(plan, settings, genomes), plan.candidate_steps
    rounds: list[tuple[int, int]] = []
    if settings.fitness == "scratch" and not settings.preset:
        while len(rounds) < 2 and count > plan.finalists:
            count, steps = max(plan.finalists, count // HALVING), steps * HALVING
            rounds.append((count, steps))
            if count <= HALVING * plan.finalists:
                break
    elif settings.fitness == "shared" and plan.score_images < validation:
        rounds.append((min(count, HALVING * plan.finalists), 0))
    return replace(plan, rechecks=tuple(rounds))


def fit(
    plan: Plan,
    settings: Settings,
    pace: Pace,
    seconds: float,
    genomes: int,
    validation: int,
    stages: set[str],
) -> Plan:
    """Fit the given stages to a time. Whatever the user set stays as set."""
    base_share, search_share, wanted = SHARES[settings.fitness or "shared"]
    if settings.preset and settings.fitness == "scratch":  # no rounds of halving follow
        search_share = SHARES["parent"][1]
    if settings.relay:
        base_share = RELAY_BASE
    whole = 1 - base_share * ("base" not in stages)
    if "base" in stages and plan.base_steps and not settings.base_epochs:
        plan = replace(plan, base_steps=max(MIN_STEPS, int(seconds * base_share / pace.base_step)))
    if "search" in stages:
        available = seconds * search_share / whole
        fixed = settings.evaluations or settings.generations is not None
        each = available / (
            expected_evaluations(plan, settings, genomes) if fixed else min(wanted, genomes)
        )
        if "fidelity" in stages:
            plan = _fit_fidelity(plan, settings, pace, each, validation)
        if not fixed:
            count = int(available / plan.seconds(pace, 1, validation)["search"])
            plan = replace(plan, evaluations=min(max(count, 8), 20 * wanted))
        plan = with_rechecks(plan, settings, genomes, validation)
    expected = plan.seconds(pace, expected_evaluations(plan, settings, genomes), validation)
    before = sum(time for stage, time in expected.items() if stage in stages - {"final"})
    return fit_final(plan, settings, pace, seconds - before)


def fit_final(plan: Plan, settings: Settings, pace: Pace, seconds: float, count: int = 0) -> Plan:
    """Share a time between `count` networks: by default the finalists and the baseline."""
    if settings.epochs is not None:
        return plan
    steps = (seconds / (count or plan.finalists + 1) - pace.finalist - pace.timing) / pace.step
    return replace(plan, final_steps=max(MIN_STEPS, int(steps)))


def step_factors(flops: Sequence[float], relay: bool = False) -> list[float]:
    """Each finalist's steps over the plan's. Small networks gain most, and step cheaply."""
    middle = statistics.geometric_mean(max(1, count) for count in flops)
    first, *rest = ((max(1, count) / middle) ** -0.3 for count in flops)
    return [first * (RELAY_LEAD if relay else 1), *rest]


def _fit_fidelity(
    plan: Plan, settings: Settings, pace: Pace, seconds: float, validation: int
) -> Plan:
    """Share one evaluation's time between training and scoring."""
    seconds -= pace.candidate
    if not settings.score_images and not settings.preset:
        images = int(seconds * (0.2 if plan.candidate_steps else 1) / pace.image)
        plan = replace(plan, score_images=min(validation, max(MIN_IMAGES, images)))
    if plan.candidate_steps and not settings.candidate_epochs:
        steps = int((seconds - plan.score_images * pace.image) / pace.step)
        plan = replace(plan, candidate_steps=max(MIN_STEPS, steps))
    return plan
