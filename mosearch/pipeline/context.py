"""What one command has to work with. None of it is part of a run, which may resume elsewhere."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import torch
from torch import nn

from mosearch import spaces
from mosearch.budget.clock import Clock
from mosearch.config import Settings
from mosearch.data import Dataset
from mosearch.deploy.latency import Timer
from mosearch.errors import InputError
from mosearch.learn.device import choose_device
from mosearch.learn.trainer import Trainer
from mosearch.pipeline.workers import Pool
from mosearch.reporting.console import Monitor
from mosearch.spec import SpaceSpec

Functions = Mapping[str, Callable[[nn.Module], float]]
"""The user's own costs, by name."""


@dataclass(frozen=True)
class Context:
    settings: Settings
    clock: Clock
    monitor: Monitor
    functions: Functions
    device: torch.device
    pool: Pool
    timer: Timer

    def trainer(self, spec: SpaceSpec, data: Dataset) -> Trainer:
        s, space = self.settings, spaces.make(spec, data.shape, len(data.classes))
        if (s.stack > 1 and not space.maskable) or (s.compile and s.stack == 1):
            raise InputError(
                "stack needs genomes that differ only in connections, as with gadnet --objectives "
                "acc; and compile needs a stack"
            )
        alarm = (data.classes.index(s.normal), s.recall) if s.normal and s.recall else None
        return Trainer(space, data, self.device, None, alarm, s.stack, s.compile)


@contextmanager
def opened(s: Settings, clock: Clock, monitor: Monitor, functions: Functions) -> Iterator[Context]:
    if s.threads:
        torch.set_num_threads(s.threads)
    device = choose_device(s.device)
    timer = Timer(s.runtime, s.latency_threads, device)
    with _pool(s) as pool:
        yield Context(s, clock, monitor, functions, device, pool, timer)


def _pool(s: Settings) -> AbstractContextManager[Pool]:
    if not s.workers and not s.scheduler:
        return nullcontext(Pool())
    try:
        from mosearch.pipeline.cluster import connect
    except ModuleNotFoundError as error:
        raise InputError(
            f'--workers and --scheduler need Dask ({error}): pip install ".[cluster]"'
        ) from None
    return connect(s)
