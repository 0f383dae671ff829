"""The manual's links, its list of settings, and (slowly, at a small size) its examples."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from conftest import EXAMPLE, TINY, backbone_file
from PIL import Image

from mosearch import config, spaces
from mosearch.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(page):
    return page.read_text(encoding="utf-8")


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text(page)):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", text(target).lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_setting_is_listed():
    names = {*config.Settings.model_fields}.union(
        *(spaces.family(s).options.model_fields for s in spaces.BUILT_IN)
    )
    listed = set(re.findall(r"`(\w+)`", text(ROOT / "docs" / "settings.md")))
    assert names - listed == {"space", "options", "published", "backbones"}  # which users don't set


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(text(p))], ids=lambda p: p.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE, "my_space.py")
    Path("table.csv").write_text(
        "genome,acc,flops\n" + "".join(f"{n:03},{50 + n % 47},{n + 1}\n" for n in range(500))
    )
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(256, size=(60, 12, 12, 3), dtype=np.uint8)
    ):
        folder = Path("photos", "train" if number < 50 else "test", "ab"[number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")

    def shrunk(file, given, start={}):  # noqa: B006
        settings = config.gather(file, given, start)
        small = TINY | {
            "budget": None,
            "base_epochs": 1,
            "candidate_epochs": 1,
            "epochs": 1,
            "trials": 2,
            "finalists": 1,
        }
        del small["size"], small["max_train"]
        if start:  # a pick keeps from its run whatever is not given
            return config.gather(file, {**given, "budget": None, "epochs": 1}, start)
        return settings.changed(**small, size=settings.size or 0)

    monkeypatch.setattr("mosearch.api.gather", shrunk)
    backbones = {str(backbone_file(tmp_path, "test_efficientnet")): 0}
    monkeypatch.setattr("mosearch.spaces.transfer.catalogue.DEFAULTS", backbones)
    for language, code in BLOCK.findall(text(page)):
        if language == "toml":
            assert not config.gather(None, {"space": "gadnet", **tomllib.loads(code)}).options
        elif "GENES" in code:
            Path("my_space.py").write_text(code)
        elif language == "python":
            exec(code, {"__name__": "__main__"})
        else:
            for line in code.replace("python3 scripts/run mosearch", "mosearch").splitlines():
                program, *words = shlex.split(line, comments=True)
                if program == "mosearch":
                    assert main(words) == 0, line
                elif program == "python":
                    subprocess.run(
                        shlex.quote(sys.executable) + line.removeprefix("python"),
                        shell=True,
                        check=True,
                    )
