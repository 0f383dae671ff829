"""Whether the search overtakes its dense baseline (GADNet Fig. 5).

The paper's search, with inheritance from the trained dense network. Its winner and the dense
network are then trained from scratch in the same way.
"""

import numpy as np
from record import spread

from experiments.lab import Findings, claim, curves, draw_curves, draw_seeds, panels, winner

SMALL = {
    "layers": 4,
    "growth": 8,
    "stem": 16,
    "image_size": 16,
    "validation": 0.02,
    "population": 10,
    "generations": 6,
    "base_epochs": 1.5,
    "candidate_epochs": 0.02,
    "epochs": 0,
}


def searched(lab, fitness, **full):
    """The searches, and their winners' and the dense network's training from scratch."""
    settings = full | {"epochs": 0} | lab.scaled("the search", **SMALL)
    runs = lab.search("gadnet", fitness=fitness, **settings)
    network = {k: v for k, v in settings.items() if k in ("layers", "growth", "stem", "image_size")}
    training = network | lab.scaled("final training", epochs=1.5, validation=0.02)
    winners = lab.train("gadnet", [winner(run).genome for run in runs], **training)
    return runs, winners, lab.train("gadnet", ["dense" for _ in runs], **training)


def run(lab):
    runs, winners, dense = searched(lab, "baseline")
    models = {"winner": [r.pick() for r in winners], "dense": [r.pick() for r in dense]}
    scores = {name: np.array([m["test_acc"] for m in each]) for name, each in models.items()}
    figure, (left, right) = panels(2)
    draw_curves(left, {"search": runs}, "best")
    draw_seeds(right, scores, "trained from scratch")
    rows = [
        {
            "network": name,
            "parameters": spread([model["params"] for model in each], 0),
            "test accuracy": spread(scores[name]),
        }
        for name, each in models.items()
    ]
    means = curves(runs, "mean")
    claims = [
        claim(
            "GADNet Fig. 5",
            "mean fitness rises from the first generation to the last",
            "a rise",
            means[:, -1] - means[:, 0],
        ),
        claim(
            "GADNet Fig. 5",
            "the winner beats the dense baseline",
            "+0.6",
            scores["winner"] - scores["dense"],
        ),
    ]
    return Findings(rows, claims, figure)
