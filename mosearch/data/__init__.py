"""Labelled images, from a name, a folder or an .npz, as splits of uint8 pixels."""

from mosearch.data.dataset import Dataset, Split
from mosearch.data.listing import find_images
from mosearch.data.loading import load, load_labelled
from mosearch.data.pictures import PREPROCESSING, read_images

__all__ = [
    "PREPROCESSING",
    "Dataset",
    "Split",
    "find_images",
    "load",
    "load_labelled",
    "read_images",
]
