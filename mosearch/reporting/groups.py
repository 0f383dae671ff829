"""A sheet of the groups of related images that were found."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mosearch.data.dataset import Group
from mosearch.data.pictures import as_image, fit
from mosearch.files import write_atomically
from mosearch.reporting.style import MUTED, render, styled

COLUMNS, MEMBERS = 2, 6
PIXELS, MARGIN = 96, 4  # of a tile
SIDE, CAPTION, GAP, HEADING = 0.66, 0.28, 0.25, 0.35  # inches


@styled()
def groups_sheet(pixels: np.ndarray, groups: Sequence[Group], path: Path) -> None:
    """Write a PNG with a strip of images for each group, and the splits that they are in."""
    pitch = MEMBERS * SIDE + GAP
    width = COLUMNS * pitch + GAP
    height = HEADING + math.ceil(len(groups) / COLUMNS) * (CAPTION + SIDE) + GAP
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0), autoscale_on=False)
    axes.set_axis_off()
    title = "A sample of the groups of related images, from the largest down"
    axes.text(GAP, HEADING - 0.06, title, size=11, weight="bold")
    for index, group in enumerate(groups):
        x = GAP + index % COLUMNS * pitch
        y = HEADING + index // COLUMNS * (CAPTION + SIDE) + CAPTION
        shown = np.linspace(0, len(group.rows) - 1, min(MEMBERS, len(group.rows))).astype(int)
        tiles = [fit(as_image(pixels[group.rows[i]]), (PIXELS, PIXELS, 3)) for i in shown]
        padded = np.pad(tiles, ((0, 0), (0, MARGIN), (0, MARGIN), (0, 0)), constant_values=255)
        strip = np.concatenate(padded, axis=1)
        axes.imshow(strip, extent=(x, x + len(tiles) * SIDE, y + SIDE, y), aspect="auto")
        caption = ", ".join(f"{count:,} {name}" for name, count in Counter(group.splits).items())
        axes.text(x, y - 0.05, caption, size=8, color=MUTED)
    write_atomically(path, render(figure, "png"))
