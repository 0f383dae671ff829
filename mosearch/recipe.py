"""How a network is trained: optimiser, schedule and augmentation."""

from dataclasses import dataclass
from typing import Literal

# Each with the value that switches it off.
AUGMENTATIONS = {"flip": False, "shift": 0, "cutout": 0, "zoom": 1, "lighting": 0}
AUGMENTATIONS |= {"vertical_flip": False, "exposure": 0}


@dataclass(frozen=True)
class Recipe:
    """The defaults are our own recipe; the papers' are in their spaces."""

    optimizer: Literal["muon", "sgd", "adam"] = "muon"
    rate: float = 0.05
    batch: int = 128
    # (share of training done, factor on the rate from there on). None: fall linearly to 0.
    schedule: tuple[tuple[float, float], ...] | None = None
    decay: float = 0.0
    nesterov: bool = True
    smoothing: float = 0.1
    flip: bool = True
    shift: float = 1 / 16  # the largest translation, as a share of the side
    blank_edges: bool = False  # a shift uncovers the mean colour, not the repeated edge
    cutout: float = 0.0  # the side of a blanked square, as a share of the image's side
    zoom: float = 1.0  # the largest enlargement, after which a random part is cropped
    lighting: float = 0.0  # AlexNet's colour noise: its standard deviation
    vertical_flip: bool = False
    exposure: float = 0.0  # the largest change in the log of the brightness
    balanced: bool = False  # draw each class equally often
    adjusted: bool = False  # or instead, add the classes' log shares to the logits in the loss
    frozen: float | None = None  # of a pretrained network's layers, the share that stays as it is
    adam_share: float = 0.2  # of Muon's rate, for the weights that Muon doesn't take
    epochs: float | None = None  # the length that a paper prescribes
    keep_best: bool = False  # end with the weights of the best epoch on validation data

    def rate_factor(self, done: float) -> float:
        if self.schedule is None:
            return min(1.0, (done + 0.005) / 0.03, (1 - done) / 0.8)
        return [1.0, *(factor for start, factor in self.schedule if done >= start)][-1]


@dataclass(frozen=True)
class Recipes:
    base: Recipe
    candidate: Recipe
    final: Recipe
