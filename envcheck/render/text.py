"""The terminal report."""

from __future__ import annotations

from envcheck.model.report import Finding, Report
from envcheck.render.style import Style

_LOOKS = {"error": "red", "warning": "yellow", "info": "cyan"}


def render(report: Report, style: Style) -> str:
    lines = [line for finding in report.findings for line in (*finding_lines(finding, style), "")]
    return "\n".join([*lines, report.verdict]) + "\n"


def finding_lines(finding: Finding, style: Style) -> list[str]:
    """One finding: its heading, message, evidence and fix."""
    place = f"{finding.location.file}:{finding.location.line}: " if finding.location else ""
    heading = style.paint(place, "bold") + style.paint(finding.severity, _LOOKS[finding.severity])
    lines = [f"{heading} {style.paint(finding.id, 'bold')}", *style.wrap(finding.message, "  ", "  ")]
    lines += [
        style.paint(line, "dim") for each in finding.evidence for line in style.wrap(each, "  - ", "    ")
    ]
    for number, step in enumerate(finding.fix.splitlines()):
        lines += style.wrap(step, "       " if number else "  fix: ", "       ")
    return lines
