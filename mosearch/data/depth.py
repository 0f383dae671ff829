"""A file's values at their own depth, and as 8 bits on a model's scale."""

import re
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from mosearch.data.collection import BYTE_RANGE
from mosearch.data.dataset import Range
from mosearch.data.scale import extents, range_for, to_bytes
from mosearch.errors import InputError

# The kinds of file. One folder may mix them, each on its own scale.
BYTES, INTEGERS, FLOATS = range(3)
DTYPES = (np.dtype(np.uint8), np.dtype(np.int32), np.dtype(np.float32))
DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")
OTHER_END = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}
SAMPLE_FORMAT, SIGNED = 339, 2  # TIFF 6.0, section 19


@dataclass(frozen=True)
class Scale:
    """Turns an opened file into an upright 8-bit picture, L or RGB."""

    trained: Range
    ranges: dict[int, Range]  # by kind of file; one of another kind is judged on its own

    def __call__(self, image: Image.Image) -> Image.Image:
        check_pages(image)
        kind = kind_of(image)
        if kind == BYTES and self.ranges.get(BYTES) == BYTE_RANGE:
            return as_seen(image)
        values, alpha = read_values(image)
        chosen = self.ranges.get(kind) or range_for(
            self.trained, extent(values), DTYPES[kind], complete=False
        )
        if kind == FLOATS:
            values = np.nan_to_num(values, nan=chosen[0], neginf=chosen[0], posinf=chosen[1])
        picture = Image.fromarray(to_bytes(values, chosen))
        if alpha is not None:
            picture.putalpha(Image.fromarray(alpha))
        return as_seen(picture)


def kind_of(image: Image.Image) -> int:
    """From the header of a file that isn't loaded yet."""
    if image.mode == "F":
        return FLOATS
    tiles = getattr(image, "tile", ())
    deep_colour = tiles and DEEP_COLOUR.fullmatch(str(_arguments(tiles[0].args)[0]))
    return INTEGERS if image.mode.startswith("I") or deep_colour or _signed(image) else BYTES


def as_seen(image: Image.Image) -> Image.Image:
    """An 8-bit picture as a viewer shows it: upright, L or RGB, on a white page."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def read_values(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """The upright values, H×W or H×W×3, and their 8-bit opacity if they have one."""
    if kind_of(image) == BYTES:
        return np.asarray(as_seen(image)), None
    signed_bytes = image.mode == "L" and _signed(image)
    low_bytes = _low_bytes(image) if image.mode.startswith("RGB") else None
    ImageOps.exif_transpose(image, in_place=True)
    values = np.asarray(image)
    if low_bytes is not None:
        alpha = values[..., 3] if image.mode == "RGBA" else None
        return (values[..., :3].astype(np.uint16) << 8) | low_bytes[..., :3], alpha
    if "transparency" in image.info:
        return values, np.where(values == image.info["transparency"], 0, 255).astype(np.uint8)
    return values.view(np.int8) if signed_bytes else values, None


def extent(values: np.ndarray) -> np.ndarray:
    """One picture's `extents`. Maps and scans mark missing values with NaN."""
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    return extents(values[None]) if values.size else np.zeros((1, 4))


def check_pages(image: Image.Image) -> None:
    """Refuse a stack. Smaller pages are previews of the first."""
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        sizes = [page.size for page in ImageSequence.Iterator(image)]
        image.seek(0)
        if any(width * height > sizes[0][0] * sizes[0][1] / 2 for width, height in sizes[1:]):
            raise InputError(f"a TIFF of {len(sizes)} pages: save each page as a file of its own")


def _signed(image: Image.Image) -> bool:
    return SIGNED in getattr(image, "tag_v2", {}).get(SAMPLE_FORMAT, ())


def _arguments(given: object) -> tuple:
    """A decoder's arguments, of which the first names the layout of the bytes."""
    return given if isinstance(given, tuple) and given else (given,)


def _low_bytes(image: Image.Image) -> np.ndarray:
    # Of 16-bit colour Pillow keeps the high bytes. Told the other byte order, it keeps the low.
    with Image.open(getattr(image, "filename", ""), formats=[str(image.format)]) as again:
        for number, tile in enumerate(again.tile):
            layout, *rest = _arguments(tile.args)
            layout = DEEP_COLOUR.sub(lambda match: match[1] + OTHER_END[match[2]], layout)
            again.tile[number] = tile._replace(args=(layout, *rest) if rest else layout)
        ImageOps.exif_transpose(again, in_place=True)
        return np.asarray(again)
