"""One picture, from a file to the pixels that a network sees."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from math import prod
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mosearch.data.collection import BYTE_RANGE, counted, some
from mosearch.data.dataset import Range, Shape
from mosearch.errors import InputError
from mosearch.machine import cores

PREPROCESSING = (
    "With Pillow: apply the EXIF orientation, lay any transparency on white, convert to RGB (or to "
    "L for one channel), and resize the whole picture, uncropped, to the model's width and height "
    "with the BILINEAR filter and reducing_gap=1, giving values from 0 to 255."
)
# Named, because among the other formats that Pillow would try is EPS, which runs Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")
MAX_PIXELS = 175_000_000  # just under the size at which Pillow itself refuses
DEFAULT_SIDE = 64

Outcome = np.ndarray | str  # the pixels, or why there are none


def fit(image: Image.Image, shape: Shape) -> np.ndarray:
    height, width, channels = shape
    mode = "L" if channels == 1 else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    # Averaging whole blocks first is five times as quick on a camera's photos.
    resized = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)
    return np.asarray(resized).reshape(shape)


def as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def decode(path: str | Path, shape: Shape) -> Outcome:
    # JPEG draft mode would be quicker on large photos, but then a photo and its lossless copy
    # would give different pixels, and so would a deployed model's camera frames.
    try:
        with Image.open(path, formats=FORMATS) as image:
            if prod(image.size) > MAX_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            return fit(_as_seen(image), shape)
    except Image.DecompressionBombError:
        return f"over the limit of {MAX_PIXELS // 10**6} megapixels"
    except UnidentifiedImageError:
        return "damaged, or not in a supported format"
    except Exception as error:  # on damaged files Pillow's decoders raise almost any type
        return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _as_seen(image: Image.Image) -> Image.Image:
    """The picture as a viewer shows it: 8-bit L or RGB, on a white page."""
    if image.mode == "F":
        values = np.nan_to_num(np.asarray(image))
        values *= 255 if values.max() <= 1 else 1
        return Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow's own conversion turns white
        values = np.asarray(image)
        grey = (values.clip(0, 65535) >> 8).astype(np.uint8)
        grey[values == image.info.get("transparency", -1)] = 255
        return Image.fromarray(grey)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


@contextmanager
def _quiet_pillow() -> Iterator[None]:
    """Pillow warns of large pictures and odd metadata, neither of which is a fault here."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def in_parallel(make: Callable[[int], Outcome], count: int) -> Iterator[Outcome]:
    """`make(0)`, `make(1)` and so on, working only a few ahead so that memory stays flat."""
    threads = min(cores(), 16)  # Pillow releases the GIL; each thread holds one full-size picture
    ahead: deque[Future[Outcome]] = deque()
    with _quiet_pillow(), ThreadPoolExecutor(threads) as pool:
        for row in range(count):
            ahead.append(pool.submit(make, row))
            if len(ahead) > 8 * threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def natural_shape(paths: Iterable[str], side: int | None) -> Shape:
    """The shape that suits these files, from as few of their headers as can settle it."""
    sizes: set[tuple[int, int]] = set()
    longest, channels = 1, 1
    with _quiet_pillow():
        for path in paths:
            try:
                with Image.open(path, formats=FORMATS) as image:
                    channels = 3 if Image.getmodebase(image.mode) != "L" else channels
                    longest = max(longest, *image.size)
                    if longest <= DEFAULT_SIDE:  # small enough to decode for its upright size
                        sizes.add(ImageOps.exif_transpose(image).size)
            except Exception:  # decoding will name the file
                continue
            if channels == 3 and (side or longest > DEFAULT_SIDE):
                break
    if not side and longest <= DEFAULT_SIDE and len(sizes) == 1:
        width, height = sizes.pop()
        return height, width, channels
    side = side or min(longest, DEFAULT_SIDE)
    return side, side, channels


def unreadable(failures: Sequence[str], remedy: str) -> InputError:
    listed = some(failures, 20, "\n  ")
    return InputError(f"can't read {counted(len(failures), 'image')}:\n  {listed}\n{remedy}")


def scale_for(paths: Sequence[Path], value_range: Range, format: int = 2) -> Range:
    return value_range


def read_at(
    paths: Sequence[Path], shapes: Sequence[Shape], value_range: Range = BYTE_RANGE
) -> list[np.ndarray]:
    return [read_images(paths, shape, value_range) for shape in shapes]


def read_images(paths: Sequence[Path], shape: Shape, value_range: Range = BYTE_RANGE) -> np.ndarray:
    """These files as a uint8 N×H×W×C array, with exactly the pixels that `load` gives for them.

    Raises InputError naming the files that can't be read.
    """
    pixels = np.empty((len(paths), *shape), np.uint8)
    failures = []
    for row, outcome in enumerate(in_parallel(lambda i: decode(paths[i], shape), len(paths))):
        if isinstance(outcome, str):
            failures.append(f"{paths[row]}: {outcome}")
        else:
            pixels[row] = outcome
    if failures:
        raise unreadable(failures, "Repair, convert or remove them.")
    return pixels
