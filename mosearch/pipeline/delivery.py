"""What a run hands over: tested models with their cards, and the pictures for its page."""

import json
import math

import numpy as np
import torch

from mosearch.calibration import calibration_error
from mosearch.files import write_atomically
from mosearch.picking import best
from mosearch.pipeline.assembly import Job
from mosearch.pipeline.assessment import held_images
from mosearch.pipeline.testing import Finalist, run_test
from mosearch.pipeline.trials import Trials
from mosearch.reporting import gallery
from mosearch.reporting.decision import recommend
from mosearch.reporting.outcomes import OUTCOMES_FILE, packed
from mosearch.reporting.sheet import PIXELS, contact_sheet
from mosearch.runs import Row, Trial
from mosearch.weights import load_weights, save_weights

SAMPLES = 24
# The best model looks for wrong labels for about a second of one core, within these counts.
SUSPECTS_FLOPS, SUSPECTS_IMAGES = 1e10, (100, 2000)


def deliver(
    job: Job, trials: Trials, front: list[Trial], baseline: Trial | None
) -> tuple[list[Row], Row | None]:
    """Test the chosen finalists, the only use of the test split, and store the front's models."""
    chosen = {trial.id: trial for trial in [*front, *filter(None, [baseline])]}
    finalists = {model: Finalist(job, trials, trial) for model, trial in chosen.items()}
    run_test(job, list(finalists.values()))
    rows = {model: _row(job, finalist) for model, finalist in finalists.items()}
    for model, finalist in finalists.items():
        job.run.write_model_file(model, OUTCOMES_FILE, packed(finalist.assessment.outcomes))
    for trial in front:
        _store(job, finalists[trial.id], rows[trial.id])
    delivered = [rows[trial.id] for trial in front]
    _save_gallery(job, finalists, delivered)
    named = {"name": job.trainer.space.baseline_name} | rows[baseline.id] if baseline else None
    return delivered, named


def _row(job: Job, finalist: Finalist) -> Row:
    trial, space, objectives = finalist.trial, job.trainer.space, job.objectives
    validation, test = finalist.assessment.outcomes.values()
    measures = ["acc"]
    if job.trainer.data.imbalanced or objectives.quality != "acc":
        measures.append("balanced_acc")
    if job.trainer.alarm:
        measures += ["specificity", "recall"]
    # The search's accuracies are of the likeliest class, which a threshold overrules.
    metrics = trial.metrics | {
        name: validation.score(name) for name in measures if job.trainer.alarm
    }
    row: Row = {"id": trial.id, "genome": trial.genome}
    row |= {
        name: metrics[name] for name in ["acc", "flops", "params", *measures, *objectives.counted]
    }
    row |= {f"test_{name}": test.score(name) for name in measures}
    size = space.input_size(finalist.genome) or finalist.shape[:2]
    return row | {"input": "×".join(map(str, size))} | space.labels(finalist.genome)


def _store(job: Job, finalist: Finalist, row: Row) -> None:
    run, space, data, genome = job.run, job.trainer.space, job.trainer.data, finalist.genome
    assessment, path = finalist.assessment, run.weights_file(row["id"])
    row["model"] = path.relative_to(run.path).as_posix()
    save_weights(path, load_weights(finalist.weights_file))
    test = assessment.outcomes["test"]
    assert test.confidence is not None
    card = {
        "genome": row["genome"],
        # A user's choices may be any objects.
        "genes": json.loads(json.dumps(space.values(genome), default=repr)),
        "classes": data.classes,
        "preprocessing": vars(finalist.preprocessing) | {"value_range": data.value_range},
        "temperature": assessment.temperature,
        "calibration_error": round(calibration_error(test.confidence, test.right), 4),
        "metrics": row,
        "confusion": {split: found.confusion() for split, found in assessment.outcomes.items()},
        "diagram": space.diagram(genome),
    }
    if source := space.source(genome):
        card["source"] = source
    if alarm := job.trainer.alarm:
        point = {"normal": data.classes[alarm[0]], "recall": alarm[1]}
        card["operating_point"] = point | {"threshold": assessment.threshold}
    run.write_card(row["id"], card)


def _save_gallery(job: Job, finalists: dict[int, Finalist], front: list[Row]) -> None:
    data, assessed = job.trainer.data, {model: f.assessment for model, f in finalists.items()}
    chosen = recommend(front, job.objectives, {model: a.outcomes for model, a in assessed.items()})
    gallery.collect(
        data.train,
        job.test,
        len(data.classes),
        {model: (a.outcomes["test"], a.maps) for model, a in assessed.items()},
        chosen["id"],
        _suspects(job, finalists[best(front, job.objectives)["id"]]),
        job.run.settings.pictures,
    ).save(job.run)


def _suspects(job: Job, judge: Finalist) -> gallery.Suspects:
    train, classes = job.trainer.data.train, len(job.trainer.data.classes)
    if job.fitness.pretrained and job.trainer.base:  # cross-validation beats a model's own view
        images, balanced = job.run.plan.probe_images, job.spec.recipes.final.adjusted
        logits = job.trainer.probes.fit(
            judge.genome, job.trainer.base, images, balanced, True
        ).held_out
        return gallery.find_suspects(logits.log_softmax(1).numpy(), train.labels, held_out=True)
    affordable = np.clip(SUSPECTS_FLOPS / max(1, judge.trial.metrics["flops"]), *SUSPECTS_IMAGES)
    count = min(int(affordable), len(train), held_images(classes))
    logits = torch.cat(list(judge.logits(train, count))) / judge.assessment.temperature
    return gallery.find_suspects(logits.log_softmax(1).cpu().numpy(), train.labels, held_out=False)


def save_samples(job: Job) -> None:
    """The sheet is drawn even where it isn't kept, as its time gauges the machine."""
    run, recipe = job.run, job.spec.recipes.final
    data, genome = job.trainer.data, job.trainer.space.baseline or job.trainer.space.smallest()
    batches, scale = job.trainer.batches(data.train, genome), job.trainer.preprocessing(genome)
    positions = np.arange(min(SAMPLES, len(batches)))
    rng, plain, augmented = np.random.default_rng(0), [], []
    step = max(1, min(scale.shape[:2]) // PIXELS)
    for part in np.array_split(positions, math.ceil(len(positions) / batches.pass_size)):
        images = batches.augmented(part, part % 2 == 1, recipe, rng).permute(0, 2, 3, 1)
        images = images[:, ::step, ::step].cpu().numpy() * scale.std + scale.mean
        augmented += list(images.round().clip(0, 255).astype(np.uint8))
        plain += list(batches.pixels(part)[:, ::step, ::step].cpu().numpy())
    names = [data.classes[label] for label in data.train.labels[positions]]
    sheet = contact_sheet(np.stack(plain), np.stack(augmented), names)
    if run.settings.pictures:
        write_atomically(run.picture_file("samples"), sheet)
