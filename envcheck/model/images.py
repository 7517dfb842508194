"""Container images in a Snapshot."""

from __future__ import annotations

from typing import Mapping, NamedTuple


class Image(NamedTuple):
    """The image that was probed, or the base of a plan."""

    reference: str
    digest: str | None = None
    labels: Mapping[str, str] = {}
