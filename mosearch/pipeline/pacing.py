"""Timing a few steps of each kind of work, so that a plan can be fitted to this machine."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, replace

import numpy as np
from torch import nn

from mosearch.config import Settings
from mosearch.learn.device import wait_for
from mosearch.learn.loop import Diverged
from mosearch.learn.scoring import score
from mosearch.learn.trainer import STATISTICS_IMAGES, Task, Trainer
from mosearch.pipeline.costing import CAREFUL_SECONDS, Costing
from mosearch.pipeline.setup import Recipes
from mosearch.plan import Pace
from mosearch.recipe import Recipe
from mosearch.space import Genome, NetworkSpace
from mosearch.workers import Pool

EXPORT_SECONDS = 1.5  # about what torch's ONNX exporter takes for a small network
SLOW = 4.0  # seconds. Compiling a deep network's kernels takes one, which then hardly shows


class _Enough(Exception):
    pass


def typical(space: NetworkSpace, levels: Sequence[float]) -> list[Genome]:
    """Genomes whose mean cost is like a front's."""
    rng = np.random.default_rng(0)
    noisy = (level + rng.normal(0, 0.1, len(space.genes)) for level in levels)
    return list(dict.fromkeys(space.at_level(each, rng) for each in noisy))


def search_pace(costing: Costing, recipes: Recipes, s: Settings, pool: Pool, base: bool) -> Pace:
    """The pace of a whole search; of its base training only if that is still to do."""
    trainer = costing.trainer
    levels = (0.3, 0.6, 0.9) if s.budget else (0.7,)  # without a budget, this is only a forecast
    pace = candidate_pace(costing, typical(trainer.space, levels), recipes.candidate)
    step = base_step_seconds(trainer, recipes.base, s.fitness == "shared") if base else 0
    return replace(pace.shared_by(pool.speedup, s), base_step=step)


def base_step_seconds(trainer: Trainer, recipe: Recipe, shared: bool) -> float:
    return _step_seconds(
        trainer,
        lambda on_step: trainer.train_base(recipe, 1000, 0, shared=shared, on_step=on_step),
        1.0,
    )


def candidate_pace(costing: Costing, genomes: Sequence[Genome], recipe: Recipe) -> Pace:
    """The mean pace of these genomes' networks."""
    paces = [astuple(_pace(costing, genome, recipe)) for genome in genomes]
    return Pace(*np.mean(paces, axis=0).tolist())


def finalists_pace(costing: Costing, factors: Mapping[Genome, float], recipe: Recipe) -> Pace:
    """The mean pace of finalists whose steps have these factors, from timing three of them."""
    flops = {genome: costing.counted(genome)["flops"] for genome in factors}
    ranked = sorted(flops, key=flops.__getitem__)
    timed = list(dict.fromkeys([ranked[0], ranked[len(ranked) * 2 // 3], ranked[-1]]))
    paces = [_pace(costing, genome, recipe) for genome in timed]

    def each(seconds: list[float]) -> np.ndarray:
        return np.interp(list(flops.values()), [flops[genome] for genome in timed], seconds)

    step = (each([pace.step for pace in paces]) * list(factors.values())).mean()
    return Pace(step=float(step), finalist=float(each([pace.finalist for pace in paces]).mean()))


def _pace(costing: Costing, genome: Genome, recipe: Recipe) -> Pace:
    trainer = costing.trainer
    task = Task(genome, recipe, 1000, 1, 0)
    step = _step_seconds(trainer, lambda on_step: trainer.evaluate(task, on_step=on_step), 0.15)
    costing.all(genome)  # the first call imports libraries
    costing.counted.cache_clear()
    counting = _seconds(lambda: costing.all(genome))
    building = _seconds(lambda: trainer.network(genome))
    count = min(trainer.validation.pass_size, len(trainer.validation))

    def image_seconds(network: nn.Module, exact: bool) -> float:
        def once() -> float:
            return _seconds(lambda: score(network, trainer.validation, count, exact=exact))

        first = once()
        return (first if first > SLOW else min(first, once())) / count

    exact = image_seconds(trainer.network(genome), True)
    image = image_seconds(trainer.space.accelerate(trainer.network(genome)), False)
    quick, full = (1.5 * image * min(n, len(trainer.training)) for n in STATISTICS_IMAGES)
    scoring = exact * (len(trainer.validation) + trainer.data.test_images)
    timing = costing.timed * (1.4 * CAREFUL_SECONDS + EXPORT_SECONDS * (costing.runtime == "onnx"))
    return Pace(0, step, counting + building + quick, image, 3 * building + full + scoring, timing)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    with suppress(Diverged):
        work()
    return time.perf_counter() - started


def _step_seconds(
    trainer: Trainer, train: Callable[[Callable[[int], None]], object], seconds: float
) -> float:
    """Time a few steps. Quick ones go twice, because the first go compiles their kernels."""
    most = 10
    for _ in range(2):
        times: list[float] = []

        def on_step(done: int, times: list[float] = times, most: int = most) -> None:
            wait_for(trainer.device)
            times.append(time.perf_counter())
            if done >= most or (done > 1 and times[-1] - times[0] > seconds):
                raise _Enough

        with suppress(_Enough):
            train(on_step)
        most, each = len(times), (times[-1] - times[0]) / (len(times) - 1)
        if each > SLOW:
            break
    return each
