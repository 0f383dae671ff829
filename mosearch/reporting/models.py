"""What the page says of each model: its figures, its architecture and its mistakes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mosearch.objectives import show
from mosearch.reporting.chart import Chart
from mosearch.reporting.confusion import Confusion
from mosearch.reporting.curves import reliability_chart, tradeoff_chart
from mosearch.reporting.decision import Decision
from mosearch.reporting.outcomes import Outcomes
from mosearch.reporting.results import MEASURES, Results
from mosearch.reporting.text import noun
from mosearch.runs import Row


@dataclass(frozen=True)
class Model:
    """A row of the page's table. `key` is its place in the page's address."""

    key: str
    decision: Decision
    row: Row

    @property
    def results(self) -> Results:
        return self.decision.results

    @property
    def card(self) -> dict[str, Any]:
        return self.results.cards.get(self.row["id"], {})

    @property
    def tags(self) -> list[str]:
        return self.decision.tags(self.row)

    @property
    def splits(self) -> dict[str, Outcomes]:
        return self.results.outcomes[self.row["id"]]

    @property
    def split(self) -> str:
        """The one whose mistakes are shown."""
        return "test" if self.splits.get("test") else "validation"

    @property
    def command(self) -> str:
        """Empty for a model that can't, or shouldn't, be exported."""
        exportable = self.card and not self.decision.guessing
        return self.results.export_command(self.row, absolute=True) if exportable else ""

    def value(self, metric: str) -> str:
        value = self.row.get(metric)
        return "–" if value is None else value if isinstance(value, str) else show(metric, value)

    def interval(self, metric: str) -> str:
        """The 95% interval of a measure; empty for any other metric."""
        measure = metric.removeprefix("test_")
        outcomes = self.splits.get("validation" if measure == metric else "test")
        if not outcomes or measure not in MEASURES or self.row.get(metric) is None:
            return ""
        return "{:.1f}–{:.1f}".format(*outcomes.interval(measure))

    @cached_property
    def confusion(self) -> Confusion | None:
        outcomes = self.splits.get(self.split)
        return Confusion(outcomes, len(self.results.classes)) if outcomes else None

    def tradeoff(self) -> Chart | None:
        recall = self.card["operating_point"]["recall"]
        return tradeoff_chart(self.splits[self.split], recall, self.results.colour)

    def reliability(self) -> Chart | None:
        return reliability_chart(self.splits[self.split], self.results.colour)


def list_models(decisions: list[Decision]) -> list[Model]:
    return [
        Model(f"model-{row['id']}" + (f"-run-{number}" if number > 1 else ""), decision, row)
        for number, decision in enumerate(decisions, 1)
        for row in decision.results.rows
    ]


def headings(results: list[Results]) -> dict[str, str]:
    """The table's columns, each with its heading."""
    headings = {}
    for name in (name for result in results for name in result.columns()):
        measure = name.removeprefix("test_")
        if results[0].is_table or measure not in MEASURES:
            headings[name] = "input size" if name == "input" else noun(name)
        else:
            headings[name] = f"{'validation' if name == measure else 'test'} {noun(measure)}"
    return headings
