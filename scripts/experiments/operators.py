"""Each operator switched off, the sweep of Pb_M, and random search (GADNet Fig. 8).

As in the paper, a search is judged by its best generation's mean fitness. Random search has no
generations to improve, so it is compared by its best genome.
"""

from record import spread

from experiments.lab import COMPARABLE, Findings, best_fitness, claim, curves, draw_curves, panels

OFF = {
    "no selection": {"tournament": 1},
    "no crossover": {"p_c": 0},
    "no mutation": {"p_m": 0},
    "no operators": {"tournament": 1, "p_c": 0, "p_m": 0},
    "random search": {"algorithm": "random"},
}
RATES = (0.01, 0.1, 0.5, 0.9)


def run(lab):
    small = lab.scaled(
        "the search",
        layers=4,
        stem=16,
        image_size=8,
        validation=0.02,
        population=12,
        generations=8,
        base_epochs=0.6,
        candidate_epochs=0.005,
    )
    arms = {"the paper's GA": {}} | OFF | {f"Pb_M {rate}": {"pb_m": rate} for rate in RATES}
    runs = {name: lab.search("gadnet", epochs=0, **small, **arm) for name, arm in arms.items()}
    peak = {name: curves(each, "mean").max(1) for name, each in runs.items()}
    figure, (left, right) = panels(2)
    draw_curves(left, {k: v for k, v in runs.items() if "Pb_M" not in k}, "mean")
    draw_curves(right, {k: v for k, v in runs.items() if k not in OFF}, "mean")
    rows = [
        {
            "search": name,
            "distinct genomes": spread([len(run.scored("search")) for run in each], 0),
            "best generation's mean": spread(peak[name]),
            "best fitness": spread(best_fitness(each)),
        }
        for name, each in runs.items()
    ]
    whole = "the paper's GA"
    compared = [
        ("selection helps", "+0.65", whole, "no selection", 0),
        ("mutation helps", "+0.22", whole, "no mutation", 0),
        (
            "without crossover the result is comparable",
            "about 0",
            "no crossover",
            whole,
            COMPARABLE,
        ),
        ("insensitive to Pb_M from 0.01 to 0.1", "−0.03", "Pb_M 0.1", "Pb_M 0.01", COMPARABLE),
        ("a Pb_M of 0.05 beats 0.5", "higher", whole, "Pb_M 0.5", 0),
        ("past 0.5, fitness rises again", "a rise", "Pb_M 0.9", "Pb_M 0.5", 0),
    ]
    claims = [
        claim("GADNet Fig. 8", text, paper, peak[better] - peak[worse], least)
        for text, paper, better, worse, least in compared
    ]
    gain = best_fitness(runs[whole]) - best_fitness(runs["random search"])
    claims.append(claim("ours", "the GA finds a higher fitness than random search", "", gain))
    return Findings(rows, claims, figure)
