"""Pictures, from files to the pixels that a network sees."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, UnidentifiedImageError

from mosearch.data import format1
from mosearch.data.collection import BYTE_RANGE, counted, some, spread
from mosearch.data.dataset import Range, Shape, Split
from mosearch.data.depth import BYTES, DTYPES, Scale, extent, kind_of, read_values
from mosearch.data.scale import range_for
from mosearch.errors import InputError
from mosearch.machine import cores

PREPROCESSING = (
    "With Pillow: apply the EXIF orientation, lay any transparency on white, convert to RGB (or to "
    "L for one channel), and resize the whole picture, uncropped, to the model's width and height "
    "with the BILINEAR filter and reducing_gap=1, giving values from 0 to 255. If the values are "
    "on the scale of value_range, first map that range to 0 to 255, clip and round."
)
# Named, because among the other formats that Pillow would try is EPS, which runs Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")
# By their first bytes, as phones also give HEIC photos the suffix .jpg.
UNSUPPORTED = {
    "HEIC": (b"ftyphei", b"ftyphev", b"ftypmif1"),
    "JPEG XL": (b"JXL \r\n",),
}
MAX_PIXELS = 175_000_000  # just under the size at which Pillow itself refuses
SCALE_SAMPLE = 64

T = TypeVar("T")
Outcome = np.ndarray | str  # the pixels, or why there are none
Render = Callable[[Image.Image], Image.Image]  # from an opened file to an 8-bit picture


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


def with_file(path: str | Path, use: Callable[[Image.Image], T]) -> T | str:
    """What `use` makes of the opened file, or why the file can't be read."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            if prod(image.size) > MAX_PIXELS:
                raise Image.DecompressionBombError
            return use(image)
    except Image.DecompressionBombError:
        return f"over the limit of {MAX_PIXELS // 10**6} megapixels"
    except UnidentifiedImageError:
        return _unidentified(path)
    except Exception as error:  # on damaged files Pillow's decoders raise almost any type
        return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _unidentified(path: str | Path) -> str:
    with open(path, "rb") as file:
        start = file.read(12)
    for name, marks in UNSUPPORTED.items():
        if start[4:].startswith(marks) or (name == "JPEG XL" and start.startswith(b"\xff\n")):
            return f"a {name} photo: convert it to JPEG or PNG"
    if start.startswith((b"II*\0", b"MM\0*")):
        return "a damaged TIFF, or one of 64 bits, colour floats or many channels: use an .npz"
    return "damaged, or not in a supported format"


def decode(path: str | Path, shape: Shape, render: Render) -> Outcome:
    # JPEG draft mode would be quicker on large photos, but then a photo and its lossless copy
    # would give different pixels, and so would a deployed model's camera frames.
    return with_file(path, lambda image: fit(render(image), shape))


@contextmanager
def quiet_pillow() -> Iterator[None]:
    """Pillow warns of large pictures and odd metadata, neither of which is a fault here."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def in_parallel(make: Callable[[int], T], count: int) -> Iterator[T]:
    """`make(0)`, `make(1)` and so on, working only a few ahead so that memory stays flat."""
    threads = min(cores(), 16)  # Pillow releases the GIL; each thread holds one full-size picture
    ahead: deque[Future[T]] = deque()
    with quiet_pillow(), ThreadPoolExecutor(threads) as pool:
        if threads == 1:
            yield from map(make, range(count))
            return
        for row in range(count):
            ahead.append(pool.submit(make, row))
            if len(ahead) > 8 * threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def unreadable(failures: Sequence[str], remedy: str) -> InputError:
    listed = some(failures, 20, "\n  ")
    return InputError(f"can't read {counted(len(failures), 'image')}:\n  {listed}\n{remedy}")


def scale_for(paths: Sequence[Path] | Sequence[str], value_range: Range, format: int = 2) -> Render:
    """How to bring these files to the scale of a model of this run format, judged on a sample.

    Raises InputError if they are plainly on another scale.
    """
    trained = (float(value_range[0]), float(value_range[1]))
    if format == 1 and trained == BYTE_RANGE:
        return format1.render
    ranges = {BYTES: BYTE_RANGE} if trained == BYTE_RANGE else {}

    def measure(image: Image.Image) -> tuple[int, np.ndarray] | None:
        kind = kind_of(image)
        return None if kind in ranges else (kind, extent(read_values(image)[0]))

    sample = [paths[row] for row in spread(len(paths), SCALE_SAMPLE)]
    outcomes = in_parallel(lambda row: with_file(sample[row], measure), len(sample))
    measured = {str(p): o for p, o in zip(sample, outcomes, strict=True) if isinstance(o, tuple)}
    for kind in {kind for kind, _ in measured.values()}:
        found = {path: each for path, (its, each) in measured.items() if its == kind}
        ranges[kind] = file_range(trained, np.concatenate([*found.values()]), kind, min(found))
    return Scale(trained, ranges)


def file_range(
    trained: Range, found: np.ndarray, kind: int, example: str, *, complete: bool = False
) -> Range:
    try:
        return range_for(trained, found, DTYPES[kind], complete=complete)
    except InputError as error:
        raise InputError(f"{example} and its like: {error}") from None


def read_at(
    paths: Sequence[Path] | Sequence[str],
    shapes: Sequence[Shape],
    value_range: Range | Render = BYTE_RANGE,
) -> list[np.ndarray]:
    """`read_images` at each of several shapes, decoding each file once."""
    render = value_range if callable(value_range) else scale_for(paths, value_range)
    arrays = [np.empty((len(paths), *shape), np.uint8) for shape in shapes]

    def fill(row: int, image: Image.Image) -> None:
        picture = render(image)
        for pixels, shape in zip(arrays, shapes, strict=True):
            pixels[row] = fit(picture, shape)

    reasons = in_parallel(lambda i: with_file(paths[i], lambda image: fill(i, image)), len(paths))
    if failures := [f"{path}: {why}" for path, why in zip(paths, reasons, strict=True) if why]:
        raise unreadable(failures, "Repair, convert or remove them.")
    return arrays


def take_at(
    split: Split, positions: np.ndarray, shapes: Sequence[Shape], scale: Render | None = None
) -> list[np.ndarray]:
    """Some of a split's images at each shape.

    With a scale, other shapes than the stored one come from the files: a second resizing blurs.
    """
    pixels = split.take(positions)
    others = list({*shapes} - {pixels.shape[1:]})
    if scale:
        resized = read_at([split.paths[i] for i in positions.tolist()], others, scale)
    else:
        resized = [np.stack([fit(as_image(x), shape) for x in pixels]) for shape in others]
    by_shape = dict(zip(others, resized, strict=True))
    return [by_shape.get(shape, pixels) for shape in shapes]


def read_images(
    paths: Sequence[Path] | Sequence[str], shape: Shape, value_range: Range | Render = BYTE_RANGE
) -> np.ndarray:
    """These files as a uint8 N×H×W×C array, with exactly the pixels that `load` gives for them.

    `value_range` is the model's or, to read in batches, `scale_for` all the files. Raises
    InputError naming the files that can't be read, or that are plainly on another scale.
    """
    return read_at(paths, [shape], value_range)[0]
