"""What a run hands over: models with their cards, and a picture of what they saw."""

import json

import numpy as np

from mosearch.learn.scoring import score
from mosearch.learn.weights import load_weights, save_weights
from mosearch.pipeline.assembly import Job
from mosearch.pipeline.trials import Trials
from mosearch.reporting.sheet import contact_sheet
from mosearch.runs import Row, Trial

SAMPLES = 24


def deliver(
    job: Job, trials: Trials, front: list[Trial], baseline: Trial | None
) -> tuple[list[Row], Row | None]:
    """Test the chosen finalists, the only use of the test split, and store the front's models."""
    rows = {trial.id: _deliver(job, trials, trial, True) for trial in front}
    if not baseline:
        return list(rows.values()), None
    row = rows.get(baseline.id) or _deliver(job, trials, baseline, False)
    return list(rows.values()), {"name": job.trainer.space.baseline_name} | row


def _deliver(job: Job, trials: Trials, trial: Trial, keep: bool) -> Row:
    run, trainer, objectives = job.run, job.trainer, job.objectives
    space, data = trainer.space, trainer.data
    genome, weights = space.parse(trial.genome), load_weights(trials.weights_file(trial))
    network = trainer.network(genome, start=weights)
    tested = score(network, trainer.batches(job.test), exact=True, alarm=trainer.alarm)
    balanced = ["balanced_acc"] * (data.imbalanced or objectives.quality != "acc")
    qualities = dict.fromkeys(["acc", *balanced, objectives.quality])
    names = dict.fromkeys(["acc", "flops", "params", *qualities, *objectives.counted])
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


def save_samples(job: Job) -> None:
    run, recipe = job.run, job.spec.recipes.final
    data, batches = job.trainer.data, job.trainer.training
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
