"""What a competent engineer does without mosearch: fine-tune a few small timm models.

Each gets an equal share of the time, counted as CPU time, so a busy machine can't weaken it.
Decoding and exporting are free. It has our allocator setting, which speeds any training up.
"""

import json
import math
import time
import warnings
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from mosearch.learn.batches import Normalise
from mosearch.learn.device import choose_device, fast_precision

# The name, the input's side and AdamW's rate.
CHOICES = (
    ("mobilenetv3_small_100.lamb_in1k", 96, 1e-3),
    ("mobilenetv3_small_100.lamb_in1k", 160, 1e-3),
    ("mobilenetv3_small_100.lamb_in1k", 224, 1e-3),
    ("mobilenetv4_conv_small.e2400_r224_in1k", 160, 5e-4),
    ("mobilenetv3_large_100.ra_in1k", 160, 1e-3),
)
STORED, BATCH = 256, 32


def photos(folder, size, mode="RGB"):
    """A split's pixels at (height, width), and the name of each one's class."""
    files = sorted(Path(folder).glob("*/*"))
    pixels = np.empty((len(files), *size, len(mode)), np.uint8)
    for row, file in zip(pixels, files, strict=True):
        picture = ImageOps.exif_transpose(Image.open(file)).convert(mode)
        row[:] = np.reshape(picture.resize(size[::-1], Image.BILINEAR, reducing_gap=1), row.shape)
    return pixels, np.array([file.parent.name for file in files])


def fine_tuned(data, out, seconds, seed):
    def fit(network, images, labels, side, rate):
        _fine_tune(network, images, labels, side, rate, seconds / len(CHOICES))

    _write_each(data, out, seed, fit)


def new_heads(data, out):
    """The same whole backbones, frozen, with only a logistic regression on their features."""

    @torch.no_grad()
    def fit(network, images, labels, side, rate):
        normalise, body = network.eval()
        inputs = (normalise(_resized(part, side)) for part in images.split(BATCH))
        features = torch.cat([body.forward_head(body.forward_features(x), True) for x in inputs])
        scaler = StandardScaler().fit(features)
        fitted = LogisticRegression(C=0.01, class_weight="balanced", max_iter=200)
        fitted.fit(scaler.transform(features), labels)
        weight, head = fitted.coef_ / scaler.scale_, body.get_classifier()
        head.bias.zero_()  # with two classes, the one row is the second's
        head.weight[-len(weight) :] = torch.tensor(weight)
        head.bias[-len(weight) :] = torch.tensor(fitted.intercept_ - weight @ scaler.mean_)

    _write_each(data, out, 0, fit)


def _write_each(data, out, seed, fit):
    choose_device("cpu")
    torch.manual_seed(seed)
    pixels, names = photos(Path(data, "train"), (STORED, STORED))
    classes, labels = np.unique(names, return_inverse=True)
    images, labels = torch.from_numpy(pixels), torch.from_numpy(labels)
    out.mkdir(parents=True, exist_ok=True)
    for name, side, rate in CHOICES:
        body = timm.create_model(name, pretrained=True, num_classes=len(classes))
        body.get_classifier().weight.data.zero_()  # timm's own start is too large for a short run
        scales = (255 * np.array(body.pretrained_cfg[key]) for key in ("mean", "std"))
        network = torch.nn.Sequential(Normalise(*scales), body)
        fit(network.to(memory_format=torch.channels_last), images, labels, side, rate)
        path, example = out / f"{name}@{side}.onnx", _resized(images[:1], side)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                network.eval(), (example,), path, input_names=["pixels"], dynamo=False
            )
        model = onnx.load(path)
        onnx.helper.set_model_props(model, {"classes": json.dumps(classes.tolist())})
        onnx.save(model, path)


def _fine_tune(network, images, labels, side, rate, seconds):
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.01, fused=True)
    weights, begun = 1.0 / labels.bincount()[labels], time.process_time()
    while (share := (time.process_time() - begun) / seconds) < 1:
        factor = min(share / 0.1, math.cos(share * math.pi / 2) ** 2)
        optimizer.param_groups[0]["lr"] = rate * factor
        drawn = torch.multinomial(weights, BATCH)
        with fast_precision(torch.device("cpu")):
            logits = network(torch.cat([_augmented(images[i], side) for i in drawn]))
        optimizer.zero_grad()
        F.cross_entropy(logits.float(), labels[drawn], label_smoothing=0.1).backward()
        optimizer.step()
    plain = (_resized(images[torch.multinomial(weights, BATCH)], side) for _ in range(10))
    torch.optim.swa_utils.update_bn(plain, network)


def _augmented(image, side):
    """A square of 70% of the area or more, mirrored every other time."""
    length = int(STORED * math.sqrt(0.7 + 0.3 * torch.rand(()).item()))
    top, left = torch.randint(STORED - length + 1, (2,)).tolist()
    crop = _resized(image[None, top : top + length, left : left + length], side)
    return crop.flip(2) if torch.rand(()) < 0.5 else crop


def _resized(images, side):
    planes = F.interpolate(images.permute(0, 3, 1, 2), side, mode="bilinear", antialias=True)
    return planes.permute(0, 2, 3, 1).contiguous()
