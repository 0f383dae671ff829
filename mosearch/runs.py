"""The run folder. No other module knows its layout; docs/run-format.md describes it."""

import csv
import io
import itertools
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mosearch import picking
from mosearch.budget.plan import Plan
from mosearch.config import Settings, checked
from mosearch.errors import InputError
from mosearch.evolve.settings import TUNABLE, GaSettings
from mosearch.files import signature, write_atomically, writing_to
from mosearch.objectives import Metrics, Objectives
from mosearch.recipe import Recipe, Recipes
from mosearch.spec import SearchSpec, SpaceSpec, Spec, longer_side

FORMAT = 2
LOCK, MANIFEST = ".lock", "manifest.npz"
LIBRARIES = ("mosearch", "numpy", "optuna", "pymoo", "torch")

Row = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One evaluation. `steps` of training and `images` of validation are its fidelity."""

    genome: str
    stage: str  # cost, timing, search, recheck, race or final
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
        found = self.config.get("format") if isinstance(self.config, dict) else None
        if not isinstance(found, int):
            raise InputError(f"{self.path} is not a run: its config.json has no format version")
        if found > FORMAT:
            raise InputError(
                f"{self.path} has format {found}, and this mosearch reads up to {FORMAT}: "
                "upgrade mosearch"
            )
        self.format = found
        self._by_key: dict[tuple, Trial] = {}

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @classmethod
    def free_folder(cls, out: Path | None, name: str) -> Path:
        """Where a new run goes: `out`, which must be free, or a new folder under runs/."""
        if out is not None:
            cls.check_free(out)
            return out
        stem = f"{Path(name).stem}-{time.strftime('%Y%m%d-%H%M%S')}"
        paths = (Path("runs", f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
        return next(path for path in paths if not path.exists())

    @staticmethod
    def check_free(path: Path) -> None:
        """Refuse a path that holds anything but the leftovers of a start that was cut short."""
        leftovers = (LOCK, MANIFEST, "space.*", "*.partial") if os.path.exists(path / LOCK) else ()
        with writing_to(path):
            if path.is_file() or (
                path.exists() and any(not any(map(p.match, leftovers)) for p in path.iterdir())
            ):
                raise InputError(
                    f"{path} already exists: choose another --out, or continue a run there with "
                    "`mosearch resume`"
                )

    @classmethod
    def create(
        cls,
        path: Path,
        command: str,
        settings: Settings,
        spec: Spec | SearchSpec,
        plan: Plan,
        hardware: str,
        data: dict[str, Any] | None = None,
        manifest: bytes | None = None,
    ) -> "Run":
        """Start a run, with a copy of the user's space or table if there is one."""
        search = spec.search if isinstance(spec, Spec) else spec
        ga = asdict(search.ga)
        resolved = settings.model_dump() | {name: ga.pop(name) for name in TUNABLE}
        resolved |= {"objectives": search.objectives.names, "algorithm": search.algorithm}
        config: Row = {"format": FORMAT, "command": command, "settings": resolved, "ga": ga}
        config |= {"data": data, "plan": asdict(plan), "within_limits": search.start or None}
        config |= {"versions": {name: version(name) for name in LIBRARIES}, "hardware": hardware}
        config["budget_left"], source = settings.budget, Path(settings.space)
        if isinstance(spec, Spec):
            space, source = spec.space, Path(spec.space.name)
            resolved |= {"options": space.options, "size": space.size, "shapes": space.shapes}
            resolved |= {"weights": space.weights, "fitness": spec.fitness, "relay": spec.relay}
            origin = dict(zip(("run", "model"), spec.origin, strict=False)) or None
            config |= {"recipes": asdict(spec.recipes), "genome": spec.genome, "origin": origin}
        cls.check_free(path)
        with _locked(path):
            cls.check_free(path)
            if source.suffix:
                write_atomically(path / f"space{source.suffix}", source.read_bytes())
            if manifest:
                write_atomically(path / MANIFEST, manifest)
            _write_json(path / "config.json", config)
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
            with writing_to(self.path), (self.path / "trials.jsonl").open("ab+") as log:
                log.seek(0)
                log.truncate(log.read().rfind(b"\n") + 1)
            yield

    def _update(self, **sections: Any) -> None:
        self.config |= sections
        _write_json(self.path / "config.json", self.config)

    @property
    def command(self) -> str:
        return self.config["command"]

    @property
    def settings(self) -> Settings:
        """What the user asked for, with what it was resolved to filled in."""
        return checked(Settings, self.config["settings"])

    @property
    def data(self) -> dict[str, Any]:
        """As `Dataset.describe` gave it. Empty for a table."""
        return self.config["data"] or {}

    @property
    def hardware(self) -> str:
        return self.config["hardware"]

    @property
    def versions(self) -> dict[str, str]:
        return self.config["versions"]

    @property
    def objectives(self) -> Objectives:
        settings = self.config["settings"]
        quality, *costs = settings["objectives"]
        return Objectives(quality, tuple(costs), settings["limit"])

    @property
    def search_spec(self) -> SearchSpec:
        s, start = self.config["settings"], self.config.get("within_limits") or ""
        ga = GaSettings(**self.config["ga"] | {name: s[name] for name in TUNABLE})
        return SearchSpec(self.objectives, s["algorithm"], ga, s["seed"], start)

    @property
    def spec(self) -> Spec:
        """Of a run over networks."""
        s, config = self.settings, self.config
        side = longer_side(s.image_size)
        return Spec(
            self.command,
            self.search_spec,
            SpaceSpec(self.space, s.options, s.size or 0, bool(s.shapes), side, s.weights),
            s.fitness or "",
            bool(s.relay),
            Recipes(**{stage: Recipe(**values) for stage, values in config["recipes"].items()}),
            config.get("genome", ""),
            tuple((config.get("origin") or {}).values()),
        )

    @property
    def plan(self) -> Plan:
        s = self.settings
        return Plan(**{"evaluations": s.evaluations, "fixed": s.fixed} | self.config["plan"])

    def replan(self, plan: Plan) -> None:
        self._update(plan=asdict(plan))

    @property
    def budget_left(self) -> float | None:
        """The seconds that a resume may take. None where the plan's counts decide."""
        return self.config.get("budget_left")

    def save_budget(self, left: float) -> None:
        self._update(budget_left=round(left, 2))

    def move_data(self, source: str) -> None:
        self._update(
            settings=self.config["settings"] | {"data": source},
            data=self.data | {"source": source},
        )

    def manifest(self) -> bytes | None:
        """The record of the images in each split. Format 1 has none."""
        path = self.path / MANIFEST
        return path.read_bytes() if path.exists() else None

    @cached_property
    def trials(self) -> list[Trial]:
        path = self.path / "trials.jsonl"
        log = path.read_bytes() if path.exists() else b""
        trials = []
        for number, line in enumerate(log.split(b"\n")[:-1], 1):
            try:
                trial = Trial(**json.loads(line))
                if trial.stage == "cost" and trial.steps:  # as format 1 marks a finalist's timing
                    trial = replace(trial, stage="timing", steps=0)
                trials.append(trial)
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

    def model_file(self, model: int, name: str) -> Path:
        """A further file of a model's, such as `results.npz`."""
        return self.path / "models" / f"{model}.{name}"

    def write_model_file(self, model: int, name: str, content: bytes) -> None:
        write_atomically(self.model_file(model, name), content)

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

    def finish(
        self,
        seconds: dict[str, float],
        front: Sequence[Row] = (),
        baseline: Row | None = None,
        generations: Sequence[dict[str, float]] = (),
        tuned: dict[str, Any] | None = None,
    ) -> None:
        """Write the results. summary.json comes last, and marks the run as finished."""
        if front:
            text = io.StringIO()
            writer = csv.DictWriter(text, list(front[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(front)
            write_atomically(self.path / "front.csv", text.getvalue().encode())
        summary: Row = {"front": front, "baseline": baseline, "generations": generations}
        summary |= {"seconds": seconds} | ({"tuned": tuned} if tuned else {})
        _write_json(self.path / "summary.json", summary)
        shutil.rmtree(self.path / "work", ignore_errors=True)

    @property
    def signature(self) -> str:
        """Text to put in a file made from this run, to know it again by."""
        return signature(self.summary())

    @property
    def baseline(self) -> Row | None:
        return self.summary().get("baseline")

    @property
    def generations(self) -> list[dict[str, float]]:
        return self.summary().get("generations", [])

    @property
    def seconds(self) -> dict[str, float]:
        return self.summary().get("seconds", {})

    @property
    def tuned(self) -> dict[str, Any] | None:
        return self.summary().get("tuned")

    def front(self) -> list[Row]:
        """The rows of front.csv, cheapest first."""
        return self.summary()["front"]

    def pick(self, pick: str | int = "best") -> Row:
        """One row of the front: `best`, `knee`, an id or a limit."""
        rows = self.front()
        if not rows:
            raise InputError(f"{self.path} has no front to pick from")
        return picking.pick(rows, self.objectives, pick)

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
