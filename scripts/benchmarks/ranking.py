"""How well the search's proxy score ranks genomes by the accuracy that they are delivered with.

Shared weights are trained once. Each genome is then scored as finalists are chosen, by its
likelihood on the validation data, and fine-tuned and tested as a finalist is, but alone: in a relay
its result would also depend on the genomes before it. Figures are Kendall's tau with test accuracy.
One set of genomes spans the space; the other is within 15% of its median FLOPs.
"""

import statistics
from dataclasses import replace
from functools import cache, partial

import numpy as np
import rig
from scipy.stats import kendalltau

from mosearch.data import load
from mosearch.learn.trainer import Task
from mosearch.pipeline.protocols import Protocol
from mosearch.recipe import Recipe


def options(parser):
    rig.data_options(parser)
    parser.add_argument("--genomes", type=int, default=20)
    parser.add_argument("--size", type=int, default=3)
    parser.add_argument("--base-steps", type=int, default=2000)
    parser.add_argument("--final-steps", type=int, default=200)


def run(args):
    data, test = load(args.data)
    trainer = rig.trainer_for("gadnet", data, args.device, shaped=True, size=args.size)
    recipe, rng = Recipe(flip=data.flips), np.random.default_rng(0)
    trainer.base = trainer.train_base(recipe, args.base_steps, 0, shared=True)[0]
    counted = cache(partial(rig.counted, trainer))
    drawn = list(dict.fromkeys(trainer.space.sample(rng) for _ in range(2000)))
    wide = drawn[: args.genomes]
    middle = statistics.median(counted(genome)["flops"] for genome in wide)
    alike = (g for g in drawn[args.genomes :] if abs(counted(g)["flops"] / middle - 1) < 0.15)
    rows = []
    for name, genomes in (
        ("across the space", wide),
        ("about equal FLOPs", [next(alike) for _ in wide]),
    ):
        tasks = [
            Task(
                g,
                replace(recipe, rate=recipe.rate * Protocol.tuning),
                0,
                len(data.validation),
                1,
                True,
            )
            for g in genomes
        ]
        proxies = [trainer.evaluate(task).metrics for task in tasks]
        models = [
            rig.tested(trainer, test, replace(t, steps=args.final_steps, final=True)) for t in tasks
        ]
        delivered = [model["test_acc"] for model in models]
        guides = {
            "the score": [proxy["likelihood"] for proxy in proxies],
            "its plain accuracy": [proxy["acc"] for proxy in proxies],
            "FLOPs": [model["flops"] for model in models],
        }
        rows.append(
            {
                "genomes": name,
                "test accuracy": f"{min(delivered):.1f} to {max(delivered):.1f}",
            }
            | {
                f"tau of {guide}": round(float(kendalltau(values, delivered).statistic), 2)
                for guide, values in guides.items()
            }
        )
    ours, flops = rows[0]["tau of the score"], rows[0]["tau of FLOPs"]
    return rows, {"ratio": round(ours / flops, 2), "tau": ours}
