import re

import pytest

from mosearch.reporting import console


@pytest.mark.parametrize("work", [(), (45, 20, 15)])
def test_the_time_left_is_right_however_the_work_is_shared(work, monkeypatch, capsys):
    now = 0.0
    monkeypatch.setattr(console.time, "monotonic", lambda: now)
    monitor, truth = console.Monitor(), []
    with monitor.stage("final", 3, [7 * each for each in work]):
        monitor.advance(0)
        for item, seconds in enumerate(work or [80 / 3] * 3):
            for half in 0.5, 1:
                now += seconds / 2
                monitor.advance(item + half)
                if said := re.search(r"(\d+) s left", capsys.readouterr().err):
                    truth.append((int(said[1]), 80 - now))
    assert len(truth) >= 4
    assert all(abs(said - left) <= 0.5 for said, left in truth)
