"""Every reading of the time that a plan goes by."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from mosearch.budget.plan import steps_within

RECENT = 16  # steps whose mean is the present pace


def now() -> float:
    """A test replaces this."""
    return time.monotonic()


class Clock:
    """A command's time: how much has gone, on which stages, and how much of its budget is left."""

    def __init__(self, started: float | None = None, budget: float | None = None) -> None:
        self.started = now() if started is None else started
        self.budget = budget
        self.stages: dict[str, float] = {}

    @property
    def elapsed(self) -> float:
        return now() - self.started

    @property
    def left(self) -> float:
        return math.inf if self.budget is None else self.budget - self.elapsed

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        begun = now()
        yield
        self.stages[name] = self.stages.get(name, 0) + now() - begun

    def summary(self) -> dict[str, float]:
        seconds = {"set-up": self.elapsed - sum(self.stages.values())} | self.stages
        return {name: round(value, 2) for name, value in seconds.items()}


class StepTimer:
    """Learns a training's pace from its own steps, and says how many fill its time."""

    def __init__(self, seconds: float) -> None:
        self._times = deque([now()], RECENT + 1)
        self._start, self._end = self._times[0], self._times[0] + seconds

    def steps(self, done: int) -> int:
        """The training's length, as it looks after a step."""
        if len(self._times) == 2 and self._times[0] == self._start:
            self._times.popleft()  # the first step also compiled its kernels
        self._times.append(now())
        each = (self._times[-1] - self._times[0]) / (len(self._times) - 1)
        return steps_within(done, self._end - self._times[-1], each)
