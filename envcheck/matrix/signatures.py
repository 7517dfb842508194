"""Log signatures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from envcheck.matrix.table import Table


class Signature(NamedTuple):
    id: str
    sources: Sequence[str]


SIGNATURES = Table("signature", Signature, "signatures")
