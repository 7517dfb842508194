"""Reports as text. Each format is the module of that name, with a `render(report, style)` function."""

from __future__ import annotations

import importlib

from envcheck.model.report import Report
from envcheck.render.style import Style

FORMATS = ("text", "json", "markdown", "sarif", "junit", "github")


def render(report: Report, format: str = "text", style: Style | None = None) -> str:
    text: str = importlib.import_module(f"{__name__}.{format}").render(report, style or Style())
    return text
