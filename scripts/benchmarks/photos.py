"""`mosearch transfer` against fine-tuning small timm models by hand, on real photos.

Each side has one core and the same time. Ours counts from the start of the process, with an empty
image cache, and includes decoding, timing, testing and the report; the rival's (`by_hand.py`) is
all training. Both sides' ONNX files are then scored alike: balanced accuracy, and one-thread
latency in ONNX Runtime in interleaved rounds. Every choice goes by validation data, and every
figure is on test data.

Leads are in points. `at_equal` is the mean, over the rival's front, of our best model within that
model's latency; `at_half` allows us half of it; `best` compares each side's best. `heads` is the
best of the rival's backbones when whole and frozen, with only a new linear head. A cell has a
figure for each seed that was run; where the rival has fewer, ours share them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import lru_cache
from itertools import chain, cycle
from pathlib import Path

import by_hand
import numpy as np
import rig
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from record import RESULTS

import mosearch
from mosearch.deploy import formats, stopwatch
from mosearch.reporting.style import styled

LEADS = "at_half", "at_equal", "best"


def options(parser):
    parser.add_argument("sets", nargs="+", type=Path, help="folders of train, val and test")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--score-only", action="store_true", help="of the sides already in --keep")
    parser.add_argument("--seconds", type=int, default=300, help="for each side")
    parser.add_argument(
        "--short", type=int, default=60, help="a second budget for ours; 0 for none"
    )
    rig.side_options(parser)


def search(data, out, seconds, seed):
    """The command as a user types it, and then its front's files."""
    words = f"transfer --objectives balanced_acc,latency --budget {seconds}s --seed {seed}".split()
    with tempfile.TemporaryDirectory() as cache:
        started = time.monotonic()
        process = subprocess.Popen(
            [sys.executable, "-m", "mosearch", *words, "--data", data, "--out", out / "run"],
            env=os.environ | {"MOSEARCH_CACHE": cache},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        took = {"seconds": time.monotonic() - started, "GB": usage.ru_maxrss / 1e6}
    assert status == 0
    mosearch.export(out / "run", out, pick="all")
    (out / "took.json").write_text(json.dumps(took))


def side(data, out, kind, seconds, seed):
    if not out.exists():
        partial = Path(tempfile.mkdtemp(dir=out.parent))
        if kind == "new-heads":
            by_hand.new_heads(data, partial)
        else:
            (by_hand.fine_tuned if kind == "by-hand" else search)(data, partial, seconds, seed)
        partial.rename(out)


@lru_cache(2)
def photos(folder, shape):
    return by_hand.photos(folder, shape[:2], "RGB" if shape[2] == 3 else "L")


def scored(data, folders):
    """For each folder, a row for each of its models. Accuracies are kept beside the files."""
    models = []
    for path in (path for folder in folders for path in sorted(folder.glob("*.onnx"))):
        session = formats.import_onnxruntime().InferenceSession(path)
        classes = np.array(json.loads(session.get_modelmeta().custom_metadata_map["classes"]))
        shape = tuple(session.get_inputs()[0].shape[1:])
        models.append((shape, path, formats.onnx_runner(path.read_bytes(), 1), classes))
    models.sort(key=lambda model: model[:2])
    for shape, path, run, classes in models:
        if not path.with_suffix(".json").exists():
            row = {}
            for split in "val", "test":
                pixels, truth = photos(data / split, shape)
                right = classes[[run(image[None]).argmax() for image in pixels]] == truth
                row[split] = 100 * np.mean([right[truth == name].mean() for name in set(truth)])
            path.with_suffix(".json").write_text(json.dumps(row | {"chance": 100 / len(classes)}))
    times = stopwatch.latencies([(run, shape) for shape, _, run, _ in models], 0.3)
    rows = {folder: [] for folder in folders}
    for (_, path, _, _), ms in zip(models, times, strict=True):
        rows[path.parent].append(json.loads(path.with_suffix(".json").read_text()) | {"ms": ms})
    return {folder.name: sorted(found, key=lambda row: row["ms"]) for folder, found in rows.items()}


def best(rows, ms=np.inf):
    return max((row for row in rows if row["ms"] <= ms), key=lambda row: row["val"], default=None)


def front(rows):
    return [row for row in rows if best(rows, row["ms"]) is row]


def leads(ours, rival):
    def within(share):
        ahead = (
            (best(ours, share * row["ms"]) or {"test": row["chance"]})["test"] - row["test"]
            for row in front(rival)
        )
        return np.mean(list(ahead))

    found = within(0.5), within(1), best(ours)["test"] - best(rival)["test"]
    return dict(zip(LEADS, found, strict=True))


@styled()
def plot(results, seconds, path):
    figure = Figure(figsize=(3.1 * len(results), 3.6), layout="constrained")
    kinds = {
        f"mosearch-{seconds}s": ("mosearch transfer", "o-", "C0"),
        "by-hand": ("fine-tuning by hand", "s-", "C1"),
        "new-heads": ("whole backbones, new head", "^", "C2"),
        "autogluon": ("AutoGluon, medium_quality", "D", "C3"),
    }
    handles = {}
    for axes, (name, sides) in zip(
        np.ravel(figure.subplots(1, len(results))), results.items(), strict=True
    ):
        for folder, rows in sides.items():
            for label, style, colour in (v for k, v in kinds.items() if folder.startswith(k)):
                shown = front(rows) if "-" in style else rows
                points = [[row["ms"] for row in shown], [row["test"] for row in shown]]
                (handles[label],) = axes.plot(
                    *points, style, color=colour, ms=4, lw=1.2, alpha=0.85
                )
        axes.set(xscale="log", title=name, xlabel="latency on one thread (ms)")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
        axes.xaxis.set_minor_locator(NullLocator())
    figure.axes[0].set_ylabel("balanced test accuracy (%)")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=len(handles))
    figure.savefig(path, dpi=110)


def compared(sides, folders, short):
    """One set's row of the table, and its mean leads. `folders` has each kind's, a seed each."""
    ours, rival = ([sides[folder.name] for folder in folders[kind]] for kind in ("ours", "by-hand"))
    found = list(map(leads, ours, cycle(rival)))
    columns = {name: [each[name] for each in found] for name in LEADS}
    quick = map(leads, (sides[folder.name] for folder in folders["short"]), cycle(rival))
    columns[f"best in {short} s"] = [each["best"] for each in quick]
    took = [json.loads((folder / "took.json").read_text()) for folder in folders["ours"]]
    figures = columns | {
        "our best": [best(each)["test"] for each in ours],
        "by hand": [best(each)["test"] for each in rival],
        "heads": [best(sides["new-heads"])["test"]],
        "AutoGluon": [row["test"] for row in sides.get("autogluon", [])],
    }
    row = {name: ", ".join(f"{x:.1f}" for x in values) for name, values in figures.items()} | {
        "models": ", ".join(str(len(each)) for each in ours),
        "latency span": ", ".join(f"{each[-1]['ms'] / each[0]['ms']:.0f}×" for each in ours),
        "seconds": ", ".join(f"{each['seconds']:.0f}" for each in took),
        "GB": f"{max(each['GB'] for each in took):.1f}",
    }
    return row, {name: round(float(np.mean(x)), 1) for name, x in columns.items() if x}


def run(args):
    keep, jobs, planned = args.keep or Path(tempfile.mkdtemp()), [], {}
    kinds = {
        "new-heads": ("new-heads", 0, [0]),
        "by-hand": ("by-hand-{seed}", args.seconds, range(args.seeds)),
        "ours": ("mosearch-{seconds}s-{seed}", args.seconds, range(args.seeds)),
        "short": ("mosearch-{seconds}s-{seed}", args.short, range(args.short and args.seeds)),
    }
    for data in args.sets:
        (keep / data.name).mkdir(parents=True, exist_ok=True)
        planned[data] = {kind: [] for kind in kinds}
        for kind, (name, seconds, seeds) in kinds.items():
            for seed in seeds:
                folder = keep / data.name / name.format(seconds=seconds, seed=seed)
                if folder.exists() or not args.score_only:
                    planned[data][kind].append(folder)
                    jobs.append((data, folder, kind, seconds, seed))
    with rig.side_by_side(args.jobs) as pool:
        pool.starmap(side, jobs, 1)
    results, rows, means = {}, [], {}
    for data, folders in planned.items():
        results[data.name] = sides = scored(data, list(chain(*folders.values())))
        if (other := keep / data.name / "autogluon.json").exists():  # from by_autogluon.py
            sides["autogluon"] = [json.loads(other.read_text())]
        row, means[data.name] = compared(sides, folders, args.short)
        rows.append({"set": data.name} | row)
    plot(results, args.seconds, RESULTS / f"{args.save}.png" if args.save else keep / "photos.png")
    return rows, means
