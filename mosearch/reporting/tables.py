"""Results for the terminal, and CSV for spreadsheets."""

import csv
import shlex
import sys
from collections.abc import Sequence
from typing import Any, TextIO

from rich import box
from rich.cells import cell_len
from rich.table import Table

from mosearch.objectives import show
from mosearch.reporting.confusion import Confusion
from mosearch.reporting.console import plain_console
from mosearch.reporting.decision import Decision
from mosearch.reporting.results import TEXTS, read
from mosearch.reporting.text import abbreviations
from mosearch.runs import Row, Run

WEAKEST = 10  # classes listed
WIDE = 130  # a terminal that has room for every column
GAP = 2  # between columns


def print_rows(rows: Sequence[dict[str, str]]) -> None:
    """A table in which no figure is cut or folded. Headings break on a narrow terminal."""
    console, names = plain_console(), list(dict.fromkeys(name for row in rows for name in row))
    cells = [[row.get(name, "") for name in names] for row in rows]
    width = sum(GAP + max(map(cell_len, column)) for column in zip(names, *cells, strict=True))
    narrow = console.is_terminal and width > console.width
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for name in names:
        table.add_column(name.replace("_", "\n") if narrow else name, justify="right")
    for row in cells:
        table.add_row(*row)
    console.width = width
    console.print(table)


def shown(row: Row) -> dict[str, str]:
    """A row's id and metrics as people read them."""
    metrics = {k: v for k, v in row.items() if k not in TEXTS and v is not None}
    return {"id": str(row["id"])} | {
        k: show(k, v) if not isinstance(v, str) else v for k, v in metrics.items()
    }


def print_results(run: Run) -> None:
    """The models that a finished run delivered, which to use, and the command to try next."""
    say = plain_console().print
    if tuned := run.tuned:
        print_rows([{name: f"{value:.3g}" for name, value in tuned["best"].items()}])
        s = run.settings
        data = ["--data", s.data] if run.data else []
        search = ["mosearch", "search", s.space, *data, "--config", str(run.best_settings_file)]
        say(f"\n{tuned['verdict']}\nNext: {shlex.join(search)}")
        return
    (results,) = read([run])
    decision = Decision(results)
    if verdict := decision.guessing:
        say(f"{verdict.headline} {verdict.evidence} Likely causes:")
        say("".join(f"  - {cause}\n" for cause in verdict.causes))
    _print_models(decision)
    if not results.is_table:
        _print_decision(decision)
    say(f"Report: {run.page_file}")
    if not results.is_table and not verdict:
        say(f"Next: {results.export_command(decision.row)}")


def _print_models(decision: Decision) -> None:
    console, results = plain_console(), decision.results
    narrow = console.is_terminal and console.width < WIDE
    columns = ["id", *results.columns(brief=narrow)] + ["genome"] * results.is_table
    tags = {row["id"]: ", ".join(decision.tags(row)) for row in results.rows}
    print_rows(
        [
            {name: (shown(row) | {"genome": row["genome"]}).get(name, "") for name in columns}
            | ({} if narrow else {"": tags[row["id"]]})
            for row in results.rows
        ]
    )
    if narrow:
        console.print("; ".join(f"{model}: {text}" for model, text in tags.items() if text))


def _print_decision(decision: Decision) -> None:
    say, results, row = plain_console().print, decision.results, decision.row
    say("\nScores are on validation data unless marked test.")
    if not decision.guessing:
        say(f"Recommended: model {row['id']}. {decision.reason()}")
        for sentence in filter(None, [decision.figure(row), decision.against_baseline()]):
            say(sentence)
    for doubt in decision.doubts():
        say(f"Doubt: {doubt}")
    test = results.outcomes[row["id"]].get("test")
    if test and "balanced_acc" in row and (test.normal is None or len(results.classes) > 2):
        weakest = Confusion(test, len(results.classes)).weakest(WEAKEST)
        names = abbreviations((results.classes[c.index] for c in weakest), 50).values()
        print_rows(
            [
                {"class": name, "test images": str(c.images), "recall": show("recall", c.recall)}
                for name, c in zip(names, weakest, strict=True)
                if c.recall is not None
            ]
        )


def write_csv_row(cells: Sequence[Any], file: TextIO | None = None) -> None:
    """One line, by default on standard output. Text that a spreadsheet would run is quoted."""
    csv.writer(file or sys.stdout, lineterminator="\n").writerow(map(_inert, cells))


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str) or cell.lstrip("+-").replace(".", "", 1).isdecimal():
        return cell
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
