"""Finished runs made without training, and a reader for their pages."""

import json
from html.parser import HTMLParser

import numpy as np

from mosearch.data import Split
from mosearch.reporting import gallery
from mosearch.reporting.outcomes import OUTCOMES_FILE, Outcomes, packed
from mosearch.runs import FORMAT, Run, Trial

AWKWARD = ["<b>", "=1+1", "$x$", "</script>", "$\\nope$", "größe 猫"]


def make_run(
    path,
    objectives=("acc", "flops"),
    *,
    classes=AWKWARD,
    trials=40,
    models=4,
    table=False,
    command="search",
    limit=None,
    fingerprint="f",
    seed=0,
    tested=None,
    doubts=(),
):
    """A finished run. Its finalists are trials 0, 1, ..., ever costlier and more accurate.

    With `tested`, a model's outcomes by its place on the front, it has per-image results and
    pictures. Otherwise it has only counts, as in format 1.
    """
    random = np.random.default_rng(seed)
    quality = objectives[0]
    data = {"source": "photos", "fingerprint": fingerprint, "classes": classes, "doubts": doubts}
    data |= {"shape": [8, 8, 1], "images": {"train": 900, "validation": 100, "test": 100}}
    config = {
        "command": command,
        "settings": {"space": "gadnet", "objectives": list(objectives), "limit": limit or {}},
        "data": None if table else data,
        "versions": {"mosearch": "0.1.0"},
        "hardware": "a processor",
    }
    path.mkdir(exist_ok=True)
    (path / "config.json").write_text(json.dumps({"format": FORMAT} | config))
    run = Run(path)
    costs = objectives[1:] if table else dict.fromkeys(("flops", "params", *objectives[1:]))

    def log(number, stage, size, loss):
        metrics = {quality: 96 - 8 * (1 - size) ** 2 - loss}
        metrics |= {c: (0.1 if c == "latency" else 4e5) * 40**size for c in costs}
        trial = run.log(Trial(f"00{number + 1:b}".ljust(30, "2"), stage, metrics=metrics))
        return {"id": trial.id, "genome": trial.genome, **metrics}

    with run.writing():
        sizes = np.linspace(0.05, 0.85, models)
        for number in range(trials):
            size = sizes[number] if number < models else random.random()
            log(number, "search", size, 80 if number == trials - 1 else 1 + random.gamma(2, 1))
        run.log(Trial("1" * 30, "search", error="diverged"))
        front = [log(n, "search" if table else "final", size, 0) for n, size in enumerate(sizes)]
        baseline = None if table or not trials else {"name": "dense", **log(999, "final", 1, 0.6)}
    count = len(classes)
    confusion = [[c, c, 9] for c in range(count)]
    confusion += [[c, (c + 7) % count, 1 + c % 3] for c in range(count)]
    for row in [] if table else front:
        row |= {f"test_{quality}": 90.0, "model": "weights"}
        edges = [[a, b] for b in range(12) for a in range(b) if random.random() < 0.5]
        card = {"genome": row["genome"], "genes": {classes[0]: classes[1]}, "classes": classes}
        card["confusion"] = {"validation": confusion, "test": confusion}
        card["diagram"] = [{"title": classes[0], "nodes": (classes * 6)[:12], "edges": edges}]
        run.write_card(row["id"], card)
    if tested:
        _add_images(run, [*front, *filter(None, [baseline])], tested)
    generations = [
        {"evaluations": 10 * g, "best": 95 - 3 / g, "mean": 93 - 6 / g, "worst": 90 - 40 / g}
        for g in range(1, min(trials // 10, 30) + 1)
    ]
    run.finish({"a": 30, "b": 150}, front, baseline, generations)
    return run


def answers(labels, right, classes, groups=None):
    """Outcomes in which a wrong answer is the next class."""
    groups = np.arange(len(labels)) if groups is None else groups
    predicted = np.where(right, labels, (labels + 1) % classes)
    return Outcomes(labels, predicted, groups, confidence=np.linspace(0.5, 1, len(labels)))


def _add_images(run, rows, tested):
    results, quality = {}, run.objectives.quality
    for place, row in enumerate(rows):
        outcomes = tested(place)
        row |= {f"test_{quality}": outcomes.score(quality), "input": f"{24 * (place + 1)}×128"}
        both = {"validation": outcomes, "test": outcomes}
        run.write_model_file(row["id"], OUTCOMES_FILE, packed(both))
        results[row["id"]] = outcomes, np.tile(np.uint8([[0, 255], [0, 0]]), (len(outcomes), 1, 1))
    labels, count = outcomes.labels, len(run.data["classes"])
    pixels = np.random.default_rng(0).integers(256, size=(1, 8, 8, 1), dtype=np.uint8)
    paths = [f"/photos/<i>{number}.png" for number in range(len(labels))]
    split = Split(pixels, np.zeros(len(labels), int), labels, paths=paths)
    suspects = gallery.find_suspects(
        np.log(np.eye(min(20, count), count)[::-1] + 0.01), labels, True
    )
    gallery.collect(split, split, count, results, rows[0]["id"], suspects, True).save(run)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.texts.append(data.strip())

    def find(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]
