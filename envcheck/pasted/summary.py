"""The summary that opens envcheck's own text and Markdown reports, pasted back."""

from __future__ import annotations

import re
from collections.abc import Sequence

from envcheck.collect.environment import gpu_variables
from envcheck.model.builds import build_from_version
from envcheck.model.snapshot import Component, Package
from envcheck.pasted.facts import Facts, Trust
from envcheck.pasted.gpus import described_gpus
from envcheck.pasted.lines import Line
from envcheck.pasted.systems import read_system_name

_ROW = re.compile(
    r"(?:\| )?(System|Driver|GPUs|ROCm|Python|Packages|Variables) (?:\| )?([^:|]+?|\d+ x .+?)(?: \|)?"
)
_ITEM = re.compile(r"(?:^|, )([A-Za-z][\w-]{1,40}) (\d[\w.+~-]{0,80})(?: \(([^()]{1,60})\))?")
_COMPONENTS = (
    "kernel",
    "glibc",
    "amdgpu",
    "amdgpu-release",
    "nvidia-driver",
    "hip",
    "rocr",
    "miopen",
    "rocblas",
    "rccl",
)


def read_summary(lines: Sequence[Line], facts: Facts) -> None:
    if not any(re.search(r"matrix of \d{4}-\d\d-\d\d", line.text) for line in lines):
        return
    for line in lines:
        if row := _ROW.fullmatch(line.text):
            _read_row(facts, row[1], row[2], line.origin)


def _read_row(facts: Facts, label: str, text: str, origin: str) -> None:
    leading = re.match(r"\d[\d.]*", text)
    if label == "System":
        read_system_name(facts, text.partition(",")[0], origin, Trust.RUNNING)
    elif label == "GPUs":
        facts.gpu(described_gpus(text, origin), Trust.RUNNING)
    elif label == "Variables":
        facts.env.update(gpu_variables(dict(each.partition("=")[::2] for each in text.split(", "))))
    elif label == "ROCm" and leading:
        facts.stated_rocm.append(Component(leading[0], origin))
    elif label == "Python" and leading:
        facts.component("python", leading[0], origin, Trust.RUNNING)
    for name, version, note in _ITEM.findall(text):
        if label == "Packages":
            tag = note.lower().replace("cuda ", "cu").replace(" ", "")
            build = build_from_version("+" + (tag.replace(".", "") if tag.startswith("cu") else tag), origin)
            facts.package(name, Package(version, origin, build=build), Trust.RUNNING)
        elif name.lower() in _COMPONENTS:
            facts.component(name.lower(), version, origin, Trust.RUNNING, note.partition(",")[0] or None)
