"""Telling a published network from its variants, whose weights have nearly the same names."""

from collections.abc import Iterable, Mapping

from torch import Tensor

from mosearch.errors import InputError

STATE = ("weight", "bias", "running_mean", "running_var")


def check_plain(
    weights: Mapping[str, Tensor],
    convs: Iterable[str],
    norms: Iterable[str],
    classifier: str,
    advice: str,
) -> None:
    """Refuse weights that aren't exactly those of these convolutions, BNs and any classifier."""
    wanted = {f"{conv}.weight" for conv in convs} | {f"{n}.{part}" for n in norms for part in STATE}
    found = {
        name
        for name in weights
        if not name.startswith(f"{classifier}.") and not name.endswith(".num_batches_tracked")
    }
    for names, fault in (found - wanted, "have no place"), (wanted - found, "are missing"):
        if names:
            raise InputError(
                f"these weights are another network's: {len(names)} tensors, such as "
                f"{min(names)}, {fault}. {advice}"
            )
