import time

from mosearch.reporting import console


def test_progress_is_shown_however_long_one_step_takes(monkeypatch, capsys):
    monkeypatch.setattr(console, "LINE_SECONDS", 0)
    monitor, said = console.Monitor(), ""
    with monitor.running():
        monitor.show("final", 0.25, 200, "[bold]model 1")
        for _ in range(200):
            if said := capsys.readouterr().err:
                break
            time.sleep(0.05)
    assert said.startswith("final training: 25%, 3.3 min left, [bold]model 1")
