"""Multiply-adds and parameters."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

with warnings.catch_warnings(action="ignore"):  # thop imports distutils
    from thop.profile import register_hooks as thop_rules

PRODUCTS = nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear
TRANSPOSED = nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d


def count_params(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_flops(network: nn.Module, image: Tensor, modules_only: bool = False) -> int:
    """thop's multiply-adds for a batch of one image. thop leaves marks: pass a throwaway network.

    A module counts by the rule of its nearest base class. Products that no rule sees, such as
    those of `F.conv2d` or attention, are added from torch's own counter. That takes most of the
    time, and `modules_only` promises that there are none.
    """
    seen: list[int] = []

    # thop's rules for the modules that matter, pinned because a fork installs under its name.
    def product(module: Any, inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            seen.append(output.numel() * module.weight[0].numel())
            module.total_ops += seen[-1]

    def norm(module: Any, inputs: Any, output: Any) -> None:
        module.total_ops += inputs[0].numel() * (4 if module.affine else 2)

    rules: dict[type, Callable | None] = thop_rules | dict.fromkeys(PRODUCTS, product)
    rules |= {nn.BatchNorm1d: norm, nn.BatchNorm2d: norm}
    rules |= dict.fromkeys((nn.Sequential, *TRANSPOSED))  # counted by their parts, and by torch
    counter = FlopCounterMode(display=False)
    ruled: list[Any] = []
    # Not thop.profile: it matches exact types, and miscounts a module that has two parents.
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), ExitStack() as stack:
        for module in network.eval().modules():
            if rule := next((rules[kind] for kind in type(module).__mro__ if kind in rules), None):
                module.total_ops = torch.zeros(1, dtype=torch.float64)
                ruled.append(module)
                stack.enter_context(module.register_forward_hook(rule))
        if not modules_only:
            stack.enter_context(counter)
        network(image)
    counted = sum(float(module.total_ops) for module in ruled)
    return round(counted) + max(0, counter.get_total_flops() // 2 - sum(seen))
