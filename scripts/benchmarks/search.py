"""The default search against the GADNet paper's procedure, on its network and the same data.

The paper trains the dense network for 300 epochs, fine-tunes 620 individuals for 30 each, and
trains the winner from scratch for 300. Its time is extrapolated from a sample of steps, both in
textbook float32 PyTorch and on our fast path, and counts only the genomes that are distinct in a
simulated run of its GA. Its accuracy is that of its final training, run here on Table 2's genome
in place of a search of its own. Our side is run in full. `ratio` is against the paper's procedure
on our fast path.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import rig
import textbook

import mosearch
from mosearch.data import load
from mosearch.evolve.algorithms import run_search
from mosearch.evolve.problem import SearchProblem
from mosearch.evolve.settings import GaSettings
from mosearch.objectives import Objectives
from mosearch.spaces.gadnet.paper import PROTOCOL, SGD


def options(parser):
    rig.data_options(parser)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--image-size", type=int, default=16)
    parser.add_argument("--final-epochs", type=int, default=SGD.epochs, help="of the paper's side")
    parser.add_argument("--budget", help="of our side; by default none")


def run(args):
    how = {
        "data": args.data,
        "max_train": args.images,
        "image_size": args.image_size,
        "device": args.device,
    }
    data, _ = load(args.data, max_train=args.images, image_size=args.image_size)
    trainer = rig.trainer_for("gadnet", data, args.device, **PROTOCOL.options)
    rng = np.random.default_rng(0)
    problem = SearchProblem(
        trainer.space, Objectives(), lambda genomes: [{"acc": rng.random()} for _ in genomes], dict
    )
    run_search(
        problem,
        "ga",
        GaSettings(),
        evaluations=None,
        generations=PROTOCOL.settings["generations"],
        seed=0,
    )
    epochs = PROTOCOL.base.epochs + len(problem.scores) * PROTOCOL.candidate.epochs + SGD.epochs
    runners = {
        "textbook": textbook.stepper(
            textbook.densenet(10, 4, 32), SGD.batch, trainer.device, side=args.image_size
        ),
        "fast": rig.stepper(trainer, next(iter(problem.scores)), PROTOCOL.candidate),
    }
    plain, fast = (
        epochs * len(data.train) / rate for rate in textbook.race(runners, 10, SGD.batch, 3)[1]
    )
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        ours = mosearch.search(
            out=Path(folder, "ours"), budget=args.budget, **how, **PROTOCOL.options
        ).pick()["test_acc"]
        seconds = time.perf_counter() - started
        theirs = mosearch.train(
            "gadnet-4", preset="paper", epochs=args.final_epochs, out=Path(folder, "paper"), **how
        ).pick()["test_acc"]
    rows = [
        {
            "procedure": "the paper's, textbook PyTorch (extrapolated)",
            "seconds": round(plain),
            "test accuracy": theirs,
        },
        {
            "procedure": "the paper's, our fast path (extrapolated)",
            "seconds": round(fast),
            "test accuracy": theirs,
        },
        {"procedure": "mosearch gadnet", "seconds": round(seconds), "test accuracy": ours},
    ]
    return rows, {
        "ratio": round(fast / seconds),
        "ratio_to_textbook": round(plain / seconds),
        "accuracy_gain": round(ours - theirs, 2),
    }
