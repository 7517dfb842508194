"""What the tests share: builders for roots and snapshots, and the real parts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
CACHE = Path(os.environ.get("ENVCHECK_TEST_CACHE") or Path.home() / ".cache" / "envcheck-tests")
ENVCHECK = [sys.executable, "-m", "envcheck"]


def need(available, reason):
    """Skip a test whose real part is missing. CI provides every part, so there it fails instead."""
    if not available:
        (pytest.fail if os.environ.get("ENVCHECK_TEST_NO_SKIPS") else pytest.skip)(reason)


def shared(name):
    """A path in the third-party captures that may lie beside the checkout; skips where they do not."""
    path = REPOSITORY.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"shared/{name} is not beside this checkout")
    return path


def run_envcheck(*arguments, **options):
    """Run the real command in a child process."""
    options = {"capture_output": True, "text": True, "timeout": 600, **options}
    return subprocess.run([*ENVCHECK, *map(str, arguments)], **options)


def write_tree(folder, files):
    """Write `{path: text or bytes}` under a folder. Text that starts with `-> ` makes a link."""
    for name, content in files.items():
        path = Path(folder, name.lstrip("/"))
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif content.startswith("-> "):
            path.symlink_to(content[3:])
        else:
            path.write_text(content)
    return Path(folder)
