"""Table 2's network against dense and random ones (GADNet Table 3, Figs. 9 to 11).

Each is trained from scratch at growth 12, on the main data and on the second. A random genome has
Table 2's number of parameters exactly, and differs for each seed. Time is the forward pass over a
batch of 256, in float32 on the CPU. The heat map is the first seed's: the mean absolute weight from
each source to each layer, with the transition or the classifier last.
"""

import time
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from record import spread

import mosearch
from experiments.lab import Findings, claim, draw_seeds, tested

LAYERS = 10
# For each bit of a block: its layer and its source. The first layer has no bits.
BITS = np.array([(layer, source) for layer in range(1, LAYERS) for source in range(layer + 1)])


def shuffled(genome, seed):
    """As many connections from each block's input, and between its layers, in other places."""
    rng, blocks = np.random.default_rng(seed), np.array(list(map(int, genome))).reshape(3, -1)
    for bits in blocks:
        while True:
            for kind in BITS[:, 1] == 0, BITS[:, 1] > 0:
                bits[kind] = rng.permutation(bits[kind])
            if np.bincount(BITS[:, 0], bits)[1:].all():  # or repair would add some
                break
    return "".join(map(str, blocks.flat))


def heat_maps(run):
    """For each block, a row a source and a column a reader; NaN where there is no connection."""
    network = mosearch.load(run).network
    last_readers = [*(t.conv for t in network.transitions), network.head.linear]
    maps = np.full((3, LAYERS + 1, LAYERS + 1), np.nan)
    for heat, dense, last in zip(maps, network.blocks, last_readers, strict=True):
        sources = [*(reads.sources for reads in dense.block.layers), range(LAYERS + 1)]
        readers = [*(layer.conv for layer in dense.layers), last]
        for column, (read, reader) in enumerate(zip(sources, readers, strict=True)):
            parts = reader.weight.detach().abs().split([dense.block.widths[s] for s in read], 1)
            heat[list(read), column] = [part.mean() for part in parts]
    return maps


@torch.inference_mode()
def milliseconds(runs):
    """For each arm and seed, the median of interleaved rounds."""
    models = {name: [mosearch.load(run) for run in each] for name, each in runs.items()}
    times = {name: [] for name in runs}
    for _ in range(7):
        for name, each in models.items():
            for model in each:
                started = time.perf_counter()
                model(model.example(256))
                times[name].append(1000 * (time.perf_counter() - started))
    return {name: np.median(np.reshape(each, (7, -1)), 0) for name, each in times.items()}


def run(lab):
    small = lab.scaled("training", image_size=16, stride=2, epochs=0.8, validation=0.02)
    runs = {}
    for data in lab.args.data, lab.args.second_data:
        found = lab.train("gadnet-12", data=data, **small)
        others = [shuffled(found[0].pick()["genome"], seed) for seed in lab.seeds]
        runs[Path(data).stem] = {
            "Table 2": found,
            "dense": lab.train("gadnet-12-dense", data=data, **small),
            "random": lab.train("gadnet-12", others, data=data, **small),
        }
    scores = {data: {k: tested(v) for k, v in arms.items()} for data, arms in runs.items()}
    main = runs[Path(lab.args.data).stem]
    times = milliseconds(main)
    heats = {name: [heat_maps(run) for run in main[name]] for name in ("dense", "Table 2")}
    rows = [
        {
            "network": name,
            "parameters": spread([run.pick()["params"] for run in each], 0),
            "time (ms)": spread(times[name], 1),
            **{f"test accuracy, {data}": spread(scores[data][name]) for data in runs},
        }
        for name, each in main.items()
    ]
    first, second = (scores[Path(data).stem] for data in (lab.args.data, lab.args.second_data))
    kept = ~np.isnan(heats["Table 2"][0][:, *BITS.T[::-1]])
    # Against its layer's mean: a layer's scale follows its initialisation, and BN cancels it.
    weights = [(h / np.nanmean(h, 1, keepdims=True))[:, *BITS.T[::-1]] for h in heats["dense"]]
    claims = [
        claim(
            "GADNet Table 3",
            "Table 2's network beats its dense baseline",
            "+0.32",
            first["Table 2"] - first["dense"],
        ),
        claim(
            "GADNet Table 3",
            "and does so on a second data set",
            "+0.50",
            second["Table 2"] - second["dense"],
        ),
        claim(
            "ours", "it beats random genomes of its size", "", first["Table 2"] - first["random"]
        ),
        claim(
            "GADNet Figs. 9, 10",
            "it is faster than its dense baseline (% of time saved)",
            "fewer parameters, less time",
            100 * (1 - times["Table 2"] / times["dense"]),
        ),
        claim(
            "GADNet Fig. 11",
            "it keeps the dense network's stronger connections (% more weight than those dropped)",
            "almost all the strong ones",
            [100 * (each[kept].mean() / each[~kept].mean() - 1) for each in weights],
        ),
    ]
    return Findings(rows, claims, draw(scores, heats))


def draw(scores, heats):
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    grid = figure.subplots(2, 4, width_ratios=[1.3, 1, 1, 1])
    for axes, (data, arms) in zip(grid[:, 0], scores.items(), strict=False):
        draw_seeds(axes, arms, data)
    for row, (name, maps) in zip(grid[:, 1:], heats.items(), strict=True):
        for number, (axes, heat) in enumerate(zip(row, maps[0], strict=True), 1):
            extent = 0.5, LAYERS + 1.5, LAYERS + 0.5, -0.5
            image = axes.imshow(heat, vmin=0, vmax=np.nanmax(maps[0]), extent=extent)
            axes.set(title=f"{name}, block {number}", xlabel="layer", ylabel="source")
        figure.colorbar(image, ax=row)
    return figure
