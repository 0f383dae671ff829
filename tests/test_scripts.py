"""The scripts that make results/, at their smallest."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import save_arrays

SCRIPTS = Path(__file__).parent.parent / "scripts"


@pytest.mark.parametrize(
    ("differences", "least", "verdict"),
    [
        ([1.0, 1.1, 1.2], 0, "holds"),
        ([-1.0, -1.1, -1.2], 0, "fails"),
        ([0.1, 1.0, 2.0], 0, "lost in noise"),
        ([-0.1, -0.1, -0.2], -0.5, "holds"),
    ],
)
def test_a_verdict_needs_the_whole_interval(differences, least, verdict, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    from experiments.lab import claim

    assert claim("", "", "", differences, least)["verdict"] == verdict


@pytest.mark.slow
def test_every_experiment_runs_and_gives_verdicts(tmp_path):
    data = save_arrays(tmp_path / "data.npz", (50, 50, 50), side=16)
    options = f"--scale=tiny --seeds=2 --data={data} --second-data=digits --digits={data}".split()
    command = [sys.executable, SCRIPTS / "reproduce.py", *options]
    page = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert len(re.findall(r"\| (holds|fails|lost in noise) +\|", page)) == 24
    assert len(list(tmp_path.glob("runs/papers/papers/*.png"))) == 6
    table2, dense, random = re.findall(r"^\| (?:Table 2|dense|random) +\| (\d{6}) ", page, re.M)
    assert int(table2) == int(random) < int(dense)
