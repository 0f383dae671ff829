"""Which model to use and why, in plain words. Test data is quoted here, but never chooses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from mosearch import picking
from mosearch.objectives import Objectives, show
from mosearch.reporting.outcomes import Difference, Outcomes
from mosearch.reporting.results import Results
from mosearch.reporting.statistics import Z
from mosearch.reporting.text import listed, noun
from mosearch.reporting.verdict import Guessing, doubts, guessing
from mosearch.runs import Row

MOST_GIVEN_UP = 1.0  # points; on little data, a standard error is more than anyone would give up
SAME_COST = 1.1  # a ratio


def main_cost(objectives: Objectives) -> str | None:
    return "latency" if "latency" in objectives.costs else next(iter(objectives.costs), None)


def recommend(
    rows: Sequence[Row], objectives: Objectives, outcomes: Mapping[int, Mapping[str, Outcomes]]
) -> Row:
    """The best model, unless one of half its cost is within a standard error on validation data."""
    rows = [row for row in rows if not objectives.excess(row)] or rows
    best, cost, quality = picking.best(rows, objectives), main_cost(objectives), objectives.quality
    if not cost or not outcomes[best["id"]]:
        return best

    def is_close(row: Row) -> bool:
        lead = outcomes[best["id"]]["validation"].minus(outcomes[row["id"]]["validation"], quality)
        return best[quality] - row[quality] <= min(MOST_GIVEN_UP, lead.margin / Z)

    cheap = [row for row in rows if row[cost] <= best[cost] - abs(best[cost]) / 2]
    return min(filter(is_close, cheap), key=lambda row: row[cost], default=best)


@dataclass(frozen=True)
class Decision:
    """What the terminal and the page say first of a run."""

    results: Results

    @cached_property
    def guessing(self) -> Guessing | None:
        return guessing(self.results)

    @cached_property
    def row(self) -> Row:
        """The recommended model or, if none can be, the best."""
        r = self.results
        return r.best if self.guessing else recommend(r.front, r.objectives, r.outcomes)

    @property
    def quality(self) -> str:
        return self.results.objectives.quality

    def tags(self, row: Row) -> list[str]:
        r = self.results
        applies = {
            "recommended": row is self.row and not self.guessing and not r.is_table,
            "best": row is r.best,
            "knee": row is r.knee,
            "baseline": r.is_baseline(row),
            "dominated": row in r.dominated,
        }
        return [tag for tag in applies if applies[tag]]

    def lead(self, row: Row) -> Difference | None:
        """The recommended model's lead over another on test data, if both were tested."""
        ours, theirs = (self.results.outcomes[r["id"]].get("test") for r in (self.row, row))
        if row["id"] == self.row["id"] or not ours or ours.score(self.quality) is None:
            return None
        if theirs:
            return ours.minus(theirs, self.quality)
        # Of a baseline in format 1, only the score is known: its interval is taken to be as wide.
        key, margin = f"test_{self.quality}", ours.minus(ours, self.quality).margin
        return Difference(self.row[key] - row[key], margin) if key in row else None

    def figure(self, row: Row) -> str:
        """A model's quality on test data; at an operating point, its misses and false alarms."""
        test = self.results.outcomes[row["id"]].get("test")
        if not test:
            return ""
        said = []
        if test.normal is not None:
            normal = self.results.classes[test.normal]
            for measure, words in (
                ("recall", "misses {:,} of the {:,} test images that aren't {!r}"),
                ("specificity", "raises a false alarm on {:,} of the {:,} that are {!r}"),
            ):
                if test.count(measure)[1]:
                    counted = words.format(*test.count(measure), normal)
                    said.append(f"It {counted}: {noun(measure)} is {_estimate(test, measure)}.")
        if self.quality != "specificity":
            said.append(f"Its test {noun(self.quality)} is {_estimate(test, self.quality)}.")
        return " ".join(said)

    def reason(self) -> str:
        r, row, quality = self.results, self.row, noun(self.quality)
        where = "in the table, of those tried" if r.is_table else "on validation data"
        if len(r.front) == 1:
            return "It is the only model that the run delivered."
        cost = main_cost(r.objectives)
        if row is r.best or not cost:
            close = "" if r.is_table else ", and no model of half its cost comes close"
            return f"It has the highest {quality} {where}{close}."
        if r.objectives.excess(r.best):
            return "The best model is over the limit at these latencies, and this one is not."
        gap = r.best[self.quality] - row[self.quality]
        return (
            f"Its {quality} {where} is only {gap:.1f} points under that of the best model, "
            f"{r.best['id']}, which is within the noise, and it has {self._costs(r.best)}."
        )

    def against_baseline(self) -> str:
        baseline = self.results.baseline
        if not baseline:
            return ""
        if self.results.is_baseline(self.row):
            return "It is the baseline itself: the search found nothing better."
        if not (lead := self.lead(baseline)):
            return ""
        said = f"{abs(lead.points):.1f} points {'higher' if lead.points > 0 else 'lower'}"
        noise = "within" if lead.is_noise else "beyond"
        costs = self._costs(baseline)
        return (
            f"Against the baseline (model {baseline['id']}), its test {noun(self.quality)} is "
            f"{said if abs(lead.points) >= 0.05 else 'the same'}, which is {noise} the noise "
            f"(±{lead.margin:.1f}){costs and ', and it has '}{costs}."
        )

    def noise(self) -> str:
        """Which of the other delivered models differ from it on test data."""
        kinds: dict[str, list[str]] = {"can't be told from": [], "beats": [], "loses to": []}
        for row in self.results.delivered:
            if lead := self.lead(row):
                kind = "beats" if lead.points > 0 else "loses to"
                kinds["can't be told from" if lead.is_noise else kind].append(str(row["id"]))
        parts = [
            f"it {kind} model{'s' * (len(ids) > 1)} {listed(ids, 12)}"
            for kind, ids in kinds.items()
            if ids
        ]
        return f"On test data, {'; '.join(parts)}." if parts else ""

    def doubts(self) -> list[str]:
        found, test = doubts(self.results), self.results.outcomes[self.row["id"]].get("test")
        point = self.results.cards.get(self.row["id"], {}).get("operating_point")
        if point and test and test.interval("recall")[1] < 100 * point["recall"]:
            found.append(
                f"Test recall is clearly under the {100 * point['recall']:g}% asked for: the test "
                "images differ from the validation images that set the threshold."
            )
        return found

    def _costs(self, other: Row) -> str:
        """Such as `32% of the latency (1.2 ms against 3.8 ms)`."""
        cost = main_cost(self.results.objectives) or "flops"
        if cost not in other or cost not in self.row:
            return ""
        ours, theirs = self.row[cost], other[cost]
        both = f"({show(cost, ours)} against {show(cost, theirs)})"
        if min(ours, theirs) <= 0:
            return f"another {noun(cost)} {both}"
        if max(ours, theirs) < SAME_COST * min(ours, theirs):
            return f"about the same {noun(cost)} {both}"
        share = f"{ours / theirs:.1f} times" if ours > theirs else f"{100 * ours / theirs:.2g}% of"
        return f"{share} the {noun(cost)} {both}"


def _estimate(outcomes: Outcomes, measure: str) -> str:
    low, high = outcomes.interval(measure)
    return f"{show(measure, outcomes.score(measure) or 0)} (95% interval {low:.1f} to {high:.1f})"
