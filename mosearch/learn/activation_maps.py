"""Where a network looked: Grad-CAM (Selvaraju et al. 2017) on the maps that its head reads.

Only the head is differentiated, so the maps cost little more than the scores that come with them.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIDE = 12  # the most cells along a map's side


@dataclass(frozen=True)
class Head:
    """It begins at the output of one call of the `last` module to give a feature map."""

    last: nn.Module
    call: int
    channels_last: bool
    modules: set[nn.Module]  # called after that


class ActivationMaps(nn.Module):
    """A network that adds to `maps` at each pass, if it ends in a feature map.

    Those are uint8, N×h×w, and show the evidence for the classes that `decide` takes from logits.
    """

    def __init__(
        self, network: nn.Module, example: Tensor, decide: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__()
        self.network, self.decide = network.eval(), decide
        self.maps: list[Tensor] = []
        try:
            self.head = _find_head(network, example)
            self(example)
        except RuntimeError:  # a user's network may have parts without hooks or gradients
            self.head = None
        self.maps.clear()

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        if not self.head:
            return self.network(images)
        logits, features = self._traced(images, self.head)
        answers = self.decide(logits.detach())
        # Less the mean: what raises every class alike is no evidence for one.
        evidence = logits.gather(1, answers[:, None]).sum() - logits.mean(1).sum()
        parts = []
        for found, gradient in zip(features, torch.autograd.grad(evidence, features), strict=True):
            found = found.detach()
            if self.head.channels_last:
                found, gradient = found.permute(0, 3, 1, 2), gradient.permute(0, 3, 1, 2)
            parts.append(torch.einsum("nchw,nc->nhw", found, gradient.sum((2, 3)))[:, None])
        size = [min(SIDE, max(part.shape[side] for part in parts)) for side in (2, 3)]
        resized = [
            F.interpolate(part.cpu(), size, mode="bilinear", antialias=True) for part in parts
        ]
        maps = torch.cat(resized, 1).sum(1)
        maps -= maps.amin((1, 2), keepdim=True)
        maps /= maps.amax((1, 2), keepdim=True).clamp(min=1e-20)
        self.maps.append((255 * maps).round().to(torch.uint8))
        return logits.detach()

    def _traced(self, images: Tensor, head: Head) -> tuple[Tensor, list[Tensor]]:
        """The logits, with a graph that goes back only to the feature maps that the head reads."""
        calls = count(1)
        features: list[Tensor] = []

        def watched(found: Tensor) -> Tensor:
            features.append(found.detach().requires_grad_())
            return features[-1].clone()  # the head may work in place

        def begin(_module: nn.Module, _inputs: Any, output: Tensor) -> Tensor | None:
            if next(calls) != head.call:
                return None
            torch.set_grad_enabled(True)  # until forward's no_grad ends
            return watched(output)

        def earlier_maps(_module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(
                watched(x)
                if features and isinstance(x, Tensor) and x.ndim == 4 and not x.requires_grad
                else x
                for x in inputs
            )

        with ExitStack() as hooks:
            hooks.enter_context(head.last.register_forward_hook(begin))
            for module in head.modules:
                hooks.enter_context(module.register_forward_pre_hook(earlier_maps))
            return self.network(images), features


@torch.no_grad()
def _find_head(network: nn.Module, example: Tensor) -> Head | None:
    modules: list[nn.Module] = []
    shapes: list[Sequence[int]] = []

    def note(module: nn.Module, _inputs: Any, output: Any) -> None:
        modules.append(module)
        shapes.append(output.shape if isinstance(output, Tensor) else ())

    with ExitStack() as hooks:
        for module in network.modules():
            hooks.enter_context(module.register_forward_hook(note))
        network(example)
    for calls in range(len(modules), 0, -1):
        last, shape = modules[calls - 1], shapes[calls - 1]
        if len(shape) == 3 and min(shape[1:]) > 1:
            return None  # a transformer's tokens, in which every place has mixed with the others
        if len(shape) == 4 and shape[0] == len(example):
            for sides, channels_last in (shape[2:], False), (shape[1:3], True):
                if _is_grid_over(sides, example.shape[2:]):
                    call = modules[:calls].count(last)
                    return Head(last, call, channels_last, set(modules[calls:]))
    return None


def _is_grid_over(sides: Sequence[int], image: Sequence[int]) -> bool:
    """Whether these are the image's sides at some stride, give or take the rounding."""
    (rows, columns), (height, width) = sides, image
    fits = rows <= height and columns <= width and min(rows, columns) > 1
    return fits and abs(rows * width - columns * height) <= 1.5 * max(height, width)
