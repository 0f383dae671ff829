"""Dask, on this machine's loopback address only."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest
import torch
from conftest import TINY, backbone_file, logged

import mosearch

SETTINGS = TINY | {"fitness": "baseline", "candidate_epochs": 5, "layers": 3, "threads": 1}


@pytest.fixture(autouse=True)
def threads_restored():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def dask(stack, *words):
    line = [
        sys.executable,
        "-m",
        "dask",
        *words,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    process = stack.enter_context(subprocess.Popen(line, stderr=subprocess.DEVNULL))
    stack.callback(process.kill)
    return process


def test_without_the_options_no_socket_is_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(
        socket.socket, "__init__", lambda *a, **k: pytest.fail("a socket was opened")
    )
    assert mosearch.search("gadnet", out=tmp_path / "run", **SETTINGS | {"evaluations": 2}).finished


@pytest.mark.slow
def test_local_workers_give_the_serial_run(tmp_path):
    serial = mosearch.search("gadnet", out=tmp_path / "serial", **SETTINGS)
    assert logged(
        mosearch.search("gadnet", out=tmp_path / "local", workers=2, **SETTINGS)
    ) == logged(serial)


@pytest.mark.slow
def test_workers_give_transfers_serial_run(tmp_path):
    how = {"weights": backbone_file(tmp_path, "test_efficientnet"), "objectives": "acc,flops"}
    how |= {"max_train": 100, "evaluations": 6, "epochs": 1, "finalists": 2, "threads": 1}
    how |= {"image_size": 48}
    serial = mosearch.search("transfer", out=tmp_path / "serial", **how)
    assert logged(mosearch.search("transfer", out=tmp_path / "local", workers=2, **how)) == logged(
        serial
    )


@pytest.mark.slow
def test_no_scheduler_is_a_clear_error(tmp_path):
    with pytest.raises(mosearch.InputError, match="no Dask scheduler answers"):
        mosearch.search("gadnet", out=tmp_path / "run", scheduler=f"tcp://127.0.0.1:{free_port()}")


@pytest.mark.slow
def test_a_real_cluster_gives_the_serial_run_though_a_worker_is_killed_and_one_joins(tmp_path):
    port, settings, out = free_port(), SETTINGS | {"evaluations": 24}, tmp_path / "cluster"
    address, log = f"tcp://127.0.0.1:{port}", out / "trials.jsonl"
    worker = "worker", address, "--nthreads", "1", "--no-nanny"
    with ExitStack() as stack:
        dask(stack, "scheduler", "--port", str(port))
        with pytest.raises(mosearch.InputError, match="has no workers"):
            mosearch.search("gadnet", out=out, scheduler=address)
        victim, _ = dask(stack, *worker), dask(stack, *worker)
        lost_at = []

        def lose_a_worker():
            for _ in range(6000):
                if log.exists() and (done := log.read_text().count("\n")) >= 6:
                    victim.kill()
                    lost_at.append(done)
                    dask(stack, *worker)
                    return
                time.sleep(0.02)

        killer = threading.Thread(target=lose_a_worker, daemon=True)
        killer.start()
        run = mosearch.search("gadnet", out=out, scheduler=address, **settings)
        killer.join()
    assert lost_at[0] < 24
    serial = mosearch.search("gadnet", out=tmp_path / "serial", **settings)
    assert logged(run) == logged(serial)
    assert run.front() == serial.front()
