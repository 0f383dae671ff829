"""Our counts of parameters and multiply-adds beside the papers'.

The models are built for CIFAR-10, or for ImageNet at 224 pixels. GADNet's paper cuts its counts
after one decimal. Our transitions pool before their convolution, which saves work but no weights.
"""

import torch

from experiments.lab import Findings
from mosearch import spaces
from mosearch.family import SpaceConfig
from mosearch.learn.costs import count_flops, count_params
from mosearch.objectives import show

# The paper's parameters and multiply-adds, and why ours differ.
PAPERS = {
    "gadnet-12": ("0.6M", "", ""),
    "gadnet-12-dense": ("0.7M", "", ""),
    "gadnet-32": ("3.9M", "", ""),
    "gadnet-32-dense": ("4.8M", "", ""),
    "gadnet-bc": ("2.0M", "", ""),
    "gadnet-bc-dense": ("2.4M", "", ""),
    "gadnet-ext": ("2.0M", "", ""),
    "gadnet-ext+": ("5.3M", "", "The paper doesn't describe its auxiliary tower; ours is linear."),
    "gadnet-expand": (
        "5.0M",
        "2.70G",
        "The paper's two figures can't both fit its description. At growth 128, the last block's "
        "3×3 convolutions alone hold 5.9M. We follow the description, which gives its FLOPs.",
    ),
    "gadnet-mobile": (
        "4.3M",
        "0.42G",
        "The paper gives no widths for its separable layers. We keep the bottleneck of 4 × growth, "
        "with which the leading block alone takes 0.45G.",
    ),
    "hdam-resnet50": ("23.65M", "", "The paper gives no genome. Ours has some modules off."),
    "se-resnet101": ("47.29M", "", ""),
    "cbam-resnet101": ("47.29M", "", ""),
}


def run(lab):
    rows = []
    for name, (space, model) in spaces.named_models().items():
        family = spaces.family(space)
        side, classes = (224, 1000) if model.options.get("stride") == "imagenet" else (32, 10)
        made = family.make(SpaceConfig((side, side, 3), classes), family.options(**model.options))
        network = made.build(made.parse(model.genome))
        params, flops, reason = PAPERS.get(name, ("", "", ""))
        rows.append(
            {
                "model": name,
                "parameters": f"{count_params(network) / 1e6:.2f}M",
                "the paper's": params,
                "multiply-adds": show("flops", count_flops(network, torch.zeros(1, 3, side, side))),
                "the paper's FLOPs": flops,
                "why they differ": reason,
            }
        )
    return Findings(rows, [])
