"""Keep a measurement in results/, with its command, commit and hardware."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

from mosearch.machine import processor

RESULTS = Path(__file__).parent.parent / "results"
COMMIT = subprocess.run(
    ["git", "rev-parse", "--short", "HEAD"], capture_output=True, text=True, cwd=RESULTS.parent
).stdout.strip()


def markdown_table(rows: list[dict]) -> str:
    cells = [list(rows[0]), *([str(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def save(name: str, body: str) -> None:
    words = [Path(word).name if Path(word).is_absolute() else word for word in sys.argv[1:]]
    (RESULTS / f"{name}.md").write_text(
        f"# {name}\n\n{body}\n\n"
        f"- Command: `python scripts/{Path(sys.argv[0]).name} {' '.join(words)}`\n"
        f"- Commit: {COMMIT}\n"
        f"- Hardware: {processor()}; torch {version('torch')}\n",
        encoding="utf-8",
    )


def spread(values: list[float], digits: int = 2) -> str:
    """The mean and, where values differ, their standard deviation."""
    mean = f"{np.mean(values):.{digits}f}"
    return f"{mean} ± {np.std(values, ddof=1):.{digits}f}" if len(set(values)) > 1 else mean
