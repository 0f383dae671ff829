"""A small VGG-like space: `mosearch search scripts/examples/my_space.py --objectives acc,flops`."""

from torch import nn

GENES = {
    "width": [4, 8, 16, 32],
    "stages": [1, 2, 3],
    "kernel": [3, 5],
    "pool": ["max", "mean"],
}
POOLS = {"max": nn.MaxPool2d, "mean": nn.AvgPool2d}


def build(genes, shape, classes):
    channels, layers = shape[0], []
    for stage in range(genes["stages"]):
        width = genes["width"] * 2**stage
        layers += [
            nn.Conv2d(channels, width, genes["kernel"], padding=genes["kernel"] // 2, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            POOLS[genes["pool"]](2, ceil_mode=True),
        ]
        channels = width
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]
    return nn.Sequential(*layers, *head)
