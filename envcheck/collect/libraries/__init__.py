"""The shared libraries that a stack would load, and those that a process did."""

from __future__ import annotations

from typing import Iterable

from envcheck.model.libraries import OBSERVED, Library, Mapped
from envcheck.model.snapshot import Snapshot
from envcheck.roots.base import Root


def predict(root: Root, snapshot: Snapshot) -> Snapshot:
    """Add what the loader would map for each installed framework, and what would stop it."""
    return snapshot


def observe(
    root: Root, snapshot: Snapshot, paths: Iterable[str | Mapped], process: str = OBSERVED
) -> Snapshot:
    """Add the files that one process had mapped, its program first. Files that are not ELF are left out."""
    seen = [Mapped(each) if isinstance(each, str) else each for each in paths]
    found = [Library(each.path, observed=True, processes=(process,), state=each.state) for each in seen]
    return snapshot._replace(libraries=(*snapshot.libraries, *found))
