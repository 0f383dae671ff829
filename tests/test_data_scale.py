"""One scale for files and arrays, and the sizes that they are read at."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mosearch.data import pictures
from mosearch.data.pictures import read_at, read_images, scale_for
from mosearch.data.scale import extents, fit_range, range_for
from mosearch.data.sources import read
from mosearch.errors import InputError

UNIT = np.random.default_rng(0).random((24, 10, 12))
UNIT[:, 0, :2] = 0, 1
BYTES = (UNIT * 255).round().astype(np.uint8)
SHAPE = (10, 12, 1)


def as_files(root, values, suffix="tif"):
    paths = [root / "ab"[2 * n // len(values)] / f"{n:02}.{suffix}" for n in range(len(values))]
    for path, image in zip(paths, values, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths


def as_arrays(root, values, **more):
    np.savez(root / "set.npz", x=values, y=np.repeat(["a", "b"], len(values) // 2), **more)
    return str(root / "set.npz")


def stored(images):
    return np.asarray(images.pixels)[images.rows]


@pytest.mark.parametrize("hot", [False, True])
@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (0, 4095, np.uint16),
        (100, 280, np.uint16),
        (-1000, 3000, np.int32),
        (0, 1, np.float32),
        (-1, 1, np.float32),
        (0.50, 0.51, np.float32),
    ],
)
def test_files_arrays_and_predictions_share_one_scale(tmp_path, low, high, dtype, hot):
    values = (low + UNIT * (high - low)).astype(dtype)
    if hot:
        values[:, 5, 5] = 65535
    paths = as_files(tmp_path / "files", values)
    files, arrays = read(str(tmp_path / "files")), read(as_arrays(tmp_path, values))
    assert (
        files.value_range
        == arrays.value_range
        == pytest.approx((low, high), abs=(high - low) / 100)
    )
    assert np.array_equal(stored(files), stored(arrays))
    assert np.array_equal(read_images(paths, SHAPE, arrays.value_range), stored(arrays))
    assert np.array_equal(read_images(paths[3:4], SHAPE, arrays.value_range)[0], stored(arrays)[3])
    assert np.abs(stored(files)[:, :5, :, 0] - UNIT[:, :5] * 255).max() < 3


def test_test_images_have_no_say_in_the_scale(tmp_path):
    values = (UNIT * 3000).astype(np.uint16)
    as_files(tmp_path / "train", values)
    as_files(tmp_path / "test", values + 500)
    assert read(str(tmp_path)).value_range == (0, 3000)
    with pytest.raises(InputError, match="values from 0 to 1, but"):
        read(as_arrays(tmp_path, values, x_test=UNIT, y_test=["a"] * 24))


@pytest.mark.parametrize(
    ("trained", "values"),
    [
        ((0, 4095), BYTES),
        ((0, 4095), BYTES.astype(np.uint16)),
        ((0, 4095), UNIT.astype(np.float32)),
        ((0, 4095), BYTES.astype(np.uint16) * 257),
        ((0, 65535), (UNIT * 4095).astype(np.uint16)),
        ((0, 255), (UNIT * 4095).astype(np.uint16)),
        ((-1, 1), UNIT.astype(np.float32)),
        ((0, 1), (UNIT * 2 - 1).astype(np.float32)),
        ((0, 1), (UNIT - 0.5).astype(np.float32)),
        ((100, 280), BYTES),
    ],
)
def test_another_scale_is_refused(tmp_path, trained, values):
    paths = as_files(tmp_path / "files", values)
    message = f"scale is {trained[0]} to {trained[1]}"
    with pytest.raises(InputError, match=message):
        read_images(paths, SHAPE, trained)
    for source in (str(tmp_path / "files"), as_arrays(tmp_path, values)):
        with pytest.raises(InputError, match=message):
            read(source, value_range=trained)


@pytest.mark.parametrize(
    ("trained", "values"),
    [
        ((0, 1), BYTES),
        ((-1, 1), BYTES),
        ((0, 16), BYTES),
        ((-2.1, 2.6), BYTES),
        ((0, 65535), BYTES),
        ((0, 255), BYTES.astype(np.uint16) * 257),
        ((0, 255), (BYTES / 255).astype(np.float32)),
    ],
)
def test_black_to_white_is_understood_in_any_type(tmp_path, trained, values):
    assert np.array_equal(read_images(as_files(tmp_path, values), SHAPE, trained)[..., 0], BYTES)


def test_a_dark_batch_is_not_another_scale(tmp_path):
    values = (UNIT * np.repeat([40, 4000], 12)[:, None, None]).astype(np.uint16)
    paths = as_files(tmp_path, values)
    scale = scale_for(paths, (0, 4000))
    assert read_images(paths[:12], SHAPE, scale).max() == 3


@settings(max_examples=100)
@given(
    low=st.sampled_from([-1000, -3, -1, -0.3, 0, 0.2, 10, 100, 30000]),
    span=st.sampled_from([0, 0.01, 0.3, 1, 2, 16, 70, 255, 4095, 35000]),
    power=st.sampled_from([1, 8]),
    whole=st.booleans(),
)
def test_training_images_always_agree_with_their_own_scale(low, span, power, whole):
    values = (low + span * UNIT**power).astype(np.int32 if whole else np.float32)
    found = extents(values)
    fitted = fit_range(found, whole=whole)
    assert range_for(fitted, found, values.dtype, complete=True) == fitted


def test_colour_keeps_all_sixteen_bits(tmp_path):
    values = (np.moveaxis(UNIT[:3], 0, 2) * 4095).astype(">u2")

    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in values))
    parts = b"IHDR" + struct.pack(">IIBBBBB", 12, 10, 16, 2, 0, 0, 0), b"IDAT" + rows, b"IEND"
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))
    for name, compression, data in (("b", 1, bytes), ("c", 8, zlib.compress)):
        strip = data(values.astype("<u2").tobytes())
        tags = {256: 12, 257: 10, 258: 16, 259: compression, 262: 2, 273: 110, 277: 3}
        entries = [
            struct.pack("<HHII", tag, 4, 1, n) for tag, n in (tags | {279: len(strip)}).items()
        ]
        header = b"II*\0" + struct.pack("<IH", 8, 8) + b"".join(entries) + bytes(4)
        (tmp_path / f"{name}.tif").write_bytes(header + strip)
    pixels = read_images(sorted(tmp_path.iterdir()), (10, 12, 3), (0, 4095))
    assert len(pixels) == 3 and (pixels == (values / 4095 * 255).round()).all()


def test_a_stack_is_refused_but_a_preview_is_not(tmp_path):
    first, second = map(Image.fromarray, BYTES[:2])
    first.save(tmp_path / "stack.tif", save_all=True, append_images=[second])
    with pytest.raises(InputError, match=r"stack.tif: a TIFF of 2 pages"):
        read_images([tmp_path / "stack.tif"], SHAPE)
    first.save(tmp_path / "slide.tif", save_all=True, append_images=[first.reduce(2)])
    assert np.array_equal(read_images([tmp_path / "slide.tif"], SHAPE)[0, ..., 0], BYTES[0])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (64, 64)),
        ({"image_size": (8, 20)}, (8, 20)),
        ({"longest": 30}, (20, 30)),
        ({"longest": 500}, (60, 90)),
        ({"longest": 30, "image_size": 9}, (9, 9)),
    ],
)
@pytest.mark.parametrize("suffix", ["jpg", "tif", "png"])
def test_sizes(tmp_path, options, expected, suffix):
    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    for number, size in enumerate([(60, 90), (60, 90), (60, 90), (300, 200), (10, 15)]):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        Image.new("L", size).save(folder / f"{number}.{suffix}", exif=on_its_side)
    steps = []
    images = read(str(tmp_path), on_progress=lambda *step: steps.append(step), **options)
    assert (images.pixels.shape[1:3], images.native_size) == (expected, (60, 90))
    assert steps == [(done, 5) for done in range(1, 6)]


def test_several_shapes_come_from_one_decoding(tmp_path, monkeypatch):
    paths, shapes = as_files(tmp_path, BYTES), [(4, 5, 3), (20, 20, 1)]
    expected, scale = [read_images(paths, shape) for shape in shapes], scale_for(paths, (0, 255))
    opened, original = [], Image.open
    monkeypatch.setattr(pictures.Image, "open", lambda p, **k: opened.append(p) or original(p, **k))
    assert all(map(np.array_equal, read_at(paths, shapes, scale), expected))
    assert sorted(opened) == paths


def test_a_changed_photo_is_read_while_the_cache_is_mapped_as_on_windows(tmp_path, monkeypatch):
    paths = as_files(tmp_path, BYTES)
    before = read(str(tmp_path))
    mapped = Path(before.pixels.filename)
    for name in ("replace", "unlink"):

        def guarded(path, *others, original=getattr(Path, name), **options):  # noqa: B008
            if mapped in (path, *others):
                raise PermissionError(13, "The file is in use")
            return original(path, *others, **options)

        monkeypatch.setattr(Path, name, guarded)
    Image.fromarray(BYTES[1]).save(paths[0])
    assert np.array_equal(stored(read(str(tmp_path)))[0, ..., 0], BYTES[1])
    assert np.array_equal(stored(before)[..., 0], BYTES)
    monkeypatch.undo()
    read(str(tmp_path))
    assert not mapped.exists()


def test_format_1_reads_as_it_did(tmp_path):
    values = (UNIT * 4095).astype(np.uint16)
    for name in ("train/2", "train/10", "test/2", "test_set/2"):
        (tmp_path / name).mkdir(parents=True)
        Image.fromarray(values[0]).save(tmp_path / name / "0.tif")
    Image.new("L", (12, 10)).save(tmp_path / "train/2/0_mask.png")
    old = read(str(tmp_path), shape=SHAPE, value_range=(0, 255), format=1)
    assert old.paths == ["test/2/0.tif", "train/10/0.tif", "train/2/0.tif", "train/2/0_mask.png"]
    assert (old.classes, old.parts.tolist()) == (("10", "2"), [2, 0, 0, 0])
    assert np.array_equal(stored(old)[0, ..., 0], values[0] >> 8)
    predicted = read_images(old.files, SHAPE, scale_for(old.files, (0, 255), format=1))
    assert np.array_equal(predicted, stored(old))

    values[0, 0, 0] = 65535
    np.savez(tmp_path / "set.npz", x=values, y=["2", "10"] * 12)
    old = read(str(tmp_path / "set.npz"), value_range=(0, 65535), format=1)
    assert old.classes == ("10", "2")
    assert np.array_equal(stored(old)[..., 0], (values / 257).round())
