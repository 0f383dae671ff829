"""Whether a run's best model learned anything, and the reasons to doubt its figures."""

from dataclasses import dataclass, replace

import numpy as np

from mosearch.reporting.outcomes import Outcomes
from mosearch.reporting.results import Results
from mosearch.reporting.text import listed, noun, shorten

FEW_TO_JUDGE, FEW_TO_LEARN = 50, 50  # independent held-out images; training images a class
FEW_IN_CLASS = 5
WIDE = 20  # points between an interval's ends


@dataclass(frozen=True)
class Guessing:
    evidence: str
    causes: list[str]
    headline = "The best model can't be told from guessing."


def guessing(results: Results) -> Guessing | None:
    """The verdict on a run whose best model is no better than one that ignores the image."""
    if results.is_table:
        return None
    split, outcomes = _judged(results)
    evidence = _at_chance(outcomes, results)
    return (
        Guessing(f"On {split} data, {evidence}", _causes(results, outcomes)) if evidence else None
    )


def _judged(results: Results) -> tuple[str, Outcomes]:
    """Test data, as the best model was chosen on the other; unless it has only one class."""
    splits = results.outcomes[results.best["id"]]
    split = "test" if "test" in splits and np.ptp(splits["test"].labels) else "validation"
    return split, splits[split]


def _at_chance(outcomes: Outcomes, results: Results) -> str:
    measure, judged = noun("balanced_acc"), outcomes
    if outcomes.normal is not None:
        measure = "mean of recall and specificity"
        labels, predicted = (1 * (c == outcomes.normal) for c in (judged.labels, judged.predicted))
        judged = replace(outcomes, labels=labels, predicted=predicted)
    # However the classes are balanced, any guesser's mean recall is at most one over their number.
    chance, (low, high) = 100 / len(np.unique(judged.labels)), judged.interval("balanced_acc")
    if low <= chance < 100:
        return (
            f"its {measure} is {judged.score('balanced_acc'):.1f}% (95% interval {low:.1f} to "
            f"{high:.1f}), and guessing gets {chance:.3g}%."
        )
    name, share = _majority(outcomes, results)
    right = 100 * outcomes.right.mean()
    if results.objectives.quality == "acc" and outcomes.normal is None and right <= share < 100:
        return f"its accuracy is {right:.1f}%, and always answering {name} gets {share:.1f}%."
    return ""


def _majority(outcomes: Outcomes, results: Results) -> tuple[str, float]:
    counts = np.bincount(outcomes.labels)
    return _quoted(results.classes[counts.argmax()]), 100 * (counts.max() / len(outcomes))


def _causes(results: Results, outcomes: Outcomes) -> list[str]:
    data, causes = results.run.data, []
    independent = len(outcomes if outcomes.groups is None else np.unique(outcomes.groups))
    if independent < FEW_TO_JUDGE:
        causes.append(f"Only {independent} independent images were held out to judge by: add more.")
    if (each := data["images"]["train"] / len(results.classes)) < FEW_TO_LEARN:
        causes.append(f"There are only {each:.3g} training images a class: add more.")
    answers = np.bincount(outcomes.predicted)
    if answers.max() >= 0.9 * len(outcomes):
        name = _quoted(results.classes[answers.argmax()])
        remedy = "add images of the other classes, or use --objectives balanced_acc"
        if results.objectives.quality != "acc":
            remedy = "add images of the rarer classes"
        if outcomes.normal is not None:
            remedy = "ask for a lower recall"
        causes.append(f"It answers {name} for nearly every image: {remedy}.")
    causes.append("The labels may not match the images: check some of each class by eye.")
    size = "×".join(map(str, data["shape"][:2]))
    causes.append(
        f"What tells the classes apart may not show at {results.best.get('input', size)} pixels: "
        "crop the images, or raise --image-size."
    )
    pretrained = "" if "backbone" in results.best else "; for photos, use `mosearch transfer`"
    return [*causes, f"Training may have been too short: raise --budget{pretrained}."]


def doubts(results: Results) -> list[str]:
    """What was noticed when the data was read, and what the best model's results add to that."""
    if results.is_table:
        return []
    found, quality = list(results.run.data.get("doubts", ())), results.objectives.quality
    splits = results.outcomes[results.best["id"]]
    if not (test := splits.get("test")):
        return found
    low, high = test.interval(quality)
    if high - low > WIDE:
        found.append(
            f"The test data is too small for a firm figure: {noun(quality)} may be anywhere from "
            f"{low:.0f}% to {high:.0f}%."
        )
    images = np.bincount(test.labels, minlength=len(results.classes))
    if len(rare := np.flatnonzero(images < FEW_IN_CLASS)):
        names = listed(_quoted(results.classes[index]) for index in rare)
        found.append(f"Classes with under {FEW_IN_CLASS} test images are hardly measured: {names}.")
    if high < splits["validation"].interval(quality)[0]:
        found.append(
            f"Test {noun(quality)} is well under that on validation data. The splits may differ "
            "in kind, or validation data may be too like the training data."
        )
    name, share = _majority(test, results)
    if quality == "acc" and low <= share < 100 and not guessing(results):
        found.append(f"Always answering {name} is right for {share:.1f}% of the test images.")
    return found


def _quoted(name: str) -> str:
    return repr(shorten(name, 60))
