"""The run folder. No other module knows its layout; docs/run-format.md describes it."""

import csv
import io
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mosearch import pareto
from mosearch.errors import InputError
from mosearch.files import write_atomically, writing_to
from mosearch.objectives import Metrics, Objectives

FORMAT = 1
LOCK = ".lock"

Row = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One evaluation. `steps` of training and `images` of validation are its fidelity."""

    genome: str
    stage: str  # cost, search, recheck or final
    steps: int = 0
    images: int = 0
    seed: int = 0
    metrics: Metrics = field(default_factory=dict)
    error: str | None = None
    seconds: float = 0.0
    id: int = -1
    confusion: list[list[int]] | None = None  # a finalist's, on validation data

    @property
    def key(self) -> tuple[str, str, int, int, int]:
        return self.genome, self.stage, self.steps, self.images, self.seed


class Run:
    """A run on disk: `Run(path).front()` lists its delivered models."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not (self.path / "config.json").is_file():
            raise InputError(f"{self.path} is not a run: it has no config.json")
        self.config: dict[str, Any] = self._read_json("config.json")
        version = self.config.get("format") if isinstance(self.config, dict) else None
        if not isinstance(version, int):
            raise InputError(f"{self.path} is not a run: its config.json has no format version")
        if version > FORMAT:
            raise InputError(
                f"{self.path} has format {version}, and this mosearch reads up to {FORMAT}: "
                "upgrade mosearch"
            )
        self._intact_bytes = 0

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @staticmethod
    def check_free(path: Path) -> None:
        """Refuse a path that holds anything but the leavings of a start that was cut short."""
        leavings = (LOCK, "space.*", "*.partial") if os.path.exists(path / LOCK) else ()
        with writing_to(path):
            if path.is_file() or (
                path.exists() and any(not any(map(p.match, leavings)) for p in path.iterdir())
            ):
                raise InputError(
                    f"{path} already exists: choose another --out, or continue a run there with "
                    "`mosearch resume`"
                )

    @classmethod
    def create(cls, path: Path, config: dict[str, Any], space: Path | None = None) -> "Run":
        """Start a run, with a copy of the user's `space` file if there is one."""
        cls.check_free(path)
        with _locked(path):
            cls.check_free(path)
            if space:
                write_atomically(path / f"space{space.suffix}", space.read_bytes())
            _write_json(path / "config.json", {"format": FORMAT, **config})
        return cls(path)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the run for this process alone, with any torn last line of the log cut off."""
        with _locked(self.path):
            self.config = self._read_json("config.json")
            for partial in self.path.rglob("*.partial"):  # left by a killed process
                partial.unlink()
            self.__dict__.pop("trials", None)
            self._by_key = {trial.key: trial for trial in self.trials}
            with writing_to(self.path), (self.path / "trials.jsonl").open("ab") as log:
                log.truncate(self._intact_bytes)
            yield

    def update(self, **sections: Any) -> None:
        self.config |= sections
        _write_json(self.path / "config.json", self.config)

    @property
    def objectives(self) -> Objectives:
        settings = self.config["settings"]
        quality, *costs = settings["objectives"]
        return Objectives(quality, tuple(costs), settings["limit"])

    @cached_property
    def trials(self) -> list[Trial]:
        path = self.path / "trials.jsonl"
        log = path.read_bytes() if path.exists() else b""
        self._intact_bytes = log.rfind(b"\n") + 1
        trials = []
        for number, line in enumerate(log[: self._intact_bytes].splitlines(), 1):
            try:
                trials.append(Trial(**json.loads(line)))
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"line {number} of {path} is damaged ({error}): restore the file, or cut it "
                    "off before that line and resume"
                ) from None
        return trials

    def scored(self, stage: str) -> list[Trial]:
        """The trials of one stage that didn't fail."""
        return [trial for trial in self.trials if trial.stage == stage and not trial.error]

    def find(self, trial: Trial) -> Trial | None:
        """The logged trial with the same key. Only while `writing`."""
        return self._by_key.get(trial.key)

    def log(self, trial: Trial) -> Trial:
        trial = replace(trial, id=len(self.trials))
        with writing_to(self.path), (self.path / "trials.jsonl").open("a", encoding="utf-8") as log:
            log.write(json.dumps(asdict(trial), allow_nan=False) + "\n")
        self.trials.append(trial)
        self._by_key[trial.key] = trial
        return trial

    def work_file(self, name: str) -> Path:
        """Where checkpoints and undelivered weights wait until the run is finished."""
        return self.path / "work" / f"{name}.safetensors"

    def weights_file(self, model: int) -> Path:
        return self.path / "models" / f"{model}.safetensors"

    def picture_file(self, name: str, suffix: str = "png") -> Path:
        return self.path / f"{name}.{suffix}"

    @property
    def page_file(self) -> Path:
        return self.path / "report.html"

    @property
    def study_file(self) -> Path:
        return self.path / "study.db"

    @property
    def best_settings_file(self) -> Path:
        return self.path / "best.toml"

    @property
    def space(self) -> str:
        """A built-in space's name, or the path of the run's copy of the user's space or table."""
        name = self.config["settings"]["space"]
        return str(self.path / f"space{Path(name).suffix}") if Path(name).suffix else name

    def card(self, model: int) -> dict[str, Any]:
        """Everything about a delivered model but its weights."""
        return self._read_json(f"models/{model}.json")

    def write_card(self, model: int, card: dict[str, Any]) -> None:
        _write_json(self.path / "models" / f"{model}.json", {"format": FORMAT, **card})

    @property
    def finished(self) -> bool:
        return (self.path / "summary.json").exists()

    def summary(self) -> dict[str, Any]:
        if not self.finished:
            raise InputError(f"{self.path} is not finished: continue it with `mosearch resume`")
        return self._read_json("summary.json")

    def finish(self, front: Sequence[Row], **summary: Any) -> None:
        """Write the results. summary.json comes last, and marks the run as finished."""
        if front:
            text = io.StringIO()
            writer = csv.DictWriter(text, list(front[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(front)
            write_atomically(self.path / "front.csv", text.getvalue().encode())
        _write_json(self.path / "summary.json", {"front": list(front), **summary})
        shutil.rmtree(self.path / "work", ignore_errors=True)

    def front(self) -> list[Row]:
        """The rows of front.csv, cheapest first."""
        return self.summary()["front"]

    def pick(self, pick: str | int = "best") -> Row:
        """One row of the front: `best`, `knee` or an id."""
        rows = self.front()
        if not rows:
            raise InputError(f"{self.path} has no front to pick from")
        points = self.objectives.points(rows)
        named = {"best": rows[points[:, 0].argmin()], "knee": rows[pareto.knee(points)]}
        named |= {str(row["id"]): row for row in rows}
        if str(pick) not in named:
            raise InputError(f"no model {pick!r} in {self.path}: pick {', '.join(named)}")
        return named[str(pick)]

    def _read_json(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"can't read {self.path / name} ({error}): restore it") from None


def _write_json(path: Path, value: object) -> None:
    write_atomically(path, (json.dumps(value, indent=1, allow_nan=False) + "\n").encode())


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with writing_to(path):
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(path / LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"another process is working on {path}: wait for it to end") from None
    with lock:
        yield
