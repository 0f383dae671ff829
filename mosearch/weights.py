"""Tensors by name, to and from safetensors files."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from mosearch.errors import InputError
from mosearch.files import write_atomically

Weights = dict[str, Tensor]


def snapshot(source: nn.Module | Mapping[str, Tensor]) -> Weights:
    """A copy on the CPU that shares no memory, even between tied weights."""
    tensors = source.state_dict() if isinstance(source, nn.Module) else source
    return {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}


def save_weights(path: Path, weights: Mapping[str, Tensor]) -> None:
    write_atomically(path, safetensors.torch.save(snapshot(weights)))


def load_weights(path: Path) -> Weights:
    try:
        return safetensors.torch.load(path.read_bytes())
    except (SafetensorError, OSError) as error:
        raise InputError(f"can't read the weights in {path} ({error}): restore the file") from None


def intact_weights(path: Path) -> Weights | None:
    """Weights that can be made again, so that their loss or damage only costs time."""
    try:
        return load_weights(path)
    except InputError:
        return None


def load_matching(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Load the weights that the network has a place for, and leave the rest of it as it is."""
    own = network.state_dict()
    fitting = {k: t for k, t in weights.items() if k in own and own[k].shape == t.shape}
    network.load_state_dict(own | fitting)
