"""A contact sheet of what the network sees."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from mosearch.reporting.palette import MUTED
from mosearch.reporting.style import render, styled
from mosearch.reporting.text import abbreviations

COLUMNS = 6
PIXELS = 128  # a side: more than a tile can show
SIDE, GAP, CAPTION, HEADING = 0.72, 0.06, 0.24, 0.42  # inches


@styled()
def contact_sheet(plain: np.ndarray, augmented: np.ndarray, names: Sequence[str]) -> bytes:
    """A PNG of uint8 NHWC images: as validation sees them, beside as training does."""
    columns, short = min(COLUMNS, len(names)), abbreviations(names, 13)
    half = max(columns * (SIDE + GAP), 2.0) + 0.3
    width, height = 2 * half, HEADING + math.ceil(len(names) / columns) * (SIDE + CAPTION) + GAP
    figure = Figure(figsize=(width, height))
    # One axes, in inches from the top left: an axes an image would take most of a second.
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0), autoscale_on=False)
    axes.set_axis_off()
    for start, title, images in (0.18, "Validation", plain), (half + 0.18, "Training", augmented):
        axes.text(start, HEADING - 0.13, f"{title} sees", size=11, weight="bold")
        for index, (image, name) in enumerate(zip(images, names, strict=True)):
            x = start + (index % columns) * (SIDE + GAP) + SIDE / 2
            y = HEADING + (index // columns) * (SIDE + CAPTION) + SIDE / 2
            up, across = np.array(image.shape[:2]) * SIDE / 2 / max(image.shape[:2])
            image = image[:: (step := max(1, min(image.shape[:2]) // PIXELS)), ::step]
            axes.imshow(
                np.broadcast_to(image, (*image.shape[:2], 3)),
                extent=(x - across, x + across, y + up, y - up),
                aspect="auto",
            )
            axes.text(x, y + SIDE / 2 + 0.13, short[name], size=7, color=MUTED, ha="center")
    return render(figure, "png")
