"""Labelled images, from a name, a folder, a table or an .npz, as splits of uint8 pixels."""

from mosearch.data.dataset import Dataset, Split
from mosearch.data.listing import find_images
from mosearch.data.loading import load
from mosearch.data.pictures import PREPROCESSING, read_at, read_images, scale_for, take_at

__all__ = [
    "PREPROCESSING",
    "Dataset",
    "Split",
    "find_images",
    "load",
    "read_at",
    "read_images",
    "scale_for",
    "take_at",
]
