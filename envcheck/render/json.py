"""The JSON report: the form that `check`, `diff` and `fleet` read back."""

from __future__ import annotations

import json

from envcheck.model.codec import encode
from envcheck.model.report import SCHEMA, Report
from envcheck.render.style import Style
from envcheck.version import __version__


def render(report: Report, style: Style) -> str:
    return json.dumps({"schema": SCHEMA, "envcheck": __version__, **encode(report)}, indent=2) + "\n"
