"""The rules of docs/development.md that a program can check."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import mosearch

ROOT = Path(mosearch.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_import_goes_in_a_circle():
    graph = {name: set(imported(path)) & MODULES.keys() for name, path in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_only_runs_knows_the_run_folders_keys():
    knowing = re.compile(r"run\.config\b|run\.summary\(\)|config\.json\"?\)?\.write|trials\.jsonl")
    sources = [*ROOT.rglob("*.py"), *ROOT.rglob("*.html")]
    assert [p.name for p in sources if knowing.search(p.read_text(encoding="utf-8"))] == ["runs.py"]
