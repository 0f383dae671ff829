"""Many genomes as one network, so that a GPU gets a few large kernels, not many tiny ones."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from mosearch.learn.batches import Batches
from mosearch.learn.loop import Loss, cross_entropy
from mosearch.learn.supernet import merged
from mosearch.recipe import Recipe
from mosearch.space import Genome, NetworkSpace
from mosearch.weights import Weights


class Stack(nn.Module):
    """Each genome is a masked copy of the largest network; tensors gain a leading axis of copies.

    It maps images, the same for all or a batch for each, to scores: images × copies × classes.
    """

    stacked = True

    def __init__(self, space: NetworkSpace, members: Sequence[tuple[Genome, Weights]]) -> None:
        super().__init__()
        assert space.largest is not None
        self.network = space.build(space.largest)
        blank = {name: torch.zeros_like(t) for name, t in self.network.state_dict().items()}

        def spread(genome: Genome, own: Mapping[str, Tensor]) -> Weights:
            return merged(dict(own), space, genome, blank)

        weights = [spread(genome, own) for genome, own in members]
        masks = [
            spread(genome, {k: torch.ones_like(t) for k, t in own.items()})
            for genome, own in members
        ]
        for name, tensor in self.network.state_dict(keep_vars=True).items():
            tensor.data = torch.stack([each[name] for each in weights])
        self.masked = [name for name, p in self.network.named_parameters() if p.ndim == 5]
        self.masks = nn.ParameterList(
            nn.Parameter(torch.stack([each[name] for each in masks]), requires_grad=False)
            for name in self.masked
        )

    def forward(self, images: Tensor) -> Tensor:
        tensors = dict([*self.network.named_parameters(), *self.network.named_buffers()])
        tensors |= {
            name: tensors[name] * mask for name, mask in zip(self.masked, self.masks, strict=True)
        }

        def one(own: Weights, x: Tensor) -> Tensor:
            return functional_call(self.network, own, (x,), tie_weights=False)

        return vmap(one, (0, 0 if images.ndim == 5 else None), 1, "different")(tensors, images)


def stack_loss(
    stack: Callable[[Tensor], Tensor], batches: Batches, recipe: Recipe, seeds: Sequence[int]
) -> Loss:
    """The sum of the copies' losses, each on the batch that its own seed would draw alone."""

    def loss(images: Tensor, labels: Tensor, step: int) -> Tensor:
        drawn = [(images, labels), *(batches.training(recipe, seed, step) for seed in seeds[1:])]
        scores = stack(torch.stack([x for x, _ in drawn]))
        truth = torch.stack([y for _, y in drawn], 1)
        return len(seeds) * cross_entropy(scores.flatten(0, 1), truth.flatten(), recipe)

    return loss
