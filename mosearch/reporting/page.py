"""Writing a report: the static plots and one offline HTML page."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from mosearch.errors import InputError, unknown
from mosearch.files import write_atomically
from mosearch.objectives import show
from mosearch.reporting.front import front_figure, shown_costs
from mosearch.reporting.latency import retimed
from mosearch.reporting.models import Model, headings, list_models
from mosearch.reporting.progress import generations_figure, proxy_figure
from mosearch.reporting.results import Results, caveat, read
from mosearch.reporting.style import METADATA, render, shorten, styled
from mosearch.runs import Run


@styled()
def write_report(
    runs: Sequence[Run],
    out: Path | None = None,
    *,
    image_format: str = "png",
    latency: Path | None = None,
) -> Path:
    """Write the Pareto plot, the fitness by generation and `report.html`; return the page's path.

    Files go into `out`. By default that is the run, or `./report` for several runs, which are
    overlaid. `image_format` is `png`, `svg` or `pdf`. `latency` is a CSV file of
    `id,genome,latency` measured on another device: one run's front is redrawn with it, and the
    file's stem is added to the names of the plot and the page.
    """
    if image_format not in METADATA:
        raise unknown("image format", image_format, METADATA)
    results = read(runs)
    folder = out or (runs[0].path if len(runs) == 1 else Path("report"))
    subtitle, suffix = caveat(results) or _describe(results), ""
    if latency:
        if len(runs) > 1:
            raise InputError(f"{latency} times one run's front: report that run alone")
        results = [retimed(results[0], latency)]
        subtitle, suffix = f"{subtitle}, with the latencies in {latency.name}", f"-{latency.stem}"

    front, generations = front_figure(results, subtitle), generations_figure(results, subtitle)
    files = {f"pareto{suffix}.{image_format}": render(front, image_format)}
    if generations and not latency:
        files[f"generations.{image_format}"] = render(generations, image_format)
    page = folder / runs[0].page_file.with_stem(runs[0].page_file.stem + suffix).name
    files[page.name] = _page(results, subtitle, front, generations).encode()
    for name, content in files.items():
        write_atomically(folder / name, content)
    return page


def _describe(results: list[Results]) -> str:
    configs = [result.run.config for result in results]
    spaces = ", ".join(dict.fromkeys(Path(c["settings"]["space"]).name for c in configs))
    data = configs[0]["data"]
    return f"{spaces} on {Path(data['source']).name or data['source']}" if data else spaces


def _page(results: list[Results], subtitle: str, front: Figure, generations: Figure | None) -> str:
    environment = Environment(
        loader=PackageLoader("mosearch.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"svg": _inline, "shorten": shorten, "samples": _samples}
    models = list_models(results)
    return environment.get_template("page.html").render(
        results=results,
        subtitle=subtitle,
        caveat=caveat(results),
        front=front,
        generations=generations,
        proxies=proxy_figure(results),
        models=models,
        headings=headings(models),
        chosen=max(
            (model for model in models if model.card),
            key=lambda model: ("best" in model.tags, model.row[model.results.objectives.quality]),
            default=None,
        ),
        targets=_targets(front, shown_costs(results), models),
        show=show,
    )


def _targets(front: Figure, costs: list[str], models: list[Model]) -> list[dict[str, Any]]:
    """Where each model lies in each panel, in percent of the figure from its bottom left."""
    targets = []
    for axes, cost in zip(front.axes, costs, strict=True):
        to_figure = axes.transData + front.transFigure.inverted()
        for model in models:
            if cost in model.row:
                point = model.row[cost], model.row[model.results.objectives.quality]
                left, bottom = (100 * to_figure.transform(point)).round(2)
                targets.append({"model": model, "left": left, "bottom": bottom})
    return targets


def _inline(figure: Figure) -> Markup:
    # Matplotlib has escaped the figure's text.
    svg = render(figure, "svg").decode()
    return Markup(svg[svg.index("<svg") :])


def _samples(run: Run) -> str:
    """The run's contact sheet in base 64; empty if it has none."""
    path = run.picture_file("samples")
    return base64.b64encode(path.read_bytes()).decode() if path.exists() else ""
