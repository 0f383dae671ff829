"""Where tasks are carried out: in this process, or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mosearch.learn.loop import OnStep
from mosearch.learn.trainer import Outcome, Task, Trainer


class Pool:
    """Carries tasks out here, one at a time."""

    speedup = 1  # over this process alone

    def evaluate(
        self, trainer: Trainer, tasks: Sequence[Task], checkpoints: Sequence[Path], on_step: OnStep
    ) -> Iterator[Outcome]:
        """The outcomes, in the tasks' order."""
        done = 0
        for group in trainer.groups(tasks):
            yield from trainer.evaluate_group(group, checkpoints[done], on_step)
            done += len(group)
