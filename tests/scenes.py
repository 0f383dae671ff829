"""For the tests of data: distinct scenes, copies of them, and look-alikes."""

import io

import numpy as np
from PIL import Image, ImageDraw

from mosearch.data.provenance import unseen
from mosearch.data.sources import read


def scene(number, side=32):
    blots = np.random.default_rng(number).integers(256, size=(7, 7, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(blots).resize((side, side), Image.Resampling.BICUBIC))


def compressed(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=80)
    return np.asarray(Image.open(file))


def darker(image):
    return (image * 0.65).astype(np.uint8)


def cropped(image):
    side = len(image)
    box = np.array([0.08, 0.02, 0.98, 0.92]) * side
    return np.asarray(Image.fromarray(image).resize((side, side), box=tuple(box)))


def figure(kind, rng, background=None, jitter=10):
    """A plain figure at a random place and size, under a little sensor noise."""
    image = Image.fromarray(np.full((128, 128), 50, np.uint8) if background is None else background)
    (x, y), r = 64 + rng.uniform(-jitter, jitter, 2), 34 + rng.uniform(-jitter, jitter) / 2
    draw = ImageDraw.Draw(image)
    if kind == "disc":
        draw.ellipse((x - r, y - r, x + r, y + r), fill="white")
    else:
        turn = {"up": 0, "left": 90, "down": 180, "right": 270}.get(kind, 0)
        draw.regular_polygon((x, y, r), 4 if kind == "square" else 3, turn, fill="white")
    pixels = np.asarray(image.convert("RGB").resize((32, 32))) * 0.9
    return (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def figures(kinds, each, **options):
    rng = np.random.default_rng(0)
    images = [figure(kind, rng, **options) for _ in range(each) for kind in kinds]
    return np.stack(images), np.tile(np.arange(len(kinds)), each)


def write(root, images):
    """Save a mapping of relative paths to pixels."""
    for name, pixels in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name)
    return str(root)


def scenes(numbers, folder=".", change=np.asarray, name="{}.png"):
    """Scenes under arbitrary labels, which only memory can tell."""
    return {f"{folder}/{'ab'[n % 2]}/{name.format(n)}": change(scene(n)) for n in numbers}


def load_labelled(source, classes, shape, value_range):
    """What a model with no record of its images would be scored on."""
    images = read(source, shape=shape, value_range=value_range, classes=classes, prefer_test=True)
    return unseen(images, classes, None, near_copies=False)
