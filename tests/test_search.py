"""Whole searches, through the API and the command line."""

import csv
import json
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
from conftest import EXAMPLE, TINY, command, logged, save_arrays

import mosearch
from mosearch.cli import main
from mosearch.learn.costs import count_params
from mosearch.learn.trainer import Trainer
from mosearch.runs import Run


def search(out, space="gadnet", **settings):
    return mosearch.search(space, out=out, quiet=True, **TINY | settings)


def test_a_run_holds_its_front_models_and_plots(finished):
    rows = list(csv.DictReader((finished.path / "front.csv").read_text().splitlines()))
    assert list(rows[0]) == ["id", "genome", "acc", "flops", "params", "test_acc", "input", "model"]
    finals = [(t.metrics["acc"], -t.metrics["flops"]) for t in finished.scored("final")]
    assert len(finals) > 1
    unbeaten = {
        a for a in finals if not any(b != a and min(np.subtract(b, a)) >= 0 for b in finals)
    }
    useful = sorted(a for a in unbeaten if a[0] >= 0.75 * max(finals)[0])
    assert [(float(row["acc"]), -int(row["flops"])) for row in rows] == useful
    assert finished.pick()["test_acc"] > 60
    for row in rows:
        assert (finished.path / row["model"]).is_file()
        assert count_params(mosearch.load(finished, row["id"])) == int(row["params"])
    files = {"pareto.png", "generations.png", "samples.png", "report.html", "trials.jsonl"}
    assert files <= {path.name for path in finished.path.iterdir()}
    assert not (finished.path / "work").exists()


def test_nothing_is_evaluated_twice_and_finalists_get_a_second_look(finished):
    keys = [trial.key for trial in finished.trials]
    assert len(set(keys)) == len(keys)
    assert len(finished.scored("search")) == TINY["evaluations"]
    rechecked = {t.genome for t in finished.scored("recheck") if t.images == 288}
    assert {t.genome for t in finished.scored("final")} - rechecked <= {
        finished.summary()["baseline"]["genome"]
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "settings"),
    [
        ("gadnet", {"objectives": "acc,flops,params", "algorithm": "nsga2", "score_images": 50}),
        ("gadnet", {"fitness": "parent", "candidate_epochs": 1, "layers": 3}),
        ("gadnet", {"preset": "paper", "candidate_epochs": 1, "layers": 3, "coding": "channel"}),
        ("hdam", {"objectives": "acc,params", "base_epochs": 2, "epochs": 1}),
        (EXAMPLE, {"objectives": "acc,flops", "candidate_epochs": 1}),
    ],
)
def test_a_run_interrupted_in_each_stage_equals_an_unbroken_one(
    space, settings, tmp_path, monkeypatch
):
    unbroken, log, broken = (
        search(tmp_path / "unbroken", space, **settings),
        Run.log,
        tmp_path / "broken",
    )
    stops = {2, 6, 8, len(unbroken.trials) - 1}

    def interrupting(run, trial):
        if len(run.trials) in stops:
            stops.remove(len(run.trials))
            with (broken / "trials.jsonl").open("a") as file:
                file.write('{"genome": "01')
            raise KeyboardInterrupt
        return log(run, trial)

    monkeypatch.setattr(Run, "log", interrupting)
    with pytest.raises(KeyboardInterrupt):
        search(broken, space, **settings)
    while stops:
        assert main(["resume", str(broken)]) == 130
    assert mosearch.resume(broken).front() == unbroken.front()
    assert logged(broken) == logged(unbroken)


def test_a_killed_and_moved_run_gives_the_same_front(finished, tmp_path):
    settings = {
        k: v for k, v in finished.config["settings"].items() if k in {*TINY, "score_images"}
    }
    words = command("gadnet", "--objectives=acc,flops", "--out", tmp_path / "killed", **settings)
    log = tmp_path / "killed" / "trials.jsonl"
    with subprocess.Popen(
        [sys.executable, "-m", "mosearch", *words], stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.005)
        with pytest.raises(mosearch.InputError, match="another process"):
            mosearch.resume(log.parent)
        process.kill()
    moved = shutil.move(log.parent, tmp_path / "moved")
    assert not Run(moved).finished
    assert mosearch.resume(moved).front() == finished.front()


def unfinished(out, monkeypatch, **settings):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "log", interrupt)
        search(out, layers=2, **settings)
    return out


def test_resume_refuses_changed_data_and_accepts_moved_data(tmp_path, monkeypatch):
    data = save_arrays(tmp_path / "data.npz")
    run = unfinished(tmp_path / "run", monkeypatch, data=data)
    moved = shutil.move(data, tmp_path / "moved.npz")
    save_arrays(data, seed=1)
    with pytest.raises(mosearch.InputError, match="has changed"):
        mosearch.resume(run)
    assert mosearch.resume(run, data=moved).finished


def test_a_new_budget_refits_what_remains(tmp_path, monkeypatch):
    run = unfinished(tmp_path / "run", monkeypatch, epochs=None, evaluations=None)
    before = Run(run).plan
    resumed = mosearch.resume(run, budget="1s")
    assert resumed.plan.base_steps == before.base_steps
    assert len(resumed.scored("search")) == resumed.plan.evaluations < before.evaluations
    assert max(trial.steps for trial in resumed.scored("final")) < before.final_steps


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(mosearch.InputError, match="upgrade mosearch"):
        mosearch.resume(tmp_path)


def test_test_labels_never_steer_a_search(tmp_path):
    arrays, runs = np.load(save_arrays(tmp_path / "all.npz")), []
    for shift in 0, 1:
        x, y = arrays["x"], arrays["y"]
        np.savez(
            tmp_path / f"{shift}.npz",
            x_train=x[::2],
            y_train=y[::2],
            x_test=x[1::2],
            y_test=(y[1::2] + shift) % 3,
        )
        runs.append(
            search(tmp_path / str(shift), data=tmp_path / f"{shift}.npz", layers=2, base_epochs=20)
        )
    assert logged(runs[0]) == logged(runs[1])
    assert runs[0].pick()["test_acc"] > 90 > 10 > runs[1].pick()["test_acc"]


def test_a_limit_is_kept_by_every_evaluation(tmp_path):
    run = search(tmp_path / "run", limit="flops=9k")
    assert run.config["settings"]["algorithm"] == "surrogate"
    assert len(run.scored("search")) == TINY["evaluations"]
    assert max(trial.metrics["flops"] for trial in run.trials) <= 9000


def test_an_impossible_limit_names_a_cost_that_can_be_reached(tmp_path):
    with pytest.raises(mosearch.InputError, match="smallest reachable") as error:
        search(tmp_path / "run", "hdam", limit="params=10")
    assert not (tmp_path / "run").exists()
    smallest = float(str(error.value).split("(")[1].split(")")[0])
    run = search(tmp_path / "run", "hdam", limit={"params": smallest}, evaluations=2, base_epochs=1)
    assert run.pick()["params"] == smallest


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_latency_and_a_users_function_are_objectives(runtime, tmp_path):
    def modules(network):
        return len(list(network.modules()))

    settings = {
        "evaluations": 3,
        "finalists": 1,
        "runtime": runtime,
        "limit": "latency=1s",
        "candidate_epochs": 1,
    }
    run = search(tmp_path / "run", EXAMPLE, objectives=["acc", "latency", modules], **settings)
    assert 0 < run.pick()["latency"] < 1000
    assert run.pick()["modules"] == modules(mosearch.load(run).network)
    assert {"onnx": "ONNX Runtime", "torch": "PyTorch"}[runtime] in run.config["hardware"]


def test_imbalanced_classes_are_searched_on_balanced_accuracy(tmp_path, capsys):
    data = save_arrays(tmp_path / "data.npz", (150, 15, 15), classes=["[bold]", "=1+1", "$x$"])
    assert main(command("gadnet", "--data", data, "--out", tmp_path / "run", layers=2, **TINY)) == 0
    printed = capsys.readouterr()
    assert Run(tmp_path / "run").objectives.quality == "balanced_acc"
    assert "imbalanced" in printed.err
    assert "[bold]" in printed.out


def test_diverged_candidates_stay_off_the_front(tmp_path):
    space = tmp_path / "space.py"
    space.write_text(
        "from torch import nn\n"
        "GENES = {'fill': [0.0, float('nan')], 'width': [8, 16]}\n"
        "def build(genes, shape, classes):\n"
        "    first = nn.Linear(64, genes['width'])\n"
        "    nn.init.constant_(first.bias, genes['fill'])\n"
        "    return nn.Sequential(nn.Flatten(), first, nn.Linear(genes['width'], classes))\n"
    )
    run = search(tmp_path / "run", space, objectives="acc,params", candidate_epochs=1)
    assert {t.genome for t in run.trials if t.error} == {"10", "11"}
    assert {row["genome"] for row in run.front()} <= {"00", "01"}


def test_a_users_space_halves_its_candidates_and_its_copy_is_announced(tmp_path, capsys):
    run = search(tmp_path / "run", EXAMPLE, evaluations=12, candidate_epochs=1)
    assert [(t.stage, t.steps) for t in run.trials[:16]] == [("search", 4)] * 12 + [
        ("recheck", 12)
    ] * 4
    assert (run.path / "space.py").read_bytes() == Path(EXAMPLE).read_bytes()
    assert len(Path(EXAMPLE).read_text().splitlines()) < 30
    mosearch.load(run)
    assert "Running the Python code in" in capsys.readouterr().err


def test_an_error_in_a_users_space_keeps_its_traceback(tmp_path):
    space = tmp_path / "space.py"
    space.write_text("GENES = {'a': [1, 2]}\ndef build(genes, shape, classes):\n    return 1 / 0\n")
    with pytest.raises(ZeroDivisionError) as error:
        main(["search", str(space), "--out", str(tmp_path / "run")])
    assert (error.traceback[-1].path, error.traceback[-1].lineno) == (space, 2)


def test_tuning_shares_one_training_and_writes_usable_settings(tmp_path, monkeypatch):
    trainings, train_base = [], Trainer.train_base
    monkeypatch.setattr(
        Trainer,
        "train_base",
        lambda *a, **k: (trainings.append(k.get("checkpoint")), train_base(*a, **k))[1],
    )
    run = mosearch.tune("gadnet", out=tmp_path / "tuned", trials=3, layers=3, blocks=1, **TINY)
    assert len(list(filter(None, trainings))) == 1
    assert len({trial.genome for trial in run.trials}) == len(run.trials)
    assert {"study.db", "best.toml"} <= {path.name for path in run.path.iterdir()}
    best = tomllib.loads(run.best_settings_file.read_text())
    again = search(tmp_path / "again", config=run.best_settings_file, layers=2)
    assert (
        again.config["settings"]["pb_m"] == best["pb_m"] == run.summary()["tuned"]["best"]["pb_m"]
    )


def test_a_table_is_searched_and_tuned_without_torch(tmp_path):
    rows = (f"{n:03},{50 + n % 47},{n + 1}\n" for n in range(200))
    (tmp_path / "t.csv").write_text("genome,acc,flops\n" + "".join(rows))
    script = (
        "import sys; from mosearch.cli import main\n"
        "assert not main('search t.csv --objectives acc,flops --evaluations 30 --out s'.split())\n"
        "assert not main('tune t.csv --trials 2 --evaluations 25 --out t'.split())\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    run = Run(tmp_path / "s")
    assert len(run.trials) == 30
    assert all(row["flops"] == int(row["genome"]) + 1 for row in run.front())


def test_a_finalist_that_met_a_latency_limit_by_luck_is_replaced(tmp_path, monkeypatch):
    def measured(self, genomes):
        return [{"latency": 3.0 if genome[0] else 1.0} for genome in genomes]

    monkeypatch.setattr("mosearch.pipeline.costs.Costs.estimated", lambda *_: {"latency": 1.0})
    monkeypatch.setattr("mosearch.pipeline.costs.Costs.measured", measured)
    run = search(
        tmp_path / "run",
        EXAMPLE,
        limit="latency=2",
        algorithm="random",
        candidate_epochs=1,
        finalists=8,
    )
    assert {trial.genome[0] for trial in run.scored("search")} > {"0"}
    assert {trial.genome[0] for trial in run.scored("final")} == {"0"}


def test_a_space_written_as_tutorials_write_networks_works(tmp_path):
    space = tmp_path / "space.py"
    space.write_text(
        "from torch import nn\n"
        "GENES = {'width': [4, 8]}\n"
        "LARGEST = BASELINE = {'width': 8}\n"
        "class Net(nn.Module):\n"
        "    def __init__(self, width, classes):\n"
        "        super().__init__()\n"
        "        self.conv, self.out = nn.LazyConv2d(width, 3), nn.LazyLinear(classes)\n"
        "    def forward(self, x):\n"
        "        return self.out(self.conv(x).relu().view(x.size(0), -1))\n"
        "def build(genes, shape, classes):\n"
        "    return Net(genes['width'], classes)\n",
        encoding="utf-8-sig",
        newline="\r\n",
    )
    run = search(tmp_path / "run", space, objectives="acc,flops", base_epochs=80)
    assert run.config["settings"]["fitness"] == "shared"
    assert run.front()[0]["flops"] == 4 * 36 * (9 + 10)
    assert mosearch.evaluate(run)[0]["acc"] > 80
    assert mosearch.export(run, tmp_path / "model.pt2")


def test_a_control_with_nothing_to_search_is_trained_once(tmp_path):
    run = search(tmp_path / "run", "hdam", attention="se", base_epochs=1, epochs=1)
    assert [trial.stage for trial in run.trials] == ["search", "final"]
