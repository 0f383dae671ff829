"""Making a pretrained network quick and safe to fine-tune."""

from typing import Any

import torch
from torch import Tensor, nn


def freeze(network: nn.Module, share: float) -> None:
    """Fix the first share of the layers, and all depthwise filters.

    On a CPU a depthwise filter's gradient can take 50 times as long as its output.
    """
    layers = [m for m in network.modules() if isinstance(m, nn.Conv2d | nn.Linear)]
    first, reached = layers[int(share * (len(layers) - 1))], False
    for module in network.modules():
        reached |= module is first
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(reached and getattr(module, "groups", 1) == 1)


@torch.no_grad()
def adapt_norms(network: nn.Module, images: Tensor) -> None:
    """Give each trainable BN these images' statistics, and the weights that keep its output.

    Training on batch statistics then begins from the network that the probe was fitted to.
    """
    norms = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d) and trainable(m)]

    def adapt(norm: Any, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0].float(), (0, 2, 3))
        slope = norm.weight * (norm.running_var + norm.eps).rsqrt()
        norm.bias += slope * (mean - norm.running_mean)
        norm.weight.copy_(slope * (variance + norm.eps).sqrt())
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)

    if norms:
        network.eval()
        hooks = [norm.train().register_forward_pre_hook(adapt) for norm in norms]
        network(images)
        for hook in hooks:
            hook.remove()


def trainable(norm: nn.Module) -> bool:
    return all(parameter.requires_grad for parameter in norm.parameters())
