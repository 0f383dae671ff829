"""Which backbones compete in a run, and at which input sizes."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from mosearch.budget import clock, plan
from mosearch.family import Allowance
from mosearch.spaces.transfer import fused
from mosearch.spaces.transfer.backbones import Backbone, Size, describe
from mosearch.spaces.transfer.network import Cut, template

# Each with the capacity from which it competes. All are under the Apache 2.0 licence.
DEFAULTS = {
    "timm/mobilenetv3_small_100.lamb_in1k": 0,
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": 100,
    "timm/mobilenetv3_large_100.ra_in1k": 0,
    "timm/efficientnet_b0.ra_in1k": 900,
    "timm/vit_small_patch14_dinov2.lvd142m": 2000,
}
SIDES = (48, 64, 96, 128, 160, 224, 320, 448, 640, 1024)  # of a square of the same area
ENLARGED = 160  # small images are enlarged up to this side, which published networks need
FEWEST_PATCHES = 6  # along a transformer's side
TIMED_SIDE, TIMED_IMAGES = 128, 8


def select(names: Sequence[str], shape: tuple[int, int, int], room: Allowance) -> dict[str, Any]:
    """The options of a space whose passes over the images fit in the time."""
    usual = [name for name, least in DEFAULTS.items() if room.capacity >= least]
    backbones = [
        _with_sizes(describe(name), shape, room.exact) for name in dict.fromkeys(names or usual)
    ]
    passes = [(b, size) for b in backbones for size in b.sizes]
    if room.seconds < math.inf:
        rates = {b: _pixel_seconds(b, shape[2], room.device) for b in backbones}
        seconds = [rates[b] * math.prod(size) * room.images for b, size in passes]
        cheapest = [passes.index((b, b.sizes[0])) for b in backbones]
        owners = [backbones.index(b) for b, _ in passes]
        kept = plan.passes_within(
            seconds, owners, room.seconds, cheapest if names else cheapest[:1]
        )
        passes = [passes[index] for index in sorted(kept)]
    sized = (
        b.model_copy(update={"sizes": tuple(size for owner, size in passes if owner is b)})
        for b in backbones
    )
    return {"backbones": [backbone.model_dump() for backbone in sized if backbone.sizes]}


def _with_sizes(backbone: Backbone, shape: tuple[int, int, int], exact: bool) -> Backbone:
    """Sizes in the images' proportions, up to their own; `exact` says that the user gave that."""
    height, width, channels = shape
    own, unit, least = math.sqrt(height * width), 0, 0
    if backbone.sized:
        try:
            model = template(backbone.architecture, channels, (192, 192)).model
            unit = max(model.patch_embed.patch_size[0], 8 * (not hasattr(model, "layers") or 4))
            least = FEWEST_PATCHES * min(unit, 16)
        except (TypeError, AttributeError, AssertionError):  # it takes only its published size
            return backbone.model_copy(update={"sized": False, "taps": ("",)})

    def size(side: float) -> Size:
        step = unit or (16 if side >= 96 else 8)
        scaled = (min(1024, length * side / own) for length in (height, width))
        rows, columns = (max(32, step, step * round(length / step)) for length in scaled)
        return rows, columns

    top = max(least, own if exact else max(own, ENLARGED))
    sizes = [size(side) for side in SIDES if least <= side < top / 1.15]
    sizes.append((height, width) if exact and not unit else size(top))
    made = template(backbone.architecture, channels, sizes[0] if backbone.sized else None)
    return backbone.model_copy(update={"sizes": tuple(dict.fromkeys(sizes)), "taps": made.taps()})


@torch.no_grad()
def _pixel_seconds(backbone: Backbone, channels: int, device: torch.device) -> float:
    size = min(backbone.sizes, key=lambda size: abs(math.prod(size) - TIMED_SIDE**2))
    made = template(backbone.architecture, channels, size if backbone.sized else None)
    network: Any = fused.accelerate(Cut(made.features([""]), 1, 1)).to(device).eval()
    count = TIMED_IMAGES * (1 if device.type == "cpu" else 16)
    images = torch.randn(count, *size, channels, device=device).permute(0, 3, 1, 2)
    times = []
    for _ in range(3):
        started = clock.now()
        network.features(images).sum().item()
        times.append(clock.now() - started)
    return min(times) / count / math.prod(size)
