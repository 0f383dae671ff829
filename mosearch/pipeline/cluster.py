"""Carrying tasks out on Dask distributed. Only the driver writes the run."""

import logging
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
import torch
from distributed import Client, KilledWorker, LocalCluster, WorkerPlugin, get_worker
from distributed.comm import CommClosedError

from mosearch.config import Settings
from mosearch.errors import InputError
from mosearch.learn.device import choose_device
from mosearch.learn.loop import OnStep
from mosearch.learn.trainer import Outcome, Task, Trainer
from mosearch.machine import cores
from mosearch.pipeline.workers import Pool

CONNECT_SECONDS = 5
DESERTED_SECONDS = 60  # that a run waits for a worker once all have gone


class Materials(WorkerPlugin):
    """The space, data and base weights. The scheduler gives them once to each worker that joins."""

    def __init__(self, trainer: Trainer, device: str, threads: int | None, gpus: int) -> None:
        self.space, self.data = trainer.space, trainer.data
        self.rest = trainer.base, trainer.alarm, trainer.stack, trainer.compiles
        self.device, self.threads, self.gpus = device, threads, gpus
        self.trainer: Trainer | None = None

    def setup(self, worker: Any) -> None:
        self.lock = threading.Lock()  # torch's random state is the whole process's
        if self.gpus:  # local workers are numbered, and take a GPU each
            self.device = f"cuda:{worker.name % self.gpus}"

    def evaluate(self, tasks: Sequence[Task]) -> list[Outcome]:
        with self.lock:
            if self.threads:
                torch.set_num_threads(self.threads)
            if not self.trainer:
                self.trainer = Trainer(
                    self.space, self.data, choose_device(self.device), *self.rest
                )
            return self.trainer.evaluate_group(tasks)


def _warm_up() -> None:
    """Load what a first task would, so that a worker that lacks it shows before any training."""
    torch.optim.SGD([torch.zeros(1)])  # imports much of torch's compiler


def _evaluate(materials: str, tasks: Sequence[Task]) -> list[Outcome]:
    plugin = get_worker().plugins[materials]
    assert isinstance(plugin, Materials)
    return plugin.evaluate(tasks)


class ClusterPool(Pool):
    def __init__(
        self, client: Client, settings: Settings, threads: int | None, gpus: int, speedup: int
    ) -> None:
        self.client, self.speedup = client, speedup
        self._setup = settings.device, threads, gpus
        self.name = f"mosearch-{client.id}"
        self.shared = False

    def evaluate(
        self, trainer: Trainer, tasks: Sequence[Task], checkpoints: Sequence[Path], on_step: OnStep
    ) -> Iterator[Outcome]:
        if not self.shared:  # by the first task, the base is trained
            with warnings.catch_warnings(action="ignore"):  # of a large message, which the data is
                self.client.register_plugin(Materials(trainer, *self._setup), name=self.name)
            self.shared = True
        futures = [
            self.client.submit(_evaluate, self.name, group, pure=False)
            for group in trainer.groups(tasks)
        ]
        while futures:
            yield from self._result(futures.pop(0))

    def _result(self, future: Any) -> list[Outcome]:
        """Dask itself gives a lost worker's task to another."""
        attended = time.monotonic()
        while time.monotonic() < attended + DESERTED_SECONDS:
            try:
                with suppress(TimeoutError):
                    return future.result(timeout=2)
                if self.client.nthreads():
                    attended = time.monotonic()
            except (KilledWorker, CancelledError, CommClosedError) as error:
                raise InputError(
                    f"the cluster failed ({error}): repair it, then `mosearch resume`"
                ) from None
        raise InputError("the cluster has lost all its workers: start some, then `mosearch resume`")


@contextmanager
def connect(settings: Settings) -> Iterator[Pool]:
    if settings.workers and settings.scheduler:
        raise InputError("--workers starts a cluster, and --scheduler joins one: choose one")
    with ExitStack() as stack:
        threads, gpus, address = settings.threads, 0, settings.scheduler
        if settings.workers:
            threads = threads or max(1, cores() // settings.workers)
            gpus = torch.cuda.device_count() if settings.device in ("auto", "cuda") else 0
            # Dask's own trimming of the heap would make every training step fault its memory in.
            stack.enter_context(
                dask.config.set(
                    {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 30}
                )
            )
            cluster = LocalCluster(
                n_workers=settings.workers,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                dashboard_address=None,
                memory_limit=None,
                silence_logs=logging.CRITICAL,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            client = stack.enter_context(
                Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"no Dask scheduler answers at {address} ({error}): start one with `dask scheduler`"
            ) from None
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"the scheduler at {address} has no workers: run `dask worker {address}`"
            ) from None
        try:
            client.run(_warm_up)
        except ImportError as error:
            raise InputError(f"a worker can't run mosearch ({error}): install it there") from None
        workers = len(client.nthreads())
        speedup = workers
        if settings.workers:
            speedup = min(workers, gpus) or max(
                1, min(cores(), workers * (threads or 1)) // torch.get_num_threads()
            )
        pool = ClusterPool(client, settings, threads, gpus, speedup)
        try:
            yield pool
        finally:
            if pool.shared and settings.scheduler and client.status == "running":
                client.unregister_worker_plugin(pool.name)
