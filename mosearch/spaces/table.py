"""A precomputed table of genomes and their metrics, as a search space."""

import math
import re
from pathlib import Path

import numpy as np

from mosearch.delimited import Line, read_lines
from mosearch.errors import InputError, unknown
from mosearch.objectives import COSTS, QUALITIES, Metrics
from mosearch.space import Gene, Genome, Space

Row = tuple[int, dict[str, str]]  # line number, cells by column


class TableSpace(Space):
    """The genomes of a CSV file with a `genome` column, `acc` in percent, and any costs.

    A genome is written as one digit a gene (`01204`), or as numbers with dashes (`3-12-0`). A
    gene's choices are the values that it takes in the table. `columns` names the metrics, and
    `genomes` lists the genomes that the table has.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        rows = _read(self.path)
        self._values = self._numeric_columns(rows)
        self.columns = tuple(self._values)
        self._texts = [cells["genome"] for _, cells in rows]
        written = self._written_genomes(rows)
        choices = [tuple(sorted(set(column))) for column in zip(*written, strict=True)]
        super().__init__([Gene(f"gene{i + 1}", values) for i, values in enumerate(choices)])
        self._rows: dict[Genome, int] = {}
        for row, values in enumerate(written):
            first = self._rows.setdefault(tuple(map(tuple.index, choices, values)), row)
            if any(column[first] != column[row] for column in self._values.values()):
                raise InputError(
                    f"lines {rows[first][0]} and {rows[row][0]} of {self.path} give genome "
                    f"{self._texts[row]} different results: keep one, or their mean"
                )
        self.genomes = sorted(self._rows)
        self._present = np.array(self.genomes)
        self._nearest: dict[Genome, Genome] = {}

    def metrics(self, genome: Genome) -> Metrics:
        """The table's row for a repaired genome."""
        return {name: column[self._rows[genome]] for name, column in self._values.items()}

    def smallest(self, cost: str) -> float:
        """The least value in a column."""
        if cost not in self.columns:
            raise unknown(f"column of {self.path}", cost, self.columns)
        return min(self._values[cost])

    def repair(self, genome: Genome) -> Genome:
        """The genome in the table that differs from this one in the fewest genes."""
        if genome in self._rows:
            return genome
        if genome not in self._nearest:
            distance = np.count_nonzero(self._present != genome, axis=1)
            nearest = np.flatnonzero(distance == distance.min())
            # Always taking the first would favour low choices, and leave some rows hard to reach.
            row = nearest[hash(genome) % len(nearest)]
            self._nearest[genome] = self.genomes[row]
        return self._nearest[genome]

    def starts(self) -> list[Genome]:
        """The cheapest genome by each known cost, so that a reachable limit is always met."""
        columns = [self._values[cost] for cost in COSTS if cost in self.columns]
        cheapest = (min(self._rows, key=lambda g: column[self._rows[g]]) for column in columns)
        return list(dict.fromkeys(cheapest))

    def format(self, genome: Genome) -> str:
        return self._texts[self._rows[self.repair(genome)]]

    def parse(self, text: str) -> Genome:
        values = _split(text.strip())
        if values is None or len(values) != len(self.genes):
            raise InputError(f"{text!r} is not a genome of {self.path}, such as {self._texts[0]}")
        for gene, value in zip(self.genes, values, strict=True):
            if value not in gene.choices:
                raise InputError(f"{gene.name} is {value}: use one of {list(gene.choices)}")
        return self.repair(tuple(map(tuple.index, (g.choices for g in self.genes), values)))

    def _numeric_columns(self, rows: list[Row]) -> dict[str, list[float]]:
        """Our own metrics must be numbers on every line; other columns are kept if they are."""
        columns = {}
        for name in rows[0][1]:
            if name in ("", "genome") or not any(cells[name] for _, cells in rows):
                continue
            values = [_number(cells[name]) for _, cells in rows]
            top = 100 if name in QUALITIES else math.inf
            for (line, cells), value in zip(rows, values, strict=True):
                if name in (*QUALITIES, *COSTS) and not 0 <= value <= top:
                    wanted = "a percentage such as 93.5" if top == 100 else "such as 1250000 or 1.5"
                    raise InputError(
                        f"line {line} of {self.path}: {name} is {cells[name]!r}; write a plain "
                        f"number, {wanted}, or remove the line"
                    )
            if name in QUALITIES and 0 < max(values) <= 1:
                raise InputError(f"{name} in {self.path} is never above 1: give it in percent")
            if not any(map(math.isnan, values)):
                columns[name] = values
        if not columns.keys() & QUALITIES:
            raise InputError(f"{self.path} has no acc column: it has {', '.join(rows[0][1])}")
        return columns

    def _written_genomes(self, rows: list[Row]) -> list[tuple[int, ...]]:
        genomes = []
        for line, cells in rows:
            genome = _split(cells["genome"])
            if genome is None:
                raise InputError(
                    f"line {line} of {self.path}: the genome is {cells['genome']!r}; write a digit "
                    "a gene (01204) or numbers with dashes (3-12-0), saved as text"
                )
            genomes.append(genome)
        longest = max(map(len, genomes))
        for (line, cells), genome in zip(rows, genomes, strict=True):
            if len(genome) < longest:
                raise InputError(
                    f"line {line} of {self.path}: genome {cells['genome']} has {len(genome)} "
                    f"genes, and others have {longest}. If a spreadsheet dropped leading zeros, "
                    f"format the column as {'0' * longest} and save it again"
                )
        return genomes


def _read(path: Path) -> list[Row]:
    """The lines below the header, which is the first line with a `genome` cell."""
    lines = read_lines(path)[0]
    top = next((n for n, line in enumerate(lines) if "genome" in map(str.lower, line.cells)), None)
    if top is None:
        raise InputError(
            f"{path} has no genome column: start it with a line such as genome,acc,flops"
        )
    header = lines[top].cells
    return _named(
        path, [name.lower() for name in header], [x for x in lines[top:] if x.cells != header]
    )


def _named(path: Path, names: list[str], body: list[Line]) -> list[Row]:
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path} has two columns called {repeated[0]}: rename one")
    if not body:
        raise InputError(f"{path} has no genomes: add a line for each below the header")
    rows = []
    for line, cells in body:
        if any(cells[len(names) :]):
            raise InputError(
                f"line {line} of {path} has {len(cells)} cells for {len(names)} columns: write "
                "numbers with a decimal point and no separators"
            )
        rows.append((line, dict(zip(names, cells + [""] * len(names), strict=False))))
    return rows


def _split(text: str) -> tuple[int, ...] | None:
    if not re.fullmatch(r"\d+(-\d+)*", text):
        return None
    return tuple(map(int, text.split("-") if "-" in text else text))


def _number(text: str) -> float:
    """The finite number in a cell, or NaN."""
    try:
        value = float(text)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan
