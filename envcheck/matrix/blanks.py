"""The blanks in a signature's sentences: `{name|words to use when it is unknown}`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from envcheck.matrix.exits import describe_exit
from envcheck.matrix.table import Matrix
from envcheck.model.errors import suggestion
from envcheck.model.snapshot import Snapshot
from envcheck.model.text import listing
from envcheck.model.versions import series

_BLANK = re.compile(r"\{([a-z_]+)(?:\|([^{}]*))?\}")
_NOTHING = "\0"  # a blank left empty takes the space before it along
_VERSIONS = ("rocm", "kernel", "glibc", "python", "torch", "torchvision", "torchaudio", "numpy", "vllm")
_FROM_FACTS = (*_VERSIONS, "target", "index", "release")
_FROM_VALUES = {
    "path": ("library", "package"),
    "status": ("ending", "look"),
    "signal": ("ending", "look"),
    "rank": ("process",),
}


def fill(text: str, values: Mapping[str, str]) -> str:
    filled = _BLANK.sub(lambda blank: values.get(blank[1]) or blank[2] or _NOTHING, text)
    return filled.replace(f" {_NOTHING}", "").replace(_NOTHING, "")


def faults(text: str, captured: Collection[str]) -> Iterator[str]:
    known = [*captured, *_FROM_FACTS, *(name for each in captured for name in _FROM_VALUES.get(each, ()))]
    for blank in _BLANK.finditer(text):
        if blank[1] not in known:
            yield f"no pattern captures {blank[1]!r}{suggestion(blank[1], known)}"
        elif blank[2] is None:
            yield f"{blank[0]} needs words for when it is unknown, as in {{{blank[1]}|the {blank[1]}}}"


def from_facts(snapshot: Snapshot) -> dict[str, str]:
    values = {name: version for name in _VERSIONS if (version := snapshot.version(name))}
    if "rocm" in values:
        values["release"] = f"ROCm {values['rocm']}"
    values["target"] = listing(dict.fromkeys(gpu.target for gpu in snapshot.gpus if gpu.target), 3)
    if (build := snapshot.build()) and build.version and build.accelerator in ("rocm", "cuda"):
        release = series(build.version)
        values["index"] = f"rocm{release}" if build.accelerator == "rocm" else f"cu{release.replace('.', '')}"
    return values


def from_message(captured: Mapping[str, str], matrix: Matrix) -> dict[str, str]:
    """The captured values, and what follows from them."""
    values = {}
    if path := captured.get("path", "").replace("\\", "/"):
        values["library"] = path.rpartition("/")[2]
        values["package"] = _package_of(path)
    if "rank" in captured:
        values["process"] = f"rank {captured['rank']}"
    code = captured.get("status") or f"signal {captured.get('signal')}"
    if ending := describe_exit(code, matrix):
        values.update(ending=ending.summary, look=ending.look)
    return {**values, **captured}


def _package_of(path: str) -> str:
    """The top-level module that a file in site-packages belongs to."""
    _, found, inside = path.rpartition("-packages/")
    return re.split(r"[./]", inside)[0] if found else ""
