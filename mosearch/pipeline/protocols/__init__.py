"""Protocols: what a run's open settings become, and how each of its stages trains."""

from mosearch.config import Settings
from mosearch.family import Family
from mosearch.pipeline.protocols.paper import Faithful, data_name
from mosearch.pipeline.protocols.pretrained import Pretrained
from mosearch.pipeline.protocols.published import Published
from mosearch.pipeline.protocols.scratch import Protocol

__all__ = ["Protocol", "data_name", "protocol_for"]


def protocol_for(family: Family, s: Settings) -> Protocol:
    own = Pretrained if family.select else Published if s.weights else Protocol
    return (Faithful if s.preset else own)(family, s)
