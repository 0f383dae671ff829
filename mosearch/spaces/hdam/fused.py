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
from mosearch.spaces.hdam.network import HdamResnet, ResidualBlock


class FusedBlock(ResidualBlock):
    def attended(self, x: Tensor) -> Tensor:
        hdam = self.hdam
        assert hdam
        squeeze, expand = hdam.squeeze, hdam.expand
        filters = torch.cat([self.conv1.weight, squeeze.weight[:, :, None, None]])
        y, hidden = kernels.split(
            F.conv2d(x, filters), [self.conv1.out_channels, squeeze.out_features]
        )
        with torch.autocast(x.device.type, enabled=False):
            local, whole = ((m + squeeze.bias).relu() for m in hdam.means(hidden))
            # With logits z = W·h + b, the cross-entropy is logsumexp(z) − (g·W)·h − g·b.
            weights = torch.cat([expand.weight, expand.bias[:, None]], 1)
            local = F.pad(local, (0, 1), value=1)
            expected = (local * (expand(whole).softmax(-1) @ weights)).sum(-1)
            totals = _LogSumExp.apply(local.flatten(0, 2), weights).view_as(expected)
            coefficients = (totals - expected).unsqueeze(1) / math.log(len(weights))
        return hdam.recalibrate(y, coefficients)


class _LogSumExp(torch.autograd.Function):
    """logsumexp(rows · weightsᵀ), whose gradient needs no second tensor as large as the logits."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weights: Tensor) -> Tensor:
        logits = rows @ weights.T
        top = logits.amax(1, keepdim=True)
        terms = logits.sub_(top).exp_()
        totals = terms.sum(1)
        ctx.save_for_backward(rows, weights, terms, totals)
        return totals.log() + top[:, 0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        rows, weights, terms, totals = ctx.saved_tensors
        grad = (grad / totals)[:, None]
        return (terms @ weights) * grad, ((rows * grad).T @ terms).T


def accelerate(network: HdamResnet) -> nn.Module:
    """Switch a network to the fast path, in place. Its weights and their names don't change."""
    for block in network.modules():
        if type(block) is ResidualBlock and block.hdam and block.conv1.kernel_size == (1, 1):
            block.__class__ = FusedBlock
    kernels.swap_in_kernels(network)
    return network
