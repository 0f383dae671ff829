"""What a report shows of each run, and whether several runs can share one."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

from mosearch import picking
from mosearch.errors import InputError
from mosearch.objectives import QUALITIES, Objectives
from mosearch.reporting.outcomes import OUTCOMES_FILE, Outcomes, unpacked
from mosearch.reporting.palette import COLOURS
from mosearch.runs import Row, Run

TEXTS = ("id", "genome", "model", "name")  # the keys of a row that no table has a column for
MEASURES = (*QUALITIES, "recall")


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
        return not self.run.data

    @property
    def best(self) -> Row:
        return picking.best(self.front, self.objectives)

    @property
    def knee(self) -> Row | None:
        """None where there is no trade-off to make."""
        return picking.knee(self.front, self.objectives) if len(self.front) > 1 else None

    @property
    def delivered(self) -> list[Row]:
        return [*self.front, *self.dominated]

    @property
    def rows(self) -> list[Row]:
        """The delivered models and the baseline, each once."""
        if not self.baseline or any(self.is_baseline(row) for row in self.delivered):
            return self.delivered
        return [*self.delivered, self.baseline]

    def columns(self, brief: bool = False) -> list[str]:
        """What a table shows of the rows, the objectives first; if `brief`, little else."""
        quality, present = self.objectives.quality, {k: v for r in self.rows for k, v in r.items()}
        first = [quality, f"test_{quality}", "test_recall", *self.objectives.counted]
        # Other validation scores chose nothing, and at a threshold accuracy says little.
        unwanted = {*TEXTS, *(() if self.is_table else MEASURES)}
        if quality == "specificity":
            unwanted |= {f"test_{measure}" for measure in MEASURES}
        rest = [
            k for k, v in present.items() if k not in unwanted and (isinstance(v, str) or not brief)
        ]
        return [name for name in dict.fromkeys(first + rest) if name in present]

    def is_baseline(self, row: Row) -> bool:
        return self.baseline is not None and row["id"] == self.baseline["id"]

    @cached_property
    def cards(self) -> dict[int, dict[str, Any]]:
        """By id. A table's rows have none, nor has a baseline that is off the front."""
        return {} if self.is_table else {r["id"]: self.run.card(r["id"]) for r in self.delivered}

    @property
    def classes(self) -> list[str]:
        return self.run.data["classes"]

    @cached_property
    def outcomes(self) -> dict[int, dict[str, Outcomes]]:
        """By id and split; from counts alone in a run of format 1."""
        return {row["id"]: {} if self.is_table else self._outcomes(row["id"]) for row in self.rows}

    def _outcomes(self, model: int) -> dict[str, Outcomes]:
        if (path := self.run.model_file(model, OUTCOMES_FILE)).exists():
            return unpacked(path)
        logged = (trial.confusion for trial in self.run.scored("final") if trial.id == model)
        counts = {"validation": next(logged, None)} | self.cards.get(model, {}).get("confusion", {})
        return {split: Outcomes.from_confusion(c) for split, c in counts.items() if c}

    def export_command(self, row: Row, absolute: bool = False) -> str:
        path, model = self.run.path.absolute() if absolute else self.run.path, row["id"]
        return f"mosearch export {shlex.quote(str(path))} --pick {model} --out model-{model}.onnx"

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
    if run.command == "tune":
        raise InputError(
            f"{run.path} tuned settings, so it has no front to report: search with "
            f"`--config {run.best_settings_file}` and report that run"
        )
    if not (front := run.front()):
        raise InputError(f"{run.path} has an empty front, so there is nothing to report")
    return Results(
        run,
        name,
        colour,
        run.objectives,
        trials=[{**trial.metrics, "id": trial.id} for trial in run.scored("search")],
        front=front,
        baseline=run.baseline,
        generations=run.generations,
        seconds=run.seconds,
    )


def caveat(results: Sequence[Results]) -> str:
    """Why these runs' points may not be comparable; empty if they are."""
    runs = [result.run for result in results]
    if len({run.data.get("fingerprint") or run.settings.space for run in runs}) > 1:
        return "These runs used different data, so their scores are not comparable."
    if "latency" in results[0].objectives.counted and len({run.hardware for run in runs}) > 1:
        return "These runs used different hardware, so their latencies are not comparable."
    return ""
