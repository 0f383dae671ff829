import numpy as np
import pytest

from mosearch import pareto


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_ranks_and_front_agree_with_the_definition(objectives):
    points = np.random.default_rng(0).integers(5, size=(60, objectives)).astype(float)
    beats = (points[:, None] <= points).all(axis=2) & (points[:, None] < points).any(axis=2)
    ranks = pareto.ranks(points)
    for i, rank in enumerate(ranks):
        assert rank == ranks[beats[:, i]].max(initial=-1) + 1
    firsts = {tuple(points[i]): i for i in np.flatnonzero(~beats.any(axis=0))[::-1]}
    assert pareto.front(points) == sorted(firsts.values())


def test_hypervolume_is_normalised_by_the_reference_set():
    front = np.array([[10.0, 300], [15, 200], [20, 100]])
    assert pareto.hypervolume(front, front) == pytest.approx(0.5 * 0.1 + 0.5 * 0.6 + 0.1 * 1.1)
    assert pareto.hypervolume(np.array([[22.0, 100]]), front) == 0
    assert pareto.hypervolume(front[:0], front) == 0


def test_the_knee_ignores_units_and_ties_go_to_accuracy():
    assert pareto.knee(np.array([[1, 9e6], [2, 2e6], [9, 1e6]])) == 1
    assert pareto.knee(np.array([[9.0, 1], [1, 9]])) == 1


def test_spread_takes_the_ends_then_the_middle_then_the_next_layer():
    points = np.array([[0.0, 10], [1, 9], [5, 5], [10, 0], [6, 6]])
    assert pareto.spread(points, 3) == [0, 3, 2]
    assert pareto.spread(points, 3, points[[0, 2, 1, 3, 4]]) == [0, 3, 1]
    assert pareto.spread(points, 9) == [0, 3, 2, 1, 4]


def test_bands_cover_the_range_of_costs_though_a_cheap_point_dominates_them():
    points = np.array([[9, 0], [5, 1], [6, 1.5], [7, 4], [6, 5], [8, 7], [4, 9.0]])
    assert pareto.banded(points, 3, 3) == [1, 4, 6]
    assert pareto.banded(points, 5, 3) == [1, 4, 6, 2, 3]
    assert pareto.banded(points[:, :1], 2, 3) == [6, 1]
