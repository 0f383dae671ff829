"""GADNet: a genetic algorithm over a DenseNet's connections (Fang et al. 2021)."""

from mosearch.family import Family
from mosearch.spaces.gadnet import paper, published
from mosearch.spaces.gadnet.genes import GadnetOptions, GadnetSpace

FAMILY = Family(
    GadnetSpace,
    GadnetOptions,
    sized=True,
    paper=paper.PROTOCOL,
    models=paper.MODELS,
    adopt=published.adopt,
    published_rate=2e-4,
)
