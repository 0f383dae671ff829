"""Training speed on the GADNet paper's search network: 3×10 layers, growth 4, 32×32, batch 64.

Each figure is the median of interleaved rounds in one process. Our side augments its batches and
runs Muon; the rivals reuse one batch and run SGD.
"""

import rig
import textbook

from mosearch.recipe import Recipe
from mosearch.spaces.gadnet.paper import PROTOCOL


def options(parser):
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rounds", type=int, default=7)


def run(args):
    trainer = rig.trainer_for("gadnet", rig.noise(), args.device, **PROTOCOL.options)

    def rival(**how):
        return textbook.stepper(textbook.densenet(10, 4, 32), 64, trainer.device, **how)

    runners = {
        "textbook DenseNet, float32": rival(),
        "the same with channels-last, bf16 and torch.compile": rival(tuned=True, compiled=True),
        "mosearch": rig.stepper(trainer, trainer.space.largest, Recipe(batch=64)),
    }
    rows, (plain, compiled, ours) = textbook.race(runners, 8, 64, args.rounds)
    return rows, {"ratio": round(ours / compiled, 2), "ratio_to_float32": round(ours / plain, 2)}
