"""mosearch's own parts, set up for a benchmark."""

import multiprocessing
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from mosearch import data as images
from mosearch import spaces
from mosearch.family import SpaceConfig
from mosearch.learn.costs import count_flops, count_params
from mosearch.learn.device import choose_device
from mosearch.learn.loop import train
from mosearch.learn.scoring import score
from mosearch.learn.trainer import Task, Trainer
from mosearch.objectives import show
from mosearch.recipe import Recipe
from mosearch.space import Gene, NetworkSpace
from mosearch.spaces.kernels import swap_in_kernels


def data_options(parser):
    parser.add_argument("--data", default="cifar10", help="a name, a folder or an .npz")
    parser.add_argument("--device", default="auto")


def side_options(parser):
    parser.add_argument("--jobs", type=int, default=2, help="sides at once, sharing out the cores")
    parser.add_argument("--keep", type=Path, help="a folder of finished sides, to continue from")


def side_by_side(jobs):
    """A pool of processes, each held to its own share of the cores."""
    context = multiprocessing.get_context("spawn")
    shares = context.Queue()
    for share in np.array_split(sorted(os.sched_getaffinity(0)), jobs):
        shares.put(share.tolist())
    return context.Pool(jobs, _take_cores, (shares,))


def _take_cores(shares):
    os.sched_setaffinity(0, cores := shares.get())
    torch.set_num_threads(len(cores))


def trainer_for(space, data, device="auto", shaped=False, size=0, **options):
    family = spaces.family(space)
    config = SpaceConfig(data.shape, len(data.classes), shaped, size)
    return Trainer(family.make(config, family.options(**options)), data, choose_device(device))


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


class Listed(NetworkSpace):
    """Hand-made networks, so that they go through our training loop and its CPU kernels."""

    def __init__(self, builders):
        super().__init__([Gene("network", tuple(range(len(builders))))])
        self.builders = builders

    def build(self, genome):
        return self.builders[genome[0]]()

    def accelerate(self, network):
        swap_in_kernels(network)
        return network


def counted(trainer, genome):
    network, (height, width, channels) = trainer.space.build(genome), trainer.data.shape
    image = torch.zeros(1, channels, height, width)
    return {"params": count_params(network), "flops": count_flops(network, image)}


def tested(trainer, test, task):
    """A row like front.csv's for one task."""
    outcome = trainer.evaluate(task)
    network = trainer.network(task.genome, start=outcome.weights)
    accuracy = score(network, trainer.batches(test), exact=True).metrics["acc"]
    costs = counted(trainer, task.genome)
    return outcome.metrics | costs | {"test_acc": accuracy, "seconds": outcome.seconds}


def train_each(builders, data, test, device, seed, deadline):
    """Train networks from scratch with our recipe, for equal steps that fill the time."""
    trainer, recipe = (
        Trainer(Listed(builders), data, choose_device(device)),
        Recipe(flip=data.flips),
    )
    genomes = [(number,) for number in range(len(builders))]
    paces = [trainer.pace(genome, 0, recipe) for genome in genomes]
    scoring = sum(pace.image for pace in paces) * (1024 + len(data.validation) + len(test))
    steps = int((deadline - time.perf_counter() - scoring) / sum(pace.step for pace in paces))
    return [
        tested(trainer, test, Task(g, recipe, steps, len(data.validation), seed, final=True))
        for g in genomes
    ]


def plot_fronts(curves, title, path):
    """`curves` maps a label to a list of fronts."""
    axes = Figure(figsize=(7.5, 4.6), layout="constrained").add_subplot(
        xscale="log", xlabel="multiply-adds", ylabel="test accuracy (%)", title=title
    )
    for colour, (name, fronts) in enumerate(curves.items()):
        for number, rows in enumerate(fronts):
            x, y = zip(*sorted((row["flops"], row["test_acc"]) for row in rows), strict=True)
            axes.plot(
                x,
                y,
                "o-",
                color=f"C{colour}",
                ms=4,
                lw=1.2,
                alpha=0.8,
                label=None if number else name,
            )
    axes.xaxis.set_major_formatter(lambda value, _: show("flops", value))
    axes.grid(alpha=0.3)
    axes.legend()
    axes.figure.savefig(path, dpi=130)
