"""The heuristic difference attention module (Xue and Yuan), for any CNN.

Departures from the paper: the coefficient is divided by ln C, its value for a uniform embedding,
so that the module starts as the identity; and the MLP's hidden width, which the paper omits, is 4.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class HDAM(nn.Module):
    """Scales each patch of a map by how much its embedding differs from the whole map's.

    Args:
        channels: The map's channels.
        share: A patch's side as a share of the map's, rounded up to whole pixels. Where patches
            don't divide the map, those at the bottom and right are smaller.
        hidden: The MLP's hidden width.
    """

    def __init__(self, channels: int, share: float = 1 / 4, hidden: int = 4) -> None:
        super().__init__()
        if channels < 2 or not 0 < share <= 1:
            raise ValueError("HDAM needs at least 2 channels, and a share above 0 and up to 1")
        self.share = share
        self.squeeze = nn.Linear(channels, hidden)
        self.expand = nn.Linear(hidden, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.recalibrate(x, self.coefficients(x))

    def patch(self, height: int, width: int) -> tuple[int, int]:
        return math.ceil(int(height) * self.share), math.ceil(int(width) * self.share)

    def coefficients(self, x: Tensor) -> Tensor:
        """One for each patch, N×1×rows×columns, in float32 at least (Eq. 1 to 3)."""
        # Coefficients differ by far less than bfloat16 can tell apart.
        with torch.autocast(x.device.type, enabled=False):
            local, whole = (self.squeeze(m).relu() for m in self.means(x))
            return self.difference(local, whole).unsqueeze(1) / math.log(self.expand.out_features)

    def means(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 1: the patches' means, N×rows×columns×C, and the map's, N×1×1×C."""
        x = x.to(self.squeeze.weight.dtype)
        patch = self.patch(*x.shape[2:])
        local = x if patch == (1, 1) else F.avg_pool2d(x, patch, ceil_mode=True)
        return local.permute(0, 2, 3, 1), x.mean((2, 3))[:, None, None]

    def difference(self, local: Tensor, whole: Tensor) -> Tensor:
        """Eq. 2 and 3, from the MLP's hidden layer on."""
        return -(self.expand(whole).softmax(-1) * self.expand(local).log_softmax(-1)).sum(-1)

    def recalibrate(self, x: Tensor, coefficients: Tensor) -> Tensor:
        """Eq. 4, as x + x · (c − 1): bfloat16 keeps a small c − 1, but would round c to 1."""
        return torch.addcmul(x, x, self.excess(x, coefficients))

    def excess(self, x: Tensor, coefficients: Tensor) -> Tensor:
        """c − 1 for each of the map's pixels."""
        height, width = x.shape[2:]
        rows, columns = self.patch(height, width)
        excess = (coefficients - 1)[:, :, :, None, :, None].expand(-1, -1, -1, rows, -1, columns)
        return excess.flatten(4).flatten(2, 3)[:, :, :height, :width].to(x.dtype)
