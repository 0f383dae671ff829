"""Settings: what users may set, and how what they type is read. docs/settings.md lists them."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from mosearch.errors import InputError, unknown
from mosearch.family import SIZES
from mosearch.objectives import COSTS, QUALITIES, SPELLINGS, Objectives

Model = TypeVar("Model", bound=BaseModel)
NUMBER = r"\d+\.?\d*(?:e[-+]?\d+)?|\.\d+"
SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
MULTIPLES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
MILLISECONDS = {"": 1, "ms": 1, "us": 1e-3, "µs": 1e-3, "s": 1e3}


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.lower().replace(" ", "")
    parts = re.findall(rf"({NUMBER})([a-z]+)", text)
    if not parts or "".join(map("".join, parts)) != text or any(u not in SECONDS for _, u in parts):
        raise ValueError("give a time with its unit, such as 90s, 10m or 1h30m")
    return sum(float(number) * SECONDS[unit] for number, unit in parts)


def _names(value: Any) -> Any:
    names = [n.strip().lower() for n in value.split(",")] if isinstance(value, str) else value
    return [SPELLINGS.get(n, n) for n in names] if isinstance(names, list | tuple) else names


def _size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(r"\s*\d+\s*([x×]\s*\d+\s*)?", value.lower()):
        raise ValueError("give a side, or a height and a width, such as 224 or 192x256")
    sides = tuple(map(int, re.findall(r"\d+", value)))
    return sides if len(sides) == 2 else sides[0]


def _sources(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value or ()


def _share(value: Any) -> Any:
    percent = isinstance(value, str) and value.strip().endswith("%")
    return float(value.strip()[:-1]) / 100 if percent else value


def _limits(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        items = value.split(",") if isinstance(value, str) else value
        value = dict(str(item).partition("=")[::2] for item in items)
    if not isinstance(value, Mapping):
        return value
    names = [
        name.strip().lower() if name.strip().lower() in COSTS else name.strip() for name in value
    ]
    return {name: _amount(name, amount) for name, amount in zip(names, value.values(), strict=True)}


def _amount(cost: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    units = MILLISECONDS if cost == "latency" else MULTIPLES
    match = re.fullmatch(rf"\s*({NUMBER})\s*(\w*)\s*", value.lower())
    if not match or match[2] not in units:
        raise ValueError("write a limit as flops=20M, params=500k or latency=2ms")
    return float(match[1]) * units[match[2]]


Count = Annotated[int, Field(ge=1, le=10**9)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0)]
Chance = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Text = Annotated[
    str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)
]


class Settings(BaseModel):
    """What the user asked for. None leaves a setting open; `Spec` has what it became."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    space: Text
    options: dict[str, Any] = {}  # the space's own
    size: Annotated[int, Field(ge=0, lt=SIZES)] | None = None
    shapes: bool | None = None
    weights: Annotated[tuple[Text, ...], BeforeValidator(_sources)] = ()
    preset: Literal["paper"] | None = None

    data: Text = "digits"
    image_size: Annotated[Count | tuple[Count, Count], BeforeValidator(_size)] | None = None
    validation: float | None = None
    group: str | None = None
    near_copies: bool = True
    skip_unreadable: bool = False
    max_train: Count | None = None
    split_seed: Seed = 0

    objectives: Names = ()
    limit: Annotated[dict[str, Positive], BeforeValidator(_limits)] = {}
    runtime: Literal["onnx", "torch"] = "onnx"
    latency_threads: Annotated[int, Field(ge=1, le=1024)] = 1
    normal: str | None = None
    recall: Annotated[float, BeforeValidator(_share), Field(gt=0, lt=1)] | None = None
    pictures: bool = True

    budget: Annotated[Positive, BeforeValidator(_seconds)] | None = None
    generations: Annotated[int, Field(ge=0, le=10**6)] | None = None
    evaluations: Count | None = None
    seed: Seed = 0
    algorithm: Literal["ga", "nsga2", "surrogate", "random"] | None = None
    population: Annotated[int, Field(ge=2, le=10_000)] | None = None
    tournament: Annotated[int, Field(ge=1, le=10_000)] | None = None
    p_c: Chance | None = None
    pb_c: Chance | None = None
    p_m: Chance | None = None
    pb_m: Chance | None = None

    fitness: str | None = None
    base_epochs: Positive | None = None
    candidate_epochs: Positive | None = None
    epochs: Annotated[float, Field(ge=0)] | None = None
    score_images: Count | None = None
    finalists: Count | None = None
    relay: bool | None = None
    rate: Positive | None = None
    batch: Annotated[int, Field(ge=2, le=65_536)] | None = None
    flip: bool | None = None
    shift: Annotated[float, Field(ge=0, le=0.5)] | None = None
    cutout: Chance | None = None
    zoom: Annotated[float, Field(ge=1, le=8)] | None = None
    lighting: Chance | None = None
    vertical_flip: bool | None = None
    exposure: Chance | None = None

    device: str = "auto"
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    scheduler: str | None = None
    stack: Annotated[int, Field(ge=1, le=1024)] = 1
    compile: bool = False

    trials: Count = 30
    seeds: Count = 2
    tuned: Names = ("p_c", "pb_m")

    def changed(self, **changes: Any) -> "Settings":
        return checked(Settings, self.model_dump() | changes)

    @property
    def fixed(self) -> tuple[str, ...]:
        """The counts of a plan that the user set, which a budget must leave as they are."""
        given = {
            "base_steps": self.base_epochs,
            "evaluations": self.generations if self.evaluations is None else self.evaluations,
            "candidate_steps": self.candidate_epochs,
            "score_images": self.score_images or self.preset,
            "finalists": self.finalists,
            "final_steps": self.epochs,
        }
        return tuple(name for name, value in given.items() if value is not None)

    def objectives_with(self, default_quality: str) -> Objectives:
        """The objectives, with the quality first whether or not the user named one."""
        names = list(dict.fromkeys(self.objectives))
        qualities = [name for name in names if name in QUALITIES] or [default_quality]
        if len(qualities) > 1:
            raise InputError(f"{' and '.join(qualities)} are both qualities: choose one objective")
        return Objectives(qualities[0], tuple(n for n in names if n not in QUALITIES), self.limit)


def checked(model: type[Model], values: Mapping[str, Any]) -> Model:
    """The values as a model, or one message on the first that is wrong."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            raise unknown("setting", name, {*model.model_fields, *Settings.model_fields}) from None
        cause = first["msg"].removeprefix("Value error, ")
        raise InputError(
            f"{name} can't be {values.get(name)!r}: {cause[0].lower()}{cause[1:]}"
        ) from None


def gather(
    config: str | Path | None, given: Mapping[str, Any], start: Mapping[str, Any] = {}
) -> Settings:
    """Settings from `start`, then a TOML file, then `given`. Other keys are the space's options."""
    values, options = dict(start), dict(start.get("options", {}))
    for layer in _read(Path(config)) if config else {}, given:
        for written, value in layer.items():
            name = written.strip().lower().replace("-", "_")
            if name == "options" and isinstance(value, Mapping):
                options |= value
            elif value is not None:
                (values if name in Settings.model_fields else options)[name] = value
    return checked(Settings, values | {"options": options})


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"can't read {path} ({error.strerror}): check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not TOML: {error}. Write lines such as budget = "10m"'
        ) from None
