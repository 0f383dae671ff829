"""Label tables, as spreadsheets, Kaggle and Roboflow write them."""

import numpy as np
import pytest
from PIL import Image

from mosearch.data.sources import read
from mosearch.errors import InputError

LABELS = ["cat", "hot dog", "cat", "hot dog", "dog", "dog"]
EXPECTED = {f"images/{n:03}.png": label for n, label in enumerate(LABELS)}


def pictures(folder, count=6):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        pixels = np.random.default_rng([number, *bytes(folder)]).integers(256, size=(3, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number:03}.png")


def table(path, header, row):
    """`row` is formatted with each image's number `n` and its `label`, and one-hot `flags`."""
    lines = [header] * bool(header)
    for n, label in enumerate(LABELS):
        flags = ", ".join(str(int(label == name)) for name in ("dog", "cat", "hot dog"))
        lines.append(row.format(n=n, label=label, flags=flags, odd=n % 2, half=n // 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines), encoding="utf-8")
    return str(path)


def labels(images):
    return {p: images.classes[n] for p, n in zip(images.paths, images.labels, strict=True)}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("image,label", "images/{n:03}.png,{label}"),
        ("", "images/{n:03}.png,{label}"),
        ("", 'images/{n:03}.png  "{label}"     mono{odd}  '),
        ("\ufeffFile Name;Class\r", ".\\images\\{n:03}.PNG; {label} \r"),
        ("Export, of today\n\nlabel\tnote\tpath", "{label}\ta, b\t{n:03}.png"),
        ("sep=;\nimage;label;", "{n:03}.png;{label};\n;;"),
        ("id_code,diagnosis", "{n:03},{label}"),
        ("id,breed", "{n},{label}"),
        (",id,image_id,label", "{n},{half},{n:03},{label}"),
        ("Bild,Klasse", "{n:03},{label}"),
        ("image,label", "C:\\Users\\me\\set\\images\\{n:03}.png,{label}"),
        ("image,mask,width,class", "{n:03}.png,m{n}.png,{odd},{label}"),
        ("filename, dog, cat, hot dog", "{n:03}.png, {flags}"),
        ("filename, Unlabeled, dog, cat, hot dog", "{n:03}.png, 0, {flags}"),
        ("image,label", "{n:03}.png,{label}\n{n:03}.png,{label}\n# checked, twice"),
    ],
)
def test_every_spelling_gives_the_same_labels(tmp_path, header, row):
    pictures(tmp_path / "images")
    source = table(tmp_path / "labels.csv", header, row)
    for images in (read(source), read(str(tmp_path))):
        assert {path.lower(): label for path, label in labels(images).items()} == EXPECTED


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("image,label", "{n:03}.png,{label};bird", "line 2 .* several labels"),
        ("image,label", "{n:03}.png,{label},bird", "several labels"),
        ("image,label", "{n:03}.png,\"['{label}', 'bird']\"", "several labels"),
        ("image,labels", "000.png,cat dog\n{n:03}.png,{label}", "several labels"),
        ("image,target", "{n:03}.png,{n} 7", "several labels"),
        ("image,label", "{n:03}.png,{label}\n000.png,dog", "lines 2 and 3 .* several labels"),
        ("image,cat,dog", "{n:03}.png,{odd},{half}", "line 5 .* several labels"),
        ("", "{n:03}.png,{label},cat", "several labels"),
        ("image,label,label_2", "{n:03}.png,{label},bird", "several labels"),
        ("image,patient_id", "{n:03}.png,p{odd}", "no labels"),
        ("image,label", "", "no rows"),
        ("image,cat,dog", "{n:03}.png,{odd},0", "3 lines .* have no 1"),
        ("image,cat,dog,bird\n000.png,1?,0,0", "{n:03}.png,{flags}", r"line 2 .* 1\? under cat"),
        ("image,colour,size", "{n:03}.png,{label},s{odd}", "several columns.*colour.*size"),
        ("image,label", "{n:03}.png,{label}\n009.png,Cat", "Cat and cat"),
        ("image,label,split", "{n:03}.png,{label},{odd}", "write train, validation or test"),
        ("image,label,note", "{n:03}.png,{label},a\n,cat,b", "line 3 .* names no image"),
        ("image,label", "other{n}.png,{label}", "none of the images"),
        ("image,label", "{n:03}.png,", "no labels"),
        ("genome,acc", "a{n},0.{n}", "no column"),
    ],
)
def test_refusals(tmp_path, header, row, message):
    pictures(tmp_path / "images")
    source = table(tmp_path / "labels.csv", header, row)
    with pytest.raises(InputError, match=message):
        read(source)


def test_groups_splits_blanks_and_names_for_numbers(tmp_path):
    pictures(tmp_path)
    (tmp_path / "all.csv").write_text(
        "image,class_id,class_name,Patient ID,Split\n000.png,0,cat,p1,Train\n001.png,1,dog,p1,\n"
        "002.png,0,cat,,valid\n003.png,1,dog,p2,test\n004.png,,,p3,test\n"
    )
    images = read(str(tmp_path / "all.csv"))
    assert (images.classes, images.labels.tolist()) == (("cat", "dog"), [0, 1, 0, 1])
    assert (images.groups, images.parts.tolist()) == (["p1", "p1", "", "p2"], [0, 0, 1, 2])
    assert "Left out 1 unlabelled row of all.csv" in images.notes
    assert read(str(tmp_path / "all.csv"), prefer_test=True).paths == ["003.png"]


def test_kaggle_names_repeat_in_the_test_folder(tmp_path):
    pictures(tmp_path / "train_images")
    pictures(tmp_path / "test_images")
    source = table(tmp_path / "train.csv", "id,sex,label", "{n:03},{odd},{label}")
    table(tmp_path / "test.csv", "id,sex", "{n:03},{odd}")
    table(tmp_path / "sample_submission.csv", "id,label", "{n:03},cat")
    expected = {f"train_{path}": label for path, label in EXPECTED.items()}
    assert labels(read(source)) == labels(read(str(tmp_path))) == expected
    (tmp_path / "train_images/002.png").unlink()
    with pytest.raises(InputError, match="002: No such file"):
        read(source)
    del expected["train_images/002.png"]
    assert labels(read(source, skip_unreadable=True)) == expected


def test_roboflow_has_a_table_in_each_split(tmp_path):
    for split in ("train", "valid", "test"):
        pictures(tmp_path / split)
        table(
            tmp_path / split / "_classes.csv", "filename, dog, cat, hot dog", "{n:03}.png, {flags}"
        )
    images = read(str(tmp_path))
    for path, part, label in zip(images.paths, images.parts, images.labels, strict=True):
        assert path.startswith(("train", "valid", "test")[part])
        assert images.classes[label] == LABELS[int(path[-5])]
    assert len(images.paths) == 18


def test_validation_labels_in_a_text_file(tmp_path):
    for folder in (*(f"train/{name}/images" for name in set(LABELS)), "val/images", "test/images"):
        pictures(tmp_path / folder)
    table(tmp_path / "val/val_annotations.txt", "", "{n:03}.png\t{label}\t{n}\t{odd}")
    images = read(str(tmp_path))
    assert np.bincount(images.parts).tolist() == [18, 6]
    assert {p[4:]: label for p, label in labels(images).items() if p[0] == "v"} == EXPECTED


def test_a_table_in_a_folder_beside_the_images(tmp_path):
    pictures(tmp_path / "images")
    source = table(tmp_path / "annotations/labels.csv", "id,label", "{n:03},{label}")
    assert labels(read(source)) == {f"../{path}": label for path, label in EXPECTED.items()}


def test_a_table_that_contradicts_the_folders_is_pointed_out(tmp_path):
    pictures(tmp_path / "site0")
    pictures(tmp_path / "site1")
    both = "site{half}/{n:03}.png,{label}\nsite{odd}/{n:03}.png,{label}"
    table(tmp_path / "notes.csv", "image,label", both)
    with pytest.raises(InputError, match=r"pass --data \S*notes.csv"):
        read(str(tmp_path))
    table(tmp_path / "notes.csv", "image,camera", "site0/{n:03}.png,{odd}\nsite1/{n:03}.png,{odd}")
    table(tmp_path / "out.csv", "path,label,confidence", both.replace("}\n", "},1\n") + ",1")
    assert read(str(tmp_path)).classes == ("site0", "site1")


@pytest.mark.parametrize("form", ["{odd}.0", '"{odd},00"', "{odd}.00E+00"])
def test_whole_numbers_are_one_label_however_written(tmp_path, form):
    pictures(tmp_path)
    images = read(table(tmp_path / "a.csv", "image,label\n001.png,1", "{n:03}.png," + form))
    assert images.classes == ("0", "1")


def test_a_name_that_fits_two_files_is_refused(tmp_path):
    pictures(tmp_path / "front")
    pictures(tmp_path / "back")
    with pytest.raises(InputError, match=r"back/000.png or front/000.png"):
        read(table(tmp_path / "labels.csv", "image,label", "{n:03}.png,{label}"))
