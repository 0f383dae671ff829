"""Scoring and starting pretrained networks with a linear probe. One pass serves every cut."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mosearch.data import Dataset, Split
from mosearch.learn import ridge
from mosearch.learn.batches import Batches
from mosearch.learn.loop import Diverged
from mosearch.learn.scoring import outputs
from mosearch.space import Genome, PretrainedSpace
from mosearch.weights import Weights, load_matching

CACHE_BYTES = 300 << 20
BLENDED_PENALTY = 0.8  # cross-validation would be fooled by features tuned on the same images


class Probes:
    def __init__(
        self, space: PretrainedSpace, data: Dataset, batches: Callable[[Split, Genome], Batches]
    ) -> None:
        self.space, self.data, self.batches = space, data, batches
        self._features: dict[tuple[Genome, Split], Tensor] = {}  # the least recently used first
        self._penalty: tuple[float, ...] = ()

    def features(
        self, genome: Genome, published: Weights, split: Split, images: int, shared: bool
    ) -> Tensor:
        """What the genome's head reads of a split's first images, under the published weights.

        A `shared` pass runs the whole backbone, and is kept for its other cuts.
        """
        whole, images = self.space.whole(genome), min(images, len(split))
        found = self._features.get((whole, split))
        if found is None or len(found) < images:
            network: Any = self.space.extractor(whole if shared else genome)
            load_matching(network, self.space.pretrained(whole, published))
            found = self._extracted(self.space.accelerate(network), whole, split, images)
        if shared:
            self._features.pop((whole, split), None)
            self._features[whole, split] = found
            while sum(x.nbytes for x in self._features.values()) > max(CACHE_BYTES, found.nbytes):
                del self._features[next(iter(self._features))]
        return found[:images, self.space.columns_read(genome)]

    def fit(
        self, genome: Genome, published: Weights, images: int, balanced: bool, quick: bool = False
    ) -> ridge.Probe:
        """A `quick` fit takes the penalty that suits the cheapest whole backbone on this data."""
        if quick and not self._penalty:
            cheapest = self.space.whole(self.space.smallest())
            features = self.features(cheapest, published, self.data.train, images, True)
            self._penalty = (self._fitted(features, balanced, ridge.PENALTIES).penalty,)
        features = self.features(genome, published, self.data.train, images, quick)
        return self._fitted(features, balanced, self._penalty if quick else ridge.PENALTIES)

    def refit(self, network: nn.Module, genome: Genome, images: int, balanced: bool) -> ridge.Probe:
        """A probe on a network's own features, whatever its weights have become."""
        features = self._extracted(network, genome, self.data.train, images)
        return self._fitted(features, balanced, ridge.PENALTIES)

    @torch.no_grad()
    def blend(self, network: Any, genome: Genome, images: int, balanced: bool) -> None:
        """Make a tuned head the mean of itself and a new probe, which errs in other places."""
        features = self._extracted(network, genome, self.data.train, images)
        probe, head = self._fitted(features, balanced, [BLENDED_PENALTY]), network.head
        factor = ridge.usual_sharpness(len(probe.bias)) / probe.sharpness
        slopes = probe.weight.T * (probe.scale / head.scale.cpu())
        for own, new in (head.linear.weight, slopes), (head.linear.bias, probe(head.mean.cpu())):
            own.lerp_(factor * new.to(own.device), 0.5)

    def _fitted(self, features: Tensor, balanced: bool, penalties: Sequence[float]) -> ridge.Probe:
        train, count, classes = self.data.train, len(features), len(self.data.classes)
        labels, groups = train.labels[:count], train.groups[:count]
        return ridge.fit(features, labels, groups, classes, balanced, penalties)

    def _extracted(self, network: Any, genome: Genome, split: Split, images: int) -> Tensor:
        batches = self.batches(split, genome)
        passes = outputs(network.features.to(batches.device), batches, images)
        features = torch.cat([each.cpu().clamp(-6e4, 6e4).half() for each in passes])
        if not features.isfinite().all():
            raise Diverged("the backbone's features were not finite")
        return features


def head_weights(probe: ridge.Probe, softened: bool = False) -> Weights:
    """`softened` leaves fine-tuning something to learn from images that the probe has right."""
    usual = ridge.usual_sharpness(len(probe.bias))
    factor = min(1, usual / probe.sharpness) if softened else 1
    names = "mean", "scale", "linear.weight", "linear.bias"
    values = probe.mean, probe.scale, probe.weight.T * factor, probe.bias * factor
    return {f"head.{name}": value for name, value in zip(names, values, strict=True)}
