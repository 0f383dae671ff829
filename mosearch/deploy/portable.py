"""Twins of some modules, with the same results from operators that every runtime has.

None computes a shape as it runs: OpenCV would do that once, for a batch of one.
"""

import copy
import math
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mosearch.learn.batches import Normalise
from mosearch.spaces.hdam.module import HDAM


class _Normalise(Normalise):
    def forward(self, pixels: Tensor) -> Tensor:
        images = pixels.permute(0, 3, 1, 2).float()
        return images * self.scale.view(1, -1, 1, 1) + self.offset.view(1, -1, 1, 1)


class _Upsample(nn.Upsample):
    def forward(self, x: Tensor) -> Tensor:
        if self.size is None or self.mode != "bilinear" or self.align_corners:
            return super().forward(x)
        sides, sizes = np.array([int(side) for side in x.shape[2:]]), np.array(self.size)
        # The least float32 factors whose products with the sides, rounded down, are the sizes.
        scales = (sizes / sides).astype(np.float32)
        scales = np.where(scales * sides < sizes, np.nextafter(scales, np.inf), scales)
        return F.interpolate(x, scale_factor=scales.tolist(), mode="bilinear")


class _HDAM(HDAM):
    """All in N×C×H×W: LiteRT can't convert a linear layer on a map."""

    def forward(self, x: Tensor) -> Tensor:
        patch = self.patch(*x.shape[2:])
        local = x if patch == (1, 1) else F.avg_pool2d(x, patch, ceil_mode=True)
        local, whole = self._embedded(local), self._embedded(F.adaptive_avg_pool2d(x, 1))
        difference = (whole.softmax(1) * local.log_softmax(1)).sum(1, keepdim=True)
        coefficients = difference * (-1 / math.log(self.expand.out_features))
        for axis, side in enumerate(patch, 2):
            if side > 1:
                patches = torch.tensor([pixel // side for pixel in range(int(x.shape[axis]))])
                coefficients = coefficients.index_select(axis, patches)
        return x * coefficients

    def _embedded(self, means: Tensor) -> Tensor:
        hidden = F.conv2d(means, self.squeeze.weight[..., None, None], self.squeeze.bias).relu()
        return F.conv2d(hidden, self.expand.weight[..., None, None], self.expand.bias)


TWINS: dict[type, type] = {Normalise: _Normalise, nn.Upsample: _Upsample, HDAM: _HDAM}


def portable(module: nn.Module) -> nn.Module:
    """A copy that shares the module's weights."""
    twin = copy.deepcopy(module, {id(t): t for t in chain(module.parameters(), module.buffers())})
    for part in twin.modules():
        part.__class__ = TWINS.get(type(part), type(part))
    return twin
