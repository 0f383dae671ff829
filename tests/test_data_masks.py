"""Masks are left out, and pictures that only look or sound like them are kept."""

import numpy as np
import pytest
from PIL import Image

from mosearch.data.sources import read


def write(root, first, second, kinds):
    """Four pairs of files for each of two classes."""
    rng = np.random.default_rng(0)
    for label, number in [(label, number) for label in "ab" for number in range(4)]:
        figure = np.zeros((32, 32), np.uint8)
        figure[8 : 8 + 4 * number, 8:24] = 255  # the first is blank, as for a part with no defect
        for pattern, kind in zip((first, second), kinds, strict=True):
            path = root / pattern.format(label=label, n=number)
            path.parent.mkdir(parents=True, exist_ok=True)
            photo = (figure // 2 + rng.integers(30, 90, figure.shape)).astype(np.uint8)
            image = {"photo": photo, "figure": figure.copy(), "indices": figure // 255 * 3}[kind]
            image[0, "ab".index(label)] = 255
            Image.fromarray(image).save(path)
    return str(root)


@pytest.mark.parametrize(
    ("photo", "mask", "kinds"),
    [
        ("{label}/{n}.png", "{label}/{n}_mask.png", ("photo", "figure")),
        ("{label}/{n}.png", "{label}/{n}_mask.png", ("figure", "figure")),
        ("{label}/x ({n}).png", "{label}/x ({n})_mask_1.png", ("photo", "figure")),
        ("{label}/Imgs/{n}.jpg", "{label}/Imgs/{n}.png", ("photo", "figure")),
        ("{label}/{n}.tif", "{label}/{n}.png", ("photo", "indices")),
        ("{label}/{n}.jpg", "{label}/{n}-GT.jpg", ("photo", "figure")),
        ("{label}/img_{n}.jpg", "{label}/seg_{n}.bmp", ("photo", "indices")),
        ("{label}/images/{n}.png", "{label}/masks/{n}.png", ("photo", "figure")),
        ("{label}/images/{n}.png", "{label}/masks/m{n}.png", ("photo", "figure")),
        ("{label}/image{n}.png", "{label}/mask{n}.png", ("photo", "figure")),
        ("{label}/{n}.png", "{label}/labels/{n}.png", ("photo", "figure")),
        ("images/{label}/{n}.jpg", "annotations/{label}/{n}.png", ("photo", "indices")),
        ("{label}/{n}.png", "ground_truth/{label}/{n}_mask.png", ("photo", "figure")),
        ("{label}/{n}.png", "{label}_masks/{n}.png", ("photo", "figure")),
    ],
)
def test_masks_are_left_out_and_counted(tmp_path, photo, mask, kinds):
    images = read(write(tmp_path, photo, mask, kinds))
    assert images.paths == [photo.format(label=label, n=n) for label in "ab" for n in range(4)]
    assert any(note.startswith("Left out 8 masks") for note in images.notes)


@pytest.mark.parametrize(
    ("first", "second", "kinds"),
    [
        ("{label}/{n}.png", "{label}/{n}.bmp", ("figure", "figure")),
        ("{label}/{n}.jpg", "{label}/{n}.png", ("figure", "figure")),
        ("{label}/{n}.jpg", "{label}/{n}.png", ("photo", "photo")),
        ("{label}/{n}.jpg", "{label}/{n}_mask.jpg", ("photo", "photo")),
        ("{label}/{n}.jpg", "{label}/drawing{n}.png", ("photo", "figure")),
        ("faces/{label}{n}.jpg", "masks/{label}{n}.jpg", ("photo", "photo")),
        ("box/{label}{n}.png", "label/{label}{n}.png", ("photo", "figure")),
    ],
)
def test_other_pictures_are_kept(tmp_path, first, second, kinds):
    assert len(read(write(tmp_path, first, second, kinds)).paths) == 16
