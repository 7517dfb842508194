"""Shared libraries in a Snapshot."""

from __future__ import annotations

from typing import NamedTuple


class Library(NamedTuple):
    """One file that the loader would map, or did."""

    path: str
    soname: str | None = None
    gpu_targets: tuple[str, ...] | None = ()
    """What it has GPU code for: `gfx90a:xnack-`, `gfx11-generic`, `sm_90`, or `compute_90` for PTX.
    Empty if it has no GPU code; None if it has some that could not be read."""
    version: str | None = None
    build_id: str | None = None
    package: str | None = None
    observed: bool = False
    """Whether it was seen in a process, as opposed to predicted."""


class LoadProblem(NamedTuple):
    """Something that would stop the loader."""

    kind: str
    name: str
    needed_by: str | None = None
