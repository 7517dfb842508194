"""Text from a target is untrusted: it can hold secrets, escape codes and bytes that are not UTF-8."""

from __future__ import annotations

import re
from typing import Iterable

_URL_USER = r"://[^/\s]{1,4096}@"
_URL_SECRET = r"(?i)([?&][\w-]{0,40}(?:token|key|secret|password|signature|sig|credential)=)[^&\s\"']+"
_ASSIGNED_SECRET = r"((?:TOKEN|SECRET|PASSWORD|PASSWD|API_KEY|ACCESS_KEY|--token|--password|--api-key)=)\S+"
_TOKEN = r"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|pypi-|xox[abp]-)[\w-]{20,}|\bAKIA[0-9A-Z]{16}\b"
_TOKEN_HINTS = ("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "pypi-", "xox", "AKIA")


def scrub(text: str) -> str:
    """Replace URL credentials and recognisable tokens with `***`."""
    # Each pattern waits behind a plain search, so that a clean probe compiles none of them.
    if "://" in text:
        text = re.sub(_URL_SECRET, r"\1***", re.sub(_URL_USER, "://***@", text))
    if "=" in text:
        text = re.sub(_ASSIGNED_SECRET, r"\1***", text)
    if any(hint in text for hint in _TOKEN_HINTS):
        text = re.sub(_TOKEN, "***", text)
    return text


def printable(text: str) -> str:
    """One line that no terminal acts on: control characters and undecodable bytes become escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def listing(items: Iterable[str], limit: int = 8, last: str = "and") -> str:
    """`a, b and c`, cut short with a count past the limit."""
    words = list(items)
    if len(words) > limit:
        words = [*words[:limit], f"{len(words) - limit} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def package_key(name: str) -> str:
    """A Python package's name as PEP 503 normalises it: the key in `Snapshot.packages`."""
    key = name.strip().lower().replace("_", "-").replace(".", "-")
    return re.sub("-+", "-", key) if "--" in key else key


def size_text(count: int) -> str:
    """A byte count for people: `64 MiB`."""
    for unit, size in (("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{round(count / size, 1):g} {unit}"
    return f"{count} bytes"
