"""Multiply-adds and parameters."""

import warnings
from contextlib import nullcontext
from typing import Any

from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

with warnings.catch_warnings(action="ignore"):  # thop imports distutils
    import thop

PRODUCTS = nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear


def count_params(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_flops(network: nn.Module, image: Tensor, modules_only: bool = False) -> int:
    """thop's multiply-adds for a batch of one image. thop leaves marks: pass a throwaway network.

    thop sees only the modules that it has rules for. Products that it misses, such as those of
    `F.conv2d` or attention, are added from torch's own counter. That takes most of the time, and
    `modules_only` promises that there are none.
    """
    seen: list[int] = []

    # thop's rules for the modules that matter, pinned because a fork installs under its name.
    def product(module: Any, inputs: Any, output: Tensor) -> None:
        seen.append(output.numel() * module.weight[0].numel())
        module.total_ops += seen[-1]

    def norm(module: Any, inputs: Any, output: Tensor) -> None:
        module.total_ops += output.numel() * (4 if module.affine else 2)

    rules = {nn.BatchNorm1d: norm, nn.BatchNorm2d: norm} | dict.fromkeys(PRODUCTS, product)
    leaves, counter = _Leaves(network.eval()), FlopCounterMode(display=False)
    with warnings.catch_warnings(action="ignore"), nullcontext() if modules_only else counter:
        counted = thop.profile(leaves, (image,), custom_ops=rules, verbose=False)[0]
    return round(counted) + max(0, counter.get_total_flops() // 2 - sum(seen))


class _Leaves(nn.Module):
    """Shows thop each leaf module once, since it miscounts one that has two parents."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.leaves = nn.ModuleList(
            m for m in network.modules() if not any(True for _ in m.children())
        )
        self.run = network.forward

    def forward(self, image: Tensor) -> Tensor:
        return self.run(image)
