import pytest

from mosearch.errors import InputError
from mosearch.objectives import Objectives
from mosearch.picking import pick

OBJECTIVES = Objectives("balanced_acc", ("latency",))
ROWS = [
    {"id": 7, "acc": 99, "balanced_acc": 60, "latency": 0.5, "flops": 1e6, "params": 9e5},
    {"id": 5, "acc": 90, "balanced_acc": 88, "latency": 1.0, "flops": 9e6, "params": 2e5},
    {"id": 3, "acc": 91, "balanced_acc": 89, "latency": 2.0, "flops": 5e6, "params": 7e5},
    {"id": 1, "acc": 92, "balanced_acc": 90, "latency": 9.0, "flops": 8e7, "params": 3e6},
]


@pytest.mark.parametrize(
    ("choice", "model"),
    [
        ("best", 1),
        ("knee", 5),
        (7, 7),
        ("latency<1.5ms", 5),
        ("latency=2ms", 3),
        ("Latency <= 600us", 7),
        ("flops=10M,params=500k", 5),
    ],
)
def test_a_choice_names_one_model(choice, model):
    assert pick(ROWS, OBJECTIVES, choice)["id"] == model


def test_a_dominated_model_does_not_move_the_knee():
    slow = {"id": 9, "balanced_acc": 59, "latency": 1e9}
    assert pick([*ROWS, slow], Objectives("balanced_acc", ("latency",)), "knee")["id"] == 5


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ("fastest", "best, knee, 7, 5"),
        ("latency<0.1ms", "the nearest, 7, has latency 0.5 ms"),
        ("latency<fast", "latency=2ms"),
        ("acc<90", "no cost 'acc'"),
    ],
)
def test_a_choice_that_names_none_says_why(choice, cause):
    with pytest.raises(InputError, match=cause):
        pick(ROWS, OBJECTIVES, choice)
