"""From images and a compute budget to a Pareto front of trained classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mosearch.api import evaluate, export, load, predict, report, resume, search, train, tune
    from mosearch.errors import InputError
    from mosearch.runs import Run
    from mosearch.spaces.hdam.module import HDAM

__all__ = [
    "HDAM",
    "InputError",
    "Run",
    "evaluate",
    "export",
    "load",
    "predict",
    "report",
    "resume",
    "search",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `mosearch --help` loads nothing heavy.
    if name not in __all__:
        raise AttributeError(f"module 'mosearch' has no attribute {name!r}")
    return getattr(
        import_module("mosearch.spaces.hdam.module" if name == "HDAM" else "mosearch.api"), name
    )
