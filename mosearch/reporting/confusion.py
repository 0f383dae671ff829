"""Results by class, and a confusion matrix that stays readable with thousands of classes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from mosearch.reporting.outcomes import Outcomes

MATRIX_CLASSES = 20


@dataclass(frozen=True)
class ClassResult:
    """Rates are in percent. `rival` is the class that this one is most often taken for."""

    index: int
    images: int
    wrong: int
    recall: float | None  # None without images
    precision: float | None  # None if never predicted
    rival: int | None


class Confusion:
    def __init__(self, outcomes: Outcomes, classes: int) -> None:
        self.classes = classes
        self.counts = Counter({(true, said): n for true, said, n in outcomes.confusion()})
        tallied = outcomes.labels, outcomes.predicted, outcomes.labels[outcomes.right]
        self.images, self.predicted, self.right = (np.bincount(t, None, classes) for t in tallied)
        self.rivals = {t: p for (t, p), _ in reversed(self.counts.most_common()) if p != t}
        recalls = np.where(self.images > 0, self.right / np.maximum(1, self.images), np.inf)
        self.order = np.lexsort((-self.images, recalls))

    def result(self, index: int) -> ClassResult:
        images, said, right = (int(t[index]) for t in (self.images, self.predicted, self.right))
        recall, precision = (100 * right / total if total else None for total in (images, said))
        return ClassResult(index, images, images - right, recall, precision, self.rivals.get(index))

    def weakest(self, count: int) -> list[ClassResult]:
        return [self.result(index) for index in self.order[:count].tolist()]

    def shown(self) -> list[int]:
        """The matrix's classes: the weakest, each with the one that it is most often taken for."""
        weak = self.order[:MATRIX_CLASSES].tolist()
        paired = dict.fromkeys(c for index in weak for c in (index, self.rivals.get(index, index)))
        return sorted(list(paired)[:MATRIX_CLASSES])

    def matrix(self) -> list[tuple[ClassResult, list[int]]]:
        """A row for each class shown. If some are left out, a last cell counts those together."""
        shown, rows = self.shown(), []
        for true in shown:
            result, cells = self.result(true), [self.counts[true, said] for said in shown]
            rest = [result.images - sum(cells)] if len(shown) < self.classes else []
            rows.append((result, cells + rest))
        return rows
