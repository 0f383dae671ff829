"""Arrays in .npz files, and how any source is split."""

import pickle

import numpy as np
import pytest
from scenes import load_labelled

from mosearch.data import load
from mosearch.errors import InputError

X = np.random.default_rng(0).integers(0, 256, (200, 5, 6, 3), np.uint8)
Y = np.arange(200) % 4


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setenv("MOSEARCH_CACHE", str(tmp_path / "cache"))

    def save(**arrays):
        np.savez(tmp_path / "set.npz", **arrays)
        return str(tmp_path / "set.npz")

    return save


def everything(split):
    return split.take(np.arange(len(split)))


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": X.transpose(0, 3, 1, 2), "labels": Y[:, None]},
        {"X_train": (X / 255).astype(np.float16), "y_train": np.eye(4)[Y]},
        {"train_images": X / 127.5 - 1, "train_labels": Y.astype(float)},
        {"x": X.astype(np.uint16) * 257, "y": Y.astype("S1")},
        {"x": np.asfortranarray(X[::-1], np.int64), "y": Y[::-1].astype(str)},
    ],
)
def test_every_spelling_gives_the_same_data(saved, arrays):
    plain, other = load(saved(x=X, y=Y))[0], load(saved(**arrays))[0]
    assert other.fingerprint == plain.fingerprint
    assert np.array_equal(everything(other.train), everything(plain.train))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X}, "its arrays are a"),
        ({"x": X, "y": Y, "x_test": X}, "no y_test"),
        ({"x": X, "y": Y.astype(object)}, "not of Python objects"),
        ({"x": X, "y": Y[1:]}, "give each one label"),
        ({"x": X, "y": np.ones((200, 4))}, "give each one label"),
        ({"x": X, "y": Y / 3}, "not whole numbers"),
        ({"x": X, "y": Y * 0}, "only one class"),
        ({"x": X, "y": Y, "classes": ["a", "b"]}, "from 0 to 3"),
        ({"x": X, "y": Y, "classes": list("abca")}, "twice"),
        ({"x": X.reshape(200, -1), "y": Y}, "N×H×W"),
        ({"x": X[:0], "y": Y[:0]}, "N×H×W"),
        ({"x": X, "y": Y, "x_test": X * np.nan, "y_test": Y}, "NaN"),
        ({"x": X, "y": Y, "x_test": X[:, 1:], "y_test": Y}, "differ in shape"),
        ({"x": np.zeros((25_001, 1, 1)), "y": np.arange(25_001)}, "limit is 25,000"),
        ({"x": np.zeros((4, 2, 1025)), "y": Y[:4]}, "--image-size"),
    ],
)
def test_bad_arrays(saved, arrays, message):
    with pytest.raises(InputError, match=message):
        load(saved(**arrays))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("cifar-10", {}, "did you mean 'cifar10'"),
        ("absent.npz", {}, "doesn't exist"),
        (__file__, {}, "as an .npz"),
        ("digits", {"validation": 1}, "between 0 and 1"),
        ("digits", {"image_size": 0}, "from 1 to 1024"),
        ("digits", {"max_train": 9}, "at least 10"),
        ("digits", {"group": "("}, "not a regular expression"),
        ("digits", {"group": "a"}, "use a folder"),
    ],
)
def test_bad_options(source, options, message):
    with pytest.raises(InputError, match=message):
        load(source, **options)


def test_splits_and_their_prefixes_are_stratified(saved):
    source = saved(x=X, y=np.repeat([0, 1], [150, 50]))
    dataset, test = load(source, validation=0.5, max_train=20)
    counts = [np.bincount(s.labels).tolist() for s in (dataset.train, dataset.validation, test)]
    assert counts == [[15, 5], [60, 20], [30, 10]]
    assert np.abs(dataset.validation.labels.cumsum() - np.arange(1, 81) / 4).max() < 1.5
    assert dataset.imbalanced
    assert set(load(source)[1].rows) == set(test.rows) != set(load(source, seed=1)[1].rows)


def test_statistics_are_of_training_images_and_never_divide_by_zero(saved):
    x = X * np.array([1, 1, 0], np.uint8)
    dataset, _ = load(saved(x=x, y=Y, x_test=X[:50] // 9, y_test=Y[:50]))
    pixels = everything(dataset.train).reshape(-1, 3)
    assert dataset.mean == pytest.approx(pixels.mean(0), abs=1e-3)
    assert dataset.std == pytest.approx([*pixels.std(0)[:2], 1], abs=1e-3)
    assert not dataset.imbalanced


def test_the_fingerprint_notices_a_pixel_a_label_and_the_seed(saved):
    x, y = X.copy(), Y.copy()
    x[7, 0, 0, 0] ^= 1
    y[7] = 0
    cases = [(X, Y, 0), (x, Y, 0), (X, y, 0), (X, Y, 1)]
    assert len({load(saved(x=x, y=y), seed=seed)[0].fingerprint for x, y, seed in cases}) == 4


def test_a_models_shape_and_class_order_can_be_imposed(saved):
    source = saved(x=X[..., 0], y=Y, classes=list("abcd"))
    own, _ = load(source, shape=(5, 6, 3), classes=["other", "names"])
    forced, _ = load(source, shape=(5, 6, 3), classes=list("dcba"))
    assert (own.classes, forced.classes) == (tuple("abcd"), tuple("dcba"))
    assert np.array_equal(forced.train.labels, 3 - own.train.labels)
    assert np.array_equal(everything(forced.train), X[forced.train.rows][..., [0, 0, 0]])
    assert load(source, image_size=8)[0].shape == (8, 8, 1)


@pytest.mark.parametrize(
    ("x", "trained", "expected"),
    [(X / 255, (0, 255), X), (X, (0, 1), X), (X / 127.5 - 1, (-1, 1), X)],
)
def test_new_data_keeps_the_models_scale_unless_plainly_on_another(saved, x, trained, expected):
    split = load_labelled(saved(x=x, y=Y), list("0123"), X.shape[1:], trained)
    assert np.abs(everything(split) - expected.astype(int)).max() <= 1


def test_a_pickled_split_carries_only_its_own_images(saved):
    split = load(saved(x=X, y=Y), image_size=8)[0].validation
    copy = pickle.loads(pickle.dumps(split))
    assert np.array_equal(copy.pixels, everything(split))
    assert np.array_equal(everything(copy), everything(split))
    assert np.array_equal(copy.labels, split.labels)
    assert type(everything(split)) is np.ndarray and everything(split).flags.writeable
