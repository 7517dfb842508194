"""What a log contributes to a Snapshot."""

from __future__ import annotations

from typing import NamedTuple


class LogMatch(NamedTuple):
    """A known message that a log holds."""

    signature: str
    line: str
