import json
from dataclasses import asdict

import optuna
import pytest
from optuna.trial import TrialState
from PIL import Image
from toy_spaces import Bits, problem_for

from mosearch.errors import InputError
from mosearch.evolve.settings import TUNABLE, GaSettings
from mosearch.evolve.study_plots import plot_study
from mosearch.evolve.tuning import tune_rates

# Half the bits flip in every child, which is no better than random search.
POOR = GaSettings(population=8, p_m=1, pb_m=0.5)


def tune(file, make_problem=lambda: problem_for(Bits()), **changes):
    options = {"tuned": ("p_c", "pb_m"), "trials": 12, "evaluations": 60, "seeds": 2, "seed": 1}
    options |= {"on_trial": lambda done: None} | changes
    return tune_rates(make_problem, POOR, study_file=file, **options)


def trials(file):
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{file}")
    return [(t.number, t.state, t.params, t.value, t.intermediate_values) for t in study.trials]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    file = tmp_path_factory.mktemp("tuning") / "study.db"
    return file, tune(file)


def test_tuning_mends_poor_rates_and_prunes(unbroken):
    file, tuned = unbroken
    _, states, params, _, steps = zip(*trials(file), strict=True)
    assert params[0] == {"p_c": 0.2, "pb_m": 0.5}
    assert len({p["pb_m"] for p in params}) == 12
    assert len(steps[states.index(TrialState.PRUNED)]) == 1
    assert tuned.best["pb_m"] < 0.3
    assert 0 < tuned.interval[0] < tuned.gain < tuned.interval[1]
    assert tuned.exceeds_noise and "exceeds the noise" in tuned.verdict
    assert json.loads(json.dumps(asdict(tuned)))["best"] == tuned.best


def test_a_study_cut_off_inside_a_trial_resumes_exactly(unbroken, tmp_path):
    searches = iter(range(17))

    def dying():
        next(searches)
        return problem_for(Bits())

    with pytest.raises(StopIteration):
        tune(tmp_path / "study.db", dying)
    progress = []
    assert tune(tmp_path / "study.db", on_trial=progress.append) == unbroken[1]
    assert trials(tmp_path / "study.db") == trials(unbroken[0])
    assert 0 < progress[0] < progress[-1] == 12


def test_a_setting_that_changes_nothing_gains_nothing(tmp_path):
    # The budget ends with the first population, so no operator ever runs.
    tuned = tune(tmp_path / "study.db", tuned=["p_c"], trials=3, evaluations=8)
    assert tuned.gain == 0 and not tuned.exceeds_noise
    assert "No trial beat" in tuned.verdict
    plot_study(tmp_path / "study.db", lambda name: tmp_path / f"{name}.png")


def test_costs_are_judged_by_hypervolume(tmp_path):
    file = tmp_path / "study.db"
    tuned = tune(file, lambda: problem_for(Bits(), ("flops",)), tuned=TUNABLE, trials=2, seeds=1)
    assert "hypervolume" in tuned.measure
    assert trials(file)[0][3] == pytest.approx(100)
    assert isinstance(tuned.best["population"], int)


def test_plots(unbroken, tmp_path):
    plot_study(unbroken[0], lambda name: tmp_path / f"{name}.png")
    for name in "history", "contour", "importance":
        with Image.open(tmp_path / f"{name}.png") as picture:
            assert len(picture.getcolors(10**6)) > 10


def test_bad_studies_are_refused(tmp_path):
    with pytest.raises(InputError, match="did you mean 'pb_m'"):
        tune(tmp_path / "study.db", tuned=["pbm"])
    with pytest.raises(InputError, match="no genome that works"):
        tune(tmp_path / "study.db", lambda: problem_for(Bits(), fails=lambda genome: True))
