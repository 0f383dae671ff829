"""Plans as pure functions, and whole runs under a clock that only their own work moves."""

import math

import pytest
from conftest import save_arrays
from hypothesis import given
from hypothesis import strategies as st

import mosearch
from mosearch.budget import clock, plan
from mosearch.deploy import stopwatch
from mosearch.learn.batches import Batches

seconds = st.floats(0.001, 1000)


@given(left=seconds, work=st.lists(seconds, min_size=1, max_size=9), overhead=st.floats(0, 0.1))
def test_finalists_in_turn_use_exactly_the_time(left, work, overhead):
    overhead, spent = overhead * left, 0
    for done in range(len(work)):
        overheads = [overhead] * (len(work) - done)
        spent += overhead + plan.next_training(left - spent, work[done:], overheads, 1)
    assert spent == pytest.approx(left)


def test_a_stages_share_is_of_the_whole_budget():
    shares, left = plan.Shares(0.4, 0.1, 0.05), 1000
    for stage, expected in ("base", 400), ("search", 100), ("recheck", 50):
        assert shares.seconds(stage, left) == pytest.approx(expected)
        left -= expected


def test_what_the_user_set_is_never_refitted():
    counts = {"candidate_steps": 500, "score_images": 7, "finalists": 9}
    fixed, slow = plan.Plan(**counts, fixed=tuple(counts)), plan.Pace(1, 1, 1)
    fitted = plan.least_plan(plan.fit_finalists(plan.fit_trials(fixed, slow, 1, 99), slow, 1, 9), 5)
    assert {name: getattr(fitted, name) for name in counts} == counts


@given(costs=st.lists(st.floats(0.1, 500), min_size=1, max_size=20), left=st.floats(20, 5000))
def test_passes_fit_their_time_and_reach_as_high_as_it_allows(costs, left):
    costs, owners = [0.05, *costs], [number % 3 for number in range(21)]
    kept = [costs[index] for index in plan.passes_within(costs, owners, left, [0])]
    assert 0.05 in kept
    assert sum(kept) < 0.6 * left
    assert max(kept) <= max(costs[i] for i in plan.passes_within(costs, owners, 2 * left, [0]))


class Machine:
    """Time passes only as images are trained on or scored, at a speed that may drop."""

    def __init__(self, monkeypatch, speed, slows_at=math.inf):
        self.now = self.trained = 0.0
        self.speed, self.slows_at, self.stop_at = speed, slows_at, math.inf
        monkeypatch.setattr(clock, "now", lambda: self.now)
        pixels, training = Batches.pixels, Batches.training

        def scored(batches, positions):
            self.work(0.004 * len(positions))
            return pixels(batches, positions)

        def stepped(batches, recipe, *rest):
            self.trained += self.work(0.04 * recipe.batch)
            return training(batches, recipe, *rest)

        monkeypatch.setattr(Batches, "pixels", scored)
        monkeypatch.setattr(Batches, "training", stepped)
        monkeypatch.setattr("mosearch.api.report", lambda run: None)

    def work(self, seconds):
        if self.now > self.stop_at:
            self.stop_at = math.inf
            raise KeyboardInterrupt
        seconds /= self.speed / (4 if self.now > self.slows_at else 1)
        self.now += seconds
        return seconds


def search(tmp_path, budget, **more):
    data = save_arrays(tmp_path / "data.npz", (60, 60, 60), side=2)
    settings = {"objectives": "acc,flops", "size": 0, "blocks": 1, "finalists": 2, "batch": 32}
    settings |= {"algorithm": "random", "data": data, "out": tmp_path / "run", "quiet": True}
    return mosearch.search("gadnet", budget=budget, **settings | more)


@pytest.mark.parametrize(
    ("speed", "slows_at"), [(1, math.inf), (10, math.inf), (0.1, math.inf), (1, 10), (1, 70)]
)
def test_a_budget_is_kept_on_any_machine(speed, slows_at, tmp_path, monkeypatch):
    machine, budget = Machine(monkeypatch, speed, slows_at), {0.1: 900, 1: 100, 10: 20}[speed]
    run = search(tmp_path, budget)
    assert machine.now == pytest.approx(budget, rel=0.05)
    assert machine.trained > 0.55 * budget
    assert (
        run.plan.base_steps == pytest.approx(0.27 * budget * speed / 1.408, rel=0.15)
        or slows_at < 30
    )


@pytest.mark.parametrize("stop_at", [15, 31, 70])
def test_a_resumed_run_replays_its_decisions_and_takes_the_time_left(
    stop_at, tmp_path, monkeypatch
):
    machine = Machine(monkeypatch, 1)
    machine.stop_at = stop_at
    with pytest.raises(KeyboardInterrupt):
        search(tmp_path, 100, algorithm="surrogate")
    before = mosearch.Run(tmp_path / "run").trials
    run = mosearch.resume(tmp_path / "run", quiet=True)
    assert run.trials[: len(before)] == before
    assert len({(trial.genome, trial.stage) for trial in run.trials}) == len(run.trials)
    assert 100 <= machine.now < 108


def test_too_short_a_budget_is_refused_before_training(tmp_path, monkeypatch):
    machine = Machine(monkeypatch, 0.1)
    with pytest.raises(mosearch.InputError, match="too short"):
        search(tmp_path, 100)
    assert machine.now < 45
    assert not (tmp_path / "run").exists()


def test_a_busy_moment_does_not_reorder_latencies(monkeypatch):
    now = 0.0
    monkeypatch.setattr(stopwatch.time, "perf_counter", lambda: now)

    def model(milliseconds):
        def run(pixels):
            nonlocal now
            now += milliseconds / 1000 * (3 if now < 0.45 else 1)

        return run, (1, 1, 1)

    assert stopwatch.latencies([model(1.7), model(1.8), model(1.9)], 0.25) == [1.7, 1.8, 1.9]
