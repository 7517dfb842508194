"""Which parts of a compressed layer a probe is likely to read. A wrong guess costs time and nothing else."""

from __future__ import annotations

import re
import struct
from typing import Iterator

from envcheck.roots.base import Blob

_MAX_METADATA = 4 << 20
_MAX_TABLES = 8 << 20
_SECTION_HEADERS = 8 << 10
_PT_DYNAMIC, _PT_NOTE = 2, 4

_METADATA = re.compile(
    rb"(?:-info/(?:METADATA|PKG-INFO|INSTALLER|direct_url\.json|requires\.txt|top_level\.txt)"
    rb"|\.(?:pth|egg-link|egg-info)|version\.(?:h|py)|/(?:pyvenv\.cfg|os-release|patchlevel\.h)"
    rb"|\.info/version[\w-]{0,20}|dpkg/status|etc/(?:passwd|group|ld\.so\.[\w./-]{1,100}))$"
)
_LIBRARY = re.compile(rb"/(?:lib[^/]{1,100}\.so[\d.]{0,30}|_C\.[^/]{0,100}so|python[\d.]{0,5})$")


def likely_ranges(name: bytes, file: Blob) -> Iterator[tuple[int, int]]:
    """Offsets and lengths in a file. Only its first bytes are read to find them."""
    tail = name[-140:]
    if _METADATA.search(tail):
        yield 0, min(file.size, _MAX_METADATA)
    elif _LIBRARY.search(tail) and (head := file.read(0, 2048)).startswith(b"\x7fELF\x02\x01"):
        # Symbol and string tables come first, and grow with the library.
        yield 0, min(file.size // 32 + _SECTION_HEADERS, file.size, _MAX_TABLES)
        yield max(0, file.size - _SECTION_HEADERS), min(file.size, _SECTION_HEADERS)
        for position in range(64, min(len(head) - 56, 64 + 56 * int.from_bytes(head[56:58], "little")), 56):
            kind, offset, length = struct.unpack_from("<I4xQ16xQ", head, position)
            if kind in (_PT_DYNAMIC, _PT_NOTE) and offset + length <= file.size:
                yield offset, min(length, _SECTION_HEADERS)
