"""Finalists that pass their weights on, from the costliest down."""

from itertools import pairwise

import pytest
import torch
from conftest import TINY

import mosearch
from mosearch.learn.supernet import inherit
from mosearch.learn.trainer import Outcome, Trainer
from mosearch.pipeline.workers import Pool


def finals(out, monkeypatch, space="gadnet", failing=None, **settings):
    """A run, its trainer, and each finalist's task and outcome, in the order of training."""
    calls, trainers, evaluate = [], [], Trainer.evaluate

    def watched(self, task, *args, **kwargs):
        if not task.final:
            return evaluate(self, task, *args, **kwargs)
        failed = len(calls) == failing
        outcome = Outcome({}, 0, "diverged") if failed else evaluate(self, task, *args, **kwargs)
        calls.append((task, outcome))
        trainers.append(self)
        return outcome

    monkeypatch.setattr(Trainer, "evaluate", watched)
    monkeypatch.setattr(
        "mosearch.pipeline.fitness.Fitness.promising", 0
    )  # barely trained, few would be
    settings = TINY | {"objectives": "acc,flops", "finalists": 3, "base_epochs": 2} | settings
    return mosearch.search(space, out=out, quiet=True, **settings), trainers[0], calls


def same(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


@pytest.mark.parametrize("space", ["gadnet", "hdam"])
def test_each_finalist_starts_from_what_the_one_before_it_learned(space, tmp_path, monkeypatch):
    run, trainer, calls = finals(tmp_path / "run", monkeypatch, space, epochs=1)
    flops = [trial.metrics["flops"] for trial in run.scored("final")]
    assert len(flops) > 2
    assert flops == sorted(flops, reverse=True)
    assert same(calls[0][0].parent, trainer.base)
    for (earlier, outcome), (later, _) in pairwise(calls):
        network = trainer.network(earlier.genome)
        inherit(network, trainer.space, earlier.genome, later.parent)
        assert same(network.state_dict(), outcome.weights)
        assert not same(later.parent, earlier.parent)


def test_a_diverged_finalist_passes_nothing_on(tmp_path, monkeypatch):
    run, _, calls = finals(tmp_path / "run", monkeypatch, failing=1)
    assert same(calls[2][0].parent, calls[1][0].parent)
    assert run.front()


@pytest.mark.parametrize("settings", [{"relay": False}, {"objectives": "acc", "layers": 2}])
def test_without_a_relay_every_finalist_starts_from_the_base(settings, tmp_path, monkeypatch):
    _, _, calls = finals(tmp_path / "run", monkeypatch, **settings)
    assert len(calls) > 1
    assert all(task.inherits and task.parent is None for task, _ in calls)


@pytest.mark.parametrize("settings", [{"fitness": "scratch"}, {"preset": "paper"}])
def test_a_relay_without_shared_weights_is_refused(settings, tmp_path):
    with pytest.raises(mosearch.InputError, match="relay passes shared weights on"):
        mosearch.search("gadnet", out=tmp_path / "run", relay=True, **TINY | settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("speedup", "budget", "relay"), [(8, None, True), (2, 600, True), (8, 600, False)]
)
def test_only_a_budget_with_many_workers_gives_up_the_relay(
    speedup, budget, relay, tmp_path, monkeypatch
):
    monkeypatch.setattr(Pool, "speedup", speedup)
    run, _, calls = finals(tmp_path / "run", monkeypatch, budget=budget, score_images=50)
    assert run.config["settings"]["relay"] == relay == (calls[-1][0].parent is not None)


@pytest.mark.slow
def test_a_default_front_has_six_models_over_twenty_times_the_flops(tmp_path):
    """Digits is so easy that one lucky small model can cut a front short, so most seeds will do."""

    def wide(seed):
        out = tmp_path / str(seed)
        front = mosearch.search(objectives="acc,flops", seed=seed, out=out, quiet=True).front()
        return len(front) >= 6 and front[-1]["flops"] >= 20 * front[0]["flops"]

    assert sum(map(wide, range(5))) >= 3
