"""Two one-thread Dask workers against one, on a search that trains each candidate.

`ratio` is of the search stage. The whole run adds starting the cluster, and base training, which
the driver does alone.
"""

import tempfile
import time
from pathlib import Path

import mosearch


def options(parser):
    parser.add_argument("--data", default="digits")
    parser.add_argument("--evaluations", type=int, default=40)
    parser.add_argument("--epochs", type=float, default=4, help="of each candidate")


def run(args):
    settings = {
        "data": args.data,
        "fitness": "baseline",
        "algorithm": "random",
        "evaluations": args.evaluations,
        "candidate_epochs": args.epochs,
        "base_epochs": 2,
        "epochs": 1,
        "threads": 1,
        "device": "cpu",
    }
    rows, fronts = [], []
    for workers in 1, 2:
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            run = mosearch.search(workers=workers, out=Path(folder, "run"), quiet=True, **settings)
            whole = round(time.perf_counter() - started, 1)
            rows.append(
                {
                    "workers": workers,
                    "search (s)": run.summary()["seconds"]["search"],
                    "whole run (s)": whole,
                }
            )
            fronts.append(run.front())
    return rows, {
        "ratio": round(rows[0]["search (s)"] / rows[1]["search (s)"], 2),
        "same_front": fronts[0] == fronts[1],
    }
