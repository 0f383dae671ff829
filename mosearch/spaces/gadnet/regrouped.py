"""The fast path: a dense block that never concatenates a layer's input.

A layer's first convolution is linear in its sources, and every reader sees the same tensor. So
one wide convolution takes the block's input to all its layers; then, recursively, one takes
the first half of the layers to the second half. Missing connections become zeros in the weights.
"""

from functools import lru_cache
from itertools import islice
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mosearch.spaces import kernels
from mosearch.spaces.gadnet.network import PRE_ACTIVATED, Block, DenseBlock, Gadnet


class JoinedBlock(DenseBlock):
    """For layers that can't be regrouped, because each normalises its own input."""

    join = staticmethod(kernels.join)


class RegroupedBlock(DenseBlock):
    def forward(self, x: Tensor) -> Tensor:
        if not self.layers:
            return x
        weights = self._dense_weights()
        sums = F.conv2d(x, weights[:, : self.block.inputs], padding=weights.shape[-1] // 2)
        return kernels.join([x, *self._solve(0, len(self.layers), sums, weights)])

    def _solve(self, first: int, stop: int, sums: Tensor, weights: Tensor) -> list[Tensor]:
        """The outputs of layers `first` to `stop`, given what earlier sources add to them."""
        if stop - first == 1:
            for module in islice(self.layers[first].children(), 1, None):
                sums = module(sums)
            return [sums]
        inputs, growth, middle = self.block.inputs, self.block.growth, (first + stop) // 2
        early, late = kernels.split(sums, [(middle - first) * growth, (stop - middle) * growth])
        outputs = self._solve(first, middle, early, weights)
        readers = weights[middle * growth : stop * growth]
        across = readers[:, inputs + first * growth : inputs + middle * growth]
        late = late + F.conv2d(kernels.join(outputs), across, padding=weights.shape[-1] // 2)
        return outputs + self._solve(middle, stop, late, weights)

    def _dense_weights(self) -> Tensor:
        """All layers' filters over all the block's channels: (layers · growth, channels, k, k)."""
        layers: Any = self.layers
        filters = torch.cat([layer.conv.weight for layer in layers], 1)
        growth, _, *kernel = filters.shape
        count, channels = len(layers), sum(self.block.widths)
        dense = filters.new_zeros(growth, count * channels, *kernel)
        dense = dense.index_copy(1, _slots(self.block, filters.device), filters)
        return dense.unflatten(1, (count, channels)).transpose(0, 1).flatten(0, 1)


@lru_cache(maxsize=64)
def _slots(block: Block, device: torch.device) -> Tensor:
    channels = sum(block.widths)
    slots = [n * channels + c for n, reads in enumerate(block.layers) for c in block.columns(reads)]
    return torch.tensor(slots, device=device)


def accelerate(network: Gadnet) -> nn.Module:
    """Switch a network to the fast path, in place. Its weights and their names don't change."""
    fast = JoinedBlock if network.architecture.kind in PRE_ACTIVATED else RegroupedBlock
    for block in network.blocks:
        block.__class__ = fast
    kernels.swap_in_kernels(network)
    return network
