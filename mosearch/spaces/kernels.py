"""Exact stand-ins for torch operations that are slow on a CPU's channels-last maps."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LANES = 64  # channels that a row needs to fill the vector units
NARROW = frozenset(range(1, 32)) - {16}
SMALL = 1 << 14  # elements below which a call costs more than its arithmetic


def packed(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def join(maps: list[Tensor]) -> Tensor:
    """`torch.cat` over channels, whose gradients come back packed rather than as strided views."""
    return _Join.apply(*maps) if len(maps) > 1 else maps[0]


def split(x: Tensor, widths: list[int]) -> list[Tensor]:
    return [packed(part) for part in x.split(widths, 1)]


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *maps: Tensor) -> Tensor:
        ctx.widths = [m.shape[1] for m in maps]
        return torch.cat(maps, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        return tuple(split(grad, ctx.widths))


class Halving(nn.AvgPool2d):
    """The 2×2 mean pool as a depthwise convolution, with a plain enlargement as its gradient."""

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.shape[2] % 2 or x.shape[3] % 2 or x.numel() < SMALL:
            return super().forward(x)
        return _Halve.apply(x)


class _Halve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        channels = x.shape[1]
        return F.conv2d(x, x.new_full((channels, 1, 2, 2), 0.25), stride=2, groups=channels)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return F.interpolate(packed(grad * 0.25), scale_factor=2)


class NarrowNorm(nn.BatchNorm2d):
    """BN over few channels, computed on rows of several pixels side by side."""

    def forward(self, x: Tensor) -> Tensor:
        channels = x.shape[1]
        pixels = 1 << (LANES // channels).bit_length() - 1
        if not x.is_cpu or x.numel() < 4 * SMALL or x.numel() % (pixels * channels):
            return super().forward(x)
        assert self.running_mean is not None and self.running_var is not None
        last = x.permute(0, 2, 3, 1)
        rows = last.reshape(-1, pixels * channels)
        if not self.training:
            slots = self.running_mean, self.running_var, self.weight, self.bias
            mean, variance, weight, bias = (slot.repeat(pixels) for slot in slots)
            rows = F.batch_norm(rows, mean, variance, weight, bias, eps=self.eps)
            return rows.view_as(last).permute(0, 3, 1, 2)
        with torch.no_grad():
            scratch = self.weight.new_zeros(2, rows.shape[1])  # makes the statistics float32
            means, variances = torch.batch_norm_update_stats(rows, scratch[0], scratch[1], 0.0)
            between, mean = torch.var_mean(means.view(pixels, -1), 0, correction=0)
            variance = variances.view(pixels, -1).mean(0) + between
            count = x.numel() // channels
            assert self.momentum is not None
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * (count / (count - 1)), self.momentum)
        rows = _Norm.apply(rows, self.weight, self.bias, mean, variance, self.eps)
        return rows.view_as(last).permute(0, 3, 1, 2)


class _Norm(torch.autograd.Function):
    """Normalises by the batch's own `mean` and `variance`, and differentiates through them."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        variance: Tensor,
        eps: float,
    ) -> Tensor:
        ctx.pixels, ctx.eps = rows.shape[1] // len(weight), eps
        slots = torch.stack([weight, bias, mean, variance]).repeat(1, ctx.pixels)
        ctx.save_for_backward(rows, slots)
        weight, bias, mean, variance = slots
        return F.batch_norm(rows, mean, variance, weight, bias, eps=eps)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, (weight, _, mean, variance) = ctx.saved_tensors
        scaled, *sums = torch.ops.aten.native_batch_norm_backward(
            grad.contiguous(), rows, weight, mean, variance, None, None, False, ctx.eps, [True] * 3
        )
        totals = torch.stack(sums).view(2, ctx.pixels, -1).sum(1)
        # dx = weight / std · (dy − mean(dy) − x̂ · mean(dy · x̂)); `scaled` is the first term.
        factor = weight * (variance + ctx.eps).rsqrt() / (-len(rows) * ctx.pixels)
        slope, shift = totals.repeat(1, ctx.pixels) * factor
        rest = F.batch_norm(rows, mean, variance, slope, shift, eps=ctx.eps)
        return scaled.add_(rest), totals[0], totals[1], None, None, None


def swap_in_kernels(network: nn.Module) -> None:
    """Replace, in place, each standard module that has a faster equal here."""
    for module, following in pairwise([*network.modules(), None]):
        if type(module) is nn.AvgPool2d and module.kernel_size == 2:
            module.__class__ = Halving
        elif type(module) is nn.BatchNorm2d and module.num_features in NARROW:
            module.__class__ = NarrowNorm
            if isinstance(following, nn.ReLU):
                following.inplace = False  # in place on a view, its gradient is copied twice
