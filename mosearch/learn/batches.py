"""Images on the device, shuffled and augmented a batch at a time."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mosearch.data import Split
from mosearch.data.pictures import as_image
from mosearch.recipe import Recipe

PIXELS_A_PASS = 256 * 32 * 32  # larger batches fall out of a CPU's cache
GPU_FACTOR = 16
PASS_BYTES = 256 << 20
STRETCH = 1.1  # the most that a crop's side changes, against the other


class Normalise(nn.Module):
    """Bytes, N×H×W×C, to the standardised channels-last floats that networks read."""

    scale: Tensor
    offset: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("scale", 1 / torch.tensor(std, dtype=torch.float32))
        self.register_buffer("offset", -torch.tensor(mean, dtype=torch.float32) * self.scale)

    def forward(self, pixels: Tensor) -> Tensor:
        # Whole rows at once: broadcasting over three channels doesn't vectorise.
        width = pixels.shape[2]
        rows = pixels.flatten(2).to(torch.float32, copy=True)
        rows = rows.mul_(self.scale.repeat(width)).add_(self.offset.repeat(width))
        return rows.reshape(pixels.shape).permute(0, 3, 1, 2)


class Batches:
    """One split, ready for a network. A GPU holds it whole if that takes under half its memory."""

    def __init__(
        self,
        split: Split,
        normalise: Normalise,
        device: torch.device,
        activations: int = 1,
        size: tuple[int, int] | None = None,
    ) -> None:
        """`activations` is the network's `Memory.peak`, by which passes are sized.

        Given a `size`, images are resized to it as they are taken.
        """
        self.split, self.device, self.size = split, device, size
        self.normalise = normalise.to(device)
        self.labels = torch.tensor(split.labels, device=device)
        pixels = PIXELS_A_PASS * (1 if device.type == "cpu" else GPU_FACTOR)
        cached = int(np.clip(pixels // math.prod(size or split.pixels.shape[1:3]), 32, 4096))
        self.pass_size = min(cached, max(2, PASS_BYTES // activations))
        self.held = None
        needed = math.inf if size else len(split) * split.pixels[0].size
        if device.type == "cuda" and needed < torch.cuda.mem_get_info(device)[0] / 2:
            self.held = torch.from_numpy(split.take(np.arange(len(split)))).to(device)

    def __len__(self) -> int:
        return len(self.split)

    def pixels(self, positions: np.ndarray) -> Tensor:
        if self.held is not None:
            return self.held[self._sent(positions)]
        return (
            self._crops(positions, 1, None) if self.size else self._sent(self.split.take(positions))
        )

    def plain(self, count: int | None = None) -> Iterator[Tensor]:
        """The first `count` images, in order."""
        count = min(count or len(self), len(self))
        for start in range(0, count, self.pass_size):
            yield self.normalise(self.pixels(np.arange(start, min(start + self.pass_size, count))))

    def training(self, recipe: Recipe, seed: int, step: int) -> tuple[Tensor, Tensor]:
        """A step's batch. It depends on the seed and step alone, so training resumes exactly."""
        size = min(recipe.batch, len(self))
        epoch, slot = divmod(step, len(self) // size)
        positions = _order(seed, epoch, len(self))[slot * size : (slot + 1) * size]
        rng = np.random.default_rng([seed, step])
        if recipe.balanced:
            positions = self._class_shares.searchsorted(rng.random(size)).clip(max=len(self) - 1)
        # Each image alternates between its two sides from one epoch to the next.
        flipped = (_order(seed, -1, len(self))[positions] + epoch) % 2 == 1
        images = self.augmented(positions, flipped, recipe, rng)
        return images, self.labels[self._sent(positions)]

    def augmented(
        self, positions: np.ndarray, flipped: np.ndarray, recipe: Recipe, rng: np.random.Generator
    ) -> Tensor:
        pixels = self._crops(positions, recipe.zoom, rng) if self.size else self.pixels(positions)
        count, height, width, _ = pixels.shape
        rows, columns = (_shifted(side, count, recipe.shift, rng) for side in (height, width))
        if recipe.flip:
            columns = np.where(flipped[:, None], columns[:, ::-1], columns)
        if recipe.vertical_flip:
            rows = np.where(rng.random((count, 1)) < 0.5, rows[:, ::-1], rows)
        moved = self._gathered(pixels, rows.clip(0, height - 1), columns.clip(0, width - 1))
        if recipe.exposure:
            gains = np.exp(rng.uniform(-recipe.exposure, recipe.exposure, (count, 1, 1, 1)))
            moved = moved.float().mul_(self._sent(gains.astype(np.float32))).clamp_(max=255)
        images = self.normalise(moved)
        if recipe.zoom > 1 and not self.size:
            images = self._zoomed(images, recipe.zoom, rng)
        if recipe.lighting:
            images = images + self._lights(pixels, recipe.lighting, rng)
        if recipe.blank_edges:
            inside = (rows >= 0) & (rows < height), (columns >= 0) & (columns < width)
            images = images * self._rectangles(*inside)
        if recipe.cutout:
            cut = (_window(side, count, recipe.cutout, rng) for side in (height, width))
            images = images * ~self._rectangles(*cut)
        return images

    def _crops(self, positions: np.ndarray, zoom: float, rng: np.random.Generator | None) -> Tensor:
        """The images at `size`; given a generator, a random part of each, a little stretched."""
        stored, sides = np.asarray(self.split.pixels), np.array(self.split.pixels.shape[1:3])
        lengths, corners = np.tile(sides, (len(positions), 1)), np.zeros((len(positions), 2), int)
        if rng and zoom > 1:
            stretch = np.minimum(zoom, STRETCH) ** (
                rng.uniform(-1, 1, (len(positions), 1)) * [1, -1]
            )
            shares = stretch / rng.uniform(1, zoom, (len(positions), 1))
            lengths = (sides * shares).astype(int).clip(1, sides)
            corners = rng.integers(sides - lengths + 1)
        crops = []
        for row, (top, left), (height, width) in zip(
            self.split.rows[positions], corners, lengths, strict=True
        ):
            crop = torch.from_numpy(
                stored[row, None, top : top + height, left : left + width].copy()
            )
            # On channels-last bytes, this is as quick as Pillow's resizing and nearly the same.
            crops.append(
                F.interpolate(
                    crop.permute(0, 3, 1, 2), self.size, mode="bilinear", antialias=True
                ).permute(0, 2, 3, 1)
            )
        return torch.cat(crops).contiguous().to(self.device)

    def _gathered(self, pixels: Tensor, rows: np.ndarray, columns: np.ndarray) -> Tensor:
        """Each image's pixels at its own rows and columns."""
        count, height, width, channels = pixels.shape
        starts = (np.arange(count)[:, None] * height + rows) * width
        source = self._sent(starts)[:, :, None] + self._sent(columns)[:, None]
        return pixels.view(-1, channels).index_select(0, source.flatten()).view_as(pixels)

    def _zoomed(self, images: Tensor, most: float, rng: np.random.Generator) -> Tensor:
        shares = 1 / rng.uniform(1, most, (len(images), 1, 1))
        centres = (1 - shares) * rng.uniform(-1, 1, (len(images), 2, 1))
        maps = self._sent(np.concatenate([shares * np.eye(2), centres], 2)).float()
        grid = F.affine_grid(maps, list(images.shape), align_corners=False)
        zoomed = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
        return zoomed.contiguous(memory_format=torch.channels_last)

    def _lights(self, pixels: Tensor, spread: float, rng: np.random.Generator) -> Tensor:
        """A colour for each image: the principal components, each times its variance and noise."""
        colours = pixels[:, ::4, ::4].flatten(0, 2) / 255
        colours = colours - colours.mean(0)
        noise = self._sent(rng.normal(0, spread, (len(pixels), pixels.shape[3]))).float()
        offsets = noise @ (colours.T @ colours / len(colours))
        return (255 * offsets * self.normalise.scale)[:, :, None, None]

    @cached_property
    def log_prior(self) -> Tensor:
        return self._sent(np.log(np.bincount(self.split.labels).clip(1), dtype=np.float32))

    @cached_property
    def _class_shares(self) -> np.ndarray:
        """The images' cumulative chances when every class has the same."""
        weights = 1 / np.bincount(self.split.labels)[self.split.labels]
        return weights.cumsum() / weights.sum()

    def _rectangles(self, rows: np.ndarray, columns: np.ndarray) -> Tensor:
        return self._sent(rows)[:, None, :, None] & self._sent(columns)[:, None, None, :]

    def _sent(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=self.device.type == "cuda")


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch + 1, count]).permutation(count)


def _shifted(side: int, count: int, share: float, rng: np.random.Generator) -> np.ndarray:
    reach = int(side * share + 0.5)
    return np.arange(side) + rng.integers(-reach, reach + 1, (count, 1))


def _window(side: int, count: int, share: float, rng: np.random.Generator) -> np.ndarray:
    length = round(side * share)
    offsets = np.arange(side) - rng.integers(0, side, (count, 1)) + length // 2
    return (offsets >= 0) & (offsets < length)


def halved(split: Split) -> Split:
    """A copy at half the height and width."""
    images = (as_image(split.pixels[row]).reduce(2) for row in split.rows)
    pixels = np.stack([np.atleast_3d(np.asarray(image)) for image in images])
    return Split(pixels, np.arange(len(split)), split.labels, split.groups)
