"""Which Python the user means."""

from __future__ import annotations

import posixpath
import sys

from envcheck.collect.environment import path_list
from envcheck.collect.search_path import Interpreter, read_interpreter, read_prefix
from envcheck.model.errors import EnvcheckError
from envcheck.roots.base import Root

_NAMES = ("python3", "python")
# Where a folder or an image keeps a Python that no variable points to.
_PREFIXES = (
    "/opt/venv",
    "/venv",
    "/.venv",
    "/opt/*/envs/*",
    "/opt/*",
    "/root/*conda*",
    "/",
    "/usr/local",
    "/usr",
)
_FRAMEWORK_MODULES = ("torch", "tensorflow", "jax")


def find_interpreter(root: Root, python: str | None = None) -> Interpreter | None:
    """The one named, or else the active environment's, or else the one that typing `python3` would start."""
    if python is not None:
        return _named(root, python)
    for folder in _active_folders(root):
        if found := _in_folder(root, folder):
            return found
    if root.source == "host":
        return read_interpreter(root, sys.executable) if sys.executable else None
    prefixes = (prefix for pattern in _PREFIXES for prefix in root.glob(pattern))
    candidates = [found for prefix in prefixes if (found := _in_prefix(root, prefix))]
    if not candidates and root.glob("*.dist-info"):  # a bare site-packages, as `pip install --target` makes
        return Interpreter("", "", ("/",))
    return max(candidates, key=lambda each: _has_framework(root, each), default=None)


def _named(root: Root, python: str) -> Interpreter:
    folders = [] if "/" in python else path_list(root.environ, "PATH") or ["/usr/local/bin", "/usr/bin"]
    paths = [posixpath.join(root.cwd, folder, python) for folder in (*folders, "")]
    path = next((posixpath.normpath(each) for each in paths if root.exists(each)), None)
    inside = f" in {root.name}" if root.name else ""
    if path is None or not python:
        raise EnvcheckError(f"--python {python}: no such file{inside}")
    found = _in_prefix(root, path) if root.is_dir(path) else read_interpreter(root, path)
    if found is None:
        raise EnvcheckError(f"--python {python}: not a Python interpreter or environment{inside}")
    return found


def _active_folders(root: Root) -> list[str]:
    on_path = [folder for folder in path_list(root.environ, "PATH") if not _is_tool_folder(root, folder)]
    active = [
        f"{root.environ[name]}/bin" for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if root.environ.get(name)
    ]
    if len(active) == 2 and set(active) <= set(on_path):  # the one activated last is first on the PATH
        active.sort(key=on_path.index)
    return [posixpath.join(root.cwd, folder) for folder in (*active, *on_path)]


def _is_tool_folder(root: Root, folder: str) -> bool:
    """`uvx` and `pipx run` put the environment that they made for envcheck first on the PATH."""
    if root.source != "host" or folder != posixpath.dirname(sys.executable):
        return False
    marks = ("pipx_metadata.json", "uv-receipt.toml")
    return "/archive-v" in folder or any(root.exists(f"{folder}/../{mark}") for mark in marks)


def _in_folder(root: Root, folder: str) -> Interpreter | None:
    paths = (posixpath.join(folder, name) for name in _NAMES)
    return next(filter(None, (read_interpreter(root, path) for path in paths if root.is_file(path))), None)


def _in_prefix(root: Root, prefix: str) -> Interpreter | None:
    return _in_folder(root, posixpath.join(prefix, "bin")) or read_prefix(root, prefix)


def _has_framework(root: Root, interpreter: Interpreter) -> bool:
    return any(root.is_dir(f"{folder}/{name}") for folder in interpreter.path for name in _FRAMEWORK_MODULES)
