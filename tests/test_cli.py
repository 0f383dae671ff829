import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import EXAMPLE, TINY, command

import mosearch
from mosearch.cli import main
from mosearch.config import gather

PACKAGE = Path(mosearch.__file__).parent


def test_help_imports_nothing_heavy():
    printed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mosearch", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "gadnet" in printed.stdout
    assert not {"torch", "numpy", "pydantic", "rich"} & set(printed.stderr.split())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gadnet --objectives acc,flop", "did you mean 'flops'"),
        ("gadnet --objectives acc,balanced_acc", "choose one"),
        ("gadnet --budget 10", "with its unit"),
        ("gadnet --budget 0.1s", "too short"),
        ("gadnet --limit flops", "flops=20M"),
        ("gadnet --limit flops=-1", "flops=20M"),
        ("gadnet --limit speed=1", "unknown objective or limit"),
        ("gadnet --population 1", "greater than or equal to 2"),
        ("gadnet --seed x", "valid integer"),
        ("gadnet --set grwoth=3", "did you mean 'growth'"),
        ("gadnet --set finalist=3", "did you mean 'finalists'"),
        ("gadnet --set p_c=2", "less than or equal to 1"),
        ("gadnet --set rate=nan", "finite"),
        ("gadnet --set out=elsewhere --set quiet=1 --set pick=1", "unknown setting"),
        ("gadnet --set layers=[2,2] --set growth=[1,2,3]", "one for each"),
        ("gadnet --set layers=1", "no connections"),
        ("gadnet --set layers=1000", "fewer layers"),
        ("gadnet --set growth", "KEY=VALUE"),
        ("gadnet --algorithm ga --objectives acc,flops", "one objective"),
        ("gadnet --data nowhere.npz", "nowhere.npz"),
        ("gadnet --device nonsense", "--device cpu"),
        ("gadnet --config nowhere.toml", "check the path"),
        ("gadnet --weights model.pth", "pickle"),
        ("gadnet --weights nowhere.safetensors", "nowhere.safetensors"),
        ("gadnet --frobnicate", "unrecognized"),
        ("hdam --set depths=[1,2]", "depths"),
        ("search gadnett", "did you mean 'gadnet'"),
        ("search nowhere.py", "check the path"),
        ("search nowhere.csv", "check the path"),
        ("tune gadnet --set tuned=p_x", "setting to tune"),
        ("train gadnet-13", "did you mean"),
        ("train gadnet", "--genome"),
        ("train gadnet --genome 0101", "162"),
        ("resume .", "not a run"),
        ("predict . image.png", "not a run"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_leaves_nothing(
    line, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_an_existing_folder_is_never_overwritten(tmp_path, capsys):
    (tmp_path / "space.py").write_text("mine")
    assert main(["gadnet", "--out", str(tmp_path)]) == 2
    assert "already exists" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("10m", 600), ("1h30m", 5400), ("1.5 H", 5400), ("10 min", 600)],
)
def test_budgets_are_read_with_their_units(text, seconds):
    assert gather(None, {"space": "gadnet", "budget": text}).budget == seconds


def test_options_override_a_config_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_bytes(
        b"\xef\xbb\xbfseed = 3\r\nimage-size = 16\r\ngrowth = 8\r\n"
        b'[limit]\r\nflops = "20M"\r\nlatency = "500us"\r\n'
    )
    settings = gather(path, {"space": "gadnet", "seed": "4"})
    assert (settings.seed, settings.image_size, settings.options) == (4, 16, {"growth": 8})
    assert settings.limit == {"flops": 2e7, "latency": 0.5}


def test_a_number_among_a_spaces_choices_is_read_from_set(tmp_path):
    few = TINY | {"evaluations": 2, "finalists": 1, "base_epochs": 1, "epochs": 0}
    assert main(command("gadnet", "--out", tmp_path / "run", stride=2, **few)) == 0
    assert mosearch.load(tmp_path / "run").network.stem.conv.stride == (2, 2)


@pytest.mark.slow
def test_output_into_a_closed_pipe_stops_nothing(tmp_path):
    space = tmp_path / "space.py"
    space.write_text(Path(EXAMPLE).read_text() + "\nprint('a space may print too', flush=True)\n")
    reader, writer = os.pipe()
    os.close(reader)
    words = command("search", space, "--out", tmp_path / "run", **TINY)
    ended = subprocess.run([sys.executable, "-m", "mosearch", *words], stdout=writer, stderr=writer)
    os.close(writer)
    assert ended.returncode == 0
    assert mosearch.Run(tmp_path / "run").page_file.exists()


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("evolve", "torch learn spaces data reporting pipeline runs"),
        ("learn", "pymoo evolve spaces reporting pipeline runs"),
        ("spaces", "pymoo evolve learn reporting pipeline runs"),
        ("data", "torch evolve learn spaces reporting pipeline"),
        ("deploy", "evolve pipeline api cli"),
        ("reporting", "torch evolve learn spaces pipeline"),
        ("budget", "torch learn spaces data reporting pipeline runs"),
        ("deploy", "pymoo evolve pipeline"),
        ("pipeline", "spaces.gadnet spaces.hdam api cli"),
    ],
)
def test_imports_run_one_way(package, forbidden):
    found = {
        f"{name.removeprefix('mosearch.')}."
        for path in (PACKAGE / package).rglob("*.py")
        for name in imports(path)
    }
    assert found
    assert not [
        name for name in found if name.startswith(tuple(f"{f}." for f in forbidden.split()))
    ]
