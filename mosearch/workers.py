"""Where tasks are carried out: in this process, or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mosearch.config import Settings
from mosearch.errors import InputError
from mosearch.learn.trainer import OnStep, Outcome, Task, Trainer


class Pool:
    """Carries tasks out here, one at a time."""

    speedup = 1.0  # over this process alone

    def share(self, trainer: Trainer) -> None:
        """Set what tasks are carried out with: the space, the data and the base weights."""
        self._trainer = trainer

    def evaluate(
        self, tasks: Sequence[Task], checkpoints: Sequence[Path], on_step: OnStep
    ) -> Iterator[Outcome]:
        """The outcomes, in the tasks' order."""
        done = 0
        for group in self._trainer.groups(tasks):
            yield from self._trainer.evaluate_group(group, checkpoints[done], on_step)
            done += len(group)


@contextmanager
def open_pool(settings: Settings) -> Iterator[Pool]:
    if not settings.workers and not settings.scheduler:
        yield Pool()
        return
    try:
        from mosearch.cluster import connect
    except ModuleNotFoundError as error:
        raise InputError(
            f'--workers and --scheduler need Dask ({error}): pip install ".[cluster]"'
        ) from None
    with connect(settings) as pool:
        yield pool
