"""A timm network and its published weights: where they come from, and how they are loaded."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import xxhash
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from mosearch import hub
from mosearch.errors import InputError
from mosearch.weights import load_weights

Size = tuple[int, int]


class Backbone(BaseModel):
    """All that makes its networks again, with no download."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    source: str  # a Hugging Face name, or a file
    revision: str
    licence: str
    architecture: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    sized: bool = False  # it is built for one input size, as a transformer is
    sizes: tuple[Size, ...] = ()
    taps: tuple[str, ...] = ()  # modules whose outputs a head may read; "" is the network's own

    def weights(self) -> dict[str, Tensor]:
        pinned = None if hub.is_file(self.source) else self.revision
        return load_weights(hub.locate(self.source, revision=pinned))

    def loaded(self, weights: dict[str, Tensor], channels: int, size: Size | None) -> nn.Module:
        """The network with all these weights. timm would pass over some that don't fit."""
        with suppress(RuntimeError):
            model: Any = create(self.architecture, channels, size, weights)
            heads = model.pretrained_cfg["classifier"]
            own = {name for name, _ in model.named_parameters()}
            spare = weights.keys() - model.state_dict().keys() - dict(model.named_buffers()).keys()
            if own <= weights.keys() and all(name.startswith(heads) for name in spare):
                return model
        raise InputError(f"{self.source} doesn't hold the weights of timm's {self.architecture}")


def describe(name: str) -> Backbone:
    """The backbone of a timm name, a Hugging Face name or a safetensors file."""
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    known = _registered(Path(name).stem if hub.is_file(name) else name.removeprefix("timm/"))
    if not hub.is_file(name) and "/" not in name:
        if not known or not known.get("hf_hub_id"):
            raise InputError(f"timm has no weights called {name}: see timm.list_pretrained()")
        name = known["hf_hub_id"]
    path = hub.locate(name)
    config = known or _configured(name)
    revision = path.parent.name
    if hub.is_file(name):
        revision = f"xxh3-{xxhash.xxh3_64_hexdigest(path.read_bytes())}"
    return Backbone(
        source=name,
        revision=revision,
        licence=config.get("license") or "unknown",
        architecture=config["architecture"],
        mean=tuple(255 * value for value in config["mean"]),
        std=tuple(255 * value for value in config["std"]),
        sized=bool(config.get("fixed_input_size")),
        sizes=(tuple(config["input_size"][1:]),),
    )


def create(
    architecture: str, channels: int, size: Size | None, weights: dict[str, Tensor] | None = None
) -> nn.Module:
    """The network without its classifier. timm fits the weights to the channels and the size."""
    logging.getLogger("timm").setLevel(logging.ERROR)
    how: dict[str, Any] = {"img_size": size} if size else {}
    if weights:
        how |= {"pretrained": True, "pretrained_cfg_overlay": {"state_dict": dict(weights)}}
    return timm.create_model(architecture, num_classes=0, in_chans=channels, **how).eval()


def _registered(name: str) -> dict[str, Any] | None:
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # an unknown tag
        return None
    return config.to_dict() if config else None


def _configured(name: str) -> dict[str, Any]:
    """From the config.json that timm publishes beside its weights."""
    beside = Path(name).with_name("config.json")
    path = beside if hub.is_file(name) else hub.locate(name, "config.json")
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError):
        config = {}
    if not isinstance(config, dict) or not (known := _registered(config.get("architecture", ""))):
        raise InputError(
            f"can't tell which timm network {name} is for: name the file after it, such as "
            "resnet18.a1_in1k.safetensors, or put its config.json beside it"
        )
    return known | {"license": None} | config.get("pretrained_cfg", {})
