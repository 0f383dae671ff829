"""A backbone cut short: timm's own modules as far as a tap, and a linear head on a few taps.

torch.fx records which modules lead to each one's output, so no family needs code of its own.
"""

import copy
from collections.abc import Sequence
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import torch
from timm import layers
from torch import Tensor, fx, nn

from mosearch.spaces.transfer.backbones import Size, create

TAPS = 14
SHALLOW = 0.15  # the share of a backbone's blocks that is too early to read
CONTAINERS = nn.Sequential, nn.ModuleList, nn.ModuleDict


class Head(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.linear = nn.Linear(features, classes)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):  # a fitted head needs its digits
            return self.linear((features.to(self.mean.dtype) - self.mean) * self.scale)


class Cut(nn.Module):
    def __init__(self, features: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.features, self.head = features, Head(width, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))


class TokenPool(nn.Module):
    """The first token, which is often a class token, beside the mean of all."""

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(1, -2)
        return torch.cat([tokens[:, 0], tokens.mean(1)], 1)


class Template:
    """A backbone's graph, from which its cuts are copied."""

    def __init__(self, model: Any, channels: int, size: Size) -> None:
        self.model, self.image = model, torch.zeros(1, channels, *size)
        self.blocks = _blocks(model)
        tracer = _Tracer(self.blocks)
        try:
            self.graph: fx.Graph | None = tracer.trace(model)
        except Exception:  # control flow on a tensor fails in many ways; it then competes whole
            self.graph = None
        self.nodes = tracer.outputs if self.graph else {}

    @cached_property
    def shapes(self) -> dict[str, torch.Size]:
        """The output of each module that could be a tap."""
        shapes = {}

        def note(name: str) -> Any:
            def hook(module: nn.Module, inputs: Any, output: Any) -> None:
                if isinstance(output, Tensor):
                    shapes[name] = output.shape

            return self.model.get_submodule(name).register_forward_hook(hook)

        hooks = [note(name) for name in ("", *self.nodes)]
        with torch.no_grad():
            self.model(self.image)
        for hook in hooks:
            hook.remove()
        return shapes

    def is_map(self, tap: str) -> bool:
        return len(self.shapes[tap]) == 4 and getattr(self.model, "output_fmt", "NCHW") == "NCHW"

    def width(self, tap: str) -> int:
        shape = self.shapes[tap]
        return shape[1] if self.is_map(tap) or len(shape) == 2 else 2 * shape[-1]

    def taps(self) -> tuple[str, ...]:
        """Evenly spaced blocks' widest features, and the network's own.

        An inverted residual's expansion tells a linear head far more than its narrow output does.
        """
        found = []
        blocks = [name for name in self.shapes if name in self.blocks]
        for block in blocks[int(SHALLOW * len(blocks)) :]:
            inner = [
                name
                for name in self.shapes
                if name.startswith(f"{block}.")
                and isinstance(self.model.get_submodule(name), layers.BatchNormAct2d)
            ]
            found.append(max([*inner, block], key=self.width))
        places = np.linspace(0, len(found) - 1, min(len(found), TAPS - 1)).round()
        return (*(found[int(place)] for place in places), "")

    def features(self, taps: Sequence[str]) -> nn.Module:
        """A new network from images to those taps' pooled outputs, side by side."""
        if not self.graph:
            return copy.deepcopy(self.model)
        ends = [self.nodes[tap] if tap else list(self.graph.nodes)[-1].args[0] for tap in taps]
        needed, graph = set(ends), fx.Graph()
        for node in reversed(self.graph.nodes):
            if node in needed:
                needed.update(node.all_input_nodes)
        copies: dict[fx.Node, fx.Node] = {}
        parts = {}
        for node in filter(needed.__contains__, self.graph.nodes):
            copies[node] = graph.node_copy(node, copies.__getitem__)
            if node.op in ("call_module", "get_attr"):
                parts[node.target] = reduce(getattr, node.target.split("."), self.model)
        parts, pooled = copy.deepcopy(parts), []
        for number, (tap, end) in enumerate(zip(taps, ends, strict=True)):
            pooled.append(copies[end])
            if len(self.shapes[tap]) > 2:
                parts[f"pool{number}"] = _pool() if self.is_map(tap) else TokenPool()
                pooled[-1] = graph.call_module(f"pool{number}", (copies[end],))
        graph.output(graph.call_function(torch.cat, (pooled, 1)) if taps[1:] else pooled[0])
        return fx.GraphModule(parts, graph).train()


@lru_cache(maxsize=12)
def template(architecture: str, channels: int, size: Size | None) -> Template:
    """`size` is None for a network that takes any."""
    with torch.random.fork_rng([]):  # or a cache hit would change the next random numbers
        return Template(create(architecture, channels, size), channels, size or (64, 64))


def _pool() -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _blocks(model: nn.Module) -> set[str]:
    """The members of containers that have layers of their own, and no such member inside."""
    members = {
        f"{name}.{key}".lstrip(".")
        for name, container in model.named_modules()
        if isinstance(container, CONTAINERS)
        for key, member in container.named_children()
        if any(isinstance(m, nn.Conv2d | nn.Linear) for m in list(member.modules())[1:])
    }
    return {name for name in members if not any(m.startswith(f"{name}.") for m in members)}


class _Tracer(fx.Tracer):
    """Opens only what holds a block, a BN or a squeeze, and notes each module's output."""

    def __init__(self, blocks: set[str]) -> None:
        super().__init__(autowrap_functions=tuple(layers.get_notrace_functions()))
        self.blocks = blocks
        self.outputs: dict[str, fx.Node] = {}

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        if isinstance(module, (nn.BatchNorm2d, *layers.get_notrace_modules())):
            return True
        holds = any(block.startswith(f"{name}.") for block in self.blocks)
        norms = any(isinstance(m, nn.BatchNorm2d) for m in module.modules())
        return not (holds or norms or type(module).__name__ in ("SqueezeExcite", "SEModule"))

    def call_module(self, module: nn.Module, *rest: Any) -> Any:
        output = super().call_module(module, *rest)
        if isinstance(output, fx.Proxy):
            self.outputs[self.path_of_module(module)] = output.node
        return output
