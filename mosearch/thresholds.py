"""The operating point: a threshold on 1 − P(normal) that finds a share of the other images."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from mosearch.errors import InputError, unknown

RISK = 0.1  # the chance that a threshold's recall on new data is under the one asked for


def check(
    classes: Sequence[str],
    validation_labels: np.ndarray,
    validation_groups: np.ndarray,
    normal: str,
    recall: float,
) -> None:
    """Refuse an unknown normal class, and a recall that the validation data can't show."""
    if normal not in classes:
        raise unknown("class", normal, classes)
    if not 0 < recall < 1:
        raise InputError(f"no data can show a recall of {_percent(recall)}: ask for less, as 0.99")
    abnormal = validation_labels != list(classes).index(normal)
    if abnormal.all():
        raise InputError(
            f"the validation data has no image of {normal!r} to count false alarms on: add some"
        )
    images, groups = int(abnormal.sum()), len(np.unique(validation_groups[abnormal]))
    needed = math.ceil(math.log(RISK) / math.log(recall))
    if groups < needed:
        has = f"{images:,}" + (f", in {groups:,} groups of related images" * (groups < images))
        most = math.floor(1000 * RISK ** (1 / groups)) / 1000 if groups else 0
        raise InputError(
            f"showing a recall of {_percent(recall)} takes {needed:,} independent validation "
            f"images that aren't {normal!r}, and there are {has}: add validation images"
            + (f", or ask for a recall of at most {_percent(most)}" if most else "")
        )


def threshold(
    abnormal_scores: np.ndarray,
    is_abnormal: np.ndarray,
    recall: float,
    groups: np.ndarray | None = None,
) -> float:
    """The score from which to flag an image, so that the recall holds on new data but for `RISK`.

    It is an order statistic of the abnormal images' scores: a distribution-free tolerance limit.
    """
    scores = np.asarray(abnormal_scores, dtype=float)
    found, normal = np.sort(scores[is_abnormal]), scores[~is_abnormal]
    if not len(found):
        return 0.0
    count = len(found) if groups is None else len(np.unique(groups[is_abnormal]))
    misses = max(0, int((bdtr(np.arange(count), count, 1 - recall) <= RISK).sum()) - 1)
    highest = found[misses * len(found) // count]
    # Going down towards the next normal image finds more, and adds no false alarm. The threshold
    # is then also off any image's score, where a runtime's rounding would decide.
    return float((highest + normal[normal < highest].max(initial=0)) / 2)


def specificity(
    abnormal_scores: np.ndarray,
    is_abnormal: np.ndarray,
    recall: float,
    groups: np.ndarray | None = None,
) -> float:
    """The percentage of normal images that pass, at the threshold for this recall."""
    limit = threshold(abnormal_scores, is_abnormal, recall, groups)
    passed = np.asarray(abnormal_scores, dtype=float)[~is_abnormal] < limit
    return 100 * float(passed.mean()) if len(passed) else 0.0


def decide(probabilities: np.ndarray, normal: int, limit: float) -> np.ndarray:
    """Each image's label: the likeliest other class if it is flagged, or else the normal one."""
    others = probabilities.copy()
    others[:, normal] = -1
    return np.where(1 - probabilities[:, normal] >= limit, others.argmax(1), normal)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
