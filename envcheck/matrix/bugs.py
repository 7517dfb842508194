"""Known bugs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from envcheck.matrix.table import Table


class Bug(NamedTuple):
    id: str
    sources: Sequence[str]


BUGS = Table("bug", Bug, "bugs")
