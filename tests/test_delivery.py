"""What real runs deliver: calibrated models, thresholds, and the images for the page."""

import numpy as np
import pytest
from conftest import TINY
from fake_runs import Page
from PIL import Image

import mosearch
from mosearch.reporting.gallery import Gallery
from mosearch.reporting.results import read
from mosearch.reporting.tables import print_results


def test_every_model_is_calibrated_and_keeps_its_results(finished):
    (results,), held = read([finished]), Gallery.load(finished)
    for row in results.rows:
        validation, test = results.outcomes[row["id"]].values()
        assert validation.score("acc") == pytest.approx(row["acc"], abs=1e-3)
        assert test.score("acc") == row["test_acc"] and len(test) == finished.data["images"]["test"]
        assert validation.confidence.mean() == pytest.approx(validation.right.mean(), abs=0.06)
        assert row["input"] in ("4×4", "6×6", "8×8")
        assert sum(e[1] != e[2] for e in held.examples[str(row["id"])]) == test.count("acc")[0]
    best = finished.pick("best")["id"]
    assert finished.card(best)["calibration_error"] < 8
    assert all(len(example) == 6 for example in held.examples[str(best)])  # with a map


@pytest.fixture(scope="module")
def inspected(tmp_path_factory):
    """A run without pictures, on parts that overlap in tint, a few of them in the wrong folder."""
    folder, random = tmp_path_factory.mktemp("inspected"), np.random.default_rng(0)
    for split, count in ("train", 240), ("val", 150), ("test", 150):
        for number in range(count):
            kind = number % 3
            tint = 90 + 60 * np.eye(3)[kind] + random.normal(0, 16, 3)
            swapped = split == "train" and number < 12
            place = folder / "parts" / split / ["crack", "good", "stain"][(kind + swapped) % 3]
            place.mkdir(parents=True, exist_ok=True)
            pixels = random.normal(tint, 20, (12, 12, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(place / f"{'swapped' * swapped}{number}.png")
    settings = TINY | {"normal": "good", "recall": "90%", "pictures": False, "epochs": 5}
    return mosearch.search(data=folder / "parts", out=folder / "run", quiet=True, **settings)


def test_an_operating_point_is_stored_and_reported(inspected, capsys):
    row, (results,) = inspected.pick("best"), read([inspected])
    point, test = inspected.card(row["id"])["operating_point"], results.outcomes[row["id"]]["test"]
    assert (point["normal"], point["recall"]) == ("good", 0.9) and row["recall"] >= 94
    flagged = test.abnormal >= point["threshold"]
    misses, alarms = (~flagged[test.labels != 1]).sum(), flagged[test.labels == 1].sum()
    assert (row["test_recall"], row["test_specificity"]) == (100 - misses, 100 - 2 * alarms)
    print_results(inspected)
    page = Page(inspected.page_file)
    for text in page.text, capsys.readouterr().out:
        assert f"misses {misses} of the 100 test images that aren't 'good'" in text
        assert f"false alarm on {alarms} of the 50" in text
    assert "Misses against false alarms" in page.texts


def test_swapped_labels_are_listed_first(inspected):
    held = Gallery.load(inspected)
    assert sum("swapped" in held.names[image] for image, *_ in held.suspects[:12]) >= 8


def test_a_run_can_keep_no_picture(inspected):
    assert {p.name for p in inspected.path.rglob("*.png")} == {"pareto.png", "generations.png"}
    for path in inspected.page_file, *inspected.path.rglob("*.json"):
        assert ";base64" not in path.read_text(encoding="utf-8")
