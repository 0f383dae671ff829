"""The one training loop."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mosearch.budget.clock import StepTimer
from mosearch.learn.batches import Batches
from mosearch.learn.device import fast_precision
from mosearch.learn.freezing import trainable
from mosearch.learn.muon import Muon
from mosearch.recipe import Recipe
from mosearch.weights import Weights, intact_weights, save_weights, snapshot

CHECKPOINT_SECONDS = 5.0
CHECKPOINT_SHARE = 0.02  # of the time, at most, goes to writing checkpoints
CHECK_EVERY = 64  # steps between looks at the loss, each of which stalls a GPU

Loss = Callable[[Tensor, Tensor, int], Tensor]
"""From a step's images, labels and number to the value to minimise."""
OnStep = Callable[[int, int], None] | None
"""Called with the steps done, and the steps in all."""


class Diverged(ArithmeticError):
    """A loss or a prediction was not a finite number."""


def cross_entropy(
    outputs: Tensor | tuple[Tensor, Tensor],
    labels: Tensor,
    recipe: Recipe,
    prior: Tensor | None = None,
) -> Tensor:
    """A second output is an auxiliary tower's, and counts 0.4."""
    if isinstance(outputs, tuple):
        main, auxiliary = (cross_entropy(output, labels, recipe) for output in outputs)
        return main + 0.4 * auxiliary
    logits = outputs.float() if prior is None else outputs + prior
    return F.cross_entropy(logits, labels, label_smoothing=recipe.smoothing)


def train(
    network: nn.Module,
    batches: Batches,
    recipe: Recipe,
    steps: int,
    seed: int,
    *,
    seconds: float | None = None,
    loss: Loss | None = None,
    validate: Callable[[], float] | None = None,
    checkpoint: Path | None = None,
    on_step: OnStep = None,
) -> int:
    """Train in place, continuing exactly from `checkpoint` if it exists. Return the steps taken.

    Given `seconds`, the steps are corrected as it goes, so that it ends in that time.
    `validate` scores the network after each epoch; given one, the best epoch's weights are kept.
    """
    state = _State(network, recipe)
    if checkpoint and (saved := intact_weights(checkpoint)):
        state.load(saved)
    rates = [(group, group["lr"]) for o in state.optimizers for group in o.param_groups]
    prior = batches.log_prior if recipe.adjusted else None
    epoch = max(1, len(batches) // recipe.batch)
    save_at = time.monotonic() + CHECKPOINT_SECONDS
    _training_mode(network)
    timer = None if seconds is None else StepTimer(seconds)
    steps += state.done if timer else 0
    while (step := state.done) < steps:
        torch.manual_seed(seed + step)  # for dropout
        images, labels = batches.training(recipe, seed, step)
        with fast_precision(batches.device):
            value = (
                loss(images, labels, step)
                if loss
                else cross_entropy(network(images), labels, recipe, prior)
            )
        value.backward()
        for group, rate in rates:
            group["lr"] = rate * recipe.rate_factor(step / steps)
        for optimizer in state.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        state.done = step + 1
        steps = timer.steps(state.done) if timer else steps
        last = state.done == steps
        if (last or state.done % CHECK_EVERY == 0) and not value.isfinite():
            raise Diverged(f"the loss was {value.item()} at step {state.done}")
        if validate and (last or state.done % epoch == 0):
            state.keep_if_best(validate())
            _training_mode(network)
        if checkpoint and (now := time.monotonic()) > save_at:
            save_weights(checkpoint, state.tensors())
            save_at = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / CHECKPOINT_SHARE)
        if on_step:
            on_step(state.done, steps)
    if state.best:
        network.load_state_dict(state.best)
    return state.done


def _training_mode(network: nn.Module) -> None:
    for module in network.train().modules():
        if isinstance(module, nn.BatchNorm2d) and not trainable(module):
            module.eval()


class _State:
    """All that changes during training."""

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.network, self.optimizers = network, _optimizers(network, recipe)
        self.done, self.best_score = 0, -1.0
        self.best: Weights = {}

    def keep_if_best(self, score: float) -> None:
        if score > self.best_score:
            self.best_score, self.best = score, snapshot(self.network)

    def tensors(self) -> Weights:
        tensors = {"progress": torch.tensor([self.done, self.best_score], dtype=torch.float64)}
        tensors |= {f"network/{name}": t for name, t in self.network.state_dict().items()}
        tensors |= {f"best/{name}": t for name, t in self.best.items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, slots in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{index}/{slot}": t for slot, t in slots.items()}
        return tensors

    def load(self, tensors: Weights) -> None:
        def under(prefix: str) -> Weights:
            return {k.removeprefix(prefix): t for k, t in tensors.items() if k.startswith(prefix)}

        done, self.best_score = tensors["progress"].tolist()
        self.done, self.best = int(done), under("best/")
        self.network.load_state_dict(under("network/"))
        for number, optimizer in enumerate(self.optimizers):
            saved = optimizer.state_dict()
            for key, tensor in under(f"optimizer{number}/").items():
                index, slot = key.split("/")
                saved["state"].setdefault(int(index), {})[slot] = tensor
            optimizer.load_state_dict(saved)


def _optimizers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    weights = [p for p in network.parameters() if p.requires_grad]
    rate, decay = recipe.rate, recipe.decay
    if recipe.optimizer == "sgd":
        return [
            torch.optim.SGD(
                weights, rate, 0.9, weight_decay=decay, nesterov=recipe.nesterov, foreach=True
            )
        ]
    if recipe.optimizer == "adam":
        return [torch.optim.AdamW(weights, rate, weight_decay=decay, fused=True)]
    # Muon keeps a filter's norm, so one that starts at zero has to be Adam's.
    axes = 5 if getattr(network, "stacked", False) else 4
    filters = {p: None for p in weights if p.ndim == axes and p.any()}
    others = [p for p in weights if p not in filters]
    optimizers: list[torch.optim.Optimizer] = [Muon(list(filters), rate)] if filters else []
    if others:
        rate *= recipe.adam_share
        optimizers.append(
            torch.optim.AdamW(others, rate, (0.9, 0.99), weight_decay=decay, fused=True)
        )
    return optimizers
