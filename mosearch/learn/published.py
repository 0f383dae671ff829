"""Published ImageNet weights, by Hugging Face name or from a file."""

import json
import re
from contextlib import suppress
from pathlib import Path

from mosearch import hub
from mosearch.errors import InputError
from mosearch.weights import Weights, load_weights

MEAN = tuple(255 * value for value in (0.485, 0.456, 0.406))
STD = tuple(255 * value for value in (0.229, 0.224, 0.225))
SIDE = 224
PLAIN = re.compile(r"(tv_)?(resnet|densenet)\d+")


def fetch(name: str) -> Weights:
    path = hub.locate(name)
    if not hub.is_file(name):
        with suppress(InputError):  # it lands beside the weights; not every repository has one
            hub.locate(name, "config.json")
    _check_architecture(name, path)
    return load_weights(path)


def _check_architecture(name: str, path: Path) -> None:
    """Some variants, such as resnetblur50, have a plain network's tensors: timm's config tells."""
    try:
        architecture = str(json.loads(path.with_name("config.json").read_bytes())["architecture"])
    except (OSError, ValueError, LookupError, TypeError):
        return
    if not PLAIN.fullmatch(architecture):
        raise InputError(
            f"{name} is a {architecture}, by its config.json: hdam starts from a plain ResNet, "
            "and gadnet from DenseNet-121. `mosearch transfer` takes other backbones"
        )
