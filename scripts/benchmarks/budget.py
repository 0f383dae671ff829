"""Whether commands keep their budgets, from the start of the process and with an empty cache.

`stages` is the share of the time in training, search and testing. `networks` is the part of that
which ran networks, without counting costs, estimating latency or choosing genomes. `silence` is
the longest wait for a line of progress. `latency` is the largest difference between the report's
latencies and those of the exported front, timed again while another process keeps a core busy.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue

import numpy as np

import mosearch

DENSENET, RESNET = "--weights timm/densenet121.tv_in1k", "--weights timm/resnet18.a1_in1k"
# The data, the command, its seconds and its cores.
RUNS = (
    ("first", f"gadnet --objectives acc,latency {DENSENET}", 300, 1),
    ("second", "hdam --objectives acc,flops", 300, 1),
    ("digits", "gadnet --objectives acc,flops", 60, 1),
    ("cifar", "hdam --objectives acc,latency", 60, 1),
    ("second", f"hdam --objectives acc,latency {RESNET}", 60, 1),
    ("first", f"gadnet --objectives acc,latency {DENSENET}", 60, 1),
    ("cifar", "gadnet --objectives acc,latency", 60, 2),
    ("first", "transfer --objectives acc,latency", 60, 2),
)
WORK = "base", "search", "recheck", "race", "final", "delivery"


def options(parser):
    parser.add_argument("photos", nargs=2, help="two folders of photos")
    parser.add_argument("--cifar", default="cifar10")
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the runs to make")
    parser.add_argument("--keep", type=Path, help="a folder of finished runs, to continue from")


def timed(words, cores, folder):
    """A command's exit status, the times of its lines and of its end, and its last line."""
    started, times, line = time.monotonic(), [0.0], ""
    with subprocess.Popen(
        ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", "mosearch", *words],
        env=os.environ | {"MOSEARCH_CACHE": str(folder / "cache")},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        for line in process.stderr:  # noqa: B007
            times.append(time.monotonic() - started)
    return process.returncode, [*times, time.monotonic() - started], line


def retimed(run, folder):
    mosearch.export(run, folder / "front", pick="all")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            lines = subprocess.check_output([sys.executable, folder / "front/time_models.py"])
        finally:
            busy.kill()
    again = [float(line.rpartition(b",")[2]) for line in lines.splitlines()[1:]]
    return max(abs(a / row["latency"] - 1) for a, row in zip(again, run.front(), strict=True))


def run(args):
    sources = {"first": args.photos[0], "second": args.photos[1], "cifar": args.cifar}
    free, cores = Queue(), sorted(os.sched_getaffinity(0))[:2]
    for core in cores:
        free.put(core)

    def one(number):
        data, command, seconds, count = RUNS[number]
        if (kept := Path(root, f"{number}.json")).exists():
            return json.loads(kept.read_text())
        data, taken = sources.get(data, data), [free.get() for _ in range(count)]
        words = [*shlex.split(command), f"--data={data}", f"--budget={seconds}s"]
        out = Path(root, str(number))
        status, times, last = timed([*words, f"--out={out / 'run'}"], taken, out)
        for core in taken:
            free.put(core)
        assert status == 0 or "too short" in last, last
        row = {"data": Path(data).stem, "command": command, "cores": count, "budget": seconds}
        row |= {"took": f"{times[-1]:.1f}" if status == 0 else f"refused at {times[-1]:.0f}"}
        row |= dict.fromkeys(("error", "stages", "networks", "silence", "latency"), "")
        row["silence"] = f"{np.diff(times).max():.1f} s"
        if status == 0:
            made = mosearch.Run(out / "run")
            spent = dict.fromkeys(WORK, 0) | made.seconds
            networks = spent["base"] + spent["delivery"] + sum(t.seconds for t in made.trials)
            row["error"] = f"{times[-1] / seconds - 1:+.1%}"
            row["stages"] = f"{sum(spent[stage] for stage in WORK) / times[-1]:.0%}"
            row["networks"] = f"{networks / times[-1]:.0%}"
        kept.write_text(json.dumps(row))
        return row

    chosen, rows = args.only or range(len(RUNS)), {}
    with tempfile.TemporaryDirectory() as scratch:
        root = args.keep or Path(scratch)
        root.mkdir(exist_ok=True)
        for count in 1, 2:
            numbers = [number for number in chosen if RUNS[number][3] == count]
            with ThreadPoolExecutor(max(1, len(cores) // count)) as pool:
                rows |= dict(zip(numbers, pool.map(one, numbers), strict=True))
        for number, row in rows.items():
            if row["error"] and "latency" in row["command"] and len(cores) > 1:
                out = Path(root, str(number))
                row["latency"] = f"{retimed(mosearch.Run(out / 'run'), out):.0%}"
    errors = [abs(float(row["error"][:-1])) for row in rows.values() if row["error"]]
    return list(rows.values()), {"worst error (%)": max(errors)}
