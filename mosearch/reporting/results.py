"""What a report shows of each run, and whether several runs can share one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from mosearch import pareto
from mosearch.errors import InputError
from mosearch.objectives import LABELS, Objectives
from mosearch.reporting.style import COLOURS
from mosearch.runs import Row, Run


@dataclass(frozen=True)
class Results:
    """One run, as it is drawn."""

    run: Run
    name: str
    colour: str
    objectives: Objectives
    trials: list[Row]
    front: list[Row]
    baseline: Row | None
    generations: list[dict[str, Any]]
    seconds: dict[str, float]
    dominated: Sequence[Row] = ()  # delivered models that left the front on another device

    @property
    def is_table(self) -> bool:
        return self.run.config["data"] is None

    @property
    def best(self) -> Row:
        return max(self.front, key=lambda row: row[self.objectives.quality])

    @property
    def knee(self) -> Row | None:
        """None where there is no trade-off to make."""
        if len(self.front) < 2:
            return None
        return self.front[pareto.knee(self.objectives.points(self.front))]

    @property
    def delivered(self) -> list[Row]:
        return [*self.front, *self.dominated]

    @property
    def rows(self) -> list[Row]:
        """The delivered models and the baseline, each once."""
        if not self.baseline or any(self.is_baseline(row) for row in self.delivered):
            return self.delivered
        return [*self.delivered, self.baseline]

    def is_baseline(self, row: Row) -> bool:
        return self.baseline is not None and row["id"] == self.baseline["id"]

    def proxies(self) -> list[tuple[float, float]]:
        """Each finalist's score in the search, and after its own training."""
        quality = self.objectives.quality
        proxy = {trial.genome: trial.metrics[quality] for trial in self.run.scored("search")}
        finals = self.run.scored("final")
        return [(proxy[t.genome], t.metrics[quality]) for t in finals if t.genome in proxy]


def read(runs: Sequence[Run]) -> list[Results]:
    """The runs' results, if they can be drawn on the same axes."""
    if not runs:
        raise InputError("a report needs at least one run")
    names = [run.path.resolve().name for run in runs]
    if len(set(names)) < len(names):
        names = [str(run.path) for run in runs]
    results = [_read(*named) for named in zip(runs, names, cycle(COLOURS), strict=False)]
    first = results[0]
    for other in results:
        if set(other.objectives.names) != set(first.objectives.names):
            raise InputError(
                f"{first.name} has the objectives {','.join(first.objectives.names)} and "
                f"{other.name} has {','.join(other.objectives.names)}: report them one at a time"
            )
    return results


def _read(run: Run, name: str, colour: str) -> Results:
    if run.config["command"] == "tune":
        raise InputError(
            f"{run.path} tuned settings, so it has no front to report: search with "
            f"`--config {run.best_settings_file}` and report that run"
        )
    summary = run.summary()
    if not summary["front"]:
        raise InputError(f"{run.path} has an empty front, so there is nothing to report")
    return Results(
        run,
        name,
        colour,
        run.objectives,
        trials=[{**trial.metrics, "id": trial.id} for trial in run.scored("search")],
        front=summary["front"],
        baseline=summary.get("baseline"),
        generations=summary.get("generations", []),
        seconds=summary.get("seconds", {}),
    )


def caveat(results: Sequence[Results]) -> str:
    """Why these runs' points may not be comparable; empty if they are."""
    configs = [result.run.config for result in results]
    if (
        len({c["data"]["fingerprint"] if c["data"] else c["settings"]["space"] for c in configs})
        > 1
    ):
        return "These runs used different data, so their scores are not comparable."
    if "latency" in results[0].objectives.counted and len({c["hardware"] for c in configs}) > 1:
        return "These runs used different hardware, so their latencies are not comparable."
    return ""


def label(metric: str) -> str:
    return LABELS.get(metric, metric)
