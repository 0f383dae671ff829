"""Files decode to what a person would see."""

import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mosearch.data import find_images, read_images
from mosearch.errors import InputError

PHOTO = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
GREY = PHOTO[..., 0]
# How a camera stores an upright picture, for each EXIF orientation.
STORED = {
    1: PHOTO,
    2: PHOTO[:, ::-1],
    3: PHOTO[::-1, ::-1],
    4: PHOTO[::-1],
    5: PHOTO.swapaxes(0, 1),
    6: np.rot90(PHOTO),
    7: PHOTO[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(PHOTO, -1),
}


def through(path, image, **options):
    image.save(path, **options)
    return read_images([path], PHOTO.shape)[0]


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation_is_applied_once(tmp_path, orientation, suffix):
    image = Image.fromarray(STORED[orientation])
    assert (through(tmp_path / f"a.{suffix}", image, exif=oriented(orientation)) == PHOTO).all()


@pytest.mark.parametrize(
    ("suffix", "image"),
    [
        ("png", Image.fromarray(GREY)),
        ("gif", Image.fromarray(GREY)),
        ("png", Image.fromarray(GREY).convert("LA")),
        ("png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("pgm", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("tiff", Image.fromarray(GREY.astype(np.float32) / 255)),
        ("tiff", Image.fromarray(GREY).convert("CMYK")),
    ],
)
def test_every_mode_gives_the_same_grey(tmp_path, suffix, image):
    assert (through(tmp_path / f"a.{suffix}", image) == GREY[..., None]).all()


def test_transparency_is_laid_on_white(tmp_path):
    hidden = GREY[0, 0] == GREY
    rgba = Image.fromarray(np.dstack([PHOTO, np.where(hidden, 0, 255).astype(np.uint8)]))
    assert (through(tmp_path / "a.png", rgba) == np.where(hidden[..., None], 255, PHOTO)).all()
    deep = Image.fromarray(GREY.astype(np.uint16) * 257)
    seen = through(tmp_path / "b.png", deep, transparency=int(GREY[0, 0]) * 257)
    assert (seen[..., 0] == np.where(hidden, 255, GREY)).all()


@pytest.mark.parametrize("shape", [(32, 48, 3), (224, 224, 3), (16, 16, 1)])
def test_the_manuals_lines_give_our_pixels(tmp_path, shape):
    manual = (Path(__file__).parent.parent / "docs" / "images.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], names)
    path = tmp_path / "photo.jpg"
    Image.fromarray(PHOTO).resize((900, 600)).save(path, exif=oriented(6))
    assert (names["pixels"](path, *shape) == read_images([path], shape)[0]).all()


def test_each_unreadable_file_is_named_with_its_cause(tmp_path):
    Image.fromarray(PHOTO).resize((200, 200)).save(tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:2000])
    (tmp_path / "empty.png").touch()
    (tmp_path / "link.png").symlink_to("nowhere")
    Image.new("1", (1, 1)).save(tmp_path / "huge.png")
    png = bytearray((tmp_path / "huge.png").read_bytes())
    png[16:24] = struct.pack(">II", 13_300, 13_300)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    causes = r"4 images.*cut.jpg: .*truncated.*empty.png: damaged.*huge.png: over the limit.*link"
    with pytest.raises(InputError, match=re.compile(causes, re.S)):
        read_images(find_images([tmp_path]), (8, 8, 3))


def test_finding_images(tmp_path):
    for name in ("b/2.JPG", "a/deep/1.jfif", "a/._1.jpg", "__MACOSX/1.jpg", "text/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "circle").symlink_to(tmp_path)
    expected = [tmp_path / name for name in ("a/deep/1.jfif", "b/2.JPG", "text/notes.txt")]
    assert find_images([tmp_path, expected[2]]) == expected
    with pytest.raises(InputError, match="has no images"):
        find_images([tmp_path / "text"])
    with pytest.raises(InputError, match="doesn't exist"):
        find_images([tmp_path / "absent"])


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "IMG_1.jpg"])
def test_heic_is_named_and_not_called_damaged(tmp_path, name):
    (tmp_path / name).write_bytes(struct.pack(">I", 16) + b"ftypheic" + bytes(40))
    with pytest.raises(InputError, match=f"{name}: a HEIC photo: convert it to JPEG"):
        read_images(find_images([tmp_path]), (8, 8, 3))


@pytest.mark.parametrize("form", ["WEBP", "PNG", "BMP", "TIFF"])
def test_the_suffix_needs_not_match_the_format(tmp_path, form):
    seen = through(tmp_path / "a.jpg", Image.fromarray(PHOTO), format=form, lossless=True)
    assert (seen == PHOTO).all()


def test_a_phones_two_frame_photo_gives_its_first_upright(tmp_path):
    stored, extra = Image.fromarray(STORED[6]), [Image.new("RGB", (6, 6))]
    plain = through(tmp_path / "a.jpg", stored, exif=oriented(6))
    options = {"format": "MPO", "save_all": True, "append_images": extra, "exif": oriented(6)}
    assert (through(tmp_path / "b.JPG", stored, **options) == plain).all()
