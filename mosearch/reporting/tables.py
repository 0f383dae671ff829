"""Results for the terminal, and CSV for spreadsheets."""

import csv
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.table import Table

from mosearch.objectives import show
from mosearch.reporting.console import plain_console
from mosearch.reporting.statistics import interval, per_class
from mosearch.runs import Row, Run

WEAKEST = 10  # classes listed


def print_rows(rows: Sequence[dict[str, str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in rows[0]:
        table.add_column(name, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*row.values())
    console = plain_console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def shown(row: Row) -> dict[str, str]:
    """A row's id and metrics as people read them."""
    metrics = {k: v for k, v in row.items() if k not in ("id", "genome", "model", "name")}
    return {"id": str(row["id"])} | {
        k: show(k, v) if not isinstance(v, str) else v for k, v in metrics.items()
    }


def print_results(run: Run) -> None:
    """The models that a finished run delivered, and the command to try next."""
    summary, console, path = run.summary(), plain_console(), shlex.quote(str(run.path))
    if tuned := summary.get("tuned"):
        print_rows([{name: f"{value:.3g}" for name, value in tuned["best"].items()}])
        s = run.config["settings"]
        data = ["--data", s["data"]] if run.config["data"] else []
        search = ["mosearch", "search", s["space"], *data, "--config", str(run.best_settings_file)]
        console.print(f"\n{tuned['verdict']}\nNext: {shlex.join(search)}")
        return
    best, knee, baseline = run.pick("best"), run.pick("knee"), summary["baseline"]
    marks = [("best", best), ("knee", knee if run.objectives.costs else None)]
    rows = list(summary["front"])
    if baseline:
        marks.append((baseline["name"], baseline))
        rows += [] if any(row["id"] == baseline["id"] for row in rows) else [baseline]
    table = run.config["data"] is None
    print_rows(
        [
            shown(row)
            | ({"genome": row["genome"]} if table else {})
            | {
                "": ", ".join(
                    mark for mark, marked in marks if marked and marked["id"] == row["id"]
                )
            }
            for row in rows
        ]
    )
    if not table:
        _print_best(run, best)
    console.print(f"Report: {run.page_file}")
    if not table:
        console.print(f"Next: mosearch export {path} --pick best --out model.onnx")


def _print_best(run: Run, best: Row) -> None:
    card, quality = run.card(best["id"]), run.objectives.quality
    confusion = card["confusion"]["test"]
    low, high = interval(confusion, quality == "balanced_acc")
    plain_console().print(
        f"\nAccuracy is on validation data unless marked test. The best model's test {quality} is "
        f"{show(quality, best[f'test_{quality}'])} (95% interval {low:.1f} to {high:.1f})."
    )
    if "balanced_acc" in best:
        classes = [c for c in per_class(confusion, card["classes"]) if c["images"]]
        weakest = sorted(classes, key=lambda c: c["recall"])[:WEAKEST]
        print_rows(
            [
                {
                    "class": c["class"],
                    "test images": str(c["images"]),
                    "recall": show("acc", c["recall"]),
                }
                for c in weakest
            ]
        )


def write_csv_row(cells: Sequence[Any]) -> None:
    """One line on standard output. Text that a spreadsheet would run gets a leading apostrophe."""
    csv.writer(sys.stdout, lineterminator="\n").writerow(map(_inert, cells))


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str) or cell.lstrip("+-").replace(".", "", 1).isdecimal():
        return cell
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
