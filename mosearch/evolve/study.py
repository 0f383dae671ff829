"""An Optuna study in a SQLite file that a kill at any moment leaves whole."""

import sqlite3
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

NAME = "mosearch"


class Study:
    """Trials are worked out on a copy in memory, and reach the file only when finished.

    So a kill leaves no running trial to repair, and a resumed study equals an unbroken one.
    """

    def __init__(self, file: Path) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        if not file.exists():
            # Creating the tables takes many transactions, and a kill between them leaves a ruin.
            partial = file.with_name(f"{file.name}.partial")
            partial.parent.mkdir(parents=True, exist_ok=True)
            partial.unlink(missing_ok=True)
            storage = _storage(partial)
            optuna.create_study(storage=storage, study_name=NAME, direction="maximize")
            storage.engine.dispose()
            partial.replace(file)
        self.stored = optuna.load_study(study_name=NAME, storage=_storage(file))

    def __len__(self) -> int:
        return len(self.stored.get_trials(deepcopy=False))

    def suggest(self, ranges: dict[str, BaseDistribution], seed: int) -> dict[str, float]:
        """TPE's next settings. Give each trial its own seed, or the first ones repeat."""
        return self._copy(seed).ask(ranges).params

    def trails(self, means: list[float]) -> bool:
        """Whether a trial with these running means is below the median, and should be pruned."""
        trial = self._copy(0).ask()
        trial.report(means[-1], len(means) - 1)
        return trial.should_prune()

    def add(
        self,
        params: dict[str, float],
        ranges: dict[str, BaseDistribution],
        means: list[float],
        pruned: bool,
    ) -> None:
        trial = optuna.create_trial(
            state=TrialState.PRUNED if pruned else TrialState.COMPLETE,
            value=means[-1],
            params=params,
            distributions=ranges,
            intermediate_values=dict(enumerate(means)),
        )
        self.stored.add_trial(trial)

    def best(self) -> dict[str, float]:
        """The best unpruned trial's settings; of equal ones, the earliest."""
        complete = self.stored.get_trials(False, [TrialState.COMPLETE])
        return max(complete, key=lambda trial: trial.values[0]).params

    def _copy(self, seed: int) -> optuna.Study:
        copy = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seed),
            pruner=optuna.pruners.MedianPruner(),
        )
        copy.add_trials(self.stored.get_trials(deepcopy=False))
        return copy


def _storage(file: Path) -> optuna.storages.RDBStorage:
    # The path stays out of the URL, where ? and % have meanings that differ between versions.
    path = file.resolve()
    connect = {"creator": lambda: sqlite3.connect(path, check_same_thread=False)}
    return optuna.storages.RDBStorage(f"sqlite:///{NAME}", engine_kwargs=connect)
