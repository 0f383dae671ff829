"""A generation of the GADNet paper's fine-tuning, one genome at a time and as a stack.

Each side is timed on a sample of steps, after a warm-up that is reported apart, and extrapolated to
the generation's 20 genomes × 30 epochs. With `--search DIR`, the default search for accuracy and
FLOPs runs there too. Run the same command again to continue it after an interruption.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import rig
import textbook
import torch

import mosearch
from mosearch.data import load
from mosearch.learn.device import hardware
from mosearch.learn.trainer import Task
from mosearch.spaces.gadnet.paper import PROTOCOL

GPU = torch.cuda.is_available()
TRAINING_IMAGES = 45_000


def options(parser):
    rig.data_options(parser)
    parser.add_argument("--genomes", type=int, default=20 if GPU else 3)
    parser.add_argument("--steps", type=int, default=100 if GPU else 3)
    parser.add_argument(
        "--compile", action="store_true", default=GPU, help="also time a compiled stack"
    )
    parser.add_argument("--search", type=Path, metavar="DIR")


def run(args):
    data, recipe = load(args.data)[0] if args.search else rig.noise(), PROTOCOL.candidate
    trainer = rig.trainer_for("gadnet", data, args.device, **PROTOCOL.options)
    rng, trainer.stack = np.random.default_rng(0), args.genomes
    genomes = [
        trainer.space.repair(tuple(rng.integers(2, size=162).tolist())) for _ in range(args.genomes)
    ]
    tasks = [Task(genome, recipe, 0, recipe.batch, seed) for seed, genome in enumerate(genomes)]
    rivals = [
        textbook.stepper(trainer.space.build(genome), recipe.batch, trainer.device)
        for genome in genomes
    ]
    singles = [rig.stepper(trainer, genome, recipe) for genome in genomes]

    def stacked(steps, compiles=False):
        trainer.compiles = compiles
        trainer.evaluate_group([replace(task, steps=steps) for task in tasks])

    runners = {
        "textbook float32, one at a time": lambda steps: [take(steps) for take in rivals],
        "mosearch, one at a time": lambda steps: [take(steps) for take in singles],
        "mosearch, stacked": stacked,
    }
    if args.compile:
        runners["mosearch, stacked and compiled"] = lambda steps: stacked(steps, True)
    rows, rates = textbook.race(runners, args.steps, recipe.batch * args.genomes, 3 if GPU else 1)
    for row, rate in zip(rows, rates, strict=True):
        row["a generation (h, extrapolated)"] = round(
            20 * recipe.epochs * TRAINING_IMAGES / rate / 3600, 2
        )
    summary = {"ratio": round(max(rates[1:]) / rates[0], 2), "device": hardware(trainer.device)}
    if args.search:
        if args.search.exists():
            done = mosearch.resume(args.search, device=args.device)
        else:
            done = mosearch.search(
                data=args.data, objectives="acc,flops", device=args.device, out=args.search
            )
        summary |= {
            "seconds_since_last_start": sum(done.summary()["seconds"].values()),
            "best": {k: done.pick()[k] for k in ("test_acc", "flops")},
        }
    return rows, summary
