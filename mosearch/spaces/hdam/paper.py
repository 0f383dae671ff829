"""The HDAM paper's protocol and models. docs/papers.md gives our readings."""

from mosearch.family import NamedModel, Paper
from mosearch.recipe import Recipe

GA = {
    "tournament": 2,
    "p_c": 0.9,
    "pb_c": 0.5,
    "p_m": 0.2,
    "pb_m": 1 / 16,
    "at_least_one": True,
    "elitist": True,
}
SGD = Recipe(
    "sgd", rate=0.1, batch=128, schedule=((50 / 250, 0.1), (80 / 250, 0.01), (120 / 250, 0.008)),
    decay=5e-4, nesterov=False, smoothing=0, shift=1 / 8, blank_edges=True, cutout=0.5,
    epochs=250, keep_best=True,
)  # fmt: skip
RESNET_50 = {"width": 64, "depths": (3, 4, 6, 3)}
RESNET_101 = {"width": 64, "depths": (3, 4, 23, 3)}

PROTOCOL = Paper(
    settings={"fitness": "scratch", "generations": 20},
    options=RESNET_50,
    candidate=SGD,
    final=lambda data: SGD,
)

MODELS = {
    # The paper gives no genome. This is the winner of our own search, in results/papers.md.
    "hdam-resnet50": NamedModel(RESNET_50, "4003021112230201"),
    "resnet50": NamedModel(RESNET_50 | {"attention": "none"}, "off"),
    "se-resnet50": NamedModel(RESNET_50 | {"attention": "se"}, "off"),
    "se-resnet101": NamedModel(RESNET_101 | {"attention": "se"}, "off"),
    "cbam-resnet50": NamedModel(RESNET_50 | {"attention": "cbam"}, "off"),
    "cbam-resnet101": NamedModel(RESNET_101 | {"attention": "cbam"}, "off"),
}
