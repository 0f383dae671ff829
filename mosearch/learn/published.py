"""Published ImageNet weights, by Hugging Face name or from a file."""

import json
import re
from contextlib import suppress
from pathlib import Path

from mosearch.errors import InputError
from mosearch.learn.weights import Weights, load_weights

MEAN = tuple(255 * value for value in (0.485, 0.456, 0.406))
STD = tuple(255 * value for value in (0.229, 0.224, 0.225))
SIDE = 224
PLAIN = re.compile(r"(tv_)?(resnet|densenet)\d+")


def fetch(name: str) -> Weights:
    path = Path(name).expanduser()
    if path.suffix in (".pt", ".pth", ".bin"):
        raise InputError(f"{name} is a pickle, which could run code: give a .safetensors file")
    if not path.is_file() and path.suffix != ".safetensors":
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(name, "model.safetensors"))
        except Exception as error:  # the hub's and its HTTP client's errors share no base
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"{name} is not a file, and can't be fetched from Hugging Face ({cause}): check "
                "the name and the connection, or give a .safetensors file"
            ) from None
        with suppress(Exception):  # it lands beside the weights; not every repository has one
            hf_hub_download(name, "config.json")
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
