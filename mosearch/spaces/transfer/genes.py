"""Transfer's genome: a backbone, an input size, and the tap at which the backbone is cut."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor, nn

from mosearch import pareto
from mosearch.errors import InputError
from mosearch.family import Options, SpaceConfig
from mosearch.space import Gene, Genome, Preprocessing, PretrainedSpace
from mosearch.spaces.transfer import fused
from mosearch.spaces.transfer.backbones import Backbone, Size
from mosearch.spaces.transfer.network import Cut, Template, template

READS = 7  # the taps that a head reads: the cut's, and those just before it
USUAL_SIDE = 160  # of the baseline


class TransferOptions(Options):
    backbones: tuple[Backbone, ...] = ()  # set from --weights, the data and the budget


class TransferSpace(PretrainedSpace):
    baseline_name = "whole backbone"

    def __init__(self, config: SpaceConfig, options: TransferOptions) -> None:
        if not options.backbones:
            raise InputError("transfer's genomes belong to a run: train a pick of one")
        self.config, self.backbones = config, options.backbones
        self._sizes = sorted({s for b in self.backbones for s in b.sizes}, key=np.prod)
        super().__init__(
            [
                Gene("backbone", tuple(b.source for b in self.backbones)),
                Gene("size", tuple("×".join(map(str, s)) for s in self._sizes), ordered=True),
                Gene("cut", tuple(range(max(len(b.taps) for b in self.backbones))), ordered=True),
            ]
        )
        usual = int(np.abs(np.log(np.prod(self._sizes, 1) / USUAL_SIDE**2)).argmin())
        self.baseline = self.whole((0, usual, 0))
        self.resolved_options = options.model_dump()
        # Attention multiplies maps, where thop sees only modules.
        self.modules_only = not any(b.sized for b in self.backbones)
        self.description = (
            f"{', '.join(b.architecture for b in self.backbones)}; inputs of "
            f"{' to '.join(dict.fromkeys(self.genes[1].choices[i] for i in (0, -1)))}; "
            f"up to {self.sizes[2]} cuts"
        )

    def repair(self, genome: Genome) -> Genome:
        """Take the backbone's nearest size, and no tap past its last."""
        number, size, cut = genome
        own = [self._sizes.index(size) for size in self.backbones[number].sizes]
        nearest = min(own, key=lambda index: abs(index - size))
        return number, nearest, min(cut, len(self.backbones[number].taps) - 1)

    def whole(self, genome: Genome) -> Genome:
        return self.repair((*genome[:2], self.sizes[2]))

    def starts(self) -> list[Genome]:
        """The cheapest genome; then each backbone at each size, far-apart ones first."""
        found = {self.whole((*at, 0)) for at in np.ndindex(self.sizes[:2])}
        wholes = sorted(found, key=lambda genome: (-genome[0], -genome[1]))
        places = np.array([genome[:2] for genome in wholes], float)
        order = pareto.spread(places[:, :1] * 0, len(wholes), places)
        cuts = (
            self.repair((*wholes[i][:2], wholes[i][2] * n // 7)) for n in (6, 4, 2) for i in order
        )
        return list(dict.fromkeys([self.repair((0, 0, 0)), *cuts]))

    def _parts(self, genome: Genome) -> tuple[Backbone, Size, Template]:
        backbone, size = self.backbones[genome[0]], self._sizes[genome[1]]
        built = size if backbone.sized else None
        return backbone, size, template(backbone.architecture, self.config.shape[2], built)

    def _taps(self, genome: Genome) -> tuple[str, ...]:
        return self.backbones[genome[0]].taps[max(0, genome[2] + 1 - READS) : genome[2] + 1]

    def build(self, genome: Genome) -> nn.Module:
        made, taps = self._parts(genome)[2], self._taps(genome)
        return Cut(made.features(taps), sum(map(made.width, taps)), self.config.classes)

    def extractor(self, genome: Genome) -> nn.Module:
        backbone, _, made = self._parts(genome)
        return Cut(made.features(backbone.taps[: genome[2] + 1]), 1, 1)

    def columns_read(self, genome: Genome) -> slice:
        backbone, _, made = self._parts(genome)
        stop = sum(map(made.width, backbone.taps[: genome[2] + 1]))
        return slice(stop - sum(map(made.width, self._taps(genome))), stop)

    def published(self) -> dict[str, Tensor]:
        numbered = enumerate(self.backbones)
        return {f"{n}/{k}": t for n, backbone in numbered for k, t in backbone.weights().items()}

    def pretrained(self, genome: Genome, published: Mapping[str, Tensor]) -> dict[str, Tensor]:
        backbone, size, _ = self._parts(genome)
        key = genome[0], size if backbone.sized else None
        if key not in self._fitted:
            prefix = f"{genome[0]}/"
            own = {k.removeprefix(prefix): t for k, t in published.items() if k.startswith(prefix)}
            model = backbone.loaded(own, self.config.shape[2], key[1])
            self._fitted[key] = {f"features.{k}": t for k, t in model.state_dict().items()}
        return self._fitted[key]

    @cached_property
    def _fitted(self) -> dict[Any, dict[str, Tensor]]:
        return {}

    def accelerate(self, network: nn.Module) -> nn.Module:
        return fused.accelerate(network)

    def preprocessing(self, genome: Genome) -> Preprocessing:
        backbone, size, channels = (
            self.backbones[genome[0]],
            self._sizes[genome[1]],
            self.config.shape[2],
        )
        scales = (backbone.mean, backbone.std)
        mean, std = (each if channels == 3 else (float(np.mean(each)),) for each in scales)
        return Preprocessing((*size, channels), mean, std)

    def values(self, genome: Genome) -> dict[str, Any]:
        return super().values(genome) | {"cut": self._taps(genome)[-1] or "none"}

    def labels(self, genome: Genome) -> dict[str, str]:
        return {"backbone": self.backbones[genome[0]].architecture}

    def source(self, genome: Genome) -> dict[str, str]:
        backbone = self.backbones[genome[0]]
        return {"name": backbone.source, "revision": backbone.revision, "licence": backbone.licence}

    def diagram(self, genome: Genome) -> list[dict[str, Any]]:
        backbone, values = self.backbones[genome[0]], self.values(genome)
        kept = [
            ".".join(tap.split(".")[:3]) or "features" for tap in backbone.taps[: genome[2] + 1]
        ]
        count = len(kept)
        return [
            {
                "title": f"{backbone.architecture} from {values['size']} images, as far as tap "
                f"{count} of {len(backbone.taps)}",
                "nodes": [*kept, "head"],
                "edges": [[n, n + 1] for n in range(count)]
                + [[n, count] for n in range(max(0, count - READS), count - 1)],
            }
        ]
