#!/usr/bin/env python3
"""Time every command and API call, on a tiny input and on inputs ten times the usual size.

The tiny input is a folder of 60 PNGs of 16 pixels in 2 classes, with 8 evaluations of 15 genes.
Each other input takes one of these to ten times what is usual: 1,000 images, 10 classes, 64 pixels,
120 evaluations or 30 trials, and 162 genes. Training is held to a few steps, so that what shows is
the work around it. A command is a new process, and the first decodes the images. API calls share
one process for each input, after its imports. Memory is the peak resident size, on Linux.
"""

import argparse
import contextlib
import importlib
import io
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from record import markdown_table, save

import mosearch

EXAMPLE = Path(__file__).resolve().parent / "examples" / "my_space.py"
TINY = {"images": 60, "classes": 2, "side": 16, "evaluations": 8, "trials": 2, "layers": 3}
ON_IMAGES = "gadnet hdam space.py resume tune train evaluate predict export int8 report load"
# What each input changes, and the calls that this can affect. The example space convolves at full
# size, so at 640 pixels it would show only its own arithmetic.
INPUTS = {
    "tiny": ({}, f"{ON_IMAGES} table.csv"),
    "10,000 images": ({"images": 10_000}, ON_IMAGES),
    "100 classes": ({"images": 1000, "classes": 100}, ON_IMAGES),
    "640 pixels": ({"side": 640}, ON_IMAGES.replace("space.py", "")),
    "1,200 evaluations": ({"evaluations": 1200}, "gadnet table.csv resume report"),
    "300 trials": ({"trials": 300}, "tune"),
    "1,581 genes": ({"layers": 32}, "gadnet resume tune train evaluate predict export report load"),
}
OPTIONS = ("out", "data")  # the rest go through --set


def write_inputs(folder, size):
    rng = np.random.default_rng(0)
    for number in range(size["images"]):
        path = folder / "photos" / str(number % size["classes"]) / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8))
        picture.resize((size["side"],) * 2).save(path, compress_level=1)
    rows = (f"{n:04},{50 + n % 47},{n + 1}\n" for n in range(10_000))
    (folder / "table.csv").write_text("genome,acc,flops\n" + "".join(rows))


def calls(size):
    """By name: the function, its arguments and its settings. Paths are relative to the input."""
    epochs = 200 / size["images"]
    data = {"data": "../photos", "image_size": size["side"]}
    search = data | {"evaluations": size["evaluations"], "size": 0, "finalists": 2}
    search |= {"base_epochs": epochs, "candidate_epochs": epochs, "epochs": epochs}
    front = {"objectives": "acc,flops", "layers": size["layers"], "shapes": size["layers"] < 10}
    table = {"objectives": "acc,flops", "evaluations": size["evaluations"]}
    return {
        "gadnet": ("search", ["gadnet"], search | front | {"out": "run"}),
        "hdam": ("search", ["hdam"], search),
        "space.py": ("search", [str(EXAMPLE)], search),
        "table.csv": ("search", ["../table.csv"], table),
        "resume": ("resume", ["unfinished"], {}),
        "tune": ("tune", ["gadnet"], search | {"trials": size["trials"], "layers": size["layers"]}),
        "train": ("train", ["run"], {"epochs": epochs}),
        "evaluate": ("evaluate", ["run"], {}),
        "predict": ("predict", ["run", "../photos"], {}),
        "export": ("export", ["run"], {"out": "model.onnx"}),
        "int8": ("export", ["run"], {"out": "int8.onnx", "int8": True}),
        "report": ("report", ["run"], {}),
        "load": ("load", ["run"], {}),
    }


def by_command(function, arguments, settings):
    if function == "load":
        return None
    options = [
        "--int8" if k == "int8" else f"--{k}={v}" if k in OPTIONS else f"--set={k}={v}"
        for k, v in settings.items()
    ]
    words = [sys.executable, "-m", "mosearch", function, *arguments, *options]
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(words, stdout=log, stderr=log).pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(log.read().decode())
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def by_api(function, arguments, settings):
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    started = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()):
        result = getattr(mosearch, function)(*arguments, **settings)
        if function == "predict":
            list(result)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return time.perf_counter() - started, int(peak) / 1024


def measure(how, folder, size, names):
    """Runs in a process of its own, with an empty image cache."""
    folder.mkdir()
    os.chdir(folder)
    os.environ["MOSEARCH_CACHE"] = str(folder / "cache")
    if how is by_api:
        for module in "mosearch.pipeline.planning", "mosearch.reporting.page", "torch._dynamo":
            importlib.import_module(module)
    found = {}
    for name, call in calls(size).items():
        if name in names.split():
            if name == "resume":  # replays the whole log, then trains the finalists again
                shutil.copytree("run", "unfinished", ignore=shutil.ignore_patterns("summary.json"))
            found[name] = how(*call)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=INPUTS, nargs="+", default=list(INPUTS))
    parser.add_argument("--save", action="store_true", help="write results/timing.md")
    args, rows = parser.parse_args(), []
    for label in args.only:
        size, names = TINY | INPUTS[label][0], INPUTS[label][1]
        with tempfile.TemporaryDirectory() as scratch:
            write_inputs(Path(scratch), size)
            found = {}
            for title, how in ("command", by_command), ("API", by_api):
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    found[title] = pool.apply(measure, (how, Path(scratch, title), size, names))
        for name in found["API"]:
            row = {"input": label, "call": name}
            for title, each in found.items():
                row[f"{title} (s)"] = f"{each[name][0]:.1f}" if each[name] else ""
                row[f"{title} (MB)"] = round(each[name][1]) if each[name] else ""
            print(*row.values(), file=sys.stderr)
            rows.append(row)
    print(table := markdown_table(rows))
    if args.save:
        save("timing", f"{__doc__.strip()}\n\n{table}")


if __name__ == "__main__":
    main()
