"""Pictures of a tuning study."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import optuna
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from optuna.trial import FrozenTrial, TrialState
from scipy.interpolate import RBFInterpolator

from mosearch.evolve.study import Study

RELIABLE = 30  # trials, below which importances are mostly noise


def plot_study(study_file: Path, picture_file: Callable[[str], Path]) -> None:
    """Write `history`, `contour` and `importance` pictures to `picture_file(name)`."""
    study = Study(study_file).stored
    trials, measure = study.trials, study.user_attrs["measure"]
    shares = _importances(study)
    pictures: dict[str, Callable[[Axes], None]] = {
        "history": lambda axes: _history(axes, trials, measure),
        "contour": lambda axes: _contour(axes, trials, list(shares)[:2], measure),
        "importance": lambda axes: _importance(axes, shares, len(trials)),
    }
    for name, draw in pictures.items():
        figure = Figure(figsize=(6.4, 4.2), dpi=150, layout="constrained")
        draw(figure.subplots())
        figure.savefig(picture_file(name))


def _importances(study: optuna.Study) -> dict[str, float]:
    """Each setting's share, largest first; all 0 where the scores don't vary."""
    if len({trial.value for trial in study.get_trials(False, [TrialState.COMPLETE])}) < 3:
        return dict.fromkeys(study.trials[0].params, 0.0)
    with warnings.catch_warnings(action="ignore"):
        return optuna.importance.get_param_importances(study)


def _history(axes: Axes, trials: list[FrozenTrial], measure: str) -> None:
    scores = np.array([trial.values[0] for trial in trials])
    whole = np.array([trial.state == TrialState.COMPLETE for trial in trials])
    axes.plot(np.flatnonzero(whole), scores[whole], "o", label="all seeds")
    axes.plot(np.flatnonzero(~whole), scores[~whole], "x", color="grey", label="pruned")
    best = np.maximum.accumulate(np.where(whole, scores, -np.inf))
    axes.step(range(len(trials)), best, where="post", label="best so far")
    axes.axhline(scores[0], color="black", linestyle=":", label="the paper's rates")
    axes.set(xlabel="trial", ylabel=measure)
    axes.locator_params(axis="x", integer=True)
    axes.legend()


def _contour(axes: Axes, trials: list[FrozenTrial], names: list[str], measure: str) -> None:
    """The score over the two most important settings, or against the only one."""
    scores = np.array([trial.values[0] for trial in trials])
    places = np.array([[trial.params[name] for name in names] for trial in trials], dtype=float)
    logs = [getattr(trials[0].distributions[name], "log", False) for name in names]
    axes.set(xscale="log" if logs[0] else "linear", yscale="log" if any(logs[1:]) else "linear")
    for axis, name, log in zip((axes.xaxis, axes.yaxis), names, logs, strict=False):
        axis.set_label_text(name)
        if log:
            axis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
            axis.set_major_formatter("{x:g}")
    if len(names) == 1:
        axes.plot(places[:, 0], scores, "o")
        axes.set(ylabel=measure)
        return
    dots = axes.scatter(places[:, 0], places[:, 1], c=scores, edgecolors="white", zorder=2)
    axes.figure.colorbar(dots, label=measure)
    if np.ptp(scores) and np.ptp(places, axis=0).all():
        flat = np.column_stack([np.log(p) if g else p for p, g in zip(places.T, logs, strict=True)])
        unit = (flat - flat.min(axis=0)) / np.ptp(flat, axis=0)
        grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 50)] * 2), axis=-1)
        # Smoothed, since a surface through every trial would mostly draw the noise.
        surface = RBFInterpolator(unit, scores, kernel="linear", smoothing=0.2)(grid.reshape(-1, 2))
        x, y = (
            (np.geomspace if log else np.linspace)(p.min(), p.max(), 50)
            for p, log in zip(places.T, logs, strict=True)
        )
        axes.contourf(x, y, surface.reshape(50, 50), levels=12, norm=dots.norm)


def _importance(axes: Axes, shares: dict[str, float], trials: int) -> None:
    axes.barh(list(shares)[::-1], list(shares.values())[::-1])
    axes.set(xlabel="share of importance", xlim=(0, 1))
    if not any(shares.values()):
        axes.set_title("The trials' scores hardly differ")
    elif trials < RELIABLE:
        axes.set_title(f"From {trials} trials: mostly noise below {RELIABLE}")
