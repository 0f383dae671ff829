#!/usr/bin/env python3
"""Run one benchmark beside its baseline: `python scripts/bench.py NAME [--save] [options]`."""

import argparse
import importlib
import json
import pkgutil
import sys
from pathlib import Path

from record import markdown_table, save

FOLDER = Path(__file__).parent / "benchmarks"


def main() -> None:
    names = [module.name.replace("_", "-") for module in pkgutil.iter_modules([str(FOLDER)])]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=names)
    name = parser.parse_args(sys.argv[1:2]).name
    parser.add_argument("--save", nargs="?", const=name, help="also write results/SAVE.md")
    # A benchmark module has options(parser), and run(args) giving (table rows, summary).
    benchmark = importlib.import_module(f"benchmarks.{name.replace('-', '_')}")
    parser.description = benchmark.__doc__
    benchmark.options(parser)
    args = parser.parse_args()
    rows, summary = benchmark.run(args)
    table, line = markdown_table(rows), json.dumps(summary)
    print(table, line, sep="\n\n")
    if args.save:
        save(args.save, f"{benchmark.__doc__.strip()}\n\n{table}\n\n```json\n{line}\n```")


if __name__ == "__main__":
    main()
