#!/usr/bin/env python3
"""Draw an HDAM model's patch sizes, and its coefficients over a few validation images."""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure

import mosearch
from mosearch.deploy.models import Models
from mosearch.reporting.console import Monitor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("out", help="the picture's file")
    parser.add_argument("--pick", default="best")
    parser.add_argument("--images", type=int, default=5)
    args = parser.parse_args()
    models = Models(mosearch.Run(args.run), Monitor())
    row = models.run.pick(args.pick)
    classifier, pixels = (
        models.classifier(row),
        models.own_data()[0].validation.take(np.arange(args.images)),
    )
    columns = {}
    for u, unit in enumerate(classifier.network.units, 1):
        for b, block in enumerate(unit, 1):
            name = f"unit {u}, block {b}"
            columns[name] = None
            if block.hdam:
                block.hdam.register_forward_pre_hook(
                    lambda m, x, name=name: columns.update(
                        {
                            name: (
                                m.coefficients(x[0])[:, 0],
                                m.patch(*x[0].shape[2:]),
                                x[0].shape[2],
                            )
                        }
                    )
                )
    with torch.no_grad():
        classifier(torch.from_numpy(pixels))
    figure = Figure(
        figsize=(1.45 * (len(columns) + 1), 1.3 * args.images + 1.3), layout="constrained"
    )
    figure.suptitle(f"HDAM coefficients of model {row['id']}: brighter patches are scaled up more")
    grid = figure.subplots(
        args.images, len(columns) + 1, squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for axes, image in zip(grid[:, 0], pixels, strict=True):
        axes.imshow(image.squeeze(), cmap="gray")
    for column, (name, found) in zip(grid.T[1:], columns.items(), strict=True):
        if not found:
            column[0].set_title(f"{name}\noff", size=8)
            for axes in column:
                axes.set_axis_off()
            continue
        coefficients, (patch, _), side = found
        column[0].set_title(f"{name}\npatch {patch} of {side}", size=8)
        for axes, values in zip(column, coefficients, strict=True):
            axes.imshow(values)
            axes.set_xlabel(f"{values.min():.2f} to {values.max():.2f}", size=7, labelpad=1)
    figure.savefig(args.out, dpi=110)


if __name__ == "__main__":
    main()
