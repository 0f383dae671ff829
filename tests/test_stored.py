"""Runs of every released format still work."""

import shutil
from pathlib import Path

import pytest

import mosearch

STORED = Path(__file__).parent / "stored"
FORMATS = sorted(path.name for path in STORED.glob("format-*"))


@pytest.fixture(params=FORMATS)
def stored(request, tmp_path):
    return lambda name: mosearch.Run(
        shutil.copytree(STORED / request.param / name, tmp_path / name)
    )


@pytest.mark.parametrize("name", ["gadnet", "hdam"])
def test_a_stored_run_evaluates_to_its_own_figures(stored, name):
    run = stored(name)
    figures = {row["id"]: row["acc"] for row in mosearch.evaluate(run, device="cpu")}
    assert figures == pytest.approx({row["id"]: row["test_acc"] for row in run.front()}, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gadnet", "hdam"])
def test_a_stored_run_exports_reports_and_trains_on(stored, name, tmp_path):
    run = stored(name)
    mosearch.export(run, tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").stat().st_size > 10_000
    mosearch.report(run)
    assert run.page_file.exists()
    further = mosearch.train(run, epochs=1, out=tmp_path / "further", device="cpu", quiet=True)
    assert further.data["images"] == run.data["images"]
    assert further.pick()["test_acc"] > 70


@pytest.mark.slow
def test_a_stored_run_resumes_without_repeating_its_trials(stored):
    run = stored("interrupted")
    logged = list(run.trials)
    finished = mosearch.resume(run, quiet=True)
    assert finished.front()
    assert finished.trials[: len(logged)] == logged
    assert len(finished.scored("final")) == 2
