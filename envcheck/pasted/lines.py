"""Undoes what pasting does to text: fences, quotes, markup, colour, and lost line ends."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_LINE = 1000
"""Longer lines are cut, but for lists of packages and paths. No fact lies further along, and patterns stay fast."""
_MAX_LIST = 50_000

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_BREAK = re.compile(r"(?i)<br ?/?>|</?(?:details|summary|pre|p|li|ul)(?: open)?>")
_MARKUP = re.compile(r"(?i)</?(?:code|b|strong|i|em)>|<!-- -->|\*\*|`|[\u200b\ufeff]")
_LEAD = re.compile(r"^(?:[>\s]|[-*+•] |\[[ xX]\] |\d{1,2}\. (?=[A-Z]))*")
_ESCAPED = re.compile(r"\\([_*\[\]|~$#])")
# Where collect_env starts a line, for a report whose line ends have become spaces.
_STARTS = re.compile(
    r"(?<=\s)(?<!Microsoft )(?=(?:PyTorch version|Is debug build|(?:CUDA|ROCM|XPU) used to build PyTorch|OS"
    r"|(?:GCC|Clang|CMake|Libc|Python|cuDNN|Nvidia driver|(?:CUDA|HIP|MIOpen) runtime) version|Python platform"
    r"|Is (?:CUDA|XPU|XNNPACK) available|CUDA_MODULE_LOADING set to|GPU models and configuration|GPU \d{1,2}|CPU"
    r"|Versions of relevant libraries|(?:ROCM|vLLM|Neuron SDK) Version|vLLM Build Flags) {0,40}:|\[(?:pip3?|conda)\] )"
)
_PROMPT = re.compile(r"(?:\([\w.-]{1,40}\) )?(?:\[?[\w.-]{1,40}@[^$#%]{1,120})?[$#%] (?=[a-z/])")


class Line(NamedTuple):
    text: str
    """Trimmed, with each run of white space as one space."""
    number: int
    is_heading: bool = False
    is_command: bool = False
    """Whether it was typed at a prompt, which has been removed."""

    @property
    def origin(self) -> str:
        return f"line {self.number}"


def plain_lines(text: str) -> list[Line]:
    """The lines that say something."""
    if text.count("\\n") > 3 > text.count("\n"):  # copied out of a JSON string
        text = text.replace("\\r", "").replace("\\n", "\n")
    lines = (line for number, raw in enumerate(text.split("\n"), 1) for line in _clean(raw, number))
    return [line for line in lines if line.text.strip("=*-_+|: ")]


def _clean(raw: str, number: int) -> Iterator[Line]:
    for piece in _BREAK.split(_COLOUR.sub("", raw[:_MAX_LIST])):
        piece = " ".join((html.unescape(piece) if "&" in piece else piece).split())
        piece = _LEAD.sub("", piece, count=1)
        if re.fullmatch(r"(?:```|~~~)\w{0,20}", piece):
            continue
        is_bold = piece.startswith("**") and piece.rstrip(":").endswith("**") and piece.count("**") == 2
        piece = _ESCAPED.sub(r"\1", _MARKUP.sub("", piece)).strip()
        if prompt := _PROMPT.match(piece):
            yield Line(piece[prompt.end() :][:MAX_LINE], number, is_command=True)
        elif piece.startswith("#") or (is_bold and ": " not in piece):
            yield Line(piece.lstrip("# ")[:MAX_LINE], number, is_heading=True)
        else:
            parts = _STARTS.split(piece)
            yield from (Line(_cut(part.strip()), number) for part in (parts if len(parts) > 2 else [piece]))


def _cut(text: str) -> str:
    is_list = text.startswith(("Successfully installed", "LD_LIBRARY_PATH=", "export LD_LIBRARY_PATH="))
    return text if is_list else text[:MAX_LINE]
