"""Python packages in pasted text: pip list, freeze, show and install, uv, conda, and collect_env's own list."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from envcheck.model.builds import HEADLINE_PACKAGES
from envcheck.model.snapshot import Build, Package
from envcheck.model.text import package_key
from envcheck.pasted.facts import Facts, Trust
from envcheck.pasted.lines import Line

_NAME = r"([A-Za-z][\w.-]{0,80})"
_VERSION = r"(\d{1,8}(?:\.[\w]{1,40}){1,8}(?:\+[\w.-]{1,80})?)"
_PINNED = re.compile(rf"(?:\[pip3?\] )?{_NAME} ?== ?{_VERSION}(?: [#;(].*)?")
_COLUMNS = re.compile(rf"(\[conda\] |\[pip3?\] )?{_NAME} \(?v?{_VERSION}\)?(?: (\S+)(?: (\S+))?)?")
_WHEEL = re.compile(rf"{_NAME} @ \S*/\w+-{_VERSION}-\S+\.whl\S*")
_INSTALLED = re.compile(rf"{_NAME}-{_VERSION}")
_OF_THE_STACK = (
    "torch",
    "rocm",
    "triton",
    "pytorch",
    "jax",
    "tensorflow",
    "nvidia-",
    "amd-",
    "onnxruntime",
    "cupy",
)
_ALSO_KNOWN = (
    *HEADLINE_PACKAGES,
    "xformers",
    "bitsandbytes",
    "flash-attn",
    "transformers",
    "deepspeed",
    "sglang",
    "aiter",
    "amdsmi",
)


def read_package_listings(lines: Sequence[Line], facts: Facts) -> None:
    in_table = False
    for previous, line in zip([None, *lines], lines, strict=False):
        text = line.text.replace("%2B", "+")
        if re.match(r"Package Version|Name Version Build|packages in environment", text):
            in_table = True
        elif text.startswith("Successfully installed "):  # the latest news, so it outranks an earlier list
            _offer(facts, line, Trust.RUNNING, *filter(None, map(_INSTALLED.fullmatch, text.split()[2:])))
        elif found := _PINNED.fullmatch(text) or _WHEEL.fullmatch(text):
            _offer(facts, line, Trust.LISTED, found)
        elif (
            previous
            and previous.text.startswith("Name: ")
            and (found := re.fullmatch(f"Version: {_VERSION}", text))
        ):
            facts.package(previous.text[len("Name: ") :][:80], Package(found[1], line.origin), Trust.LISTED)
        elif found := _COLUMNS.fullmatch(text):
            _row(facts, line, found, in_table)
        else:
            in_table = in_table and not (line.is_heading or line.is_command or ":" in text)
            _offer(facts, line, Trust.HINT, *_in_prose(line))


def _offer(facts: Facts, line: Line, trust: Trust, *found: re.Match[str]) -> None:
    for each in found:
        facts.package(each[1], Package(each[2], line.origin), trust)


def _row(facts: Facts, line: Line, found: re.Match[str], in_table: bool) -> None:
    """A name and a version in columns. Outside a table, only names that can be nothing but a package count."""
    prefix, name, version, build = found[1], package_key(found[2]), found[3], found[4]
    is_known = name in _ALSO_KNOWN or (name.startswith(_OF_THE_STACK) and name != "rocm")
    if name == "python" and in_table:
        facts.component("python", version, line.origin, Trust.LISTED)
    elif in_table or prefix or is_known or found[5] == "pypi":
        # collect_env's conda list is often of the base environment, and not of the one that runs.
        trust = Trust.HINT if prefix == "[conda] " else Trust.LISTED
        facts.package(
            name, Package(version, line.origin, build=_conda_build(name, build or "", line.origin)), trust
        )


def _conda_build(name: str, build: str, origin: str) -> Build | None:
    """From a build string such as `py3.10_cuda11.8_cudnn8.7.0_0`, `py310_cu118` or `cpu_py39h...`."""
    if name not in ("pytorch", "torchvision", "torchaudio") or "/" in build:
        return None
    if cuda := re.search(r"cu(?:da)?(\d{1,2})\.?(\d)(?!\d)", build):
        return Build("cuda", f"{cuda[1]}.{cuda[2]}", origin=origin)
    return Build("cpu", origin=origin) if re.search(r"(?:^|_)cpu", build) else None


def _in_prose(line: Line) -> Iterator[re.Match[str]]:
    """A version with a build tag is one that somebody has, as in `I use torch 2.4.1+rocm6.1`."""
    if (
        "+" in line.text
        and not line.is_command
        and not re.search("(?i)install|requir|download|work", line.text)
    ):
        yield from re.finditer(
            r"(?i)\b(pytorch|torch|torchvision|torchaudio)[ =:-]{1,3}(\d\.[\w.]{1,30}\+[\w.]{0,60}\w)",
            line.text,
        )
