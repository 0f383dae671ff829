"""The fast path: a fixed BN rides on its convolution, and means stay channels-last."""

from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import BatchNormAct2d
from torch import Tensor, fx, nn


class FoldingConv(nn.Conv2d):
    norms: tuple[Any]  # in a tuple, or it would be registered twice

    def forward(self, x: Tensor) -> Tensor:
        (norm,) = self.norms
        if norm.training:
            return super().forward(x)
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        shift = norm.bias - (norm.running_mean - (0 if self.bias is None else self.bias)) * scale
        return self._conv_forward(x, self.weight * scale[:, None, None, None], shift)


class FoldedNorm(nn.BatchNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if self.training else x


class FoldedNormAct(BatchNormAct2d):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if self.training else self.act(x)


FOLDED: dict[type, Any] = {nn.BatchNorm2d: FoldedNorm, BatchNormAct2d: FoldedNormAct}


class _Mean(torch.autograd.Function):
    """torch's own gradient is channels-first, and slows every layer before it severalfold."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.size = x.shape[2:]
        return F.adaptive_avg_pool2d(x, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        spread = (grad / ctx.size.numel()).expand(-1, -1, *ctx.size)
        return spread.contiguous(memory_format=torch.channels_last)


class Mean(nn.AdaptiveAvgPool2d):
    def forward(self, x: Tensor) -> Tensor:
        return spatial_mean(x)


def spatial_mean(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return _Mean.apply(x)


def accelerate(network: Any) -> nn.Module:
    """Switch a network to the fast path, in place. Its weights and their names don't change."""
    features = network.features
    for module in features.modules():
        if type(module) is nn.AdaptiveAvgPool2d and module.output_size == 1:
            module.__class__ = Mean
    if not isinstance(features, fx.GraphModule):
        return network
    for node in features.graph.nodes:
        if (node.target, node.args[1:], node.kwargs) == ("mean", ((2, 3),), {"keepdim": True}):
            node.op, node.target = "call_function", spatial_mean
        elif node.op == "call_module" and [user.op for user in node.users] == ["call_module"]:
            conv, norm = (features.get_submodule(n.target) for n in (node, *node.users))
            if type(conv) is nn.Conv2d and type(norm) in FOLDED and norm.affine:
                conv.__class__, norm.__class__ = FoldingConv, FOLDED[type(norm)]
                conv.norms = (norm,)  # type: ignore[assignment]
    features.recompile()
    return network.to(memory_format=torch.channels_last)
