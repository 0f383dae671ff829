"""A front redrawn with latencies that were measured on another device."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from mosearch import pareto
from mosearch.delimited import read_lines
from mosearch.errors import InputError
from mosearch.reporting.results import Results

COLUMNS = ("id", "genome", "latency")
NUMBER = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?")
THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def retimed(results: Results, path: Path) -> Results:
    """The results with the file's latencies. Trials weren't timed there, so they are left out."""
    latencies = _latencies(results, path)
    rows = [row | {"latency": latencies[row["id"]]} for row in results.front]
    rows.sort(key=lambda row: row["latency"])
    objectives = results.objectives
    if "latency" not in objectives.costs:
        limits = {name: limit for name, limit in objectives.limits.items() if name == "latency"}
        objectives = replace(objectives, costs=("latency",), limits=limits)
    kept = pareto.front(objectives.points(rows))
    baseline = results.baseline
    timed = baseline and baseline["id"] in latencies
    return replace(
        results,
        objectives=objectives,
        trials=[],
        front=[rows[index] for index in kept],
        dominated=[row for index, row in enumerate(rows) if index not in kept],
        baseline=baseline | {"latency": latencies[baseline["id"]]} if baseline and timed else None,
    )


def _latencies(results: Results, path: Path) -> dict[int, float]:
    genomes = {row["id"]: row["genome"] for row in results.rows}
    latencies: dict[int, float] = {}
    for where, delimiter, (name, genome, text) in _records(path):
        if (number := _number(name)) is None:
            raise InputError(f"{where}: {name!r} is not a model's id: remove the line")
        model = int(number)
        if model not in genomes or not _same_genome(genome, genomes[model]):
            raise InputError(
                f"{where}: {results.name} has no model {model} with that genome. If the file is "
                "from another run, export this run's front and time it"
            )
        if model in latencies:
            raise InputError(f"{where}: model {model} is there twice: keep one line")
        latency = _number(text.removesuffix("ms").strip())
        if not latency or (delimiter != ";" and THOUSANDS.match(text)):
            raise InputError(f"{where}: the latency is {text!r}: give milliseconds, such as 1.25")
        latencies[model] = float(latency)
    if missing := [str(row["id"]) for row in results.front if row["id"] not in latencies]:
        raise InputError(f"{path} has no line for model {', '.join(missing)}: time the whole front")
    return latencies


def _records(path: Path) -> Iterator[tuple[str, str, list[str]]]:
    """For each line under the header: its place, the delimiter, and its cells in `COLUMNS`."""
    lines, delimiter = read_lines(path)
    header: list[str] = []
    for line in lines:
        cells, where = [cell.lower() for cell in line.cells], f"line {line.number} of {path}"
        if set(COLUMNS) <= set(cells):
            header = cells
        elif header:
            if any(cells[len(header) :]):
                raise InputError(f"{where} has more cells than the header: write 1.5, not 1,5")
            record = dict(zip(header, cells, strict=False))
            yield where, delimiter, [record.get(column, "") for column in COLUMNS]
    if not header:
        raise InputError(f"{path} needs a header with the columns {', '.join(COLUMNS)}")


def _number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def _same_genome(cell: str, genome: str) -> bool:
    """A spreadsheet takes a genome for a number: it drops leading zeros and rounds the rest."""
    seen, true = _number(cell), _number(genome)
    if seen is None or true is None:
        return cell.lstrip("'") == genome
    _, digits, exponent = seen.as_tuple()
    if any(digits[17:]):  # more than a float holds, so nothing was rounded
        return seen == true
    return math.isclose(seen, true, rel_tol=1e-14) or abs(seen - true) <= Decimal(f"0.5E{exponent}")
