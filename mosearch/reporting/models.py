"""What the page says of each model: its figures, its architecture and its mistakes."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from mosearch.objectives import QUALITIES, show
from mosearch.reporting.results import Results, label
from mosearch.reporting.statistics import interval, per_class
from mosearch.runs import Row

MATRIX_CLASSES, LISTED_CLASSES = 20, 100


@dataclass(frozen=True)
class Model:
    """A row of the page's table. A table's rows and the baseline have no card."""

    key: str
    results: Results
    row: Row
    card: dict[str, Any] | None

    @property
    def tags(self) -> list[str]:
        applies = {
            "best": self.row is self.results.best,
            "knee": self.row is self.results.knee,
            "baseline": self.results.is_baseline(self.row),
            "dominated": self.row in self.results.dominated,
        }
        return [tag for tag in applies if applies[tag]]

    def value(self, metric: str) -> str:
        value = self.row.get(metric)
        return "–" if value is None else show(metric, value)

    def interval(self, metric: str) -> str:
        """The 95% interval of an accuracy; empty for any other metric."""
        quality = metric.removeprefix("test_")
        if not self.card or quality not in QUALITIES:
            return ""
        confusion = self.card["confusion"].get("validation" if quality == metric else "test")
        if not confusion:
            return ""
        return "{:.1f}–{:.1f}".format(*interval(confusion, balanced=quality == "balanced_acc"))

    def mistakes(self) -> dict[str, Any]:
        """The confusion matrix and per-class results; with many classes, those of the weakest."""
        assert self.card
        split = "test" if self.card["confusion"].get("test") else "validation"
        confusion, names = self.card["confusion"][split], self.card["classes"]
        classes = per_class(confusion, names)
        recalls = [101 if c["recall"] is None else c["recall"] for c in classes]
        weakest = sorted(range(len(names)), key=recalls.__getitem__)
        counts = Counter({(true, predicted): count for true, predicted, count in confusion})
        # Each weak class brings the class that it is most often taken for.
        rivals = {true: p for (true, p), _ in reversed(counts.most_common()) if p != true}
        paired = dict.fromkeys(c for weak in weakest for c in (weak, rivals.get(weak, weak)))
        shown = sorted(list(paired)[:MATRIX_CLASSES])
        columns = [names[index] for index in shown]
        matrix = [[counts[true, predicted] for predicted in shown] for true in shown]
        if len(shown) < len(names):
            columns.append("(others)")
            for true, cells in zip(shown, matrix, strict=True):
                cells.append(classes[true]["images"] - sum(cells))
        return {
            "split": split,
            "count": len(names),
            "columns": columns,
            "matrix": [(classes[true], cells) for true, cells in zip(shown, matrix, strict=True)],
            "classes": [classes[index] for index in weakest[:LISTED_CLASSES]],
        }


def list_models(results: list[Results]) -> list[Model]:
    return [
        Model(f"model-{number}-{row['id']}", result, row, _card(result, row))
        for number, result in enumerate(results)
        for row in result.rows
    ]


def _card(result: Results, row: Row) -> dict[str, Any] | None:
    return None if result.is_table or row not in result.delivered else result.run.card(row["id"])


def headings(models: list[Model]) -> dict[str, str]:
    """The metrics that the rows have, each with its heading: accuracies first, then costs."""
    results = models[0].results
    quality = results.objectives.quality
    present = dict.fromkeys(name for model in models for name in model.row)
    order = [quality, f"test_{quality}", *results.objectives.costs, *present]
    headings = {}
    for name in order:
        if name in present and name not in ("id", "genome", "model", "name"):
            metric = name.removeprefix("test_")
            if metric in QUALITIES and not results.is_table:
                split = "validation" if metric == name else "test"
                headings[name] = f"{split} {label(metric)}".removesuffix(" (%)")
            else:
                headings[name] = label(name)
    return headings
