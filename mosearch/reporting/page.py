"""Writing a report: the static plots and one offline HTML page."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from PIL import Image

from mosearch.errors import InputError, unknown
from mosearch.files import signature, write_guarded
from mosearch.objectives import show
from mosearch.reporting.chart import LINES, Axis, Chart, Series
from mosearch.reporting.console import STAGES, duration
from mosearch.reporting.decision import Decision, main_cost
from mosearch.reporting.front import front_chart, shown_costs
from mosearch.reporting.gallery import Gallery, data_uri
from mosearch.reporting.latency import retimed
from mosearch.reporting.models import Model, headings, list_models
from mosearch.reporting.plots import draw
from mosearch.reporting.progress import generations_chart, proxy_chart
from mosearch.reporting.results import Results, caveat, read
from mosearch.reporting.style import METADATA, render, styled
from mosearch.reporting.text import abbreviations, listed, noun
from mosearch.runs import Run

# Reports of format 1 carry no signature: in a run's own folder, these mark its page and plots.
FORMAT_1_MARKS = (" · mosearch</title>", "Matplotlib", 'id="figure_1"')
SHEET_SIDE = 1400
LABEL_ROOM = 7.5, 7  # between points that both show their id, in percent across and up


@styled()
def write_report(
    runs: Sequence[Run],
    out: Path | None = None,
    *,
    image_format: str = "png",
    latency: Path | None = None,
    pictures: bool = True,
    force: bool = False,
) -> Path:
    """Write the Pareto plot, the fitness by generation and `report.html`; return the page's path.

    Files go into `out`. By default that is the run, or `./report` for several runs, which are
    overlaid. `image_format` is `png`, `svg` or `pdf`. `latency` is a CSV file of
    `id,genome,latency` measured on another device: one run's front is redrawn with it, and the
    file's stem is added to the names of the plot and the page. Without `pictures`, the page holds
    none of the data's images. Only with `force` is a file replaced that these runs didn't make.
    """
    if image_format not in METADATA:
        raise unknown("image format", image_format, METADATA)
    results, first = read(runs), runs[0]
    folder = out or (first.path if len(runs) == 1 else Path("report"))
    subtitle, suffix = caveat(results) or _describe(results), ""
    if latency:
        if len(runs) > 1:
            raise InputError(f"{latency} times one run's front: report that run alone")
        results = [retimed(results[0], latency)]
        subtitle, suffix = f"{subtitle}, with the latencies in {latency.name}", f"-{latency.stem}"

    token = signature(*(run.signature for run in runs))
    front, generations = front_chart(results), generations_chart(results)
    charts = {f"pareto{suffix}": front, "generations": None if latency else generations}
    files = {
        folder / f"{name}.{image_format}": render(draw(chart, subtitle), image_format, token)
        for name, chart in charts.items()
        if chart
    }
    page = folder / first.page_file.with_stem(first.page_file.stem + suffix).name
    given = {"subtitle": subtitle, "signature": token, "latency": latency}
    html = _page(results, front, generations, pictures, given)
    html = re.sub(r"\n\s*\n", "\n", html)  # what the templates' own lines leave
    files[page] = html.encode(errors="replace")  # a file's name need not be valid text
    at_home = len(runs) == 1 and folder.resolve() == first.path.resolve()
    older = FORMAT_1_MARKS if at_home and first.format == 1 else ()
    write_guarded(files, token, *older, force=force)
    return page


def _describe(results: list[Results]) -> str:
    spaces = ", ".join(dict.fromkeys(Path(r.run.settings.space).name for r in results))
    data = results[0].run.data
    return f"{spaces} on {Path(data['source']).name or data['source']}" if data else spaces


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("mosearch.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {"noun": noun, "listed": listed, "duration": duration}
    environment.filters["count"] = "{:,}".format
    environment.globals |= {"show": show, "abbreviations": abbreviations, "placed": _placed}
    environment.globals |= {"LINES": LINES, "STAGES": STAGES}
    return environment.get_template("page.html")


def _page(
    results: list[Results],
    front: Chart,
    generations: Chart | None,
    pictures: bool,
    given: dict[str, Any],
) -> str:
    decisions = [Decision(result) for result in results]
    models = list_models(decisions)
    runs: list[dict[str, Any]] = []
    for decision in decisions:
        run = decision.results.run
        shown = pictures and run.settings.pictures
        gallery = Gallery.load(run).within(shown / len(results))
        used = {c for examples in gallery.examples.values() for e in examples for c in e[1:3]}
        runs.append(
            {
                "decision": decision,
                "model": next(model for model in models if model.row is decision.row),
                "cost": main_cost(decision.results.objectives) or "flops",
                "gallery": gallery,
                "script": {
                    "names": gallery.names,
                    "pictures": gallery.pictures,
                    "examples": gallery.examples,
                    "classes": {index: decision.results.classes[index] for index in used},
                },
                "sheets": _sheets(run, len(results)) if shown else {},
                "settings": _readable(
                    run.settings.model_dump(exclude_defaults=True) | run.versions
                ),
            }
        )
    quality = results[0].objectives.quality
    return _template().render(
        given,
        runs=runs,
        results=results,
        caveat=caveat(results),
        front=front,
        generations=generations,
        proxies=proxy_chart(results),
        models=models,
        headings=headings(results),
        chosen=max((run["model"] for run in runs), key=lambda model: model.row[quality]),
        links=_links(front, shown_costs(results), models),
    )


def _placed(series: Series, x: Axis, y: Axis) -> list[list[float]]:
    """Points in percent from the top left; of marks that would hide each other, one."""
    points = np.column_stack([x.percent(series.points[:, 0]), 100 - y.percent(series.points[:, 1])])
    if series.kind in ("trial", "low"):
        return np.unique((2 * points).round() / 2, axis=0).tolist()
    return points.round(2).tolist()


def _links(front: Chart, costs: list[str], models: list[Model]) -> list[list[dict[str, Any]]]:
    """For each panel, where each model lies and whether there is room for its id."""
    panels = []
    for panel, cost in zip(front.panels, costs, strict=True):
        links: list[dict[str, Any]] = []
        for model in sorted(models, key=lambda model: not model.tags):
            if cost in model.row:
                score = model.row[model.results.objectives.quality]
                at = np.round([panel.x.percent(model.row[cost]), 100 - front.y.percent(score)], 2)
                near = (abs(at - link["at"]) < LABEL_ROOM for link in links if link["named"])
                named = not any(map(all, near))
                links.append({"model": model, "cost": cost, "at": at, "named": named})
        panels.append(sorted(links, key=lambda link: link["at"][0]))
    return panels


def _sheets(run: Run, runs: int) -> dict[str, str]:
    """The run's sheets of pictures that exist, by name; smaller where runs share a page."""
    sheets = {}
    for name in "samples", "groups":
        if (path := run.picture_file(name)).exists():
            with Image.open(path) as sheet:
                sheets[name] = data_uri(sheet.convert("RGB"), int(SHEET_SIDE / runs**0.5))
    return sheets


def _readable(settings: Mapping[str, Any]) -> dict[str, str]:
    """Settings as they would be typed, without the empty ones."""
    texts = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            value = [f"{key}={text}" for key, text in _readable(value).items()]
        if isinstance(value, list | tuple):
            value = ", ".join(map(str, value))
        if value not in (None, ""):
            texts[name] = str(value).lower() if isinstance(value, bool) else str(value)
    return texts
