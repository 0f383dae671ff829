"""The GADNet paper's protocol and models. docs/papers.md gives our readings."""

from dataclasses import replace
from typing import Any

from mosearch.family import NamedModel, Paper
from mosearch.recipe import Recipe
from mosearch.spaces.gadnet import table2

SGD = Recipe(
    "sgd", rate=0.1, batch=64, schedule=((0.5, 0.1), (0.75, 0.01)), decay=1e-4, smoothing=0,
    shift=1 / 8, blank_edges=True, epochs=300,
)  # fmt: skip
ADAM = replace(SGD, optimizer="adam", rate=0.01, decay=0)


def final_recipe(data: str) -> Recipe:
    """§4.6.5, and §4.2 for MNIST."""
    plain = replace(SGD, flip=False, shift=0)
    if data.startswith("svhn"):
        return replace(plain, epochs=40, keep_best=True)
    if data == "mnist":
        return replace(plain, epochs=20, schedule=((0.25, 0.1), (0.5, 0.01), (0.75, 0.001)))
    if data.startswith("imagenet"):
        steps = (1 / 3, 0.1), (2 / 3, 0.01)
        return replace(
            SGD, batch=256, epochs=90, schedule=steps, shift=0, zoom=480 / 256, lighting=0.1
        )
    return SGD


PROTOCOL = Paper(
    settings={"fitness": "baseline", "generations": 30},
    options={"layers": 10, "growth": 4, "stem": 32, "stride": 1},
    base=ADAM,
    candidate=replace(ADAM, rate=0.001, schedule=(), epochs=30),
    final=final_recipe,
    final_options=lambda data: {"dropout": 0.2} if data.startswith("svhn") else {},
)


def _models() -> dict[str, NamedModel]:
    cifar = {"layers": (10, 10, 10), "stem": 32, "stride": 1}
    ext = cifar | {"kind": "bc", "growth": 32, "path_dropout": 0.2, "auxiliary": True}
    imagenet = {"stem": 64, "stride": "imagenet", "growth": (32, 32, 64, 128)}
    variants: dict[str, dict[str, Any]] = {
        "4": cifar | {"growth": 4},
        "12": cifar | {"growth": 12},
        "32": cifar | {"growth": 32},
        "bc": cifar | {"kind": "bc", "growth": 32},
        "ext": ext,
        "ext+": ext | {"growth": 40, "layers": (10, 10, 20)},
        "expand": imagenet | {"kind": "bc", "layers": (6, 10, 10, 10)},
        "mobile": imagenet | {"kind": "mobile", "layers": (6, 5, 5, 5)},
    }
    models = {}
    for name, options in variants.items():
        recipe = {"cutout": 0.5} if options.get("auxiliary") else {}
        models[f"gadnet-{name}"] = NamedModel(options, table2.genome(options["layers"]), recipe)
        models[f"gadnet-{name}-dense"] = NamedModel(options, "dense", recipe)
    return models


MODELS = _models()
