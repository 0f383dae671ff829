"""Weight inheritance: every network's tensors are parts of the largest network's."""

from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from mosearch.learn.loop import Loss, cross_entropy
from mosearch.recipe import Recipe
from mosearch.space import Genome, NetworkSpace
from mosearch.weights import Weights

DISTILLED = 0.75  # the share of a sampled network's target that is the largest one's prediction

Index = tuple[slice | Tensor, ...]


def indices(space: NetworkSpace, genome: Genome, tensors: Mapping[str, Tensor]) -> dict[str, Index]:
    """Where each of a network's tensors lies in the largest network's tensor of that name."""
    columns = space.columns(genome)
    found = {}
    for name, tensor in tensors.items():
        index: list[slice | Tensor] = [slice(size) for size in tensor.shape]
        module, _, slot = name.rpartition(".")
        kept = columns.get(module)
        # Inputs are a weight's second axis, and the only axis of a BN's tensors.
        is_norm = tensors.get(f"{module}.weight", tensor).ndim == 1
        if kept and kept[-1] >= len(kept) and index and (is_norm or slot == "weight"):
            index[0 if is_norm else 1] = torch.from_numpy(np.array(kept))
        found[name] = tuple(index)
    return found


def inherit(
    network: nn.Module, space: NetworkSpace, genome: Genome, shared: Mapping[str, Tensor]
) -> None:
    """Give a genome's network its part of the shared weights."""
    own = network.state_dict()
    for name, index in indices(space, genome, own).items():
        own[name].copy_(shared[name][index])


def merged(own: Weights, space: NetworkSpace, genome: Genome, shared: Weights) -> Weights:
    """A copy of the shared weights in which a genome's part is replaced by its own."""
    copy = {name: tensor.clone() for name, tensor in shared.items()}
    for name, index in indices(space, genome, own).items():
        copy[name][index] = own[name]
    return copy


def sandwich_loss(largest: nn.Module, space: NetworkSpace, recipe: Recipe, seed: int) -> Loss:
    """Train the largest network on the labels, and a sampled one on its predictions too."""
    shared = dict(largest.named_parameters(remove_duplicate=False))

    def loss(images: Tensor, labels: Tensor, step: int) -> Tensor:
        outputs = largest(images)
        total = cross_entropy(outputs, labels, recipe)
        scores = (outputs[0] if isinstance(outputs, tuple) else outputs).detach().float()
        targets = torch.lerp(
            F.one_hot(labels, scores.shape[1]).float(), scores.softmax(1), DISTILLED
        )
        genome = space.sample(np.random.default_rng([seed, step, 1]))
        with images.device, _Uninitialised():
            network = space.accelerate(space.build(genome))
        where = indices(space, genome, dict(network.named_parameters(remove_duplicate=False)))
        weights = {name: shared[name][index] for name, index in where.items()}
        outputs = functional_call(network, weights, (images,), tie_weights=False)
        return total + cross_entropy(outputs, targets, recipe)

    return loss


class _Uninitialised(torch.overrides.TorchFunctionMode):
    """Skips the random initialisation of weights that are about to be replaced."""

    def __torch_function__(self, func, types, args=(), kwargs=None):  # type: ignore[no-untyped-def]
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})
