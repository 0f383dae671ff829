"""Layer coding against channel coding (GADNet Fig. 4, Table 1).

Each coding is searched on digits, every individual trained from scratch. The winner, and the best
genome after a third of the generations, are then trained on the main data.
"""

from record import spread

from experiments.lab import (
    Findings,
    best_fitness,
    claim,
    draw_curves,
    draw_seeds,
    panels,
    tested,
    winner,
)

NETWORK = {"layers": 8, "growth": 8, "stem": 16, "stride": 1}


def run(lab):
    network = NETWORK | lab.scaled("the network", layers=3)
    search = {"data": lab.args.digits, "fitness": "scratch", "generations": 30, "epochs": 20}
    search |= lab.scaled("the search", population=8, generations=6, candidate_epochs=2, epochs=2)
    training = lab.scaled("the transfer", image_size=16, epochs=1, validation=0.02)
    last = search["generations"]
    searches, moved = {}, {}
    for coding in "layer", "channel":
        searches[coding] = runs = lab.search("gadnet", coding=coding, **network, **search)
        for mark in last // 3, last:
            genomes = [winner(run, mark).genome for run in runs]
            trained = lab.train("gadnet", genomes, coding=coding, **network, **training)
            moved[coding, mark] = tested(trained)
    figure, (left, right) = panels(2)
    draw_curves(left, searches, "best")
    draw_seeds(right, {f"{c}\ngeneration {m}": v for (c, m), v in moved.items()}, "transferred")
    rows = [
        {
            "coding": coding,
            "genes": len(runs[0].pick()["genome"]),
            "best fitness": spread(best_fitness(runs)),
            **{f"transferred from generation {m}": spread(moved[coding, m]) for _, m in moved},
        }
        for coding, runs in searches.items()
    ]
    claims = [
        claim(
            "GADNet Fig. 4",
            "channel coding finds a higher fitness than layer coding",
            "+0.13",
            best_fitness(searches["channel"]) - best_fitness(searches["layer"]),
        ),
        claim(
            "GADNet §4.2",
            "layer coding's winner transfers better",
            "+4.0",
            moved["layer", last] - moved["channel", last],
        ),
        claim(
            "GADNet Table 1",
            "with layer coding, three times the generations give a better network",
            "+2.33",
            moved["layer", last] - moved["layer", last // 3],
        ),
    ]
    return Findings(rows, claims, figure)
