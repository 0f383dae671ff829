"""Training speed of HDAM-ResNet-50 on 32×32 images, with the paper's SGD and batch of 128.

Every module is on, with the patch sizes taken in turn. Each figure is the median of interleaved
rounds in one process. Our side augments its batches; the rival reuses one.
"""

from dataclasses import replace

import rig
import textbook

from mosearch.spaces.hdam.paper import RESNET_50, SGD


def options(parser):
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--batch", type=int, default=SGD.batch)


def run(args):
    trainer = rig.trainer_for("hdam", rig.noise(), args.device, **RESNET_50)
    space, recipe = trainer.space, replace(SGD, batch=args.batch, rate=0.001)
    genome = tuple(1 + gene % (size - 1) for gene, size in enumerate(space.sizes))
    shares = [unit.shares for unit in space.architecture(genome).units]
    runners = {
        "textbook HDAM-ResNet-50, float32": textbook.stepper(
            textbook.hdam_resnet50(shares), args.batch, trainer.device
        ),
        "mosearch, plain ResNet-50": rig.stepper(trainer, space.baseline, recipe),
        "mosearch, HDAM-ResNet-50": rig.stepper(trainer, genome, recipe),
    }
    rows, (rival, plain, ours) = textbook.race(runners, 2, args.batch, args.rounds)
    return rows, {"ratio": round(ours / rival, 2), "share_of_plain_speed": round(ours / plain, 3)}
