"""The fast path: HDAM that never touches a bottleneck block's wide input.

A coefficient is one number a pixel, so it can scale the 1×1 convolution's narrow output in place
of its input. The MLP's first layer is linear, so it can run before the means, as a few more
channels of that same convolution.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mosearch.spaces import kernels
from mosearch.spaces.hdam.module import HDAM
from mosearch.spaces.hdam.network import HdamResnet, ResidualBlock


class FusedBlock(ResidualBlock):
    def attended(self, x: Tensor) -> Tensor:
        hdam = self.hdam
        assert hdam
        squeeze = hdam.squeeze
        filters = torch.cat([self.conv1.weight, squeeze.weight[:, :, None, None]])
        y, hidden = F.conv2d(x, filters).split([self.conv1.out_channels, squeeze.out_features], 1)
        with torch.autocast(x.device.type, enabled=False):
            local, whole = ((m + squeeze.bias).relu() for m in hdam.means(kernels.packed(hidden)))
            # A GPU's convolutions round to TF32, which would blur the coefficients.
            found = _difference(hdam, local, whole) if x.is_cpu else hdam.difference(local, whole)
            coefficients = found.unsqueeze(1) / math.log(hdam.expand.out_features)
        return _Scale.apply(y, hdam.excess(y, coefficients))


class _Scale(torch.autograd.Function):
    """x + x · excess, whose gradient takes half the passes that autograd's does."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, excess: Tensor) -> Tensor:
        ctx.save_for_backward(x, excess)
        return torch.addcmul(x, x, excess)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, excess = ctx.saved_tensors
        return torch.addcmul(grad, grad, excess), (grad * x).sum(1, keepdim=True)


def _difference(hdam: HDAM, local: Tensor, whole: Tensor) -> Tensor:
    """With logits z = W·h + b, the cross-entropy with g is logsumexp(z) − (g·W)·h − g·b."""
    weights = torch.cat([hdam.expand.weight, hdam.expand.bias[:, None]], 1)
    local = F.pad(local, (0, 1), value=1)
    expected = (local * (hdam.expand(whole).softmax(-1) @ weights)).sum(-1)
    return _LogSumExp.apply(local.permute(0, 3, 1, 2), weights[:, :, None, None]) - expected


class _LogSumExp(torch.autograd.Function):
    """logsumexp over a 1×1 convolution's channels, which beats so thin a matrix product."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, filters: Tensor) -> Tensor:
        logits = F.conv2d(hidden, filters).permute(0, 2, 3, 1)
        chances = logits.softmax(-1)
        ctx.save_for_backward(hidden, filters, chances.permute(0, 3, 1, 2))
        return logits.amax(-1) - chances.amax(-1).log()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        # The logits' gradient is chances · grad. Scaling the thin tensors by grad saves making it.
        hidden, filters, chances = ctx.saved_tensors
        for_hidden, for_filters, _ = torch.ops.aten.convolution_backward(
            chances, kernels.packed(hidden * grad[:, None]), filters, None,
            [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [True, True, False],
        )  # fmt: skip
        return for_hidden * grad[:, None], for_filters


def accelerate(network: HdamResnet) -> nn.Module:
    """Switch a network to the fast path, in place. Its weights and their names don't change."""
    for block in network.modules():
        if type(block) is ResidualBlock and block.hdam and block.conv1.kernel_size == (1, 1):
            block.__class__ = FusedBlock
    kernels.swap_in_kernels(network)
    return network
