"""What the experiments share: runs that are made once, verdicts and figures."""

import hashlib
import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import mosearch
from mosearch.evolve import tuning

SCALES = ("full", "small", "tiny")
# On top of an experiment's small settings: just enough to show that it runs.
TINY = {
    "population": 2,
    "generations": 1,
    "base_epochs": 0.01,
    "candidate_epochs": 0.01,
    "epochs": 0.01,
}
COMPARABLE = -0.5  # points


@dataclass
class Findings:
    rows: list[dict]
    claims: list[dict]
    figure: Figure | None = None


class Lab:
    """Carries out one experiment's runs, a run for each seed."""

    def __init__(self, args):
        self.args, self.seeds, self._changes = args, range(args.seeds), {}

    def scaled(self, what, **small):
        """The settings that scale `what` down; none at full size."""
        if self.args.scale == "full":
            return {}
        if self.args.scale == "tiny":
            small |= {name: value for name, value in TINY.items() if name in small}
        self._changes[what] = small
        return small

    def changes(self):
        return "\n".join(
            f"- Scaled down, {what}: " + ", ".join(f"`{k}={v}`" for k, v in small.items())
            for what, small in self._changes.items()
        )

    def search(self, space, **settings):
        return [self._run("search", space, settings | {"seed": seed}) for seed in self.seeds]

    def train(self, source, genomes=None, **settings):
        """`genomes` has one for each seed."""
        return [
            self._run("train", source, settings | {"seed": seed, "genome": genome})
            for seed, genome in zip(self.seeds, genomes or [None for _ in self.seeds], strict=True)
        ]

    def _run(self, command, source, settings):
        settings = {"data": self.args.data, "preset": "paper"} | settings
        key = json.dumps([command, source, settings], sort_keys=True)
        out = Path(self.args.keep, f"{command}-{hashlib.sha256(key.encode()).hexdigest()[:12]}")
        if (out / "config.json").exists():
            return mosearch.resume(out, device=self.args.device, quiet=True)
        print(key, file=sys.stderr)
        start = getattr(mosearch, command)
        return start(source, out=out, device=self.args.device, quiet=True, **settings)


def tested(runs):
    return np.array([run.pick()["test_acc"] for run in runs])


def winner(run, generations=None):
    """The search's fittest trial, overall or up to a generation."""
    history = run.summary()["generations"][: None if generations is None else generations + 1]
    trials = run.scored("search")[: history[-1]["evaluations"]]
    return max(trials, key=lambda trial: trial.metrics["acc"])


def best_fitness(runs):
    return np.array([winner(run).metrics["acc"] for run in runs])


def curves(runs, key):
    """The `best`, `mean` or `worst` fitness: a row a seed, and a column a generation."""
    rows = [[generation[key] for generation in run.summary()["generations"]] for run in runs]
    return np.array([row[: min(map(len, rows))] for row in rows])


def claim(source, text, paper, differences, least=0.0):
    """A row for the claim that the differences exceed `least`."""
    mean = statistics.mean(differences)
    margin = tuning.margin(np.array(differences))
    verdict = "lost in noise"
    if abs(mean - least) > margin:
        verdict = "holds" if mean > least else "fails"
    return {
        "source": source,
        "claim": text,
        "the paper reports": paper,
        "we measured": f"{mean:+z.2f} ± {margin:.2f}",
        "verdict": verdict,
    }


def panels(count):
    figure = Figure(figsize=(1 + 4.6 * count, 3.8), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def draw_curves(axes, arms, key):
    """Each arm's mean over seeds, in a band from its lowest seed to its highest."""
    for name, runs in arms.items():
        values = curves(runs, key)
        (line,) = axes.plot(values.mean(0), label=name)
        band = range(values.shape[1]), values.min(0), values.max(0)
        axes.fill_between(*band, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set(xlabel="generation", ylabel=f"{key} fitness (%)")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend(fontsize=8)


def draw_seeds(axes, arms, title):
    """A dot for each seed of each arm."""
    for place, values in enumerate(arms.values()):
        axes.plot([place] * len(values), values, "o", alpha=0.7)
    axes.set_xticks(range(len(arms)), list(arms), fontsize=8)
    axes.set(ylabel="test accuracy (%)", title=title, xlim=(-0.5, len(arms) - 0.5))
