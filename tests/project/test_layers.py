"""Imports go one way, in the order of the table in docs/architecture.md."""

import ast
import re
import subprocess
import sys

from support import REPOSITORY

PACKAGE = REPOSITORY / "envcheck"
TABLE = (REPOSITORY / "docs/architecture.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
LAYERS = [name for row in re.findall(r"(?m)^\| (`.*?) \|", TABLE) for name in re.findall(r"`(\w+)`", row)]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_layer_imports_only_from_those_before_it():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            used = {name.split(".")[1] for name in imported(path) if name.startswith("envcheck.")}
            upward += [f"{path}: {other}" for other in used if LAYERS.index(other) > LAYERS.index(layer)]
    assert upward == []


def test_checks_do_no_input_or_output():
    doing_io = re.compile(r"envcheck\.(roots|files|collect|elf)\b|(subprocess|socket|pathlib|shutil)\b")
    found = [(path.name, name) for path in (PACKAGE / "checks").glob("*.py") for name in imported(path)]
    assert [each for each in found if doing_io.match(each[1])] == []


def test_a_probe_imports_nothing_slow(tmp_path):
    script = f"import sys, envcheck.cli; envcheck.cli.main(['probe', '--root', {str(tmp_path)!r}]); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    bare = "import argparse, sys; argparse.HelpFormatter('', width=80); print(*sys.modules)"  # slow from 3.14
    at_start = set(subprocess.check_output([sys.executable, "-c", bare], text=True).split())
    slow = {
        "dataclasses",
        "inspect",
        "pathlib",
        "subprocess",
        "shutil",
        "json",
        "rich",
        "packaging",
        "jinja2",
    }
    assert (loaded - at_start) & slow == set()
