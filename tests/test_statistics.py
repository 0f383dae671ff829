"""Intervals, calibration and thresholds, against simulated data whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm

from mosearch import thresholds
from mosearch.calibration import calibration_error, fit_temperature
from mosearch.errors import InputError
from mosearch.reporting.outcomes import Outcomes


def outcomes(right, groups=None, labels=None):
    labels = np.zeros(len(right), int) if labels is None else labels
    groups = np.arange(len(right)) if groups is None else groups
    return Outcomes(labels, np.where(right, labels, labels + 1), groups)


def coverage(intervals, truth):
    low, high = np.transpose(intervals)
    return np.mean((low <= truth) & (truth <= high))


def test_the_interval_of_independent_images_is_wilsons():
    # Newcombe's worked example of 81 in 263.
    counted = Outcomes.from_confusion([[0, 0, 81], [0, 1, 182]])
    assert counted.interval("acc") == pytest.approx((25.53, 36.62), abs=0.01)
    assert counted.confusion() == [[0, 0, 81], [0, 1, 182]]
    assert outcomes(np.ones(20, bool)).interval("acc") == pytest.approx((83.89, 100), abs=0.01)


@pytest.mark.parametrize("recalls", [(0.99, 0.5), (0.8, 0.95), (0.9, 0.9)])
def test_balanced_interval_covers_the_truth_with_a_rare_class(recalls):
    labels = np.repeat([0, 1], [500, 15])
    draws = np.random.default_rng(0).random((300, 515)) < np.array(recalls)[labels]
    intervals = [outcomes(right, labels=labels).interval("balanced_acc") for right in draws]
    assert coverage(intervals, 100 * np.mean(recalls)) > 0.92
    assert np.ptp(intervals, axis=1).mean() < 30


@pytest.mark.parametrize("measure", ["acc", "balanced_acc"])
@pytest.mark.parametrize("truth", [0.5, 0.95])
def test_intervals_count_groups(measure, truth):
    random = np.random.default_rng(0)
    groups = np.arange(40).repeat(random.integers(2, 12, 40))
    labels = (groups < 8).astype(int)
    draws = (random.random((200, 40)) < truth)[:, groups]
    by_group = [outcomes(right, groups, labels).interval(measure) for right in draws]
    by_image = [outcomes(right, None, labels).interval(measure) for right in draws]
    assert coverage(by_group, 100 * truth) > 0.92 > 0.8 > coverage(by_image, 100 * truth)


def test_groups_whose_images_fail_apart_cost_little():
    right = np.random.default_rng(0).random(1200) < 0.8
    grouped, single = outcomes(right, np.arange(1200) // 6), outcomes(right)
    assert 1 <= np.ptp(grouped.interval("acc")) / np.ptp(single.interval("acc")) < 1.2


def test_pairing_sees_a_lead_that_counts_alone_cannot():
    weaker, stronger = (outcomes(np.arange(1000) < right) for right in (800, 820))
    lead = stronger.minus(weaker, "acc")
    assert lead.points == pytest.approx(2) and not lead.is_noise
    assert stronger.minus(Outcomes.from_confusion(weaker.confusion()), "acc").is_noise
    # The same lead, but from two groups.
    weaker, stronger = (outcomes(o.right, np.arange(1000) // 10) for o in (weaker, stronger))
    assert stronger.minus(weaker, "acc").is_noise


def test_equal_models_seldom_differ():
    draws = np.random.default_rng(0).random((300, 2, 200)) < 0.8
    assert 0.92 < np.mean([outcomes(a).minus(outcomes(b), "acc").is_noise for a, b in draws]) < 0.99


def test_a_defect_flagged_as_another_defect_is_found():
    labels, predicted = np.array([[1, 1, 1, 1, 0, 2, 2], [1, 1, 1, 0, 2, 2, 1]])
    found = Outcomes(labels, predicted, normal=1)
    assert (found.count("specificity"), found.count("recall")) == ((1, 4), (1, 3))
    assert found.score("specificity") == 75


@pytest.mark.parametrize("temperature", [0.05, 1, 4])
def test_the_temperature_is_recovered(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 5))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    fitted = fit_temperature(logits * temperature, labels)
    assert fitted == pytest.approx(temperature, rel=0.06)
    confidence = softmax(logits * temperature / fitted, axis=1).max(1)
    assert calibration_error(confidence, logits.argmax(1) == labels) < 3


def test_no_mistake_in_few_images_is_not_certainty():
    labels = np.arange(20) % 2
    assert 0.95 < expit(3 / fit_temperature(3 * np.eye(2)[labels], labels)) < 0.99


def test_calibration_error_is_the_mean_gap():
    confidence, right = np.repeat([1.0, 0.5], [10, 30]), np.arange(40) % 2 == 0
    assert calibration_error(confidence, right) == pytest.approx(12.5)


@pytest.mark.parametrize("copies", [1, 5])
def test_the_recall_holds_on_new_data(copies):
    random, groups = np.random.default_rng(0), np.arange(280).repeat(copies)
    recalls = []
    for _ in range(300):
        scores = norm.cdf(random.normal(size=280) + (np.arange(280) < 80))[groups]
        limit = thresholds.threshold(scores, groups < 80, 0.9, groups)
        recalls.append(norm.sf(norm.ppf(limit) - 1))
    assert np.mean(np.array(recalls) >= 0.9) > 0.88 and np.mean(recalls) < 0.95


def test_separate_classes_get_a_threshold_between_them():
    scores = np.r_[np.linspace(0, 0.1, 50), np.linspace(0.9, 1, 100)]
    assert 0.4 < thresholds.threshold(scores, scores > 0.5, 0.9) < 0.6
    assert thresholds.specificity(scores, scores > 0.5, 0.9) == 100
    assert thresholds.specificity(np.full(150, 0.3), scores > 0.5, 0.9) == 0


def test_a_flagged_image_takes_the_likeliest_other_class():
    probabilities = np.array([[0.1, 0.7, 0.2], [0.1, 0.85, 0.05]])
    assert thresholds.decide(probabilities, 1, 0.25).tolist() == [2, 1]


def test_what_validation_cannot_show_is_refused():
    classes, labels, apart = ["good", "bad"], np.repeat([0, 1], [50, 22]), np.arange(72)
    thresholds.check(classes, labels, apart, "good", 0.9)
    for arguments, message in [
        ((labels, apart, "god", 0.9), "good"),
        ((labels, apart, "good", 0.95), "takes 45 .* there are 22: .* at most 90%"),
        ((labels, apart // 2, "good", 0.9), "22, in 11 groups"),
        ((labels, apart, "good", 1), "no data can show"),
        ((labels | 1, apart, "good", 0.9), "false alarms"),
    ]:
        with pytest.raises(InputError, match=message):
            thresholds.check(classes, *arguments)
