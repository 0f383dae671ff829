"""HDAM: a genetic algorithm over attention patch sizes in a ResNet (Xue and Yuan)."""

from mosearch.family import Family
from mosearch.spaces.hdam import paper, published
from mosearch.spaces.hdam.genes import HdamOptions, HdamSpace

FAMILY = Family(
    HdamSpace,
    HdamOptions,
    sized=True,
    ga=paper.GA,
    paper=paper.PROTOCOL,
    models=paper.MODELS,
    adopt=published.adopt,
    published_rate=1e-3,
)
