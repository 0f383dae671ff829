"""The rivals: networks and a training step as a PyTorch tutorial would write them."""

import math
import time

import torch
import torch.nn.functional as F
from torch import nn


class DenseLayer(nn.Sequential):
    def __init__(self, inputs, growth, bottleneck):
        inner = 4 * growth if bottleneck else inputs
        squeeze = preactivated(inputs, inner, 1) if bottleneck else []
        super().__init__(*squeeze, *preactivated(inner, growth, 3))

    def forward(self, x):
        return torch.cat([x, super().forward(x)], 1)


def preactivated(inputs, outputs, kernel):
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return [nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), conv]


def normalised(inputs, outputs, kernel, stride=1):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def head(width, classes):
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)]


def densenet(layers, growth, stem, bottleneck=False, stride=1, channels=3, classes=10):
    """Huang et al. 2017, for CIFAR."""
    modules, width = [nn.Conv2d(channels, stem, 3, stride, 1, bias=False)], stem
    for block in range(3):
        modules += [DenseLayer(width + n * growth, growth, bottleneck) for n in range(layers)]
        width += layers * growth
        if block < 2:
            outputs = width // 2 if bottleneck else width
            modules += [*preactivated(width, outputs, 1), nn.AvgPool2d(2)]
            width = outputs
    return nn.Sequential(*modules, nn.BatchNorm2d(width), nn.ReLU(), *head(width, classes))


class Residual(nn.Module):
    def __init__(self, branch, inputs, outputs, stride=1):
        super().__init__()
        changes = inputs != outputs or stride > 1
        self.branch = nn.Sequential(*branch)
        self.shortcut = nn.Sequential(*normalised(inputs, outputs, 1, stride) if changes else [])

    def forward(self, x):
        return F.relu(self.branch(x) + self.shortcut(x))


def resnet(blocks, width, stride=1, channels=3, classes=10):
    """He et al. 2016, for CIFAR: ResNet-20 has 3 blocks a unit and width 16."""
    modules, inputs = [*normalised(channels, width, 3, stride), nn.ReLU(inplace=True)], width
    for unit in range(3):
        for block in range(blocks):
            outputs, step = width << unit, 2 if unit and not block else 1
            branch = [
                *normalised(inputs, outputs, 3, step),
                nn.ReLU(inplace=True),
                *normalised(outputs, outputs, 3),
            ]
            modules.append(Residual(branch, inputs, outputs, step))
            inputs = outputs
    return nn.Sequential(*modules, *head(inputs, classes))


class Attention(nn.Module):
    """HDAM's Eq. 1 to 4, line by line."""

    def __init__(self, channels, share):
        super().__init__()
        self.share = share
        self.mlp = nn.Sequential(nn.Linear(channels, 4), nn.ReLU(), nn.Linear(4, channels))

    def forward(self, x):
        count, channels, side, _ = x.shape
        patch = math.ceil(side * self.share)
        patches = x.reshape(count, channels, side // patch, patch, side // patch, patch)
        local = self.mlp(patches.mean((3, 5)).permute(0, 2, 3, 1)).log_softmax(-1)
        whole = self.mlp(x.mean((2, 3))).softmax(-1)
        coefficients = -(whole[:, None, None] * local).sum(-1)
        return (patches * coefficients[:, None, :, None, :, None]).reshape(x.shape)


def hdam_resnet50(shares, classes=10):
    """`shares` lists each unit's blocks' patch shares."""
    modules, inputs = [*normalised(3, 64, 3, 2), nn.ReLU(inplace=True)], 64
    for unit, blocks in enumerate(shares):
        modules += [nn.AvgPool2d(2)] if unit > 1 else []
        width = 64 << unit
        for share in blocks:
            branch = [
                *([Attention(inputs, share)] if share else []),
                *normalised(inputs, width, 1), nn.ReLU(inplace=True),
                *normalised(width, width, 3), nn.ReLU(inplace=True),
                *normalised(width, 4 * width, 1),
            ]  # fmt: skip
            modules.append(Residual(branch, inputs, 4 * width))
            inputs = 4 * width
    return nn.Sequential(*modules, *head(inputs, classes))


def stepper(network, batch, device, tuned=False, compiled=False, side=32):
    """A function that takes SGD steps on one ready batch: the rival pays nothing for its data."""
    layout = torch.channels_last if tuned else torch.contiguous_format
    network = network.to(device, memory_format=layout)
    forward = torch.compile(network) if compiled else network
    optimizer = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=1e-4, nesterov=True)
    images = torch.randn(batch, 3, side, side).to(device, memory_format=layout)
    labels = torch.randint(10, (batch,), device=device)

    def take(steps):
        for _ in range(steps):
            with torch.autocast(device.type, torch.bfloat16, enabled=tuned):
                loss = F.cross_entropy(forward(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()

    return take


def race(runners, steps, batch, rounds):
    """Each runner's median images a second over interleaved rounds, and its start-up seconds."""
    start_up, times = {}, {name: [] for name in runners}
    for name, take in runners.items():
        started = time.perf_counter()
        take(2)
        start_up[name] = time.perf_counter() - started
    for _ in range(rounds):
        for name, take in runners.items():
            started = time.perf_counter()
            take(steps)
            times[name].append(time.perf_counter() - started)
    rates = {name: steps * batch / sorted(t)[len(t) // 2] for name, t in times.items()}
    rows = [
        {"training": name, "images/s": round(rate), "first 2 steps (s)": round(start_up[name], 1)}
        for name, rate in rates.items()
    ]
    return rows, list(rates.values())
