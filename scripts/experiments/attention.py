"""HDAM's searched genome against SE, CBAM and two controls (HDAM Table 2).

Each seed has a search of its own. Its winner and the other four networks are then trained from
scratch in the same way. SE and CBAM are on ResNet-101, as in the paper, unless scaled down.
Their gates start near a half, and so damp each residual branch. On a short schedule that may help
by itself, apart from any attention.
"""

from record import spread

from experiments.lab import Findings, claim, draw_seeds, panels, tested, winner


def run(lab):
    network = lab.scaled(
        "everything", preset=None, width=8, depths=(3, 4, 6, 3), batch=64, validation=0.02
    )
    search = lab.scaled("the search", base_epochs=0.5, population=12, generations=4, finalists=1)
    training = network | lab.scaled("training", epochs=0.7)
    genomes = [winner(run).genome for run in lab.search("hdam", epochs=0, **network, **search)]
    runs = {
        "searched": lab.train("hdam", genomes, **training),
        "1/4 everywhere": lab.train("hdam", ["1/4" for _ in genomes], **training),
        "no attention": lab.train("resnet50", **training),
        "SE": lab.train("se-resnet101", **training),
        "CBAM": lab.train("cbam-resnet101", **training),
    }
    scores = {name: tested(each) for name, each in runs.items()}
    figure, (axes,) = panels(1)
    draw_seeds(axes, scores, "trained from scratch")
    rows = [
        {
            "network": name,
            "parameters": spread([run.pick()["params"] for run in each], 0),
            "test accuracy": spread(scores[name]),
            "genomes": " ".join(genomes) if name == "searched" else "",
        }
        for name, each in runs.items()
    ]
    rivals = [
        ("HDAM Table 2", "SE", "+0.76"),
        ("HDAM Table 2", "CBAM", "+0.35"),
        ("ours", "1/4 everywhere", ""),
        ("ours", "no attention", ""),
    ]
    claims = [
        claim(source, f"searched HDAM beats {name}", paper, scores["searched"] - scores[name])
        for source, name, paper in rivals
    ]
    return Findings(rows, claims, figure)
