"""How the search went: fitness by generation, and how well its scores foretold the result."""

from collections.abc import Sequence

import numpy as np

from mosearch.reporting.chart import Chart, Panel, linear_axis, series
from mosearch.reporting.palette import MUTED
from mosearch.reporting.results import Results
from mosearch.reporting.text import label

DOTTED_GENERATIONS = 40


def generations_chart(results: Sequence[Results]) -> Chart | None:
    """None if no run searched. Several runs share an axis of evaluations: populations differ."""
    searches, alone = [result for result in results if result.generations], len(results) == 1
    drawn, legend = [], []
    for result in searches:
        keys = "evaluations", "best", "mean", "worst"
        history = np.array([[g[key] for g in result.generations] for key in keys], dtype=float)
        x = np.arange(1, history.shape[1] + 1) if alone else history[0]
        best, mean, worst = (np.column_stack([x, scores]) for scores in history[1:])
        drawn += [series("line", result.colour, best), series("dashed", result.colour, mean)]
        if len(x) <= DOTTED_GENERATIONS:
            drawn.append(series("dot", result.colour, best))
        if alone:
            drawn.append(series("band", result.colour, [*best, *worst[::-1]]))
        legend.append(("line", result.colour, "best" if alone else f"{result.name}: best"))
    points = [point for each in drawn if each.kind != "band" for point in each.points]
    if not points:
        return None
    first, (xs, ys) = searches[0], np.transpose(points).tolist()
    legend.append(("dashed", first.colour if alone else MUTED, "mean"))
    if alone:
        legend.append(("band", first.colour, "worst to best"))
    y = linear_axis(("" if first.is_table else "proxy ") + label(first.objectives.quality), ys)
    across = linear_axis("generation" if alone else "evaluations", xs, integer=True)
    return Chart("Fitness by generation", y, [Panel(across, drawn)], legend)


def proxy_chart(results: Sequence[Results]) -> Chart | None:
    """None if no finalist has a score from the search."""
    scored = [(result, pairs) for result in results if (pairs := result.proxies())]
    if not scored:
        return None
    quality = label(results[0].objectives.quality)
    before, after = zip(*(pair for _, pairs in scored for pair in pairs), strict=True)
    x, y = linear_axis(f"proxy {quality}", before), linear_axis(f"final {quality}", after)
    drawn = [series("front", result.colour, pairs) for result, pairs in scored]
    legend = [("front", r.colour, r.name if len(results) > 1 else "finalist") for r, _ in scored]
    low, high = max(x.low, y.low), min(x.high, y.high)
    if low < high:
        drawn.append(series("dotted", MUTED, [(low, low), (high, high)]))
        legend.append(("dotted", MUTED, "no change"))
    return Chart("Proxy against final score", y, [Panel(x, drawn)], legend)
