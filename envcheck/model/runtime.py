"""What running something contributes to a Snapshot."""

from __future__ import annotations

from typing import NamedTuple


class LiveStep(NamedTuple):
    """One thing that `--live` tried."""

    name: str
    outcome: str


class Crash(NamedTuple):
    """How a command ended badly."""

    status: int
