#!/usr/bin/env python3
"""Break real runs of the command, and check that each ends right or in a clear error.

Random kills come first: each run gets signal 9 again and again until it finishes, and must
lose no logged trial and equal an unbroken run. Then one of each other failure is tried. A file size
limit stands in for a full disk. tests/test_cluster.py kills a worker.
"""

import argparse
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from record import markdown_table, save

from mosearch import Run

SMALL = "--device cpu --set threads=1 --set size=0 --set layers=3 --data data.npz"
COMMANDS = {
    "search": f"gadnet --objectives acc,flops --evaluations 40 "
    f"--set base_epochs=30 --set epochs=8 --set finalists=3 --set score_images=50 {SMALL}",
    "tune": f"tune gadnet --trials 4 --evaluations 12 --population 4 --set base_epochs=15 {SMALL}",
    "train": f"train gadnet --genome dense --epochs 120 {SMALL}",
}
OTHERS = (
    "full_disk",
    "torn_log_line",
    "truncated_checkpoints",
    "two_processes",
    "changed_data",
    "newer_format",
    "nan_losses",
)
# Checkpoints come often, so that kills land after them and inside them. Ctrl-C is switched on,
# because a shell's background jobs ignore it.
LAUNCH = (
    "import signal, sys, mosearch.learn.loop as loop, mosearch.cli; "
    "signal.signal(signal.SIGINT, signal.default_int_handler); "
    "loop.CHECKPOINT_SECONDS = 0.1; loop.CHECKPOINT_SHARE = 0.2; sys.exit(mosearch.cli.main())"
)


class Trials:
    def __init__(self, folder):
        self.folder = folder
        self.write_data(0)
        with ThreadPoolExecutor(2) as pool:
            self.expected = dict(zip(COMMANDS, pool.map(self.unbroken, COMMANDS), strict=True))

    def write_data(self, seed):
        rng = np.random.default_rng(seed)
        labels = np.arange(600) % 4
        pixels = rng.integers(200, size=(600, 8, 8)) + 12 * labels[:, None, None]
        np.savez(self.folder / "data.npz", x=pixels.astype(np.uint8), y=labels)

    def start(self, command, name, more="", **how):
        begun = (self.folder / name / "config.json").exists()
        words = f"resume {name}" if begun else f"{COMMANDS[command]} --out {name} {more}"
        return subprocess.Popen(
            [sys.executable, "-c", LAUNCH, *words.split()],
            cwd=self.folder,
            text=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            **how,
        )

    def finish(self, command, name, more="", **how):
        process = self.start(command, name, more, **how)
        message = process.communicate()[1]
        return process.returncode, message

    def unbroken(self, command):
        status, message = self.finish(command, command)
        assert status == 0, message
        return self.result(command)

    def result(self, name):
        run = Run(self.folder / name)
        models = {path.name: path.read_bytes() for path in run.path.glob("models/*")}
        trials = [(t.key, t.metrics, t.error) for t in run.trials]
        return trials, run.front(), run.summary().get("tuned"), models

    def lines(self, name):
        log = self.folder / name / "trials.jsonl"
        return log.read_bytes().split(b"\n")[:-1] if log.exists() else []

    def kill_until_finished(self, command, name, rng):
        kills = 0
        while True:
            before = self.lines(name)
            with self.start(command, name) as process:
                # Most kills wait for the plan: before it there is little to break.
                while rng.random() < 0.98 and "Expected" not in (
                    process.stderr.readline() or "Expected"
                ):
                    pass
                time.sleep(rng.uniform(0, 1.6 + 0.1 * kills))
                process.kill()
                message = process.stderr.read()
            assert self.lines(name)[: len(before)] == before, f"{name} lost a trial"
            assert process.returncode in (0, -9), message
            kills += process.returncode == -9
            if (self.folder / name / "summary.json").exists():
                assert self.result(name) == self.expected[command], f"{name} differs"
                return kills

    def stopped(self, name, waits_for):
        """A search killed once the file exists and holds something."""
        with self.start("search", name) as process:
            self.wait_for(process, name, waits_for)
            process.kill()
        return self.folder / name

    def wait_for(self, process, name, pattern):
        while not any(path.stat().st_size for path in (self.folder / name).glob(pattern)):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)

    def refused(self, name, cause, more="", command="search", **how):
        before = self.lines(name)
        status, message = self.finish(command, name, more, **how)
        assert (status, cause in message, "Traceback" in message) == (2, True, False), message
        assert self.lines(name)[: len(before)] == before

    def recovers(self, name):
        status, message = self.finish("search", name)
        assert status == 0, message
        assert self.result(name) == self.expected["search"]

    def full_disk(self):
        limit = 4000, 4000
        self.stopped("full", "trials.jsonl")
        self.refused(
            "full",
            "can't write",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        )
        self.recovers("full")

    def torn_log_line(self):
        with (self.stopped("torn", "trials.jsonl") / "trials.jsonl").open("a") as log:
            log.write('{"genome": "0')
        self.recovers("torn")

    def truncated_checkpoints(self):
        for pattern in (
            "work/checkpoint-base.safetensors",
            "work/final-*.safetensors",
        ):
            for path in self.stopped("cut", pattern).glob("work/*"):
                os.truncate(path, path.stat().st_size // 2)
        self.recovers("cut")

    def two_processes(self):
        with self.start("search", "twice") as first:
            self.wait_for(first, "twice", "samples.png")
            first.send_signal(signal.SIGSTOP)
            try:
                self.refused("twice", "another process")
            finally:
                first.send_signal(signal.SIGINT)
                first.send_signal(signal.SIGCONT)
            assert first.wait() == 130
        self.recovers("twice")

    def changed_data(self):
        self.stopped("changed", "trials.jsonl")
        self.write_data(1)
        self.refused("changed", "has changed")
        self.write_data(0)
        self.recovers("changed")

    def newer_format(self):
        config = shutil.copytree(self.folder / "search", self.folder / "newer") / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"format": 99}))
        self.refused("newer", "upgrade mosearch")

    def nan_losses(self):
        self.refused("nan", "diverged", "--set rate=1e30")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--save", action="store_true", help="also write results/failures.md")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trials, kills = Trials(Path(folder)), {command: [] for command in COMMANDS}

        def one(number):
            command = list(COMMANDS)[number % len(COMMANDS)]
            if sum(map(sum, kills.values())) < args.kills:
                kills[command].append(
                    trials.kill_until_finished(command, f"run{number}", random.Random(number))
                )

        with ThreadPoolExecutor(args.jobs) as pool:
            list(pool.map(one, range(args.kills)))
        rows = [
            {"failure": f"{sum(k)} kills in {len(k)} runs of {c}", "result": "equal to unbroken"}
            for c, k in kills.items()
            if k
        ]
        for name in OTHERS:
            getattr(trials, name)()
            rows.append({"failure": name.replace("_", " "), "result": "passed"})
    print(table := markdown_table(rows))
    if args.save:
        save("failures", f"{__doc__.strip()}\n\n{table}")


if __name__ == "__main__":
    main()
