"""How a source is to be read."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from mosearch.data.dataset import Range
from mosearch.data.sizes import Sizing


@dataclass(frozen=True)
class Options:
    """The arguments of `sources.read`."""

    sizing: Sizing = field(default_factory=Sizing)
    value_range: Range | None = None
    classes: Sequence[str] = ()
    skip_unreadable: bool = False
    prefer_test: bool = False
    format: int = 2
    on_progress: Callable[[int, int], None] | None = None

    def expects_all(self, labels: Collection[str]) -> bool:
        """Whether images with these labels show a trained model all of its classes."""
        return bool(self.value_range and self.classes) and set(self.classes) <= set(labels)
