"""Our front against hand-scaled DenseNets and ResNets, and against random search in our space.

Every side gets the same wall time and cores, the same recipe and the same training loop. Each
hand-scaled family spends it on four sizes, with equal steps. Its front is chosen on validation
data, as ours is, and compared on test data. `FLOPs saved` is, at each accuracy that both reach, the
better family's FLOPs over ours, both interpolated on a log scale; `ratio` is its mean over seeds of
the least value. Hypervolume is of test accuracy and log FLOPs, scaled to all fronts together.
Random search is given the size of space that our budget chose, and all else that we have.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import rig
import textbook
from record import RESULTS, spread

import mosearch
from mosearch import pareto
from mosearch.data import load
from mosearch.objectives import Objectives

# The small sizes halve the image in the stem, as anyone short of FLOPs would.
FAMILIES = {
    "DenseNet": (textbook.densenet, [
        {"layers": 1, "growth": 4, "stem": 8, "stride": 2},
        {"layers": 2, "growth": 8, "stem": 16, "stride": 2, "bottleneck": True},
        {"layers": 3, "growth": 12, "stem": 24, "stride": 2, "bottleneck": True},
        {"layers": 4, "growth": 16, "stem": 32, "stride": 2, "bottleneck": True},
    ]),
    "ResNet": (textbook.resnet, [
        {"blocks": 1, "width": 4, "stride": 2},
        {"blocks": 1, "width": 8, "stride": 2},
        {"blocks": 1, "width": 16, "stride": 2},
        {"blocks": 2, "width": 20, "stride": 2},
    ]),
}  # fmt: skip
OURS, RANDOM = "mosearch", "random search"
SEARCHES = {OURS: "surrogate", RANDOM: "random"}


def options(parser):
    rig.data_options(parser)
    parser.add_argument("--seconds", type=float, default=150, help="for each side and seed")
    parser.add_argument("--seeds", type=int, default=3)
    rig.side_options(parser)


def side(args, folder, name, seed):
    path = folder / f"{name}-{seed}.json"
    if not path.exists():
        started = time.perf_counter()
        if name in SEARCHES:
            how = {"data": args.data, "device": args.device, "seed": seed, "budget": args.seconds}
            if name != OURS:
                how["size"] = mosearch.Run(folder / f"{OURS}-{seed}").config["settings"]["size"]
            out = path.with_suffix("")
            rows = mosearch.search(
                objectives="acc,flops", algorithm=SEARCHES[name], out=out, quiet=True, **how
            ).front()
        else:
            rows = by_hand(args, *FAMILIES[name], seed, started + args.seconds)
        path.write_text(json.dumps({"rows": rows, "seconds": time.perf_counter() - started}))
    return json.loads(path.read_text())


def by_hand(args, build, sizes, seed, deadline):
    data, test = load(args.data)
    networks = [
        lambda size=size: build(**size, channels=data.shape[2], classes=len(data.classes))
        for size in sizes
    ]
    rows = rig.train_each(networks, data, test, args.device, seed, deadline)
    return [rows[i] for i in pareto.front(Objectives(costs=("flops",)).points(rows))]


def flops_at(rows, accuracy):
    """The least log FLOPs at which the line through a front reaches each test accuracy."""
    rows = sorted(rows, key=lambda row: row["flops"])
    best = np.maximum.accumulate([row["test_acc"] for row in rows]) + np.arange(len(rows)) * 1e-9
    return np.interp(accuracy, best, np.log([row["flops"] for row in rows]), np.inf, np.inf)


def points(rows):
    return np.array([[100 - row["test_acc"], np.log(row["flops"])] for row in rows])


def run(args):
    names, seeds = [*SEARCHES, *FAMILIES], range(args.seeds)
    with tempfile.TemporaryDirectory() as scratch, rig.side_by_side(args.jobs) as pool:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        results = {}
        for turn in zip(SEARCHES, FAMILIES, strict=True):  # random search needs our space's size
            keys = [(name, seed) for seed in seeds for name in turn]
            done = pool.starmap(side, [(args, folder, *key) for key in keys], 1)
            results.update(zip(keys, done, strict=True))
    fronts = {key: result["rows"] for key, result in results.items()}
    everything = points([row for rows in fronts.values() for row in rows])
    volumes = {
        name: [pareto.hypervolume(points(fronts[name, s]), everything) for s in seeds]
        for name in names
    }
    accuracy, saved = np.arange(0, 100, 0.1), []
    for seed in seeds:
        ours = flops_at(fronts[OURS, seed], accuracy)
        rival = np.min([flops_at(fronts[name, seed], accuracy) for name in FAMILIES], axis=0)
        shared = np.isfinite(ours) & np.isfinite(rival)
        saved.append(np.exp(rival[shared] - ours[shared]))
    if args.save:
        curves = {name: [fronts[name, seed] for seed in seeds] for name in names}
        rig.plot_fronts(
            curves,
            f"{Path(args.data).stem}, {args.seconds:.0f} s a side; a line for each seed",
            RESULTS / f"{args.save}.png",
        )
    table = [
        {
            "side": name,
            "seconds": spread([results[name, s]["seconds"] for s in seeds], 0),
            "models": spread([len(fronts[name, s]) for s in seeds], 1),
            "best test accuracy": spread(
                [max(r["test_acc"] for r in fronts[name, s]) for s in seeds]
            ),
            "hypervolume": spread(volumes[name], 3),
        }
        for name in names
    ]
    return table, {
        "ratio": round(statistics.mean(float(s.min()) for s in saved), 2),
        "flops_saved": {
            key: [round(float(f(s)), 2) for s in saved]
            for key, f in [("least", np.min), ("median", np.median), ("most", np.max)]
        },
        "hypervolume_over_random": [
            round(a - b, 3) for a, b in zip(volumes[OURS], volumes[RANDOM], strict=True)
        ],
    }
