"""What a base image is known to hold."""

from __future__ import annotations

from envcheck.matrix import Matrix
from envcheck.model.images import Image
from envcheck.model.snapshot import Snapshot


def base_snapshot(reference: str | None, matrix: Matrix) -> Snapshot:
    """The plan that holds only this image; with None, the empty plan."""
    if reference is None:
        return Snapshot("plan")
    return Snapshot("plan", image=Image(reference, reference.partition("@")[2] or None))
