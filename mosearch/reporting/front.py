"""The Pareto plot."""

from collections.abc import Sequence

import numpy as np

from mosearch import pareto
from mosearch.objectives import show
from mosearch.reporting.chart import Chart, Panel, Series, cost_axis, linear_axis, series
from mosearch.reporting.palette import ACCENT, INK, MUTED
from mosearch.reporting.results import Results
from mosearch.reporting.text import label
from mosearch.runs import Row

# Under the weakest model, trials get this share of the models' range, or else this many points.
TRIALS_SHARE, TRIALS_POINTS = 0.25, 2.0


def shown_costs(results: Sequence[Results]) -> list[str]:
    """What each panel has on its x axis. With no cost at all, that is the trial's number."""
    costs = [*results[0].objectives.costs]
    if not costs and all("flops" in result.front[0] for result in results):
        costs = ["flops"]
    limited = [cost for result in results for cost in result.objectives.limits]
    return list(dict.fromkeys(costs + limited)) or ["id"]


def front_chart(results: Sequence[Results]) -> Chart:
    first, quality = results[0], results[0].objectives.quality
    models = [row[quality] for result in results for row in result.rows]
    scores = [trial[quality] for result in results for trial in result.trials]
    floor = min(models) - max(TRIALS_SHARE * np.ptp(models), TRIALS_POINTS)
    name = label(quality) if first.is_table else f"validation {label(quality)}"
    y = linear_axis(name, models + [score for score in scores if score >= floor])
    panels = []
    for cost in shown_costs(results):
        limits = {r.objectives.limits[cost] for r in results if cost in r.objectives.limits}
        values = [r[cost] for result in results for r in result.trials + result.rows if cost in r]
        x = cost_axis("trial" if cost == "id" else label(cost), cost, [*values, *limits])
        drawn = [s for result in results for s in _series(result, cost, y.low, len(results) == 1)]
        panels.append(Panel(x, drawn, {at: f"limit {show(cost, at)}" for at in sorted(limits)}))
    title = "Pareto front" if first.objectives.costs else "Best result"
    return Chart(title, y, panels, _legend(results, sum(score < y.low for score in scores)))


def _series(result: Results, cost: str, floor: float, alone: bool) -> list[Series]:
    def points(*rows: Row | None) -> np.ndarray:
        pairs = [(r[cost], r[result.objectives.quality]) for r in rows if r and cost in r]
        return np.array(pairs, dtype=float).reshape(-1, 2)

    trials, front = points(*result.trials), points(*result.front)
    below, faint = trials[:, 1] < floor, MUTED if alone else result.colour
    # With three objectives, only some of the front is non-dominated in one panel.
    corners = np.array(sorted(front[pareto.front(front * [1, -1])].tolist())).reshape(-1, 2)
    doubled = corners.repeat(2, axis=0)
    return [
        series("trial", faint, trials[~below]),
        series("low", faint, np.maximum(trials[below], [-np.inf, floor])),
        series("line", result.colour, np.column_stack([doubled[1:, 0], doubled[:-1, 1]])),
        series("front", result.colour, front),
        series("dominated", result.colour, points(*result.dominated)),
        series("baseline", INK if alone else result.colour, points(result.baseline)),
        series("knee", ACCENT, points(result.knee)),
    ]


def _legend(results: Sequence[Results], below: int) -> list[tuple[str, str, str]]:
    first = results[0]
    count = sum(len(result.trials) for result in results)
    baselines = {result.baseline["name"] for result in results if result.baseline}
    entries = [("front", result.colour, result.name) for result in results]
    if len(results) == 1:
        entries = [("front", first.colour, "front" if first.is_table else "delivered")]
    if first.dominated:
        entries.append(("dominated", first.colour, "dominated on this device"))
    if any(result.knee for result in results):
        entries.append(("knee", ACCENT, "knee"))
    if baselines:
        entries.append(("baseline", INK, ", ".join(sorted(baselines))))
    if count:
        kind = "" if all(result.is_table for result in results) else " (proxy scores)"
        entries.append(("trial", MUTED, f"{count:,} trials{kind}"))
    if below:
        entries.append(("low", MUTED, f"{below:,} below the axis"))
    return entries
