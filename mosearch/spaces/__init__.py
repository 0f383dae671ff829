"""The search spaces, found by name. No code outside this package tells them apart."""

from importlib import import_module
from pathlib import Path

from mosearch.config import checked
from mosearch.errors import InputError, unknown
from mosearch.family import Family, NamedModel, SpaceConfig
from mosearch.space import NetworkSpace
from mosearch.spec import SpaceSpec

BUILT_IN = ("transfer", "gadnet", "hdam")


def is_table(space: str) -> bool:
    return Path(space).suffix.lower() in (".csv", ".tsv")


def is_file(space: str) -> bool:
    return is_table(space) or Path(space).suffix.lower() == ".py"


def family(space: str) -> Family:
    """The family of a built-in name, or of a user's Python file."""
    if space in BUILT_IN:
        return import_module(f"mosearch.spaces.{space}").FAMILY
    if is_table(space):
        raise InputError(f"{space} is a table, which has no networks to train or run")
    if not is_file(space):
        raise unknown("space", space, [*BUILT_IN, "FILE.py", "TABLE.csv"])
    return import_module("mosearch.spaces.custom").family(Path(space))


def make(spec: SpaceSpec, shape: tuple[int, int, int], classes: int) -> NetworkSpace:
    """The space for images of this shape."""
    made, config = family(spec.name), SpaceConfig(shape, classes, spec.shapes, spec.size, spec.side)
    return made.make(config, checked(made.options, spec.options))


def named_models() -> dict[str, tuple[str, NamedModel]]:
    """Each paper's models by name, with the space that builds them."""
    return {n: (space, model) for space in BUILT_IN for n, model in family(space).models.items()}
