"""How folders were read for runs of format 1, whose images must come back exactly."""

import numpy as np
from PIL import Image, ImageOps

from mosearch.data.collection import PART_SPELLINGS, TRAIN, Photo
from mosearch.data.depth import as_seen
from mosearch.data.names import as_label


def label(paths: list[str]) -> list[Photo]:
    """Top folders were classes, unless they were splits under one of seven names."""
    branches = {tuple(path.split("/")[:-1][:2]) for path in paths} - {()}
    tops = {branch[0] for branch in branches}
    splits = {top: PART_SPELLINGS[top.lower()] for top in tops if top.lower() in PART_SPELLINGS}
    nested = any(branch[0] in splits and len(branch) == 2 for branch in branches)
    depth = int((len(splits) > 1 or set(splits) == tops) and (nested or TRAIN in splits.values()))
    return [
        Photo(path, splits[folders[0]] if depth else TRAIN, as_label(folders[depth]))
        for path in paths
        if len(folders := path.split("/")[:-1]) > depth and (not depth or folders[0] in splits)
    ]


def render(image: Image.Image) -> Image.Image:
    """Floats were scaled image by image, and of 16 bits the high byte was kept."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return as_seen(image)
    ImageOps.exif_transpose(image, in_place=True)
    values = np.asarray(image)
    if image.mode == "F":
        values = np.nan_to_num(values)
        values *= 255 if values.max() <= 1 else 1
        return Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
    grey = (values.clip(0, 65535) >> 8).astype(np.uint8)
    grey[values == image.info.get("transparency", -1)] = 255
    return Image.fromarray(grey)
