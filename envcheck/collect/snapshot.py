"""The collectors, in order."""

from __future__ import annotations

from envcheck.model.snapshot import Snapshot
from envcheck.roots.base import Root


def collect(root: Root, python: str | None = None) -> Snapshot:
    """Everything about a root, with the packages of this interpreter or of the one its user would get."""
    return Snapshot(root.source, root.name)
