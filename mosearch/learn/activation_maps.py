"""Where a network looked: Grad-CAM (Selvaraju et al. 2017) on its last feature map.

Only the head is differentiated, so the maps cost little more than the scores that come with them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIDE = 12  # the most cells along a map's side

Hook = Callable[[nn.Module, Any, Any], Any]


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
            self.source = _last_feature_map(network, example)
            self(example)
        except RuntimeError:  # a user's network may have parts without hooks or gradients
            self.source = None
        self.maps.clear()

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        if not self.source:
            return self.network(images)
        module, call, channels_last = self.source
        calls, found = count(1), []

        def begin_graph(_module: nn.Module, _inputs: Any, output: Tensor) -> Tensor | None:
            if next(calls) != call:
                return None
            torch.set_grad_enabled(True)  # until this method's no_grad ends
            found.append(output.detach().requires_grad_())
            return found[0].clone()  # the head may work in place

        with _hooked([module], begin_graph):
            logits = self.network(images)
        features, answers = found[0], self.decide(logits.detach())
        # Less the mean: what raises every class alike is no evidence for one.
        evidence = logits.gather(1, answers[:, None]).sum() - logits.mean(1).sum()
        (gradient,) = torch.autograd.grad(evidence, features)
        features = features.detach()
        if channels_last:
            features, gradient = features.permute(0, 3, 1, 2), gradient.permute(0, 3, 1, 2)
        maps = torch.einsum("nchw,nc->nhw", features, gradient.mean((2, 3)))
        maps = F.adaptive_avg_pool2d(maps, (min(SIDE, maps.shape[1]), min(SIDE, maps.shape[2])))
        maps = maps - maps.amin((1, 2), keepdim=True)
        maps = maps / maps.amax((1, 2), keepdim=True).clamp(min=1e-20)
        self.maps.append((255 * maps).round().to(torch.uint8).cpu())
        return logits.detach()


@torch.no_grad()
def _last_feature_map(network: nn.Module, example: Tensor) -> tuple[nn.Module, int, bool] | None:
    """The module that gives it, on which of its calls, and whether its channels come last."""
    calls: list[tuple[nn.Module, Sequence[int]]] = []

    def note(module: nn.Module, _inputs: Any, output: Any) -> None:
        calls.append((module, output.shape if isinstance(output, Tensor) else ()))

    with _hooked(list(network.modules()), note):
        network(example)
    for number, (module, shape) in reversed(list(enumerate(calls))):
        if len(shape) == 3 and min(shape[1:]) > 1:
            return None  # a transformer's tokens, in which every place has mixed with the others
        if len(shape) == 4 and shape[0] == len(example):
            for sides, channels_last in (shape[2:], False), (shape[1:3], True):
                if _is_grid_over(sides, example.shape[2:]):
                    return module, sum(m is module for m, _ in calls[: number + 1]), channels_last
    return None


def _is_grid_over(sides: Sequence[int], image: Sequence[int]) -> bool:
    """Whether these are the image's sides at some stride, give or take the rounding."""
    (rows, columns), (height, width) = sides, image
    fits = rows <= height and columns <= width and min(rows, columns) > 1
    return fits and abs(rows * width - columns * height) <= 1.5 * max(height, width)


@contextmanager
def _hooked(modules: Sequence[nn.Module], hook: Hook) -> Iterator[None]:
    with ExitStack() as handles:
        for module in modules:
            handles.enter_context(module.register_forward_hook(hook))
        yield
