"""Transfer: published backbones from timm, at several input sizes and cut at several depths."""

from mosearch.family import Family
from mosearch.spaces.transfer import catalogue
from mosearch.spaces.transfer.genes import TransferOptions, TransferSpace

FAMILY = Family(TransferSpace, TransferOptions, select=catalogue.select)
