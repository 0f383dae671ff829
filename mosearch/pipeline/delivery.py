"""What a run hands over: models with their cards, and a picture of what they saw."""

import json

import numpy as np

from mosearch.data import Split
from mosearch.learn.batches import Batches
from mosearch.learn.scoring import score
from mosearch.learn.trainer import Trainer
from mosearch.learn.weights import Weights, save_weights
from mosearch.recipe import Recipe
from mosearch.reporting.sheet import contact_sheet
from mosearch.runs import Row, Run, Trial

SAMPLES = 24


def deliver(
    run: Run, trainer: Trainer, test: Split, trial: Trial, weights: Weights, keep: bool
) -> Row:
    """Test a chosen finalist, the only use of the test split; with `keep`, store it as a model."""
    space, data, aim = trainer.space, trainer.data, run.objectives
    genome = space.parse(trial.genome)
    network = trainer.network(genome, start=weights)
    tested = score(network, Batches(test, trainer.normalise, trainer.device), exact=True)
    qualities = ["acc", "balanced_acc"] if data.imbalanced or aim.quality != "acc" else ["acc"]
    names = dict.fromkeys(["acc", "flops", "params", *qualities, *aim.counted])
    row: Row = {"id": trial.id, "genome": trial.genome} | {
        name: trial.metrics[name] for name in names
    }
    row |= {f"test_{name}": tested.metrics[name] for name in qualities}
    if not keep:
        return row
    path = run.weights_file(trial.id)
    row["model"] = path.relative_to(run.path).as_posix()
    save_weights(path, weights)
    described = data.describe()
    card = {
        "genome": trial.genome,
        # A user's choices may be any objects.
        "genes": json.loads(json.dumps(space.values(genome), default=repr)),
        "classes": described["classes"],
        "preprocessing": {key: described[key] for key in ("shape", "mean", "std", "value_range")},
        "metrics": row,
        "confusion": {"validation": trial.confusion, "test": tested.confusion},
        "diagram": space.diagram(genome),
    }
    run.write_card(trial.id, card)
    return row


def save_samples(run: Run, trainer: Trainer, recipe: Recipe) -> None:
    data, batches = trainer.data, trainer.training
    positions = np.arange(min(SAMPLES, len(batches)))
    images = batches.augmented(positions, positions % 2 == 1, recipe, np.random.default_rng(0))
    augmented = images.permute(0, 2, 3, 1).cpu().numpy() * data.std + data.mean
    names = [data.classes[label] for label in data.train.labels[positions]]
    contact_sheet(
        data.train.take(positions),
        augmented.round().clip(0, 255).astype(np.uint8),
        names,
        run.picture_file("samples"),
    )
