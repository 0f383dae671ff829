"""Folders as people arrange and download them."""

import json
import re
import shutil
import zlib

import numpy as np
import pytest
from PIL import Image

from mosearch.data.sources import read
from mosearch.errors import InputError


def write(root, folders, count=3):
    """Distinct pictures in each folder. `a/{x,y}` stands for `a/x` and `a/y`."""
    for folder in folders.split(";"):
        if choice := re.search(r"\{(.*?)\}", folder):
            for name in choice[1].split(","):
                write(root, folder.replace(choice[0], name, 1), count)
            continue
        (root / folder).mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(zlib.crc32(folder.encode()))
        for number in range(count):
            pixels = rng.integers(0, 256, (5, 5, 3), np.uint8)
            Image.fromarray(pixels).save(root / folder / f"{number}.bmp")
    return str(root)


def counts(images):
    return np.bincount(images.parts, minlength=3).tolist()


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("{training_set,test_set}/{a,b};single_prediction", [6, 0, 6]),
        ("seg_train/seg_train/{a,b};seg_test/seg_test/{a,b};seg_pred/seg_pred", [6, 0, 6]),
        ("{Train Data,Validation Data,Test Data}/{a,b}", [6, 6, 6]),
        ("{trainset,valset,testImages}/{a,b}", [6, 6, 6]),
        ("{01_train,02_dev,03_holdout}/{a,b}", [6, 6, 6]),
        ("{horses_train,final_test}/{a,b}", [6, 0, 6]),
        ("{train,train_augmented,test}/{a,b}", [6, 0, 6]),
        ("{train1,train2}/{a,b}", [12, 0, 0]),
        ("Images/{a,b}", [6, 0, 0]),
        ("archive/archive/data/{train,test}/{a,b}", [6, 0, 6]),
        ("train_val/{train,val}/{a,b}", [6, 6, 0]),
        ("{train,test}/images/{a,b}", [6, 0, 6]),
        ("dataset-resized/{a,b};docs", [6, 0, 0]),
        ("xray/{train,test}/{a,b};xray/xray/{train,test}/{a,b}", [6, 0, 6]),
        ("{a,b}/{train,test}", [6, 0, 6]),
        ("{a,b};test/{a,b}", [6, 0, 6]),
        ("{a,b};unlabelled;test_images;val", [6, 0, 0]),
        ("train/{a,b};test", [6, 0, 0]),
        ("train/{a,b};unsorted", [6, 0, 0]),
        ("train/{a,b};test/unknown", [6, 0, 0]),
        ("train/{a,b}/images;{val,test}/images", [6, 0, 0]),
        ("asl_train/asl_train/{a,b};asl_test/asl_test", [6, 0, 0]),
        ("{train,valid}/{a,b};test/b/{indoors,outdoors}", [6, 6, 6]),
        ("{a,b}/{indoors,outdoors}", [12, 0, 0]),
    ],
)
def test_the_classes_and_splits_are_found(tmp_path, folders, expected):
    images = read(write(tmp_path, folders))
    assert (images.classes, counts(images)) == (("a", "b"), expected)
    for path, label in zip(images.paths, images.labels, strict=True):
        assert images.classes[label] in path.split("/")
    assert images.files[0] == str(tmp_path / images.paths[0])


@pytest.mark.parametrize("place", ["", "wrapper/", "train/", "{train,test}/"])
@pytest.mark.parametrize(
    "names",
    [
        "bus,train",
        "contest,latest",
        "bullet_train,train",
        "bullet_train,crash_test",
        "bullet_train,contest,latest,test,train",
        "invalid,valid",
        "pred,prey",
        "glass,paper,unsorted_waste",
        "control,test",
    ],
)
def test_classes_may_be_named_like_splits(tmp_path, place, names):
    source, classes = write(tmp_path, f"{place}{{{names}}}", 2), tuple(names.split(","))
    images = read(source)
    assert images.classes == classes
    assert read(source, classes=classes).paths == images.paths


@pytest.mark.parametrize(
    ("folders", "message", "working"),
    [
        ("{a,b};shapes/{a,b}", "second copy", "shapes"),
        ("{a,b};backup/old/{a,b}", "second copy", "backup/old"),
        ("train/{a,b};other", "a split or a class", "train"),
        ("{cats,birds}/{train,test}/{a,b}", "splits of its own", "birds"),
        ("{fold1,fold2}/{a,b}", "batches", "fold1"),
        ("{x_train,y_train,x_test}/{a,b}", "several folders", "x_train"),
        ("train;test1", r"(?s)test1/ +3 images.*header image,label", None),
        ("train_images;test_images", "no images in class folders", None),
        ("cats_{train,test};dogs_{train,test}", "no images in class folders", None),
        ("{train,test}/images", "no images in class folders", None),
        ("images", "no images in class folders", None),
        ("train_images;more", "a split or a class", None),
        ("train;test;new", "a split or a class", None),
    ],
)
def test_a_doubtful_layout_is_refused_with_a_command(tmp_path, folders, message, working):
    with pytest.raises(InputError, match=message) as refusal:
        read(write(tmp_path, folders))
    if working:
        assert f"--data {tmp_path / working}" in str(refusal.value)
        assert read(str(tmp_path / working)).classes == ("a", "b")


def test_a_copy_is_never_a_class(tmp_path):
    shutil.copytree(write(tmp_path / "one", "{a,b}") + "/a", tmp_path / "one" / "a - Copy")
    with pytest.raises(InputError, match="a - Copy/ is a copy of a/"):
        read(str(tmp_path / "one"))
    write(tmp_path / "two", "colour/{a,b}")
    for path in list((tmp_path / "two").rglob("*.bmp")):
        (folder := tmp_path / "two" / "grey" / path.parent.name).mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            image.convert("L").save(folder / f"{path.stem}.png")
    with pytest.raises(InputError, match="two versions of one data set"):
        read(str(tmp_path / "two"))


def test_our_runs_and_reports_are_not_classes(tmp_path, monkeypatch):
    write(tmp_path, "{a,b};runs/first;anywhere")
    (tmp_path / "runs/first/config.json").write_text(json.dumps({"format": 1}))
    (tmp_path / "comparison").mkdir()
    (tmp_path / "comparison/report.html").touch()
    Image.new("L", (4, 4)).save(tmp_path / "comparison/pareto.png")
    shutil.copy(tmp_path / "runs/first/config.json", tmp_path / "anywhere")
    (tmp_path / "a/config.json").write_text('{"camera": 2}')
    monkeypatch.chdir(tmp_path)
    images = read(".")
    assert images.classes == ("a", "b")
    assert "Left out mosearch's own output: anywhere/, comparison/, runs/first/" in images.notes


def test_unlabelled_test_images_are_counted(tmp_path):
    assert (
        "Set aside 3 unlabelled test images in test/"
        in read(write(tmp_path, "train/{a,b};test")).notes
    )


def test_a_models_class_is_not_taken_for_a_wrapper(tmp_path):
    assert read(write(tmp_path, "cat/{garden,indoors}"), classes=["cat", "dog"]).classes == ("cat",)


@pytest.mark.parametrize(
    "names", ["0,1,2,10,11", "-10,-2,0,0.5,3", "class1,class2,class10", "A,B,a"]
)
def test_classes_are_in_natural_order(tmp_path, names):
    expected = tuple(names.split(","))
    np.savez(tmp_path / "set.npz", x=np.zeros((len(expected), 2, 2), np.uint8), y=expected)
    arrays = read(str(tmp_path / "set.npz"))
    assert (arrays.classes, arrays.labels.tolist()) == (expected, list(range(len(expected))))
    assert read(write(tmp_path, f"{{{names.removesuffix(',a')}}}", 1)).classes[:2] == expected[:2]
    assert read(str(tmp_path)).classes == tuple(name for name in expected if name != "a")


def test_a_missing_class_and_other_accents_are_matched_by_name(tmp_path):
    write(tmp_path, "{train,valid}/{0,180,p\u00eache};test/{0,pe\u0302che}")
    (tmp_path / "test/180").mkdir()
    images = read(str(tmp_path))
    assert images.classes == ("0", "180", "p\u00eache")
    assert set(images.labels[images.parts == 2]) == {0, 2}


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("archive.zip", "archive.zip", "unpack it"),
        ("archive.tar.gz", "", "unpack it"),
        ("labels.xlsx", "labels.xlsx", "save it as CSV"),
        ("set.npz", "", r"pass --data \S*set.npz"),
    ],
)
def test_files_that_need_another_step(tmp_path, name, given, message):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        read(str(tmp_path / given))
