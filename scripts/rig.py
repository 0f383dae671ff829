"""mosearch's own parts, set up for a benchmark."""

from dataclasses import replace

import numpy as np

from mosearch import data as images
from mosearch import spaces
from mosearch.family import Brief
from mosearch.learn.device import choose_device
from mosearch.learn.loop import train
from mosearch.learn.trainer import Trainer


def data_options(parser):
    parser.add_argument("--data", default="cifar10", help="a name, a folder or an .npz")
    parser.add_argument("--device", default="auto")


def trainer_for(space, data, device="auto", shaped=False, size=0, **options):
    family = spaces.family(space)
    brief = Brief(data.shape, len(data.classes), shaped, size)
    return Trainer(family.make(brief, family.options(**options)), data, choose_device(device))


def noise():
    """Random images of CIFAR's shape, for timing."""
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(2048, 32, 32, 3), dtype=np.uint8)
    split = images.Split(pixels, np.arange(2048), rng.integers(10, size=2048))
    digits = images.load("digits")[0]
    return replace(
        digits, train=split, validation=split, shape=(32, 32, 3), mean=(128,) * 3, std=(74,) * 3
    )


def stepper(trainer, genome, recipe):
    """A function that takes steps of the real training loop, augmentation included."""
    network = trainer.space.accelerate(trainer.network(genome))
    return lambda steps: train(network, trainer.training, recipe, steps, 0)
