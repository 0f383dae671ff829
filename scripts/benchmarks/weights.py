"""A search from ImageNet weights on few images, against one from scratch and against resizing.

Both searches get the same budget and cores. The control is the whole published network, fine-tuned
with the same recipe at several input sizes, outside that budget. `ratio` is the FLOPs of the most
accurate control over those of our cheapest model within 1 point of it on test data; 0 if there is
none. One seed.
"""

import tempfile
from pathlib import Path

import rig
from record import RESULTS

import mosearch
from mosearch.objectives import show


def options(parser):
    parser.add_argument("--data", required=True, help="a small set, such as 500 CIFAR-10 images")
    parser.add_argument("--space", default="gadnet")
    parser.add_argument("--weights", default="timm/densenet121.tv_in1k")
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--sides", type=int, nargs="+", default=[48, 64, 96, 128, 224])
    parser.add_argument("--epochs", type=float, default=8, help="of each control")
    rig.side_options(parser)


def front(args, out, command, settings):
    if out.exists():
        return mosearch.resume(out).front()
    return getattr(mosearch, command)(args.space, data=args.data, out=out, **settings).front()


def run(args):
    search = {"objectives": "acc,flops", "budget": args.budget}
    control = {"weights": args.weights, "genome": "baseline", "epochs": args.epochs}
    sides = [
        ("weights", "search", search | {"weights": args.weights}),
        ("scratch", "search", search),
    ]
    sides += [
        (f"side-{side}", "train", control | {"side": side})
        for side in sorted(args.sides, reverse=True)
    ]
    with tempfile.TemporaryDirectory() as scratch, rig.side_by_side(args.jobs) as pool:
        folder = args.keep or Path(scratch)
        found = pool.starmap(front, [(args, folder / name, *how) for name, *how in sides], 1)
    fronts = {
        "search from the weights": found[0],
        "search from scratch": found[1],
        "published network, resized": [rows[0] for rows in found[2:]],
    }
    if args.save:
        rig.plot_fronts(
            {name: [rows] for name, rows in fronts.items()},
            Path(args.data).stem,
            RESULTS / f"{args.save}.png",
        )
    ours, scratch_front, controls = fronts.values()
    full = max(controls, key=lambda row: row["test_acc"])
    near = [row["flops"] for row in ours if row["test_acc"] >= full["test_acc"] - 1]
    picks = [max(rows, key=lambda row: row["acc"])["test_acc"] for rows in (ours, scratch_front)]
    table = [
        {
            "side": name,
            "flops": show("flops", row["flops"]),
            "validation": row["acc"],
            "test": row["test_acc"],
        }
        for name, rows in fronts.items()
        for row in rows
    ]
    return table, {
        "ratio": round(full["flops"] / min(near), 2) if near else 0,
        "points_over_scratch": round(picks[0] - picks[1], 2),
    }
