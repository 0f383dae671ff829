"""The Pareto plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mosearch import pareto
from mosearch.objectives import show
from mosearch.reporting.axes import add_legend, panels, scale_cost, score_range
from mosearch.reporting.results import Results, label
from mosearch.reporting.style import ACCENT, ALERT, INK, MUTED
from mosearch.runs import Row

MARKS: dict[str, dict[str, Any]] = {
    "trial": {"marker": "o", "ms": 3.6, "mew": 0, "alpha": 0.3, "zorder": 2},
    "low": {"marker": "v", "ms": 4.5, "mew": 0, "alpha": 0.45, "clip_on": False},
    "front": {"marker": "o", "ms": 7.5, "mec": "white", "mew": 1, "zorder": 5},
    "dominated": {"marker": "o", "ms": 6.5, "mfc": "white", "mew": 1.3, "zorder": 4},
    "baseline": {"marker": "D", "ms": 8.5, "mfc": "none", "mew": 1.5, "zorder": 6},
    "knee": {"marker": "o", "ms": 14, "mfc": "none", "mec": ACCENT, "mew": 2, "zorder": 6},
}
LIMIT: dict[str, Any] = {"color": ALERT, "ls": (0, (4, 3)), "lw": 1.1}
# Many trials are fainter, and become one bitmap in a vector file, which keeps it small.
MANY = 1000
CROWD: dict[str, Any] = {"rasterized": True, "alpha": 0.15, "ms": 2.6}


def shown_costs(results: Sequence[Results]) -> list[str]:
    """What each panel has on its x axis. With no cost at all, that is the trial's number."""
    costs = [*results[0].objectives.costs]
    if not costs and all("flops" in result.front[0] for result in results):
        costs = ["flops"]
    limited = [cost for result in results for cost in result.objectives.limits]
    return list(dict.fromkeys(costs + limited)) or ["id"]


def front_figure(results: Sequence[Results], subtitle: str) -> Figure:
    first, costs = results[0], shown_costs(results)
    quality = first.objectives.quality
    title = "Pareto front" if first.objectives.costs else "Best result"
    figure, row = panels(len(costs), title, subtitle)
    scores = [trial[quality] for result in results for trial in result.trials]
    low, high = score_range([r[quality] for result in results for r in result.rows], scores)
    row[0].set_ylim(low, high)
    row[0].set_ylabel(label(quality) if first.is_table else f"validation {label(quality)}")
    for axes, cost in zip(row, costs, strict=True):
        limits = {r.objectives.limits[cost] for r in results if cost in r.objectives.limits}
        values = [r[cost] for result in results for r in result.trials + result.rows if cost in r]
        scale_cost(axes, cost, [*values, *limits])
        axes.set_xlabel("trial" if cost == "id" else label(cost))
        for limit in sorted(limits):
            _draw_limit(axes, cost, limit)
        for result in results:
            _draw_run(axes, result, cost, alone=len(results) == 1)
    add_legend(figure, _legend(results, below=sum(score < low for score in scores)))
    return figure


def _draw_limit(axes: Axes, cost: str, limit: float) -> None:
    axes.axvline(limit, **LIMIT)
    axes.axvspan(limit, axes.get_xlim()[1], color=ALERT, alpha=0.04, lw=0)
    axes.annotate(
        f"limit {show(cost, limit)}",
        (limit, 0.04),
        xycoords=("data", "axes fraction"),
        xytext=(3, 0),
        textcoords="offset points",
        rotation=90,
        size=8.5,
        color=ALERT,
    )


def _draw_run(axes: Axes, result: Results, cost: str, alone: bool) -> None:
    def points(*rows: Row | None) -> np.ndarray:
        pairs = [(r[cost], r[result.objectives.quality]) for r in rows if r and cost in r]
        return np.array(pairs, dtype=float).reshape(-1, 2)

    def mark(kind: str, xy: np.ndarray, colour: str = result.colour) -> None:
        axes.plot(*xy.T, ls="", color=colour, **MARKS[kind] | (CROWD if len(xy) > MANY else {}))

    trials, front, floor = points(*result.trials), points(*result.front), axes.get_ylim()[0]
    below = trials[:, 1] < floor
    mark("trial", trials[~below], MUTED if alone else result.colour)
    mark("low", np.maximum(trials[below], [-np.inf, floor]), MUTED if alone else result.colour)
    if len(front) > 1:
        # With three objectives, only some of the front is non-dominated in one panel.
        stairs = np.array(sorted(front[pareto.front(front * [1, -1])].tolist()))
        axes.step(*stairs.T, where="post", color=result.colour, lw=1.6, zorder=3)
    mark("front", front)
    mark("dominated", points(*result.dominated))
    mark("baseline", points(result.baseline), INK if alone else result.colour)
    mark("knee", points(result.knee))


def _legend(results: Sequence[Results], below: int) -> list[tuple[Artist, str]]:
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
    return [(Line2D([], [], ls="", color=c, **MARKS[kind]), text) for kind, c, text in entries]
