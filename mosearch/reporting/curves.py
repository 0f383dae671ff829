"""One model's charts: misses against false alarms, and confidence against accuracy."""

import numpy as np

from mosearch.calibration import reliability
from mosearch.reporting.chart import Chart, Panel, linear_axis, series
from mosearch.reporting.outcomes import Outcomes
from mosearch.reporting.palette import ALERT, INK, MUTED

STEPS = 150  # thresholds drawn, among each kind of image
BANDS, FEWEST = 10, 5  # of confidence; and the images that a band needs to be drawn


def tradeoff_chart(outcomes: Outcomes, recall: float, colour: str) -> Chart | None:
    """None unless the split has both normal and other images."""
    passed, found = outcomes.score("specificity"), outcomes.score("recall")
    if outcomes.abnormal is None or passed is None or found is None:
        return None
    is_normal = outcomes.labels == outcomes.normal
    normal, others = np.sort(outcomes.abnormal[is_normal]), np.sort(outcomes.abnormal[~is_normal])
    shares = np.linspace(0, 1, STEPS)
    limits = np.unique([np.quantile(s, shares, method="lower") for s in (normal, others)])
    limits = np.append(limits, np.inf)
    alarms = 100 - 100 * normal.searchsorted(limits) / len(normal)
    misses = 100 * others.searchsorted(limits) / len(others)
    x, y, allowed = 100 - passed, 100 - found, 100 * (1 - recall)
    across, up = (100 - np.array(outcomes.interval(m)) for m in ("specificity", "recall"))
    # The corner around the operating point, where any other useful threshold lies too.
    right, top = min(100, max(10, 2.5 * across.max())), min(100, 3 * max(allowed, up.max()))
    drawn = [
        series("line", colour, np.column_stack([alarms, misses])),
        series("dashed", ALERT, [(0, allowed), (100, allowed)]),
        series("line", INK, [(at, y) for at in across]),
        series("line", INK, [(x, at) for at in up]),
        series("front", INK, [x, y]),
    ]
    legend = [
        ("line", colour, "every threshold"),
        ("front", INK, "the model's threshold, with 95% intervals"),
        ("dashed", ALERT, "the most misses asked for"),
    ]
    panel = Panel(linear_axis("false alarms (% of normal images)", [0, right], 0), drawn)
    y_axis = linear_axis("misses (% of the other images)", [0, top], 0)
    return Chart("Misses against false alarms", y_axis, [panel], legend)


def reliability_chart(outcomes: Outcomes, colour: str) -> Chart | None:
    if outcomes.confidence is None:
        return None
    bands = reliability(outcomes.confidence, outcomes.right, BANDS)
    points = 100 * bands[bands[:, 0] >= FEWEST, 1:]
    drawn = [series("dotted", MUTED, [(0, 0), (100, 100)])]
    drawn += [series(kind, colour, points) for kind in ("line", "front")]
    legend = [("front", colour, "images of like confidence"), ("dotted", MUTED, "ideal")]
    panel = Panel(linear_axis("confidence (%)", [0, 100], 0), drawn)
    y = linear_axis("answers that are right (%)", [0, 100], 0)
    return Chart("Confidence against accuracy", y, [panel], legend)
