#!/usr/bin/env python3
"""Rerun the papers' experiments through mosearch's API, and judge each claim.

At full size they take months of GPU time. Finished runs are kept, so an interrupted call continues,
and several calls with different experiments can share one --keep folder.
"""

import argparse
import importlib
from pathlib import Path

from experiments.lab import SCALES, Lab
from record import RESULTS, markdown_table, save

NAMES = ("coding", "baseline", "inheritance", "operators", "table2", "attention", "counts")
METHOD = """\
Each measured figure is a difference between runs that share a seed: its mean over {seeds} seeds,
and its 95% t interval. Accuracies differ in points. A claim **holds** if the whole interval is on
its side, **fails** if it is on the other, and is otherwise **lost in noise**. "Comparable" and
"insensitive" allow half a point. Rows marked "ours" are controls that the papers lack. Fitness is
validation accuracy, and only final models meet the test data.

The scale is `{scale}`, and each section lists what that changed. A claim that fails on a small
network and a short schedule may still hold at the papers' size."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; or all")
    parser.add_argument("--scale", choices=SCALES, default="full")
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--second-data", default="cifar100", help="for the transfer")
    parser.add_argument("--digits", default="mnist", help="for the search over codings")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--keep", type=Path, default=Path("runs", "papers"), help="for the runs")
    parser.add_argument("--save", action="store_true", help="write results/papers.md")
    args = parser.parse_args()
    if set(args.names) - set(NAMES) or args.seeds < 2:
        parser.error(f"name experiments from {', '.join(NAMES)}, and use 2 seeds or more")
    figures = (RESULTS if args.save else args.keep) / "papers"
    figures.mkdir(parents=True, exist_ok=True)
    claims, sections = [], []
    for name in args.names or NAMES:
        experiment, lab = importlib.import_module(f"experiments.{name}"), Lab(args)
        found = experiment.run(lab)
        title, _, method = experiment.__doc__.strip().partition("\n\n")
        sections += [f"## {title.rstrip('.')}", method, lab.changes(), markdown_table(found.rows)]
        if found.figure:
            found.figure.savefig(figures / f"{name}.png", dpi=110)
            sections.append(f"![{title}](papers/{name}.png)")
        claims += found.claims
    summary = [METHOD.format(**vars(args)), markdown_table(claims)] if claims else []
    page = "\n\n".join(filter(None, [*summary, *sections]))
    print(page)
    if args.save:
        save("papers", page)


if __name__ == "__main__":
    main()
