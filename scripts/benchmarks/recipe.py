"""Our recipe against the GADNet paper's SGD schedule, on one network and the same fast path.

The paper's schedule is scaled to `--epochs`. Ours gets 40% of its time, by a count of steps fixed
beforehand from a timing. Accuracy is on validation data, as mean ± standard deviation over seeds.
"""

import statistics
import time
from dataclasses import replace

import rig
from record import spread

from mosearch.data import load
from mosearch.learn.trainer import Task
from mosearch.recipe import Recipe
from mosearch.spaces.gadnet.paper import SGD

SHARE = 0.4


def options(parser):
    rig.data_options(parser)
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=3)


def run(args):
    data, _ = load(args.data, max_train=args.images)
    trainer = rig.trainer_for("gadnet", data, args.device, layers=4, growth=16, stride=2)
    recipes = {"the paper's SGD": SGD, "mosearch": replace(Recipe(), flip=data.flips)}
    genome, pace = trainer.space.largest, {}
    for name, recipe in recipes.items():
        take = rig.stepper(trainer, genome, recipe)
        take(5)
        started = time.perf_counter()
        take(30)
        pace[name] = time.perf_counter() - started
    paper_steps = args.epochs * (len(data.train) // SGD.batch)
    steps = [paper_steps, int(paper_steps * SHARE * pace["the paper's SGD"] / pace["mosearch"])]
    outcomes = [
        [
            trainer.evaluate(Task(genome, r, n, len(data.validation), seed))
            for r, n in zip(recipes.values(), steps, strict=True)
        ]
        for seed in range(args.seeds)
    ]
    rows, accuracy, seconds = [], [], []
    for (name, recipe), count, runs in zip(
        recipes.items(), steps, zip(*outcomes, strict=True), strict=True
    ):
        scores = [outcome.metrics["acc"] for outcome in runs]
        accuracy.append(statistics.mean(scores))
        seconds.append(statistics.mean(outcome.seconds for outcome in runs))
        rows.append(
            {
                "recipe": name,
                "epochs": round(count * recipe.batch / len(data.train), 1),
                "seconds": round(seconds[-1], 1),
                "accuracy": spread(scores),
            }
        )
    reached = accuracy[1] >= accuracy[0]
    return rows, {"ratio": round(seconds[0] / seconds[1], 2) if reached else 0, "reached": reached}
