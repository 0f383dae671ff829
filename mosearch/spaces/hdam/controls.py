"""The attention modules that the paper compares with. Both act on a block's residual."""

import torch
from torch import Tensor, nn


def _mlp(channels: int) -> nn.Module:
    hidden = max(1, channels // 16)
    return nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))


class SqueezeExcitation(nn.Module):
    """Hu et al. 2018."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = _mlp(channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.mlp(x.mean((2, 3))).sigmoid()[:, :, None, None]


class Cbam(nn.Module):
    """Woo et al. 2018: channel attention, then spatial attention."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = _mlp(channels)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gates = self.mlp(x.mean((2, 3))) + self.mlp(x.amax((2, 3)))
        x = x * gates.sigmoid()[:, :, None, None]
        return x * self.spatial(torch.stack([x.mean(1), x.amax(1)], 1)).sigmoid()
