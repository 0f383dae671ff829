"""From the data, a pace and the time left to counts of steps, images and seconds.

No function here reads a clock or keeps state. A stage asks again whenever it knows more.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mosearch.family import SIZES

EPOCHS = 12  # of a full training, without a budget
STEPS = 320, 20_000  # its least and most steps
MIN_STEPS, MIN_EVALUATIONS, MIN_IMAGES = 10, 4, 64
STATISTICS_IMAGES = 256, 1024  # behind BN's statistics: for a proxy score, and for a model
RELAY_LEAD = 2.2  # times the steps for a relay's first finalist, which has none before it
HALVING = 3  # each round keeps a third of the candidates, and trains three times as long
EFFICIENCY = 0.6  # time goes as this power of FLOPs: small networks use a device poorly
TOP_PASS = 7.5, 40.0  # the seconds of the costliest pass, and the time left at which that holds
PASSES = 1.7, 2.8  # all of them over the costliest, in the shortest runs and in long ones
TUNING_STEPS = 50  # with fewer, fine-tuning seldom beats the probe that it began from
OVERHEAD = 0.3  # the most of the finalists' time that goes to scoring and testing them


@dataclass(frozen=True)
class Plan:
    """A run's counts. A budget corrects them as the run goes, all but those named in `fixed`."""

    base_steps: int = 0
    evaluations: int | None = None  # None: the generations decide
    candidate_steps: int = 0
    score_images: int = 0
    statistics_images: int = STATISTICS_IMAGES[0]
    probe_images: int = 0  # of training, behind a linear probe
    rechecks: Sequence[tuple[int, int]] = ()  # rounds of (candidates, steps) on all of validation
    finalists: int = 1
    entrants: int = 0  # that race for the finalists' places
    final_steps: int = 0
    fixed: Sequence[str] = ()


@dataclass(frozen=True)
class Pace:
    """The seconds that a network of `flops` takes here."""

    flops: float
    step: float
    image: float  # to score one

    def at(self, flops: float, efficiency: float = EFFICIENCY) -> "Pace":
        """The likely pace of another network."""
        factor = (max(1, flops) / max(1, self.flops)) ** efficiency
        return Pace(flops, self.step * factor, self.image * factor)

    def trial(self, steps: float, images: float) -> float:
        return steps * self.step + images * self.image


@dataclass(frozen=True)
class Shares:
    """The shares of a budget that the stages get, in order. Final training gets the rest."""

    base: float
    search: float
    recheck: float

    def seconds(self, stage: str, left: float) -> float:
        """A stage's time, when it begins with this much left."""
        shares = vars(self)
        earlier = list(shares.values())[: list(shares).index(stage)]
        return max(0, left) * shares[stage] / (1 - sum(earlier))


def steps_for(epochs: float, batch: int, images: int) -> int:
    return math.ceil(epochs * max(1, images // batch))


def full_training(batch: int, images: int, least: int = STEPS[0]) -> int:
    return min(max(steps_for(EPOCHS, batch, images), least), STEPS[1])


def steps_within(done: int, seconds: float, step: float) -> int:
    return done + max(0, round(seconds / max(step, 1e-6)))


def size_for(images: int, gpu: bool, budgeted: bool) -> int:
    """The size of space that this many training images deserve; with a budget, at most."""
    size = sum(images >= least for least in (300, 4000, 15_000))
    return min(SIZES - 1, size + 2 * gpu + 2 * budgeted)


def trains_enough(size: int, steps: float, full: int) -> bool:
    """Whether these steps of base training make a size beat the one below it."""
    return steps >= max(0.3 * 1.7 ** (size - 3) * full, min(full, STEPS[0]) / 2)


def probe_images(images: int, classes: int, budget: float | None) -> int:
    """The training images behind a probe: enough to rank backbones, and some of every class."""
    return min(images, max(3 * classes, _between(1000, 70 * math.sqrt(budget or 300), 4000)))


def stored_side(capacity: float) -> int:
    """The longer side at which photos are kept, for a run with this many seconds of one core."""
    sides = {100: 192, 900: 320, 3000: 448, 10_000: 640}
    return next((side for most, side in sides.items() if capacity < most), 1024)


def passes_within(
    seconds: Sequence[float], backbones: Sequence[int], left: float, needed: Sequence[int]
) -> list[int]:
    """Which passes over the images to make: the costliest that pays, then others below it.

    Each next one fills the widest gap in its backbone's sizes, for its time. A longer run gives a
    smaller share of its time to passes, as fine-tuning goes on gaining.
    """
    top = TOP_PASS[0] * (max(1, left) / TOP_PASS[1]) ** 0.5
    total = top * min(PASSES[0] + left / 300, PASSES[1])
    waiting = [index for index, time in enumerate(seconds) if time <= top]
    kept = list({*needed, *sorted(waiting, key=seconds.__getitem__)[-1:]})

    def worth(index: int) -> float:
        own = (seconds[k] for k in kept if backbones[k] == backbones[index])
        gap = min((abs(math.log(seconds[index] / time)) for time in own), default=2)
        return gap / (seconds[index] + top / 10)  # each pass also has its cuts to score

    while waiting := [index for index in waiting if index not in kept]:
        waiting.remove(best := max(waiting, key=worth))
        kept += [best] * (sum(seconds[k] for k in (*kept, best)) <= total)
    return kept


def halving(count: int, finalists: int, steps: int) -> list[tuple[int, int]]:
    """Up to two rounds of successive halving, as (candidates, steps)."""
    rounds: list[tuple[int, int]] = []
    while len(rounds) < 2 and count > finalists * (HALVING if rounds else 1):
        count, steps = max(finalists, count // HALVING), steps * HALVING
        rounds.append((count, steps))
    return rounds


def fit_trials(plan: Plan, pace: Pace, seconds: float, validation: int) -> Plan:
    """Share one evaluation's time between training, BN's statistics and scoring."""
    images = seconds * (0.3 if plan.candidate_steps else 1) / pace.image
    plan = replace(plan, statistics_images=_between(MIN_IMAGES, images / 2, STATISTICS_IMAGES[0]))
    if "score_images" not in plan.fixed:
        scored = _between(4 * MIN_IMAGES, images - plan.statistics_images, validation)
        plan = replace(plan, score_images=scored)
    if plan.candidate_steps and "candidate_steps" not in plan.fixed:
        seconds -= pace.trial(0, plan.statistics_images + plan.score_images)
        plan = replace(plan, candidate_steps=max(MIN_STEPS, int(seconds / pace.step)))
    return plan


def fit_finalists(plan: Plan, pace: Pace, seconds: float, held_out: int) -> Plan:
    """Keep as many finalists as leave most of the time for training."""
    if "finalists" in plan.fixed:
        return plan
    affordable = OVERHEAD * seconds / pace.trial(0, held_out + MIN_IMAGES) - 1
    return replace(plan, finalists=_between(2, affordable, plan.finalists))


def entrants(paces: Sequence[Pace], seconds: float, validation: int) -> int:
    """How many of these, cheapest first, can race in the time. A race needs three."""
    each = (pace.trial(TUNING_STEPS, validation + 4 * MIN_IMAGES) for pace in paces)
    count = sum(total <= seconds for total in itertools.accumulate(each))
    return count if count >= 3 else 0


def final_statistics(pace: Pace, seconds: float) -> int:
    """The images behind a model's BN statistics, so that a short training isn't spent on them."""
    return _between(2 * MIN_IMAGES, 0.04 * seconds / pace.image, STATISTICS_IMAGES[1])


def step_factors(
    flops: Sequence[float], relay: bool = False, levelling: float = 0.3
) -> list[float]:
    """Each finalist's steps over the plan's. Small networks gain most, and step cheaply."""
    middle = statistics.geometric_mean(max(1, count) for count in flops)
    first, *rest = ((max(1, count) / middle) ** -levelling for count in flops)
    return [first * (RELAY_LEAD if relay else 1), *rest]


def next_training(
    seconds: float, work: Sequence[float], overheads: Sequence[float], side_by_side: int
) -> float:
    """The training time of the next finalists, when all that are left have `seconds` in all."""
    share = sum(work[:side_by_side]) / sum(work)
    return max(0, share * (seconds - sum(overheads)))


def least_plan(plan: Plan, evaluations: int) -> Plan:
    """The least that is worth running. Whatever the user set stays as set."""
    least = {
        "base_steps": min(plan.base_steps, MIN_STEPS),
        "evaluations": min(evaluations, MIN_EVALUATIONS),
        "candidate_steps": min(plan.candidate_steps, MIN_STEPS),
        "score_images": min(plan.score_images, 4 * MIN_IMAGES),
        "finalists": min(plan.finalists, 1),
        "final_steps": MIN_STEPS,
    }
    plan = replace(plan, evaluations=evaluations, statistics_images=MIN_IMAGES, rechecks=())
    return replace(plan, **{k: v for k, v in least.items() if k not in plan.fixed})  # type: ignore[arg-type]


def forecast(
    plan: Plan, evaluations: int, base_step: float, pace: Pace, validation: int, test: int
) -> dict[str, float]:
    """The seconds that each stage's counts would take, at a typical candidate's pace."""
    statistics = plan.statistics_images
    return {
        "base": plan.base_steps * base_step,
        "search": evaluations * pace.trial(plan.candidate_steps, statistics + plan.score_images),
        "recheck": sum(
            n * pace.trial(steps, statistics + validation) for n, steps in plan.rechecks
        ),
        "final": (plan.finalists + 1)
        * pace.trial(plan.final_steps, 4 * statistics + validation + test),
    }


def _between(least: int, value: float, most: int) -> int:
    return int(min(max(least, value), most))
