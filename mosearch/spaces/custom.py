"""A search space that a user wrote: a Python file with `GENES` and `build`."""

import copy
import hashlib
import inspect
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from mosearch.errors import InputError
from mosearch.family import Family, Options, SpaceConfig
from mosearch.space import Gene, Genome, NetworkSpace

SIGNATURE = "def build(genes, shape, classes)"


class CustomSpace(NetworkSpace):
    """Holds the file's text, not its objects, so that it can be sent to a worker."""

    def __init__(self, source: bytes, filename: str, config: SpaceConfig) -> None:
        self.code, self.filename, self.config = source, filename, config
        names = _executed(source, filename)
        super().__init__(_genes(names.get("GENES"), filename))
        try:
            inspect.signature(names.get("build")).bind(1, 2, 3)  # type: ignore[arg-type]
        except TypeError:
            raise InputError(f"{filename} needs a function `{SIGNATURE}`") from None
        self.baseline, self.largest = (
            self._genome(names.get(k), k) for k in ("BASELINE", "LARGEST")
        )
        self._needs_contiguous: dict[Genome, bool] = {}
        self.description = f"{Path(filename).name}; {len(self.genes)} genes"

    def _genome(self, values: Mapping[str, Any] | None, source: str) -> Genome | None:
        try:
            return (
                None
                if values is None
                else tuple(g.choices.index(values[g.name]) for g in self.genes)
            )
        except (KeyError, ValueError, TypeError):
            raise InputError(
                f"{source} in {self.filename} must give one of its choices for each gene"
            ) from None

    def repair(self, genome: Genome) -> Genome:
        repair = _executed(self.code, self.filename).get("repair")
        return (repair and self._genome(repair(self.values(genome)) or {}, "repair")) or genome

    def build(self, genome: Genome) -> nn.Module:
        height, width, channels = self.config.shape
        build = _executed(self.code, self.filename)["build"]
        network = build(self.values(genome), (channels, height, width), self.config.classes)
        if not isinstance(network, nn.Module):
            raise InputError(f"build in {self.filename} must return an nn.Module, not {network!r}")
        if any(map(nn.parameter.is_lazy, network.parameters())):
            network.eval()(torch.zeros(2, channels, height, width))
            network.train()
        if genome not in self._needs_contiguous:
            self._needs_contiguous[genome] = _fails_on_channels_last(network, self.config.shape)
        if self._needs_contiguous[genome]:
            network.register_forward_pre_hook(_channels_first)
        return network


def family(path: Path) -> Family:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {path} ({error.strerror}): check the path") from None

    def make(config: SpaceConfig, options: Options) -> NetworkSpace:
        return CustomSpace(source, str(path), config)

    return Family(make)


def _fails_on_channels_last(network: nn.Module, shape: tuple[int, int, int]) -> bool:
    """Our images are channels-last, which is faster, and on which `Tensor.view` can fail."""
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        try:
            trial = copy.deepcopy(network)  # training mode moves BN's statistics
            for training in False, True:
                trial.train(training)(torch.zeros(2, *shape).permute(0, 3, 1, 2))
        except Exception:  # any other fault shows again in use, where it is reported
            return True
    return False


def _channels_first(network: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0].clone(memory_format=torch.contiguous_format)


@cache
def _executed(source: bytes, filename: str) -> dict[str, Any]:
    name = f"mosearch_space_{hashlib.sha256(source).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)  # dataclasses look their module up
    module.__file__ = filename
    exec(compile(source, filename, "exec"), vars(module))
    return vars(module)


def _genes(declared: object, filename: str) -> list[Gene]:
    if not isinstance(declared, Mapping) or not declared:
        raise InputError(f'{filename} needs its genes, such as GENES = {{"width": [16, 32, 64]}}')
    genes = []
    for name, choices in declared.items():
        if isinstance(choices, str) or not isinstance(choices, Sequence) or not choices:
            raise InputError(f"gene {name!r} in {filename} needs a list of choices")
        numeric = all(isinstance(choice, int | float) for choice in choices)
        genes.append(Gene(name, tuple(choices), numeric and list(choices) == sorted(choices)))
    return genes
