"""A family makes a search space to fit the data and budget, and knows its paper's protocol."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

from mosearch.recipe import Recipe
from mosearch.space import NetworkSpace

if TYPE_CHECKING:
    import torch
    from torch import Tensor

SIZES = 8  # steps from the smallest version of a space to the largest


class Options(BaseModel):
    """The settings that belong to one family."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class SpaceConfig:
    """What a space is made for."""

    shape: tuple[int, int, int]  # height, width, channels
    classes: int
    shaped: bool = False  # costs matter, so widths and depths are genes too
    size: int = 0  # below SIZES; decides the options that the user left open
    side: int = 0  # the longer side that the user asked for, if they did


@dataclass(frozen=True)
class Paper:
    """A paper's search: its settings, and how each stage trains."""

    settings: Mapping[str, Any]
    options: Mapping[str, Any]
    candidate: Recipe
    final: Callable[[str], Recipe]  # by the data's name
    base: Recipe | None = None
    final_options: Callable[[str], Mapping[str, Any]] = lambda data: {}  # for `train`, likewise


@dataclass(frozen=True)
class NamedModel:
    """A network from a paper."""

    options: Mapping[str, Any]
    genome: str
    recipe: Mapping[str, Any] = field(default_factory=dict)  # changes to the paper's final recipe


@dataclass(frozen=True)
class Allowance:
    """What a space of pretrained backbones may ask of the machine."""

    capacity: float  # seconds of one core, or their like, for the whole run
    seconds: float  # that the run has left; infinite without a budget
    images: int  # in a pass that scores a backbone at one size
    exact: bool  # the user gave the images' size
    device: "torch.device"


@dataclass(frozen=True)
class Family:
    make: Callable[[SpaceConfig, Any], NetworkSpace]
    options: type[Options] = Options
    sized: bool = False  # whether `SpaceConfig.size` matters
    ga: Mapping[str, Any] = field(default_factory=dict)  # departures from `GaSettings`
    paper: Paper | None = None
    models: Mapping[str, NamedModel] = field(default_factory=dict)
    # From a published network's weights to our options for it and the weights under our names.
    adopt: "Callable[[dict[str, Tensor]], tuple[dict[str, Any], dict[str, Tensor]]] | None" = None
    published_rate: float = 0.0  # Adam's, for fine-tuning them
    # From the user's --weights, if any, and the images' shape to a pretrained space's options.
    select: Callable[[Sequence[str], tuple[int, int, int], Allowance], dict[str, Any]] | None = None
