"""Three kinds of inheritance (GADNet Fig. 6, with our shared weights added).

A candidate is fine-tuned from the trained dense network, or trained on from the nearest earlier
genome, or scored untrained on shared weights. Each winner is then trained from scratch.
"""

from record import spread

from experiments.baseline import searched
from experiments.coding import NETWORK
from experiments.lab import (
    COMPARABLE,
    Findings,
    best_fitness,
    claim,
    draw_curves,
    draw_seeds,
    panels,
    tested,
)


def run(lab):
    searches, scores = {}, {}
    for fitness in "baseline", "parent", "shared":
        searches[fitness], winners, _ = searched(lab, fitness, generations=10, **NETWORK)
        scores[fitness] = tested(winners)
    figure, (left, right) = panels(2)
    draw_curves(left, searches, "best")
    draw_seeds(right, scores, "winners, trained from scratch")

    def steps(run):
        """Shared weights train two networks a step."""
        passes = 2 if run.config["settings"]["fitness"] == "shared" else 1
        return passes * run.config["plan"]["base_steps"] + sum(t.steps for t in run.trials)

    rows = [
        {
            "inherits from": fitness,
            "training steps": spread([steps(run) for run in runs], 0),
            "best fitness": spread(best_fitness(runs)),
            "winner's test accuracy": spread(scores[fitness]),
        }
        for fitness, runs in searches.items()
    ]
    claims = [
        claim(
            "GADNet Fig. 6",
            "inheriting from the baseline gives a higher fitness than from the parent",
            "higher",
            best_fitness(searches["baseline"]) - best_fitness(searches["parent"]),
        ),
        claim(
            "ours",
            "and a better winner, once both are trained from scratch",
            "",
            scores["baseline"] - scores["parent"],
        ),
        claim(
            "ours",
            "shared weights find a winner comparable to that of the paper's inheritance",
            "",
            scores["shared"] - scores["baseline"],
            COMPARABLE,
        ),
    ]
    return Findings(rows, claims, figure)
