"""A network's layers, in the order that they run, and the memory that they take."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

FLOAT = 4  # bytes
LIVE = 4  # maps as large as the largest that exist at once in a pass


@dataclass(frozen=True)
class Layer:
    outputs: int
    products: int  # multiply-adds
    depthwise: bool
    in_place: bool


@dataclass(frozen=True)
class Memory:
    """Bytes for one image: at the peak of a pass, and of a training step."""

    peak: int
    training: int


@torch.no_grad()
def trace(network: nn.Module, shape: tuple[int, int, int]) -> list[Layer]:
    """Run a throwaway network on the CPU, on one blank image."""
    layers = []

    def note(module: Any, inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            weighted = isinstance(module, nn.Conv2d | nn.Linear)
            products = output.numel() * module.weight[0].numel() if weighted else 0
            depthwise = getattr(module, "groups", 1) > 1
            in_place = any(output is each for each in inputs)
            layers.append(Layer(output.numel(), products, depthwise, in_place))

    with ExitStack() as hooks:
        for module in network.eval().modules():
            if next(module.children(), None) is None or module._parameters:
                hooks.enter_context(module.register_forward_hook(note))
        network(torch.zeros(1, *shape).permute(0, 3, 1, 2))
    return layers


def memory(network: nn.Module, shape: tuple[int, int, int]) -> Memory:
    layers = trace(network, shape)
    sizes = [math.prod(shape), *(layer.outputs for layer in layers if not layer.in_place)]
    peak = FLOAT * LIVE * max(sizes)
    # A step keeps each map, and about as much again in concatenations and sums.
    return Memory(peak, peak + 2 * FLOAT * sum(sizes))
