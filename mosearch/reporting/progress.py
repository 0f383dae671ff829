"""How the search went: fitness by generation, and how well its scores foretold the result."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mosearch.reporting.axes import add_legend, panels, score_range
from mosearch.reporting.front import MARKS
from mosearch.reporting.results import Results, label
from mosearch.reporting.style import MUTED


def generations_figure(results: Sequence[Results], subtitle: str) -> Figure | None:
    """None if no run searched. Several runs share an axis of evaluations: populations differ."""
    searches = [result for result in results if result.generations]
    if not searches:
        return None
    alone = len(results) == 1
    figure, (axes,) = panels(1, "Fitness by generation", subtitle)
    entries: list[tuple[Artist, str]] = []
    bests, means = [], []
    for result in searches:
        keys = "evaluations", "best", "mean", "worst"
        history = np.array([[g[key] for g in result.generations] for key in keys], dtype=float)
        evaluations, best, mean, worst = history
        x = np.arange(1, len(best) + 1) if alone else evaluations
        marker = "o" if len(x) <= 40 else ""
        (line,) = axes.plot(x, best, lw=2, ms=4.5, marker=marker, color=result.colour)
        axes.plot(x, mean, lw=1.2, ls="--", ms=2.5, marker=marker, color=result.colour)
        if alone:
            axes.fill_between(x, worst, best, color=result.colour, alpha=0.1, lw=0)
        entries.append((line, "best" if alone else f"{result.name}: best"))
        bests += best[np.isfinite(best)].tolist()
        means += mean[np.isfinite(mean)].tolist()
    first = searches[0]
    entries.append((Line2D([], [], ls="--", color=first.colour if alone else MUTED), "mean"))
    if alone:
        entries.append((Patch(color=first.colour, alpha=0.1, lw=0), "worst to best"))
    axes.set_ylim(score_range(bests + means, []))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    axes.set_xlabel("generation" if alone else "evaluations")
    axes.set_ylabel(("" if first.is_table else "proxy ") + label(first.objectives.quality))
    add_legend(figure, entries)
    return figure


def proxy_figure(results: Sequence[Results]) -> Figure | None:
    """None if no finalist has a score from the search."""
    scored = [(result, pairs) for result in results if (pairs := result.proxies())]
    if not scored:
        return None
    figure, (axes,) = panels(1, "Proxy against delivered", "A point a finalist")
    entries: list[tuple[Artist, str]] = []
    for result, pairs in scored:
        (dots,) = axes.plot(*np.transpose(pairs), ls="", color=result.colour, **MARKS["front"])
        entries.append((dots, result.name))
    # Fixing the range first keeps the diagonal from stretching it.
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    if axes.get_ylim()[0] < axes.get_xlim()[1] and axes.get_xlim()[0] < axes.get_ylim()[1]:
        entries.append((axes.axline((0, 0), slope=1, color=MUTED, ls=":", lw=1), "no change"))
    quality = label(results[0].objectives.quality)
    axes.set(xlabel=f"proxy {quality}", ylabel=f"delivered {quality}")
    add_legend(figure, entries)
    return figure
